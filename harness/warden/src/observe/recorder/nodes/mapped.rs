//! The files that are mapped shared, which have to be read to see what has changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use harness_base::protocol::observe::Data;
use harness_base::protocol::observe::recording::{PAGE, Step};
use harness_base::text;
use harness_sys::{self as sys, FileId, Place};

use super::{Nodes, modified};

const MAX_MAPPED: usize = 100;

/// A file that a process can change by storing to memory, and so with no call.
pub(super) struct Mapped {
    pub(super) id: FileId,
    pub(super) file: File,
    path: PathBuf,
    /// As they were last recorded, with zeros beyond the file's end. Holes have none.
    pages: BTreeMap<usize, Vec<u8>>,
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
        let data = if is_inside { Data::read(&file)? } else { Data::default() };
        self.mapped.push(Mapped { id, file, path: place.path.clone(), pages: BTreeMap::new() });
        self.reset_map(id, &data);
        Ok(())
    }

    /// So that what a call has done to a mapped file is not taken for a store.
    pub(super) fn follow_in_map(&mut self, place: &Place, size: u64, offset: u64, bytes: &[u8]) {
        let Some(Mapped { pages, .. }) =
            self.mapped.iter_mut().find(|it| Some(it.id) == place.id())
        else {
            return;
        };
        let (size, mut offset, mut bytes) = (size as usize, offset as usize, bytes);
        pages.split_off(&size.div_ceil(PAGE));
        if let Some(last) = pages.get_mut(&(size / PAGE)) {
            last[size % PAGE..].fill(0);
        }
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(bytes.len().min(PAGE - offset % PAGE));
            let page = pages.entry(offset / PAGE).or_insert_with(|| vec![0; PAGE]);
            page[offset % PAGE..][..part.len()].copy_from_slice(part);
            (offset, bytes) = (offset + part.len(), rest);
        }
    }

    /// The same for a file that has been recorded whole.
    pub(super) fn reset_map(&mut self, id: FileId, data: &Data) {
        if let Some(mapped) = self.mapped.iter_mut().find(|it| it.id == id) {
            mapped.pages =
                data.pages().into_iter().map(|index| (index, data.page(index))).collect();
        }
    }

    /// Records what has been stored to mapped files since they were last read.
    pub(in super::super) fn read_mapped(&mut self) {
        let mut steps = Vec::new();
        let looked = self.mapped.iter_mut().try_for_each(|mapped| {
            let Some(&node) = self.known.get(&mapped.id) else { return Ok(()) };
            let (file, now) = (mapped.file.metadata()?, Data::read(&mapped.file)?);
            let call = format!("store to {}", text::lossless(mapped.path.as_os_str()));
            // A crash can come before the stores, as before a call.
            let mut point = Some(Step::Point { call, syncs: None });
            for (index, page) in now.pages().into_iter().map(|index| (index, now.page(index))) {
                if mapped.pages.get(&index).map_or(&[0; PAGE][..], Vec::as_slice) != page {
                    steps.extend(point.take());
                    let (offset, modified) = ((index * PAGE) as u64, modified(&file));
                    steps.push(Step::Write {
                        node,
                        offset,
                        modified,
                        can_be_cut: false,
                        bytes: page[..PAGE.min(now.length.saturating_sub(offset) as usize)].into(),
                    });
                    mapped.pages.insert(index, page);
                }
            }
            Ok(())
        });
        steps.into_iter().for_each(|step| self.push(step));
        looked.unwrap_or_else(|error| self.cannot("read a mapped file", &error));
    }
}
