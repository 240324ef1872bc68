//! The names that btrfs has after a power cut.
//!
//! It commits everything only now and then. A sync writes a log of the files and folders that it
//! is about, and the next mount replays that over the last commit. So half of a move can be kept,
//! and a file can lose its old name before it has the new one. `.ci/disks` compares this with the
//! real thing.

use std::ffi::OsStr;

use harness_base::protocol::observe::recording::{Access, Node};
use harness_base::{VecMap, VecSet};

use super::file::File;
use super::{Before, Change, FileKind};

/// With more changed names and logged files than this, the next sync commits.
const MAX_LOG: usize = 64;
const MAX_REPLAYS: usize = 4;

pub(super) type Name<'a> = (Node, &'a OsStr);

/// How a folder's names and modes differ from what the program sees, each with the call that changed it.
#[derive(Clone, Default)]
pub(super) struct View<'a> {
    pub(super) entries: VecMap<Name<'a>, (Option<Node>, &'a str)>,
    pub(super) access: VecMap<Node, (Access, &'a str)>,
}

/// All since one commit.
#[derive(Default)]
pub(super) struct Log<'a> {
    /// The point at which that commit came.
    pub(super) began: usize,
    /// The nodes from this one on are younger.
    first_new: Node,
    committed: View<'a>,
    /// What a mount would find: the log of the last sync, or one of the latest since, which any other
    /// program's sync can have written.
    pub(super) replays: Vec<View<'a>>,
    /// Each logged file or folder, with its names.
    names: VecMap<Node, Vec<Name<'a>>>,
    /// The committed entries, and the files, whose removal is logged.
    removed: VecSet<Name<'a>>,
    deleted: VecSet<Node>,
    /// The nodes whose present modes are logged.
    modes: VecSet<Node>,
    /// The entries that the log of their folder has, and has not lost to a later change.
    listed: VecSet<Name<'a>>,
    /// What has changed since it was last synced. A sync of anything else does nothing.
    touched: VecSet<Node>,
    /// The files whose names have changed since they were logged, and the folders that cannot be logged.
    unlinked: VecSet<Node>,
    /// The next sync commits everything.
    needs_commit: bool,
}

impl<'a> View<'a> {
    fn note(&mut self, change: &Change<'a>) {
        for &(node, before) in &change.undo {
            match before {
                Before::Entry(name, entry) => {
                    _ = self.entries.or_insert((node, name), (entry, change.call))
                }
                Before::Access(access) => _ = self.access.or_insert(node, (access, change.call)),
            }
        }
    }

    fn set(&mut self, name: Name<'a>, node: Option<Node>) {
        if let Some(entry) = self.entries.get_mut(&name) {
            entry.0 = node;
        }
    }

    fn names_of(&self, node: Node) -> Vec<Name<'a>> {
        self.entries.iter().filter(|(_, it)| it.0 == Some(node)).map(|(name, _)| *name).collect()
    }
}

fn is_folder(file: &File<'_>) -> bool {
    FileKind::of(file.access.mode) == FileKind::Folder
}

impl<'a> Log<'a> {
    pub(super) fn after_commit(point: usize, nodes: &[File<'a>]) -> Self {
        Self {
            began: point,
            first_new: nodes.len(),
            replays: vec![View::default()],
            ..Self::default()
        }
    }

    pub(super) fn touch(&mut self, node: Node) {
        self.touched.insert(node);
    }

    /// `nodes` have that change already.
    pub(super) fn note(&mut self, change: &Change<'a>, nodes: &[File<'a>]) {
        self.committed.note(change);
        self.replays.iter_mut().for_each(|view| view.note(change));
        let mut has_altered_log = false;
        let (mut named, mut left) = (None, None);
        for &(folder, before) in &change.undo {
            self.touch(folder);
            if let Before::Access(access) = before
                && self.modes.remove(&folder)
            {
                self.committed.access.insert(folder, (access, change.call));
            }
            let Before::Entry(name, before) = before else { continue };
            let after = nodes[folder].entries.get(name).copied();
            [before, after].into_iter().flatten().for_each(|node| self.touch(node));
            self.listed.remove(&(folder, name));
            named = named.or(after);
            let Some(before) = before else { continue };
            if let Some(names) = self.names.get_mut(&before) {
                names.retain(|it| *it != (folder, name));
                has_altered_log = true;
            }
            match named {
                Some(node) if node == before => left = Some((folder, name)),
                Some(_) if is_folder(&nodes[before]) => {}
                Some(_) => _ = self.unlinked.insert(before),
                None if is_folder(&nodes[before]) => {
                    if self.unlinked.contains(&before) {
                        self.unlinked.insert(folder);
                    }
                }
                None => _ = self.unlinked.insert(before),
            }
        }
        has_altered_log |=
            named.is_some_and(|node| self.note_new_name(node, change.undo[0].0, left, nodes));
        if has_altered_log && self.size() <= MAX_LOG {
            if self.replays.len() == MAX_REPLAYS {
                self.replays.remove(1);
            }
            self.replays.push(self.replay());
        }
    }

    fn size(&self) -> usize {
        self.committed.entries.len() + self.committed.access.len() + self.names.len()
    }

    /// `node` has got a name in `to`, perhaps in place of the one that it has `left`. Returns whether that is logged.
    fn note_new_name(
        &mut self,
        node: Node,
        to: Node,
        left: Option<Name<'a>>,
        nodes: &[File<'a>],
    ) -> bool {
        if !is_folder(&nodes[node]) && nodes[node].names.len() + usize::from(left.is_some()) > 1 {
            self.unlinked.insert(node);
        }
        let is_logged = self.names.contains_key(&node);
        let is_folder_logged = left.is_some_and(|(folder, _)| self.names.contains_key(&folder));
        if let Some((folder, name)) = left {
            let has_moved = to != folder;
            if has_moved {
                self.unlinked.insert(node);
            }
            if has_moved && !is_logged && !is_folder_logged {
                self.unlinked.insert(folder);
            }
            let is_committed =
                self.committed.entries.get(&(folder, name)).is_some_and(|it| it.0 == Some(node));
            if is_folder_logged && is_committed {
                self.removed.insert((folder, name));
            }
        }
        if is_logged || is_folder_logged {
            self.log_with_parents(node, false, nodes);
        }
        is_logged || is_folder_logged
    }

    /// `point` is that of the sync.
    pub(super) fn sync(&mut self, node: Node, point: usize, nodes: &[File<'a>]) {
        if !self.touched.remove(&node) {
            return;
        }
        // A commit can come at any time, and this one keeps a long run cheap.
        if self.size() > MAX_LOG {
            *self = Self::after_commit(point, nodes);
            return;
        }
        let was_logged = self.names.contains_key(&node);
        self.modes.insert(node);
        if is_folder(&nodes[node]) {
            self.log_folder(node, nodes);
        }
        self.log_with_parents(node, !was_logged, nodes);
        // The sync of a file with no name may only write the log as it was.
        let is_removed = nodes[node].names.is_empty() && !is_folder(&nodes[node]);
        let earlier = self.replays.pop().filter(|_| is_removed);
        match self.needs_commit {
            true => *self = Self::after_commit(point, nodes),
            false => self.replays = [self.replay()].into_iter().chain(earlier).collect(),
        }
    }

    /// If its names have changed, the folders that had it at the commit are logged too. Only a file's
    /// first sync logs one `again`. So are the new folders above it.
    fn log_with_parents(&mut self, node: Node, again: bool, nodes: &[File<'a>]) {
        let is_unlinked = self.unlinked.contains(&node);
        self.log_node(node, nodes);
        let unchanged =
            nodes[node].names.iter().filter(|it| !self.committed.entries.contains_key(*it));
        let names = Vec::from_iter(unchanged.copied().chain(self.committed.names_of(node)));
        for (folder, _) in names.into_iter().filter(|_| is_unlinked) {
            self.needs_commit |= nodes[folder].names.is_empty();
            let has_changed = self.committed.entries.keys().any(|it| it.0 == folder);
            if has_changed && (again || !self.names.contains_key(&folder)) {
                self.log_folder(folder, nodes);
            }
        }
        let mut above = nodes[node].names.clone();
        while let Some((folder, _)) = above.pop() {
            if folder >= self.first_new && !self.names.contains_key(&folder) {
                self.log_node(folder, nodes);
            }
            above.extend(&nodes[folder].names);
        }
    }

    /// Logs its names, and those of any file that had one of them before.
    fn log_node(&mut self, node: Node, nodes: &[File<'a>]) {
        let names = &nodes[node].names;
        if !is_folder(&nodes[node]) {
            self.unlinked.remove(&node);
        }
        if names.is_empty() {
            self.deleted.insert(node);
        }
        if node >= self.first_new {
            self.modes.insert(node);
        }
        if self.names.insert(node, names.clone()).as_ref() == Some(names) {
            return;
        }
        for name in names {
            let Some(&(Some(former), _)) = self.committed.entries.get(name) else { continue };
            if !nodes[former].names.is_empty() {
                self.log_node(former, nodes);
            } else if is_folder(&nodes[former]) {
                self.log_folder(name.0, nodes);
            }
        }
    }

    fn log_folder(&mut self, folder: Node, nodes: &[File<'a>]) {
        let mut folders = vec![folder];
        while let Some(folder) = folders.pop() {
            self.needs_commit |= self.unlinked.contains(&folder);
            self.log_node(folder, nodes);
            for name in
                Vec::from_iter(self.committed.entries.keys().filter(|it| it.0 == folder).copied())
            {
                self.removed.insert(name);
                match nodes[folder].entries.get(name.1).filter(|_| self.listed.insert(name)) {
                    Some(&node) if is_folder(&nodes[node]) => folders.push(node),
                    Some(&node) => self.log_node(node, nodes),
                    None => {}
                }
            }
        }
    }

    fn replay(&self) -> View<'a> {
        let mut view = self.committed.clone();
        view.access.retain(&mut |node, _| !self.modes.contains(node));
        self.removed.iter().for_each(|name| view.set(*name, None));
        for (node, names) in &self.names {
            // Only within a folder in which the log has a name for it does a file lose its others.
            for old in view.names_of(*node) {
                if self.deleted.contains(node) || names.iter().any(|new| new.0 == old.0) {
                    view.set(old, None);
                }
            }
            names.iter().for_each(|name| view.set(*name, Some(*node)));
        }
        view
    }
}
