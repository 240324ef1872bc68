//! Some paths with all that is below them, and which files have a name there.

use std::collections::{BTreeSet, HashMap};
use std::fs::Metadata;
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use harness_sys::{self as sys, Call, FileId, Place};
use walkdir::WalkDir;

pub(super) const MAX_SEARCHED: usize = 200_000;

#[derive(Default)]
pub(super) struct Region {
    /// None of them is below another.
    paths: BTreeSet<PathBuf>,
    /// What the last search has found, kept up to date with each observed call.
    names: HashMap<FileId, Names>,
    /// When that search began, since 1970.
    searched: Option<Duration>,
    /// It was cut short.
    is_too_large: bool,
}

/// A file's hard links. If it has another number than `all`, something unobserved has happened.
#[derive(Clone, Copy, Default)]
struct Names {
    here: u64,
    all: u64,
}

/// The region has too many files to look for a link among them.
pub(super) struct TooLarge;

/// `path` without links, as far as it exists.
pub(super) fn real(path: &Path) -> PathBuf {
    sys::locate(path, true).map_or(path.into(), |place| place.path)
}

/// The file at `place`, if it has a name besides that one.
pub(super) fn linked(place: &Place) -> Option<&Metadata> {
    place.file.as_ref().filter(|file| file.is_file() && file.nlink() > u64::from(!place.is_unnamed))
}

impl Region {
    pub(super) fn add(&mut self, path: PathBuf) {
        if self.insert(path) {
            self.forget_names();
        }
    }

    /// Whether it is new.
    fn insert(&mut self, path: PathBuf) -> bool {
        if self.has(&path) {
            return false;
        }
        for way in Vec::from_iter(self.below(&path).map(Path::to_owned)) {
            self.paths.remove(&path.join(way));
        }
        self.paths.insert(path)
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.paths.iter().cloned().collect()
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        let mut before = self.paths.range::<Path, _>((Bound::Unbounded, Bound::Included(path)));
        before.next_back().is_some_and(|known| path.starts_with(known))
    }

    /// The way from `folder` to each of the paths that lie below it.
    pub(super) fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let after = self.paths.range::<Path, _>((Bound::Included(folder), Bound::Unbounded));
        after.map_while(move |known| known.strip_prefix(folder).ok())
    }

    /// Whether `path` is one of the paths, or a folder above one.
    pub(super) fn is_on_the_way(&self, path: &Path) -> bool {
        self.below(path).next().is_some()
    }

    pub(super) fn forget_names(&mut self) {
        (self.names, self.searched, self.is_too_large) = Default::default();
    }

    /// Whether one of the hard links to `file` is here.
    pub(super) fn has_a_name_of(&mut self, file: &Metadata) -> Result<bool, TooLarge> {
        let is_here = self.names_of(file) > 0;
        if is_here || !self.is_too_large { Ok(is_here) } else { Err(TooLarge) }
    }

    /// Whether all of them are.
    pub(super) fn has_every_name_of(&mut self, file: &Metadata) -> Result<bool, TooLarge> {
        let are_here = self.names_of(file) >= file.nlink();
        if are_here || !self.is_too_large { Ok(are_here) } else { Err(TooLarge) }
    }

    fn names_of(&mut self, file: &Metadata) -> u64 {
        if let Some(here) = self.known_names_of(file) {
            return here;
        } else if !self.is_too_large {
            self.search();
        }
        let names = self.names.entry(FileId::of(file)).or_default();
        names.all = file.nlink();
        names.here
    }

    fn known_names_of(&self, file: &Metadata) -> Option<u64> {
        if let Some(names) = self.names.get(&FileId::of(file)) {
            return (names.all == file.nlink()).then_some(names.here);
        }
        // A new link sets the file's ctime, by a clock that lags behind ours or has only seconds.
        let lag = Duration::from_millis(if file.ctime_nsec() == 0 { 2000 } else { 20 });
        let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
        (changed + lag < self.searched?).then_some(0)
    }

    fn search(&mut self) {
        self.searched = SystemTime::UNIX_EPOCH.elapsed().ok();
        self.names.clear();
        let walks = self.paths.iter().flat_map(|path| WalkDir::new(path).follow_root_links(false));
        let mut entries = walks.flatten();
        for entry in entries.by_ref().take(MAX_SEARCHED).filter(|it| it.file_type().is_file()) {
            if let Ok(file) = entry.metadata() {
                let names = self.names.entry(FileId::of(&file)).or_default();
                *names = Names { here: names.here + 1, all: file.nlink() };
            }
        }
        self.is_too_large = entries.next().is_some();
    }

    /// Follows a call that has succeeded. If it `spreads`, the region takes in each place that
    /// something of its own is moved or linked to.
    pub(super) fn follow(&mut self, call: &Call, spreads: bool) {
        let count = |region: &Self, place: &Place| i64::from(region.has(&place.path));
        match call {
            Call::Remove(place) => self.recount(place, -count(self, place), -1),
            Call::Link { from, to } => {
                if spreads {
                    self.spread(&from.path, &to.path);
                }
                self.recount(from, count(self, to), 1);
            }
            Call::Rename { from, to, swaps } if from.id() != to.id() => {
                self.recount(to, -count(self, to), -1);
                if spreads {
                    self.spread(&from.path, &to.path);
                }
                if spreads && *swaps {
                    self.spread(&to.path, &from.path);
                }
                let arrives =
                    !self.has(&from.path) && (self.has(&to.path) || self.is_on_the_way(&to.path));
                if *swaps || (arrives && !from.is_file()) {
                    self.forget_names();
                } else {
                    self.recount(from, count(self, to) - count(self, from), 0);
                }
            }
            _ => {}
        }
    }

    fn spread(&mut self, from: &Path, to: &Path) {
        let moved = match self.has(from) {
            true => vec![to.to_owned()],
            false => self.below(from).map(|way| to.join(way)).collect(),
        };
        moved.into_iter().for_each(|path| _ = self.insert(path));
    }

    /// The file that was at `place` has so many names more.
    fn recount(&mut self, place: &Place, more_here: i64, more_in_all: i64) {
        let Some(file) = place.file.as_ref().filter(|file| file.is_file()) else { return };
        let here = match linked(place) {
            Some(file) => self.known_names_of(file),
            None => Some((!place.is_unnamed && self.has(&place.path)).into()),
        };
        if self.names.len() > 2 * MAX_SEARCHED {
            self.forget_names();
        } else if let Some(here) = here {
            let here = here.saturating_add_signed(more_here);
            let all = file.nlink().saturating_add_signed(more_in_all);
            self.names.insert(FileId::of(file), Names { here, all });
        }
    }
}
