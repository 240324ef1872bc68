//! Keeps files that a program has removed, until their removal is on the disk.
//!
//! A descriptor keeps one without the program's knowing. But descriptors are few, so the rest get
//! a hard link in a folder of ours, which a program that still has one open could count. A scratch file, which
//! is the usual one to be open still, needs neither.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use harness_sys::{self as sys, Place};

use super::too_large;

/// From so many descriptors on, files are linked. Only folders take the others.
const PLENTY: usize = 64;
const MAX_HELD: usize = 200;

pub(super) struct Attic {
    folder: PathBuf,
    held: usize,
    names: usize,
}

/// Dropping one removes nothing, since each child that the warden forks drops its copy.
pub(super) enum Kept {
    Held(Box<Place>),
    Linked(PathBuf),
    /// None of its data was ever synced, so it comes back empty.
    Blank,
}

impl Kept {
    pub(super) fn path(&self) -> io::Result<PathBuf> {
        match self {
            Self::Held(place) => Ok(sys::relocate(place)?.path),
            Self::Linked(path) => Ok(path.clone()),
            Self::Blank => Err(io::ErrorKind::NotFound.into()),
        }
    }

    pub(super) fn open(&self) -> io::Result<File> {
        match self {
            Self::Held(place) => sys::reopen(place),
            Self::Linked(path) => File::open(path),
            Self::Blank => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

impl Attic {
    /// The `folder` is made when it is needed, and must be on the disk's file system.
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, held: 0, names: 0 }
    }

    /// A path of ours at which there is nothing yet.
    pub(super) fn new_path(&mut self) -> io::Result<PathBuf> {
        if self.names == 0 {
            DirBuilder::new().mode(0o700).create(&self.folder)?;
        }
        self.names += 1;
        Ok(self.folder.join(self.names.to_string()))
    }

    /// For a file that is about to lose its last name: what is to be kept, unless that is a descriptor.
    pub(super) fn spare(&mut self, place: &Place, is_blank: bool) -> io::Result<Option<Kept>> {
        if self.held < PLENTY {
            return Ok(None);
        } else if is_blank {
            return Ok(Some(Kept::Blank));
        }
        let path = self.new_path()?;
        fs::hard_link(&place.path, &path)?;
        Ok(Some(Kept::Linked(path)))
    }

    pub(super) fn hold(&mut self, place: Place) -> io::Result<Kept> {
        if self.held >= MAX_HELD {
            let count = MAX_HELD - PLENTY;
            return Err(too_large(format!(
                "over {count} folders were moved out of it, with no sync"
            )));
        }
        self.held += 1;
        Ok(Kept::Held(Box::new(place)))
    }

    pub(super) fn discard(&mut self, kept: Option<Kept>) {
        match kept {
            Some(Kept::Held(_)) => self.held -= 1,
            Some(Kept::Linked(path)) => _ = fs::remove_file(path),
            Some(Kept::Blank) | None => {}
        }
    }
}
