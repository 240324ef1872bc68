//! What a denied path stands for, as files are moved and linked.

use std::path::{Path, PathBuf};

use harness_sys::{self as sys, Call, Place};
use walkdir::WalkDir;

use super::region::{MAX_SEARCHED, Region, TooLarge, linked, real};
use super::rules::{self, Part};

/// A path, all that the symbolic links in it lead to, and every place that any of it has moved to.
#[derive(Default)]
pub(super) struct Denied {
    pub(super) given: PathBuf,
    region: Region,
    /// What is at the path, by which it is found after a move that was not observed.
    pin: Option<Place>,
    /// It has too many entries to find its links among them.
    is_too_large: bool,
}

impl Denied {
    pub(super) fn new(given: PathBuf) -> Self {
        let mut denied = Self { given, ..Self::default() };
        denied.refresh();
        denied
    }

    pub(super) fn refresh(&mut self) {
        self.catch_up();
        self.region.forget_names();
        // If it is a link, both that and what it leads to.
        for follow in [false, true] {
            self.pin = sys::locate(&self.given, follow).ok();
            self.region.add(self.pin.as_ref().map_or(&self.given, |pin| &pin.path).clone());
        }
        self.follow_links_in(self.region.paths());
    }

    fn catch_up(&mut self) {
        if let Some(Ok(now)) = self.pin.as_ref().map(sys::relocate) {
            self.region.add(now.path);
        }
    }

    /// A program may resolve a link before it opens the file, and then names nothing in the folder.
    fn follow_links_in(&mut self, mut pending: Vec<PathBuf>) {
        let (top, mut entries) = (real(&self.given), 0);
        while let Some(path) = pending.pop().filter(|_| !self.is_too_large) {
            let walk = WalkDir::new(path).follow_root_links(false).into_iter();
            for entry in walk.filter_entry(|it| it.depth() > 0 || !sys::is_the_systems(it.path())) {
                entries += 1;
                self.is_too_large = entries > MAX_SEARCHED;
                if self.is_too_large {
                    return;
                }
                let Some(link) = entry.ok().filter(|it| it.file_type().is_symlink()) else {
                    continue;
                };
                let end = real(link.path());
                if sys::is_kept_by(&top, link.path(), &end) && !self.region.has(&end) {
                    self.region.add(end.clone());
                    pending.push(end);
                }
            }
        }
    }

    pub(super) fn covers(&mut self, place: &Place, part: Part) -> Result<bool, TooLarge> {
        self.catch_up();
        let is_named = place.via.iter().chain([&place.path]).any(|path| self.region.has(path));
        let is_covered = match linked(place) {
            Some(file) if !is_named && part == Part::File => self.region.has_a_name_of(file)?,
            _ => is_named,
        };
        if is_covered || !self.is_too_large { Ok(is_covered) } else { Err(TooLarge) }
    }

    /// Whether renaming a folder above it takes something away from here, or puts something here.
    pub(super) fn is_moved(&self, from: &Path, to: &Path) -> bool {
        let mut ways = self.region.below(from).chain(self.region.below(to));
        ways.any(|way| [from, to].iter().any(|folder| folder.join(way).symlink_metadata().is_ok()))
    }

    /// As [`Region::follow`].
    pub(super) fn follow(&mut self, call: &Call, spreads: bool) {
        let is_its_own = matches!(call, Call::Rename { from, .. } if self.region.has(&from.path));
        self.region.follow(call, spreads);
        for path in rules::new_links(call).into_iter().filter(|_| !is_its_own) {
            if self.region.is_on_the_way(path) {
                self.refresh();
            } else if self.region.has(path) {
                self.follow_links_in(vec![path.into()]);
            }
        }
    }
}
