//! Some paths with all that is below them, and which files have a name there.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use crate::sys::{self, FileId};

const MAX_SEARCHED: usize = 200_000;

#[derive(Default)]
pub(super) struct Region {
    paths: Vec<PathBuf>,
    /// How many names each file has here, as of `searched`, in seconds since 1970.
    names: HashMap<FileId, u64>,
    searched: Option<i64>,
    /// That search was cut short.
    is_too_large: bool,
    /// The files, each with its number of links, for which that is known to be up to date.
    settled: HashSet<(FileId, u64)>,
}

/// The region has too many files to look for a hard link among them.
pub(super) struct TooLarge;

/// `path` without links, as far as it exists.
pub(super) fn real(path: &Path) -> PathBuf {
    sys::locate(path, true).map_or(path.into(), |place| place.path)
}

impl Region {
    pub(super) fn add(&mut self, path: PathBuf) {
        if !self.has(&path) {
            self.paths.retain(|known| !known.starts_with(&path));
            self.paths.push(path);
            self.forget_names();
        }
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.paths.iter().any(|known| path.starts_with(known))
    }

    /// The way from `folder` to each of the paths that lie below it.
    pub(super) fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        self.paths.iter().filter_map(move |known| known.strip_prefix(folder).ok())
    }

    pub(super) fn forget_names(&mut self) {
        self.searched = None;
        self.settled.clear();
    }

    /// How many of the hard links to `file` are here.
    pub(super) fn names_of(&mut self, file: &Metadata) -> Result<u64, TooLarge> {
        let id = FileId::of(file);
        // A new link sets the file's ctime, by a clock that can lag behind ours.
        let is_newer = self.searched.is_none_or(|at| file.ctime() >= at - 1 && !self.is_too_large);
        if self.settled.insert((id, file.nlink())) && is_newer {
            self.search();
        }
        self.names.get(&id).copied().or((!self.is_too_large).then_some(0)).ok_or(TooLarge)
    }

    fn search(&mut self) {
        self.searched = SystemTime::UNIX_EPOCH.elapsed().ok().map(|it| it.as_secs() as i64);
        self.names.clear();
        let walks = self.paths.iter().flat_map(|path| WalkDir::new(path).follow_root_links(false));
        let mut entries = walks.flatten();
        for entry in entries.by_ref().take(MAX_SEARCHED).filter(|it| it.file_type().is_file()) {
            if let Ok(file) = entry.metadata() {
                *self.names.entry(FileId::of(&file)).or_default() += 1;
            }
        }
        self.is_too_large = entries.next().is_some();
    }
}
