//! Which changes of names and modes a power cut can lose. Crash tests and disks share this rule.
//!
//! A change is safe once its folder is synced. A creation is also safe once the new file is, and a
//! change of mode after an `fsync` of its file. Changes to one name or one file reach the disk in
//! order. Any other can be kept without an earlier one, as on btrfs, which logs only what a sync is
//! about. But that takes a sync, so the changes since the last one are kept only with all before them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;

use crate::VecSet;
use crate::protocol::observe::recording::Node;

/// Changes are numbered in the order in which they were made.
pub type Number = usize;

/// What one call has done to one name.
#[derive(Clone, Debug)]
pub struct Entry {
    pub folder: Node,
    pub name: OsString,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

/// What one call has done.
pub enum Edit<'a> {
    /// It has made a new file, folder or symbolic link.
    Create(&'a Entry),
    /// It has renamed, linked or removed something.
    Names { entries: &'a [Entry], moves_a_folder: bool },
    /// It has set a mode or an owner.
    Access(Node),
}

/// The changes that may not be on the disk yet, each with what its owner needs to undo it.
pub struct Unsynced<T> {
    changes: BTreeMap<Number, Change<T>>,
    next: Number,
    /// The changes before this one can overtake earlier ones.
    first_in_order: Number,
    latest: HashMap<Subject, Number>,
    creations: HashMap<Node, Number>,
    /// For each folder, the changes to its entries.
    inside: HashMap<Node, BTreeSet<Number>>,
    accesses: HashMap<Node, Number>,
}

struct Change<T> {
    undo: T,
    /// It reaches the disk only after these.
    needs: Vec<Number>,
    subjects: Vec<Subject>,
}

/// What changes keep their order for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Name(Node, OsString),
    File(Node),
    /// Out of order, two moves could put each of two folders inside the other.
    MovesOfFolders,
}

impl<T> Default for Unsynced<T> {
    fn default() -> Self {
        let (changes, next, latest, creations, inside, accesses) = Default::default();
        Self { changes, next, first_in_order: 0, latest, creations, inside, accesses }
    }
}

impl<T> Unsynced<T> {
    pub fn len(&self) -> usize {
        self.changes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The number that the next change will get.
    pub fn next_number(&self) -> Number {
        self.next
    }

    /// Oldest first.
    pub fn numbers(&self) -> impl DoubleEndedIterator<Item = Number> {
        self.changes.keys().copied()
    }

    /// `None` once that change is safe.
    pub fn get(&self, number: Number) -> Option<&T> {
        self.changes.get(&number).map(|change| &change.undo)
    }

    pub fn push(&mut self, edit: Edit<'_>, undo: T) {
        let (number, mut needs, mut subjects) = (self.next, Vec::new(), Vec::new());
        self.next += 1;
        let entries = match edit {
            Edit::Create(entry) => {
                self.creations.extend(entry.after.map(|node| (node, number)));
                std::slice::from_ref(entry)
            }
            Edit::Names { entries, moves_a_folder } => {
                subjects.extend(moves_a_folder.then_some(Subject::MovesOfFolders));
                entries
            }
            Edit::Access(node) => {
                self.accesses.insert(node, number);
                subjects.push(Subject::File(node));
                &[]
            }
        };
        for entry in entries {
            subjects.push(Subject::Name(entry.folder, entry.name.clone()));
            subjects.extend([entry.before, entry.after].into_iter().flatten().map(Subject::File));
            needs.extend(self.creations.get(&entry.folder));
            self.inside.entry(entry.folder).or_default().insert(number);
            // A folder is emptied before it is removed.
            let is_removed = |node: &Node| entries.iter().all(|it| it.after != Some(*node));
            if let Some(removed) = entry.before.filter(is_removed) {
                needs.extend(self.inside.get(&removed).into_iter().flatten());
            }
        }
        for subject in &subjects {
            needs.extend(self.latest.insert(subject.clone(), number));
        }
        needs.retain(|needed| self.changes.contains_key(needed));
        self.changes.insert(number, Change { undo, needs, subjects });
    }

    /// A sync of `node` has succeeded, which began when [`next_number`](Self::next_number) was `began`.
    /// Only `fsync` covers `access`. Returns the changes that are safe now.
    pub fn sync(&mut self, node: Node, access: bool, began: Number) -> Vec<T> {
        self.allow_overtaking(began.min(self.next));
        let mut safe = Vec::from_iter(self.creations.get(&node).copied());
        safe.extend(self.accesses.get(&node).filter(|_| access));
        safe.extend(self.inside.get(&node).into_iter().flatten());
        safe.retain(|number| *number < began);
        self.settle(safe)
    }

    /// Lets the changes before that one be kept out of order, as after any sync.
    pub fn allow_overtaking(&mut self, before: Number) {
        self.first_in_order = self.first_in_order.max(before);
    }

    /// Whether that change is lost with those earlier ones.
    fn goes_with(&self, number: Number, lost: &VecSet<Number>) -> bool {
        let needs = &self.changes[&number].needs;
        (number >= self.first_in_order && !lost.is_empty())
            || needs.iter().any(|it| lost.contains(it))
    }

    /// As [`sync`](Self::sync), for the whole file system.
    pub fn sync_all(&mut self, began: Number) -> Vec<T> {
        self.settle(self.numbers().filter(|number| *number < began).collect())
    }

    /// Makes these changes safe, with all that they need, and returns them.
    pub fn settle(&mut self, mut safe: Vec<Number>) -> Vec<T> {
        let mut settled = Vec::new();
        while let Some(number) = safe.pop() {
            let Some(change) = self.changes.remove(&number) else { continue };
            for subject in change.subjects {
                match subject {
                    Subject::Name(folder, _) => {
                        let rest = self.inside.entry(folder).or_default();
                        rest.remove(&number);
                        if rest.is_empty() {
                            self.inside.remove(&folder);
                        }
                    }
                    Subject::File(node) => {
                        forget(&mut self.creations, &node, number);
                        forget(&mut self.accesses, &node, number);
                    }
                    Subject::MovesOfFolders => {}
                }
                forget(&mut self.latest, &subject, number);
            }
            safe.extend(change.needs);
            settled.push(change.undo);
        }
        settled
    }

    /// The changes that `is_lost` picks, and all that need one of them. Undo them from the last to the first.
    pub fn lose(&self, is_lost: &mut dyn FnMut(Number) -> bool) -> VecSet<Number> {
        let mut lost = VecSet::new();
        for number in self.numbers() {
            if self.goes_with(number, &lost) || is_lost(number) {
                lost.insert(number);
            }
        }
        lost
    }

    /// What is lost if only the changes that `is_kept` picks reach the disk, with all that they need.
    pub fn keep(&self, is_kept: &dyn Fn(Number) -> bool) -> VecSet<Number> {
        let (mut needed, mut lost, mut needs_all) = (VecSet::<Number>::new(), Vec::new(), false);
        for (number, change) in self.changes.iter().rev() {
            if needed.remove(number) || needs_all || is_kept(*number) {
                change.needs.iter().for_each(|it| _ = needed.insert(*it));
                needs_all |= *number >= self.first_in_order;
            } else {
                lost.push(*number);
            }
        }
        lost.into_iter().rev().collect()
    }

    /// Every set of changes that can be lost, unless there are more than `limit`.
    pub fn every_loss(&self, limit: usize) -> Option<Vec<VecSet<Number>>> {
        let mut sets = vec![VecSet::new()];
        for number in self.numbers() {
            for index in 0..sets.len() {
                if !self.goes_with(number, &sets[index]) {
                    sets.push(sets[index].clone());
                }
                sets[index].insert(number);
            }
            if sets.len() > limit {
                return None;
            }
        }
        Some(sets)
    }
}

fn forget<K: std::hash::Hash + Eq>(numbers: &mut HashMap<K, Number>, key: &K, number: Number) {
    if numbers.get(key) == Some(&number) {
        numbers.remove(key);
    }
}
