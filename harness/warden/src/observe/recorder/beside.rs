//! The paths outside the recorded folder at which the run has written. No state puts those back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use harness_sys::{Call, Place};

use super::super::actions;

/// Those after so many are not noted.
const MAX_PATHS: usize = 2000;

/// Each with whether it has been synced.
#[derive(Default)]
pub(super) struct Beside(HashMap<PathBuf, bool>);

impl Beside {
    /// The call has succeeded.
    pub(super) fn follow(&mut self, call: &Call, folder: &Path) {
        match call {
            Call::Create { place, .. } | Call::Map { place, .. } => self.add(place, folder),
            Call::Rename { from, to, swaps } => {
                let is_synced = self.0.get(&from.path) == Some(&true);
                self.forget(from);
                self.add(to, folder);
                if *swaps && !to.path.starts_with(folder) {
                    self.add(from, folder);
                }
                self.0.entry(to.path.clone()).and_modify(|synced| *synced = is_synced);
            }
            Call::Link { from, to } if to.path.starts_with(folder) => self.forget(from),
            Call::Link { to, .. } => self.add(to, folder),
            Call::Sync(place, _) if place.is_file() => {
                self.0.entry(place.path.clone()).and_modify(|synced| *synced = true);
            }
            _ => super::written_file(call).into_iter().for_each(|place| self.add(place, folder)),
        }
    }

    fn add(&mut self, place: &Place, folder: &Path) {
        let is_wanted = self.0.len() < MAX_PATHS && !self.0.contains_key(&place.path);
        let lasts = !place.is_unnamed && !actions::is_plumbing(place);
        if is_wanted && lasts && !place.path.starts_with(folder) {
            self.0.insert(place.path.clone(), false);
        }
    }

    fn forget(&mut self, place: &Place) {
        self.0.remove(&place.path);
        if !place.is_file() {
            self.0.retain(|path, _| !path.starts_with(&place.path));
        }
    }

    pub(super) fn into_sorted(self) -> Vec<(PathBuf, bool)> {
        let mut paths = Vec::from_iter(self.0);
        harness_base::sort::ascending(&mut paths);
        paths
    }
}
