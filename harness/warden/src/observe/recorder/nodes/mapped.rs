//! The files that are mapped shared, which have to be read to see what has changed.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use harness_base::protocol::observe::recording::{MAX_BYTES, PAGE, Step};
use harness_base::text;
use harness_sys::{self as sys, FileId, Place};

use super::{Nodes, modified, read};

const MAX_MAPPED: usize = 100;

/// A file that a process can change by storing to memory, and so with no call.
pub(super) struct Mapped {
    pub(super) id: FileId,
    pub(super) file: File,
    path: PathBuf,
    /// As it was last recorded.
    pub(super) contents: Vec<u8>,
}

impl Nodes {
    pub(in super::super) fn mapped_file(&self, inode: u64) -> Option<FileId> {
        self.mapped.iter().map(|it| it.id).find(|id| id.inode == inode)
    }

    /// A mapped file can change again straight after its sync, with no call.
    pub(super) fn expect_stores(&mut self) {
        for Mapped { id, file, .. } in
            self.mapped.iter().filter(|it| !self.known.contains_key(&it.id))
        {
            let size = file.metadata().map_or(0, |file| file.size());
            self.outside.before_change(*id, size, 0, || file.try_clone());
        }
    }

    pub(in super::super) fn map(&mut self, place: &Place) -> io::Result<()> {
        let Some(id) = place.id().filter(|_| place.is_file()) else { return Ok(()) };
        let is_inside = self.at(place).is_some();
        if self.mapped_file(id.inode).is_some()
            || (!is_inside && self.mapped.len() >= MAX_MAPPED / 2)
        {
            return Ok(());
        } else if self.mapped.len() >= MAX_MAPPED {
            return Err(io::Error::other(format!("more than {MAX_MAPPED} files are mapped")));
        }
        let file = sys::reopen(place)?;
        let contents =
            if is_inside { read(&file, 0, file.metadata()?.size())? } else { Vec::new() };
        self.mapped.push(Mapped { id, file, path: place.path.clone(), contents });
        Ok(())
    }

    /// So that what a call has done to a mapped file is not taken for a store.
    pub(super) fn follow_in_map(&mut self, place: &Place, size: u64, offset: u64, bytes: &[u8]) {
        for Mapped { contents, .. } in self.mapped.iter_mut().filter(|it| Some(it.id) == place.id())
        {
            contents.resize((size as usize).min(MAX_BYTES).max(offset as usize + bytes.len()), 0);
            contents[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
    }

    /// Records what has been stored to mapped files since they were last read.
    pub(in super::super) fn read_mapped(&mut self) {
        let mut steps = Vec::new();
        let looked = self.mapped.iter_mut().try_for_each(|mapped| {
            let Some(&node) = self.known.get(&mapped.id) else { return Ok(()) };
            let file = mapped.file.metadata()?;
            let now = read(&mapped.file, 0, file.size())?;
            let before = std::mem::replace(&mut mapped.contents, now);
            let call = format!("store to {}", text::lossless(mapped.path.as_os_str()));
            // A crash can come before the stores, as before a call.
            let mut point = Some(Step::Point { call, syncs: None });
            for (index, page) in mapped.contents.chunks(PAGE).enumerate() {
                if before.get(index * PAGE..index * PAGE + page.len()) != Some(page) {
                    steps.extend(point.take());
                    let (offset, modified) = ((index * PAGE) as u64, modified(&file));
                    steps.push(Step::Write {
                        node,
                        offset,
                        modified,
                        can_be_cut: false,
                        bytes: page.into(),
                    });
                }
            }
            Ok(())
        });
        steps.into_iter().for_each(|step| self.push(step));
        looked.unwrap_or_else(|error| self.cannot("read a mapped file", &error));
    }
}
