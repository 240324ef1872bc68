//! The unsynced data of files outside the folder, any of which may yet be moved into it.
//!
//! A call on such a file is not followed to its result, but taken to succeed.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use harness_sys::{self as sys, FileEdit, FileId, Place};

use super::store::Store;
use super::too_large;
use super::tree::Stamp;
use super::versions::{Era, Now, Versions, WHOLE, whole_pages};

const MAX_STORED: u64 = 64 << 20;
const MAX_FILES: usize = 100_000;
const MAX_MAPPED: usize = 50;

pub(super) struct Outside {
    files: HashMap<FileId, Outsider>,
    /// A file had no room among those.
    has_overflowed: bool,
    store: Store,
}

struct Outsider {
    path: PathBuf,
    /// Tells it from a later file with the same inode.
    born: Option<SystemTime>,
    /// `None` if they could not be kept.
    versions: Option<Versions>,
    mapped: Option<File>,
    /// How the last program has left it.
    stamp: Option<Stamp>,
}

/// Is given the versions of a file, and the file.
type Change<'a> = &'a dyn Fn(&mut Versions, Now<'_>) -> io::Result<()>;

impl Outside {
    pub(super) fn new(folder: &Path) -> Self {
        Self { files: HashMap::new(), has_overflowed: false, store: Store::new(folder, MAX_STORED) }
    }

    fn change(&mut self, place: &Place, era: Era, change: Change<'_>) -> Option<&mut Outsider> {
        let file = place.file.as_ref().filter(|file| file.is_file())?;
        let (id, born) = (FileId::of(file), file.created().ok());
        if self.files.get(&id).is_none_or(|known| known.born != born) {
            if self.files.len() >= MAX_FILES {
                self.has_overflowed = true;
                return None;
            }
            let (path, versions) = (place.path.clone(), Some(Versions::default()));
            self.files.insert(id, Outsider { path, born, versions, mapped: None, stamp: None });
        }
        let outsider = self.files.get_mut(&id)?;
        let now = Now { era, file, open: &|| sys::reopen(place), store: &mut self.store };
        if change(outsider.versions.as_mut()?, now).is_err() {
            outsider.versions = None;
        }
        Some(outsider)
    }

    pub(super) fn edit(&mut self, place: &Place, edit: &FileEdit, era: Era) {
        self.change(place, era, &|versions, now| {
            let (size, bytes) = (now.file.len(), edit.changed(now.file.len()));
            versions.before_edit(now, &bytes)?;
            let resized = if let FileEdit::Resize(length) = edit { Some(*length) } else { None };
            versions.after_edit(&bytes, resized);
            versions.keep_oldest();
            if matches!(edit, FileEdit::Write { is_synced: true, .. }) && !versions.is_mapped {
                versions.synced_part(Era::MAX, &whole_pages(&bytes), size.max(bytes.end));
            }
            Ok(())
        });
    }

    pub(super) fn map(&mut self, place: &Place, era: Era) {
        let count = self.files.values().filter(|it| it.mapped.is_some()).count();
        let outsider = self.change(place, era, &|versions, now| versions.map(now));
        if let Some(outsider) = outsider.filter(|it| it.mapped.is_none() && it.versions.is_some()) {
            outsider.mapped = sys::reopen(place).ok().filter(|_| count < MAX_MAPPED);
            outsider.versions.take_if(|_| outsider.mapped.is_none());
        }
    }

    pub(super) fn mapped_file(&self, inode: u64) -> Option<FileId> {
        let mut mapped = self.files.iter().filter(|(_, it)| it.mapped.is_some());
        mapped.find(|(id, _)| id.inode == inode).map(|(id, _)| *id)
    }

    pub(super) fn all(&self) -> Vec<FileId> {
        self.files.keys().copied().collect()
    }

    /// A sync of these `bytes` has begun `era`.
    pub(super) fn sync(&mut self, id: FileId, bytes: &Range<u64>, era: Era, succeeds: bool) {
        let Some(outsider) = self.files.get_mut(&id) else { return };
        let Some(versions) = &mut outsider.versions else {
            if succeeds && *bytes == WHOLE {
                self.files.remove(&id);
            }
            return;
        };
        let mut length = 0;
        if let Some(mapped) = &outsider.mapped {
            let refreshed = mapped.metadata().and_then(|file| {
                let (open, store) = (&|| mapped.try_clone(), &mut self.store);
                length = file.len();
                versions.refresh(Now { era, file: &file, open, store }, bytes)
            });
            if refreshed.is_err() {
                outsider.versions = None;
                return;
            }
        }
        versions.end_sync(era, bytes, length, Some(succeeds));
        if versions.is_empty() {
            self.files.remove(&id);
        }
    }

    /// The paths of those that still have something to lose.
    pub(super) fn unsynced(&self) -> impl Iterator<Item = &Path> {
        let is_unsynced = |(id, it): &(&FileId, &Outsider)| {
            !it.versions.as_ref().is_some_and(Versions::is_empty) && look(&it.path, **id).is_some()
        };
        self.files.iter().filter(is_unsynced).map(|(_, it)| it.path.as_path())
    }

    /// What was at `from` has been renamed.
    pub(super) fn rename(&mut self, from: &Place, to: &Path) {
        if let Some(outsider) = from.id().and_then(|id| self.files.get_mut(&id)) {
            outsider.path = to.into();
        } else if from.file.as_ref().is_some_and(Metadata::is_dir) {
            for outsider in self.files.values_mut() {
                if let Ok(below) = outsider.path.strip_prefix(&from.path) {
                    outsider.path = to.join(below);
                }
            }
        }
    }

    pub(super) fn forget(&mut self, id: FileId) {
        self.files.remove(&id);
    }

    /// The versions of a file that has come into the folder, unless the disk has it as it is.
    pub(super) fn take(
        &mut self,
        id: FileId,
        born: Option<SystemTime>,
    ) -> io::Result<Option<Versions>> {
        let why = match self.files.remove(&id).filter(|known| known.born == born) {
            Some(Outsider { versions: Some(versions), .. }) => return Ok(Some(versions)),
            Some(_) => format!(
                "over {} MiB were overwritten, or over {MAX_MAPPED} files mapped,",
                MAX_STORED >> 20
            ),
            None if self.has_overflowed => format!("over {MAX_FILES} files were written"),
            None => return Ok(None),
        };
        Err(too_large(format!("a file was moved in after {why} outside it, and not synced")))
    }

    /// The last program has ended.
    pub(super) fn rest(&mut self) {
        for (id, outsider) in &mut self.files {
            if let Some((file, versions)) = outsider.mapped.take().zip(outsider.versions.as_mut())
                && versions.unmap(&file).is_err()
            {
                outsider.versions = None;
            }
            outsider.stamp = look(&outsider.path, *id).as_ref().map(Stamp::of);
        }
    }

    /// Takes what the test has written since [`rest`](Self::rest) to be on the disk.
    pub(super) fn wake(&mut self) {
        self.files.retain(|id, outsider| {
            let now = look(&outsider.path, *id).as_ref().map(Stamp::of);
            outsider.stamp.take().is_none_or(|stamp| Some(stamp) == now)
        });
    }

    pub(super) fn clear(&mut self) {
        (self.files, self.has_overflowed) = Default::default();
    }
}

fn look(path: &Path, id: FileId) -> Option<Metadata> {
    path.symlink_metadata().ok().filter(|file| FileId::of(file) == id)
}
