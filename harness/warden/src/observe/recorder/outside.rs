//! What the disk has of files outside the recorded folder, any of which may yet be moved into it.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use harness_base::protocol::observe::Data;
use harness_sys::FileId;

use super::bytes::read;

/// Of one copy, and of all.
const MAX_COPY: u64 = 4 << 20;
const MAX_COPIES: u64 = 64 << 20;

/// The files that may have unsynced data.
#[derive(Default)]
pub(super) struct Outside {
    files: HashMap<FileId, OnDisk>,
    copied: u64,
}

enum OnDisk {
    /// The first so many bytes of the file as it is.
    Start(u64),
    Copy(Vec<u8>),
    /// It was too large to copy, or could not be read.
    Unknown,
}

impl Outside {
    /// A file of `size` bytes is about to change from the byte `from` on.
    pub(super) fn before_change(
        &mut self,
        id: FileId,
        size: u64,
        from: u64,
        open: impl FnOnce() -> io::Result<File>,
    ) {
        let on_disk = self.files.entry(id).or_insert(OnDisk::Start(size));
        if let OnDisk::Start(length) = *on_disk
            && from < length
        {
            let fits = length <= MAX_COPY && self.copied + length <= MAX_COPIES;
            let copy = fits.then(|| read(&open().ok()?, 0, length).ok()).flatten();
            self.copied += copy.as_ref().map_or(0, |_| length);
            *on_disk = copy.map_or(OnDisk::Unknown, OnDisk::Copy);
        }
    }

    /// These bytes of it are on the disk now.
    pub(super) fn synced_part(&mut self, id: FileId, (start, end): (u64, u64), file: &File) {
        let length = file.metadata().map_or(start, |file| file.len());
        let end = end.min(length);
        match self.files.get_mut(&id).filter(|_| start < end) {
            Some(OnDisk::Start(synced)) if start <= *synced => *synced = end.max(*synced),
            Some(OnDisk::Copy(copy)) => {
                // Every truncation so far is safe with them.
                self.copied -= (copy.len() as u64).saturating_sub(length);
                copy.truncate(length as usize);
                let grown = end.saturating_sub(copy.len() as u64);
                let Some(bytes) =
                    (end <= MAX_COPY).then(|| read(file, start, end - start).ok()).flatten()
                else {
                    self.forget(id);
                    return drop(self.files.insert(id, OnDisk::Unknown));
                };
                copy.resize(copy.len() + grown as usize, 0);
                copy[start as usize..end as usize].copy_from_slice(&bytes);
                self.copied += grown;
            }
            _ => {}
        }
    }

    /// It has been synced, or is gone.
    pub(super) fn forget(&mut self, id: FileId) {
        let _ = self.take(id, &Data::default());
    }

    /// What the disk has of a file whose contents are `now`, if that may be less.
    pub(super) fn take(&mut self, id: FileId, now: &Data) -> io::Result<Option<Data>> {
        match self.files.remove(&id) {
            None => Ok(None),
            Some(OnDisk::Start(length)) => Ok((length < now.length).then(|| now.start(length))),
            Some(OnDisk::Copy(copy)) => {
                self.copied -= copy.len() as u64;
                Ok(Some(copy[..].into()))
            }
            Some(OnDisk::Unknown) => {
                let why = format!(
                    "a file of over {} MiB was overwritten outside the folder, and not synced",
                    MAX_COPY >> 20
                );
                Err(io::Error::other(why))
            }
        }
    }
}
