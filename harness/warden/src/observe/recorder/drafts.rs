//! The files that a run writes outside the recorded folder, any of which it may then move in.
//!
//! Their names are often random, so one run tells the next of them by their order.

use std::collections::HashMap;
use std::path::PathBuf;

use harness_sys::{Call, FileId, Place};

use super::super::actions;

/// Of the files that are known at one time.
const MAX_DRAFTS: usize = 2000;

pub(super) struct Drafts {
    files: HashMap<FileId, Draft>,
    count: usize,
    /// The numbers of those that an earlier run has moved in.
    chosen: Vec<usize>,
}

struct Draft {
    number: usize,
    path: PathBuf,
}

impl Drafts {
    pub(super) fn new(chosen: Vec<usize>) -> Self {
        Self { files: HashMap::new(), count: 0, chosen }
    }

    /// Follows a call that leaves the folder alone. Returns whether it writes or syncs a chosen file.
    pub(super) fn follow(&mut self, call: &Call) -> bool {
        let (Call::Write(place, _) | Call::Sync(place, _) | Call::Remove(place)) = call else {
            return false;
        };
        let is_draft = place.is_file() && !actions::is_plumbing(place);
        let Some(id) = place.id().filter(|_| is_draft) else { return false };
        // An empty file may have the inode of one that is gone.
        let is_empty = place.file.as_ref().is_some_and(|file| file.len() == 0);
        match call {
            Call::Remove(_) => _ = self.files.remove(&id),
            Call::Write(..) if is_empty || !self.files.contains_key(&id) => self.add(id, place),
            _ => {}
        }
        self.files.get(&id).is_some_and(|draft| self.chosen.contains(&draft.number))
    }

    fn add(&mut self, id: FileId, place: &Place) {
        if self.files.len() < MAX_DRAFTS {
            self.files.insert(id, Draft { number: self.count, path: place.path.clone() });
            self.count += 1;
        }
    }

    /// The file or the folder at `from` has been moved in. Returns the numbers of the files that it brings.
    pub(super) fn take(&mut self, from: &Place) -> Vec<usize> {
        let mut numbers = Vec::new();
        self.files.retain(|id, draft| {
            let is_below = draft.path != from.path && draft.path.starts_with(&from.path);
            let is_moved = is_below || from.id() == Some(*id);
            numbers.extend(is_moved.then_some(draft.number));
            !is_moved
        });
        harness_base::sort::ascending(&mut numbers);
        numbers
    }
}
