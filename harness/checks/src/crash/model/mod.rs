//! From the steps of a recording to the states that a crash could leave. It touches no file.
//!
//! It keeps each file as the program sees it and as the disk is sure to have it, and a list of the
//! changes to names that the disk may not have yet.

mod contents;
mod disk;
mod states;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::OsStr;

use harness_base::protocol::observe::recording::{ABOVE, Access, Node, Step};
use harness_base::{VecMap, VecSet};

pub(super) use contents::Contents;
pub(super) use disk::{Crash, Disk, FileKind};

/// `S_IFDIR`, whose type differs between systems.
const FOLDER: u32 = 0o040_000;

/// What a crash can lose besides the process.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Losses {
    pub(super) unsynced: bool,
    pub(super) torn_writes: bool,
    pub(super) unordered_folders: bool,
}

/// What the command has told the world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Promise {
    /// How many bytes of its stdout.
    pub(super) printed: usize,
    pub(super) exited: bool,
}

pub(super) struct Model<'a> {
    losses: Losses,
    /// Those that are still to come.
    steps: &'a [Step],
    has_ended: bool,
    nodes: Vec<File<'a>>,
    /// The names that the run changes, or below which it changes something, each with its folder.
    active: VecSet<(Node, &'a OsStr)>,
    /// The nodes that get a name more than once.
    linked: VecSet<Node>,
    unsynced: Vec<Change<'a>>,
    /// How many of those came before the last sync of anything.
    ordered: usize,
    /// For each node that is younger than that sync, how many changes came before it.
    births: VecMap<Node, usize>,
    /// Keeping fewer changes than this gives only states that the last point had too.
    fewest_new: usize,
    /// The call that is about to be made, and the node that it syncs.
    call: Option<(&'a str, Option<Node>)>,
    points: usize,
    promises: Vec<Promise>,
    failed_call: Option<&'a str>,
    has_changed: bool,
}

struct File<'a> {
    access: Access,
    entries: BTreeMap<&'a OsStr, Node>,
    now: Contents,
    synced: Contents,
}

/// What one call has done to names and modes.
struct Change<'a> {
    call: &'a str,
    /// For each node that it has changed, how that was before.
    undo: Vec<(Node, Before<'a>)>,
}

#[derive(Clone, Copy)]
enum Before<'a> {
    Entry(&'a OsStr, Option<Node>),
    Access(Access),
}

impl File<'_> {
    fn new(access: Access, contents: Contents) -> Self {
        Self { access, entries: BTreeMap::new(), synced: contents.clone(), now: contents }
    }
}

impl<'a> Model<'a> {
    /// As things were when the command started.
    pub(super) fn new(steps: &'a [Step], losses: Losses) -> Self {
        let above = Access { mode: FOLDER, owner: (0, 0) };
        let (active, linked) = survey(steps);
        let mut model = Self {
            losses,
            steps,
            has_ended: false,
            nodes: vec![File::new(above, Contents::new([].into(), (0, 0)))],
            active,
            linked,
            unsynced: Vec::new(),
            ordered: 0,
            births: VecMap::new(),
            fewest_new: 0,
            call: None,
            points: 0,
            promises: vec![Promise::default()],
            failed_call: None,
            has_changed: false,
        };
        while let Some(step) =
            model.steps.split_off_first().filter(|step| !matches!(step, Step::Begin))
        {
            model.apply(step);
        }
        model.births.clear();
        model
    }

    /// Goes on to the next point, and last to the end of the run. False after that.
    pub(super) fn advance(&mut self) -> bool {
        if self.points > 0 {
            self.fewest_new = usize::MAX;
        }
        while let Some(step) = self.steps.split_off_first() {
            if let Step::Point { call, syncs } = step {
                (self.call, self.points) = (Some((call.as_str(), *syncs)), self.points + 1);
                return true;
            }
            self.apply(step);
        }
        self.call = None;
        !std::mem::replace(&mut self.has_ended, true)
    }

    pub(super) fn finished(mut self) -> Self {
        while self.advance() {}
        self
    }

    /// `None` at the end of the run.
    pub(super) fn next_call(&self) -> Option<&'a str> {
        self.call.map(|(call, _)| call)
    }

    /// How many it has come to.
    pub(super) fn points(&self) -> usize {
        self.points
    }

    pub(super) fn promise(&self) -> Promise {
        self.promises[self.promises.len() - 1]
    }

    /// All so far.
    pub(super) fn promises(&self) -> &[Promise] {
        &self.promises
    }

    /// The first that was made to fail.
    pub(super) fn failed_call(&self) -> Option<&'a str> {
        self.failed_call
    }

    /// Whether the folder has ever been other than at the start.
    pub(super) fn has_changed(&self) -> bool {
        self.has_changed
    }

    fn apply(&mut self, step: &'a Step) {
        match step {
            Step::Node { access, modified, bytes } => {
                self.births.insert(self.nodes.len(), self.unsynced.len());
                self.nodes.push(File::new(*access, Contents::new(bytes.clone(), *modified)));
            }
            Step::Entry(folder, name, node) => {
                _ = self.nodes[*folder].entries.insert(name.as_os_str(), *node)
            }
            Step::Names(names) => {
                let mut undo = Vec::new();
                for (folder, name, node) in names {
                    let (entries, name) = (&mut self.nodes[*folder].entries, name.as_os_str());
                    let before =
                        node.map_or(entries.get(name).copied(), |node| entries.insert(name, node));
                    if node.is_none() {
                        entries.remove(name);
                    }
                    undo.extend(
                        (before != *node).then_some((*folder, Before::Entry(name, before))),
                    );
                }
                self.note_change(undo);
            }
            Step::Access(node, access) => {
                let before = std::mem::replace(&mut self.nodes[*node].access, *access);
                self.note_change(Vec::from_iter(
                    (before != *access).then_some((*node, Before::Access(before))),
                ));
            }
            Step::Write { node, offset, modified, bytes, .. } => self.edit(*node, |contents| {
                contents.write(*offset as usize, bytes);
                contents.modified = *modified;
            }),
            Step::Resize { node, length, modified } => self.edit(*node, |contents| {
                contents.resize(*length as usize);
                contents.modified = *modified;
            }),
            Step::Touch(node, time) => {
                self.edit(*node, |it| (it.modified, it.touched) = (*time, Some(*time)))
            }
            Step::Sync(node, bytes) => {
                let File { now, synced, .. } = &mut self.nodes[*node];
                match bytes {
                    None => *synced = now.clone(),
                    Some((start, end)) => {
                        synced.resize(now.length() as usize);
                        synced.take_from(now, *start as usize..*end as usize);
                        synced.modified = now.modified;
                    }
                }
                self.commit(|owner| owner == *node);
            }
            Step::SyncAll => {
                self.nodes.iter_mut().for_each(|file| file.synced = file.now.clone());
                self.commit(|_| true);
            }
            Step::Printed(bytes) => {
                self.note_promise(Promise { printed: *bytes as usize, ..self.promise() })
            }
            Step::Exited => self.note_promise(Promise { exited: true, ..self.promise() }),
            Step::Failed => self.failed_call = self.failed_call.or(self.next_call()),
            Step::Begin | Step::Point { .. } | Step::PrintCut => {}
            Step::Died { .. } | Step::Blind(_) | Step::Full(_) | Step::End => {}
        }
    }

    fn note_change(&mut self, undo: Vec<(Node, Before<'a>)>) {
        if !undo.is_empty() {
            self.unsynced.push(Change { call: self.next_call().unwrap_or_default(), undo });
            (self.fewest_new, self.has_changed) = (self.fewest_new.min(self.unsynced.len()), true);
        }
    }

    fn edit(&mut self, node: Node, edit: impl FnOnce(&mut Contents)) {
        let contents = &mut self.nodes[node].now;
        let before = contents.version();
        edit(contents);
        if contents.version() != before {
            self.fewest_new = self.fewest_new.min(self.births.get(&node).copied().unwrap_or(0));
            self.has_changed = true;
        }
    }

    fn note_promise(&mut self, promise: Promise) {
        self.promises.push(promise);
        self.fewest_new = 0;
    }

    /// A sync puts all earlier changes on the disk, unless folders are unordered.
    fn commit(&mut self, is_synced: impl Fn(Node) -> bool) {
        for change in &mut self.unsynced {
            change.undo.retain(|(owner, _)| self.losses.unordered_folders && !is_synced(*owner));
        }
        self.unsynced.retain(|change| !change.undo.is_empty());
        (self.ordered, self.fewest_new) = (self.unsynced.len(), 0);
        self.births.clear();
    }
}

/// Finds the [active](Model::active) names and the [linked](Model::linked) nodes.
fn survey(steps: &[Step]) -> (VecSet<(Node, &OsStr)>, VecSet<Node>) {
    let (mut active, mut changed) = (Vec::new(), vec![ABOVE]);
    // For each node, every name that it ever has.
    let made = steps.iter().filter(|step| matches!(step, Step::Node { .. })).count();
    let mut names = vec![Vec::new(); 1 + made];
    for step in steps {
        match step {
            Step::Entry(folder, name, node) => names[*node].push((*folder, name.as_os_str())),
            Step::Names(all) => {
                for (folder, name, node) in all {
                    active.push((*folder, name.as_os_str()));
                    changed.push(*folder);
                    if let Some(node) = node {
                        names[*node].push((*folder, name.as_os_str()));
                    }
                }
            }
            Step::Write { node, .. }
            | Step::Resize { node, .. }
            | Step::Touch(node, _)
            | Step::Access(node, _) => {
                changed.push(*node);
            }
            _ => {}
        }
    }
    let linked = (0..names.len()).filter(|node| names[*node].len() > 1).collect();
    while let Some(node) = changed.pop() {
        for (folder, name) in std::mem::take(&mut names[node]) {
            active.push((folder, name));
            changed.push(folder);
        }
    }
    (active.into(), linked)
}
