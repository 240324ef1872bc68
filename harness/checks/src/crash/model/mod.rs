//! From the steps of a recording to the states that a crash could leave. It touches no file.
//!
//! It keeps the versions that each [file](file) has had since its last sync, and the changes of names
//! that the disk may not have yet. [`states`] chooses among their losses, and each is a [`Disk`].

mod btrfs;
mod contents;
mod disk;
mod file;
mod states;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use harness_base::VecSet;
use harness_base::protocol::observe::Data;
use harness_base::protocol::observe::recording::{Access, Node, Step, Synced};
use harness_base::unsynced::{Edit, Entry, Number, Unsynced};
use harness_sys::OsText;

use btrfs::Log;
pub(super) use contents::Contents;
pub(super) use disk::{Crash, Disk, FileKind};
use file::{File, Moment};
pub(super) use states::Count;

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
    /// For each node, how many changes of names came before it.
    births: Vec<Number>,
    /// The nodes that get a name more than once.
    linked: VecSet<Node>,
    /// The files that have unsynced data.
    dirty: VecSet<Node>,
    unsynced: Unsynced<Change<'a>>,
    /// With unordered folders: all that has been done to each since it was synced itself.
    since_folder_sync: Vec<Change<'a>>,
    /// The moves to another folder that has not been synced since, each with whether the old one has.
    moves: Vec<(Change<'a>, bool)>,
    /// What btrfs has if it never commits, if it did after the sync before last, and after the last.
    logs: [Log<'a>; 3],
    /// The sum of the hashes of all entries and named files.
    sum: u64,
    /// How many entries all folders have.
    entries: usize,
    /// The point of each sync so far, and how many the whole run has.
    syncs: Vec<usize>,
    all_syncs: usize,
    /// How many changes of names came before the last sync of anything.
    changes_at_sync: Number,
    /// Keeping fewer changes than this gives only states that the last point had too.
    fewest_new: Number,
    /// Since the last point, some change of names has become able to overtake others.
    has_new_orders: bool,
    /// The call that is about to be made, and the node that it syncs.
    call: Option<(&'a str, Option<Node>)>,
    points: usize,
    promises: Vec<Promise>,
    failed_call: Option<&'a str>,
    /// The latest call that has changed the folder.
    last_change: Option<&'a str>,
}

/// What one call has done to names and modes.
#[derive(Clone)]
struct Change<'a> {
    call: &'a str,
    point: usize,
    /// For each node that it has changed, how that was before.
    undo: Vec<(Node, Before<'a>)>,
}

#[derive(Clone, Copy)]
enum Before<'a> {
    Entry(&'a OsStr, Option<Node>),
    Access(Access),
}

impl<'a> Model<'a> {
    /// As things were when the command started.
    pub(super) fn new(steps: &'a [Step], losses: Losses) -> Self {
        let above = Access { mode: FOLDER, owner: (0, 0) };
        let mut model = Self {
            losses,
            steps,
            has_ended: false,
            nodes: vec![File::new(above, Contents::new(Data::default(), (0, 0)))],
            births: vec![0],
            linked: linked_nodes(steps),
            dirty: VecSet::new(),
            unsynced: Unsynced::default(),
            since_folder_sync: Vec::new(),
            moves: Vec::new(),
            logs: Default::default(),
            sum: 0,
            entries: 0,
            syncs: Vec::new(),
            all_syncs: steps.iter().filter(|step| is_sync(step)).count(),
            changes_at_sync: 0,
            fewest_new: 0,
            has_new_orders: false,
            call: None,
            points: 0,
            promises: vec![Promise::default()],
            failed_call: None,
            last_change: None,
        };
        while let Some(step) =
            model.steps.split_off_first().filter(|step| !matches!(step, Step::Begin))
        {
            model.apply(step);
        }
        model.commit_logs();
        if losses.unordered_folders {
            model.unsynced.allow_overtaking(Number::MAX);
        }
        model
    }

    /// Goes on to the next point, and last to the end of the run. False after that.
    pub(super) fn advance(&mut self) -> bool {
        if self.points > 0 {
            (self.fewest_new, self.has_new_orders) = (Number::MAX, false);
        }
        while let Some(step) = self.steps.split_off_first() {
            if let Step::Point { call, syncs } = step {
                (self.call, self.points) = (Some((call.as_str(), *syncs)), self.points + 1);
                return true;
            }
            self.apply(step);
        }
        self.call = None;
        // Some other program will sync before long.
        self.unsynced.allow_overtaking(Number::MAX);
        !std::mem::replace(&mut self.has_ended, true)
    }

    pub(super) fn finished(mut self) -> Self {
        while self.advance() {}
        // Its states are then all those of the end.
        self.fewest_new = 0;
        self
    }

    /// `None` at the end of the run.
    pub(super) fn next_call(&self) -> Option<&'a str> {
        self.call.map(|(call, _)| call)
    }

    /// What the next call does.
    fn next_steps(&self) -> impl Iterator<Item = &'a Step> + use<'a> {
        self.steps.iter().take_while(|step| !matches!(step, Step::Point { .. }))
    }

    /// Whether the next call makes anything safe.
    fn is_at_sync(&self) -> bool {
        self.next_steps().any(is_sync)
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
        self.last_change.is_some()
    }

    fn apply(&mut self, step: &'a Step) {
        match step {
            Step::Node { access, modified, data } => {
                self.births.push(self.unsynced.next_number());
                self.nodes.push(File::new(*access, Contents::new(data.clone(), *modified)));
            }
            Step::Entry(folder, name, node) => _ = self.set_entry(*folder, name, Some(*node)),
            Step::Names { entries, creates } => self.rename(entries, *creates),
            Step::Access(node, access) if self.nodes[*node].access != *access => {
                let before = self.nodes[*node].access;
                self.alter(*node, &mut |file| file.access = *access);
                self.note_change(Edit::Access(*node), vec![(*node, Before::Access(before))]);
            }
            Step::Write { node, offset, modified, bytes, .. } => {
                let start = *offset as usize;
                self.edit(*node, Some(start..start + bytes.len()), &|contents| {
                    contents.write(start, bytes);
                    contents.modified = *modified;
                });
            }
            Step::Rewrite { node, modified, data } => self.edit(*node, Some(0..0), &|contents| {
                contents.rewrite(data);
                contents.modified = *modified;
            }),
            Step::Resize { node, length, modified } => self.edit(*node, None, &|contents| {
                contents.resize(*length as usize);
                contents.modified = *modified;
            }),
            Step::Touch(node, time) => {
                self.edit(*node, Some(0..0), &|it| (it.modified, it.touched) = (*time, Some(*time)))
            }
            Step::Sync(node, synced) => self.sync(*node, *synced),
            Step::SyncAll => {
                self.dirty.clone().into_iter().for_each(|node| self.sync_data(node, None));
                self.unsynced.sync_all(Number::MAX);
                self.note_sync(&|_| true);
                self.commit_logs();
            }
            Step::Printed(bytes) => {
                self.note_promise(Promise { printed: *bytes as usize, ..self.promise() })
            }
            Step::Exited => self.note_promise(Promise { exited: true, ..self.promise() }),
            Step::Failed => {
                self.failed_call = self.failed_call.or(self.next_call());
                match self.call {
                    Some((call, Some(node))) => self.nodes[node].fail_sync(call),
                    // That is `syncfs`.
                    Some((call @ "sync /", None)) => {
                        self.dirty.iter().for_each(|node| self.nodes[*node].fail_sync(call))
                    }
                    _ => {}
                }
            }
            Step::Access(..) | Step::Begin | Step::Point { .. } | Step::PrintCut => {}
            Step::Aside(_) | Step::Died { .. } | Step::Blind(_) | Step::Full(_) | Step::End => {}
        }
    }

    fn hash_of(&self, node: Node) -> u64 {
        let file = &self.nodes[node];
        file_hash(node, file.names.len() as isize, file.access, file.now())
    }

    /// Changes a file, and keeps the sum right.
    fn alter(&mut self, node: Node, change: &mut dyn FnMut(&mut File<'a>)) {
        self.sum = self.sum.wrapping_sub(self.hash_of(node));
        change(&mut self.nodes[node]);
        self.sum = self.sum.wrapping_add(self.hash_of(node));
    }

    fn set_entry(&mut self, folder: Node, name: &'a OsText, after: Option<Node>) -> Entry {
        let (entries, name) = (&mut self.nodes[folder].entries, name.as_os_str());
        let before = match after {
            Some(node) => entries.insert(name, node),
            None => entries.remove(name),
        };
        for (node, count) in [(before, -1), (after, 1)] {
            let Some(node) = node else { continue };
            self.entries = self.entries.saturating_add_signed(count);
            self.alter(node, &mut |file| match count {
                1 => file.names.push((folder, name)),
                _ => file.names.retain(|it| *it != (folder, name)),
            });
            self.sum =
                self.sum.wrapping_add(entry_hash(folder, name, node).wrapping_mul(count as u64));
        }
        Entry { folder, name: name.into(), before, after }
    }

    fn rename(&mut self, names: &'a [(Node, OsText, Option<Node>)], creates: bool) {
        let (mut entries, mut undo, mut moves_a_folder) = (Vec::new(), Vec::new(), false);
        for (folder, name, node) in names {
            let entry = self.set_entry(*folder, name, *node);
            if entry.before == entry.after {
                continue;
            } else if let Some(file) = node.filter(|_| !creates).map(|it| &mut self.nodes[it]) {
                moves_a_folder |= FileKind::of(file.access.mode) == FileKind::Folder;
                if entry.before.is_some() {
                    file.note_replacing(self.points);
                }
            }
            undo.push((*folder, Before::Entry(name.as_os_str(), entry.before)));
            entries.push(entry);
        }
        match &entries[..] {
            [] => {}
            [entry] if creates => self.note_change(Edit::Create(entry), undo),
            entries => self.note_change(Edit::Names { entries, moves_a_folder }, undo),
        }
    }

    fn note_change(&mut self, edit: Edit<'_>, undo: Vec<(Node, Before<'a>)>) {
        let change =
            Change { call: self.next_call().unwrap_or_default(), point: self.points, undo };
        if self.losses.unsynced {
            self.logs.iter_mut().for_each(|log| log.note(&change, &self.nodes));
        }
        self.last_change = Some(change.call);
        self.has_new_orders |= self.losses.unordered_folders;
        self.since_folder_sync.extend(self.losses.unordered_folders.then(|| change.clone()));
        // A later change to its new name takes the move's place.
        self.moves.retain(|(earlier, _)| {
            !change.undo.iter().any(|it| is_same_name(it, &earlier.undo[0]))
        });
        if self.losses.unsynced
            && matches!(edit, Edit::Names { entries: [new, old], .. } if new.folder != old.folder && old.after.is_none())
        {
            self.moves.push((change.clone(), false));
        }
        self.unsynced.push(edit, change);
    }

    /// `written` is `None` for a change of the length alone.
    fn edit(&mut self, node: Node, written: Option<Range<usize>>, edit: &dyn Fn(&mut Contents)) {
        let call = self.next_call().unwrap_or_default();
        let made = Moment { call, point: self.points, syncs: self.syncs.len() };
        self.logs.iter_mut().for_each(|log| log.touch(node));
        let mut has_changed = false;
        self.alter(node, &mut |file| has_changed = file.edit(made, written.clone(), edit));
        if has_changed {
            self.dirty.insert(node);
            self.fewest_new = self.fewest_new.min(self.births[node]);
            self.last_change = Some(call);
        }
    }

    fn sync(&mut self, node: Node, synced: Synced) {
        // A commit leaves unsynced data as it is.
        if self.dirty.contains(&node) {
            self.logs.iter_mut().for_each(|log| log.touch(node));
        }
        match synced {
            Synced::All | Synced::Data => self.sync_data(node, None),
            Synced::Bytes(start, end) => self.sync_data(node, Some(start as usize..end as usize)),
            Synced::Nothing => {
                let call = self.next_call().unwrap_or_default();
                self.nodes[node].unsync(call);
                self.dirty.insert(node);
            }
        }
        self.unsynced.sync(node, matches!(synced, Synced::All), Number::MAX);
        self.note_sync(&|owner| owner == node);
        self.logs.swap(1, 2);
        self.logs[2] = Log::after_commit(self.points, &self.nodes);
        self.logs[..2].iter_mut().for_each(|log| log.sync(node, self.points, &self.nodes));
    }

    fn commit_logs(&mut self) {
        self.logs.fill_with(|| Log::after_commit(self.points, &self.nodes));
    }

    fn sync_data(&mut self, node: Node, bytes: Option<Range<usize>>) {
        self.nodes[node].sync(bytes);
        if self.nodes[node].versions() == 1 {
            self.dirty.remove(&node);
        }
    }

    fn note_sync(&mut self, is_synced: &dyn Fn(Node) -> bool) {
        for change in &mut self.since_folder_sync {
            change.undo.retain(|(owner, _)| !is_synced(*owner));
        }
        self.since_folder_sync.retain(|change| !change.undo.is_empty());
        self.moves.retain_mut(|(change, is_old_synced)| {
            *is_old_synced |= is_synced(change.undo[1].0);
            !is_synced(change.undo[0].0)
        });
        self.syncs.push(self.points);
        self.has_new_orders |= self.changes_at_sync < self.unsynced.next_number();
        (self.changes_at_sync, self.fewest_new) = (self.unsynced.next_number(), 0);
    }

    fn note_promise(&mut self, promise: Promise) {
        self.promises.push(promise);
        self.fewest_new = 0;
    }
}

fn is_same_name(one: &(Node, Before<'_>), other: &(Node, Before<'_>)) -> bool {
    matches!((one.1, other.1), (Before::Entry(a, _), Before::Entry(b, _)) if (one.0, a) == (other.0, b))
}

fn is_sync(step: &Step) -> bool {
    matches!(step, Step::Sync(..) | Step::SyncAll)
}

fn linked_nodes(steps: &[Step]) -> VecSet<Node> {
    let mut names = vec![0];
    for step in steps {
        match step {
            Step::Node { .. } => names.push(0),
            Step::Entry(_, _, node) => names[*node] += 1,
            Step::Names { entries, .. } => {
                entries.iter().filter_map(|(_, _, node)| *node).for_each(|node| names[node] += 1)
            }
            _ => {}
        }
    }
    (0..names.len()).filter(|node| names[*node] > 1).collect()
}

fn entry_hash(folder: Node, name: &OsStr, node: Node) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((folder, name, node))
}

/// A file with no name is no part of a state.
fn file_hash(node: Node, names: isize, access: Access, contents: &Contents) -> u64 {
    let Access { mode, owner: (user, group) } = access;
    match names {
        0 => 0,
        _ => mix(&[node as u64, mode.into(), user.into(), group.into(), contents.version()]),
    }
}

/// A hash of a few numbers. Unoptimised, the standard one takes ten times as long.
fn mix(numbers: &[u64]) -> u64 {
    let mut hash = 0x9e37_79b9_7f4a_7c15_u64;
    for number in numbers {
        let product = u128::from(hash ^ number) * 0xd6e8_feb8_6659_fd93;
        hash = (product >> 64) as u64 ^ product as u64;
    }
    hash
}
