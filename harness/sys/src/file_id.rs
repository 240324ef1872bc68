//! What tells one file from every other.

use std::fs::{File, Metadata};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

crate::message!(FileId { device, inode });

impl FileId {
    pub fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino() }
    }

    pub fn of_open(file: BorrowedFd<'_>) -> Option<Self> {
        Some(Self::of(&File::from(file.try_clone_to_owned().ok()?).metadata().ok()?))
    }

    /// Of the file that `path` leads to.
    pub fn at(path: impl AsRef<Path>) -> Option<Self> {
        path.as_ref().metadata().ok().as_ref().map(Self::of)
    }
}
