//! The places that `writes_only` allows.

use std::path::PathBuf;

use harness_base::Scratch;
use harness_sys::{self as sys, Call, Made, Place};

use super::region::{Region, TooLarge, linked};
use super::rules::{self, Part};

pub(super) struct Writable {
    roots: Vec<Root>,
    pub(super) region: Region,
    /// The folder in which sockets may be made too.
    sockets: PathBuf,
}

/// One allowed path.
#[derive(Default)]
struct Root {
    given: PathBuf,
    /// Where it is, and where it leads if it is a link.
    ends: Vec<PathBuf>,
    /// The links on the way.
    via: Vec<PathBuf>,
    /// An observed program may have put a link on the way, which must not widen what it may do.
    is_fixed: bool,
}

impl Writable {
    pub(super) fn new(mut paths: Vec<PathBuf>, scratch: &Scratch) -> Self {
        paths.push(scratch.tmp());
        let roots = paths.into_iter().map(|given| Root { given, ..Root::default() }).collect();
        let mut writable = Self { roots, region: Region::default(), sockets: scratch.run() };
        writable.relocate();
        writable
    }

    /// Looks where the paths lead by now. True if that has changed.
    pub(super) fn relocate(&mut self) -> bool {
        let mut has_changed = false;
        for root in self.roots.iter_mut().filter(|root| !root.is_fixed) {
            let before = std::mem::take(&mut root.ends);
            for follow in [false, true] {
                let unknown = |_| Place { path: root.given.clone(), ..Place::default() };
                let place = sys::locate(&root.given, follow).unwrap_or_else(unknown);
                root.ends.push(place.path);
                root.via = place.via;
            }
            has_changed |= root.ends != before;
        }
        if has_changed {
            self.region = Region::default();
            let ends = self.roots.iter().flat_map(|root| &root.ends);
            ends.for_each(|end| self.region.add(end.clone()));
        }
        has_changed
    }

    pub(super) fn allows(&mut self, call: &Call) -> Result<bool, TooLarge> {
        let is_allowed = self.has_all_of(call)? || (self.relocate() && self.has_all_of(call)?);
        for path in rules::new_links(call).into_iter().filter(|_| is_allowed) {
            for root in &mut self.roots {
                root.is_fixed |= root.ends.iter().chain(&root.via).any(|it| it.starts_with(path));
            }
        }
        Ok(is_allowed)
    }

    fn has_all_of(&mut self, call: &Call) -> Result<bool, TooLarge> {
        match call {
            Call::Bind(_, Some(place)) | Call::Remove(place) | Call::Change(place, _)
                if place.path.starts_with(&self.sockets) && !place.is_file() =>
            {
                return Ok(true);
            }
            Call::Create { place, made: Made::Folder }
                if self.region.is_on_the_way(&place.path) =>
            {
                return Ok(true);
            }
            _ => {}
        }
        for (place, part) in rules::changes(call) {
            let is_allowed = match linked(place) {
                _ if rules::is_harmless(call, place) => true,
                _ if !self.region.has(&place.path) && !place.is_unnamed => false,
                Some(file) if part == Part::File => self.region.has_every_name_of(file)?,
                _ => true,
            };
            if !is_allowed {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
