//! One state: the folder as the program sees it, less what the crash has lost.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_base::protocol::observe::recording::{ABOVE, Access, Node};
use harness_base::{VecMap, VecSet, text};

use super::btrfs::View;
use super::file::{Part, Remains};
use super::{Before, Change, Contents, Model, entry_hash, file_hash};

#[derive(Clone)]
pub(in crate::crash) struct Disk<'a> {
    model: &'a Model<'a>,
    names: Arc<Names<'a>>,
    contents: VecMap<Node, Remains<'a>>,
}

/// Where names and modes are not as the program sees them.
#[derive(Default)]
struct Names<'a> {
    entries: VecMap<(Node, &'a OsStr), Option<Node>>,
    access: VecMap<Node, Access>,
    /// How many more names each node has.
    counts: VecMap<Node, isize>,
    /// What all that adds to the fingerprint.
    sum: u64,
    /// The calls whose changes are lost, latest first.
    undone: Vec<&'a str>,
    /// Any of those may be lost only in part.
    is_replayed: bool,
}

/// The mildest that can leave a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::crash) enum Crash {
    Kill,
    KillInWrite,
    PowerCut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::crash) enum FileKind {
    File,
    Folder,
    Link,
    /// A socket, a FIFO or a device.
    Other,
}

impl FileKind {
    pub(in crate::crash) fn of(mode: u32) -> Self {
        match mode as libc::mode_t & libc::S_IFMT {
            libc::S_IFREG => Self::File,
            libc::S_IFDIR => Self::Folder,
            libc::S_IFLNK => Self::Link,
            _ => Self::Other,
        }
    }
}

impl<'a> Disk<'a> {
    pub(super) fn intact(model: &'a Model<'a>) -> Self {
        Self { model, names: Arc::default(), contents: VecMap::new() }
    }

    /// Without what these changes, latest first, did to the nodes that `is_lost` picks.
    pub(super) fn undoing(
        model: &'a Model<'a>,
        changes: &mut dyn Iterator<Item = &'a Change<'a>>,
        is_lost: &dyn Fn(Node) -> bool,
    ) -> Self {
        let (mut entries, mut accesses, mut undone) = (Vec::new(), Vec::new(), Vec::new());
        for change in changes.filter(|it| it.undo.iter().any(|(node, _)| is_lost(*node))) {
            undone.push(change.call);
            for &(node, before) in change.undo.iter().rev().filter(|(node, _)| is_lost(*node)) {
                match before {
                    Before::Entry(name, entry) => entries.push(((node, name), entry)),
                    Before::Access(access) => accesses.push((node, access)),
                }
            }
        }
        Self::of(
            model,
            Names { entries: entries.into(), access: accesses.into(), undone, ..Names::default() },
        )
    }

    /// With the names that btrfs has.
    pub(super) fn replayed(model: &'a Model<'a>, view: &View<'a>) -> Self {
        let mut names = Names { is_replayed: true, ..Names::default() };
        for &((folder, name), (node, call)) in &view.entries {
            if model.nodes[folder].entries.get(name).copied() != node {
                names.entries.insert((folder, name), node);
                names.undone.push(call);
            }
        }
        for &(node, (access, call)) in &view.access {
            if model.nodes[node].access != access {
                names.access.insert(node, access);
                names.undone.push(call);
            }
        }
        names.undone = VecSet::from(names.undone).into_vec();
        Self::of(model, names)
    }

    fn of(model: &'a Model<'a>, mut names: Names<'a>) -> Self {
        for ((folder, name), then) in &names.entries {
            let now = model.nodes[*folder].entries.get(name).copied();
            for (node, count) in [(now, -1), (*then, 1)] {
                let Some(node) = node else { continue };
                *names.counts.or_default(node) += count;
                names.sum = names
                    .sum
                    .wrapping_add(entry_hash(*folder, name, node).wrapping_mul(count as u64));
            }
        }
        for node in VecSet::from_iter(names.counts.keys().chain(names.access.keys()).copied()) {
            let file = &model.nodes[node];
            let count = file.names.len() as isize + names.counts.get(&node).unwrap_or(&0);
            let access = names.access.get(&node).copied().unwrap_or(file.access);
            names.sum = names.sum.wrapping_add(file_hash(node, count, access, file.now()));
            names.sum = names.sum.wrapping_sub(model.hash_of(node));
        }
        Self { model, names: names.into(), contents: VecMap::new() }
    }

    pub(super) fn with(mut self, node: Node, remains: Remains<'a>) -> Self {
        match remains.contents.version() == self.model.nodes[node].now().version() {
            true => self.contents.remove(&node),
            false => self.contents.insert(node, remains),
        };
        self
    }

    pub(in crate::crash) fn crash(&self) -> Crash {
        match self.contents.values().next() {
            Some(Remains { lost: Part::RestOfWrite { .. }, .. }) => Crash::KillInWrite,
            None if self.names.undone.is_empty() => Crash::Kill,
            _ => Crash::PowerCut,
        }
    }

    pub(in crate::crash) fn kind(&self, node: Node) -> FileKind {
        FileKind::of(self.model.nodes[node].access.mode)
    }

    pub(in crate::crash) fn access(&self, node: Node) -> Access {
        self.names.access.get(&node).copied().unwrap_or(self.model.nodes[node].access)
    }

    pub(in crate::crash) fn contents(&self, node: Node) -> &Contents {
        self.contents.get(&node).map_or(self.model.nodes[node].now(), |it| &it.contents)
    }

    pub(in crate::crash) fn may_have_links(&self, node: Node) -> bool {
        self.model.linked.contains(&node)
    }

    /// How many entries lead to that node.
    pub(super) fn names_of(&self, node: Node) -> isize {
        self.model.nodes[node].names.len() as isize + self.names.counts.get(&node).unwrap_or(&0)
    }

    /// Sorted by name.
    pub(in crate::crash) fn entries(&self, folder: Node) -> Vec<(&'a OsStr, Node)> {
        let (now, undone) = (&self.model.nodes[folder].entries, self.names.entries.as_slice());
        let start = |folder| undone.partition_point(|((it, _), _)| *it < folder);
        let mut entries = Vec::from_iter(now.iter().map(|(name, node)| (*name, *node)));
        for ((_, name), then) in undone[start(folder)..start(folder + 1)].iter().rev() {
            match (entries.binary_search_by(|(it, _)| it.cmp(name)), *then) {
                (Ok(at), Some(node)) => entries[at].1 = node,
                (Ok(at), None) => _ = entries.remove(at),
                (Err(at), Some(node)) => entries.insert(at, (name, node)),
                (Err(_), None) => {}
            }
        }
        entries
    }

    /// Everything, for a folder that lies in `above`, and a folder before its contents. One that has
    /// two names has the first.
    pub(in crate::crash) fn paths(&self, above: &Path) -> Vec<(PathBuf, Node)> {
        let below = |path: &Path, folder| {
            let entries = self.entries(folder).into_iter().rev();
            Vec::from_iter(entries.map(|(name, node)| (path.join(name), node)))
        };
        let (mut found, mut folders, mut rest) = (Vec::new(), HashSet::new(), below(above, ABOVE));
        while let Some((path, node)) = rest.pop() {
            if self.kind(node) != FileKind::Folder {
                found.push((path, node));
            } else if folders.insert(node) {
                rest.extend(below(&path, node));
                found.push((path, node));
            }
        }
        found
    }

    /// The same for two states of one run only if they are alike.
    pub(in crate::crash) fn fingerprint(&self) -> u64 {
        let mut sum = self.model.sum.wrapping_add(self.names.sum);
        for (node, remains) in &self.contents {
            let hash =
                |contents| file_hash(*node, self.names_of(*node), self.access(*node), contents);
            sum = sum
                .wrapping_add(hash(&remains.contents))
                .wrapping_sub(hash(self.model.nodes[*node].now()));
        }
        sum
    }

    /// The calls at fault: those whose work is lost, or else the last that was made.
    pub(in crate::crash) fn blamed(&self) -> Vec<String> {
        let lost =
            self.contents.values().map(|it| it.call).chain(self.names.undone.iter().rev().copied());
        let mut calls = VecSet::from_iter(lost.filter(|call| !call.is_empty())).into_vec();
        if calls.is_empty() {
            calls.extend(self.model.last_change);
        }
        calls.into_iter().map(String::from).collect()
    }

    /// What is lost, in words, from the folder at `top`.
    pub(in crate::crash) fn losses(&self, top: &Path) -> Vec<String> {
        let mut losses = Vec::new();
        for (path, node) in self.paths(top.parent().unwrap_or(top)) {
            let whole = self.model.nodes[node].now().length();
            let path = text::lossless(path.as_os_str());
            losses.extend(self.contents.get(&node).map(|it| describe(it, &path, whole)));
        }
        for call in self.names.undone.iter().rev() {
            losses.push(match self.names.is_replayed {
                true => format!("all or half of `{call}`, as on btrfs"),
                false => format!("the unsynced `{call}`"),
            });
        }
        losses
    }
}

/// `whole` is the length that the program saw.
fn describe(remains: &Remains<'_>, path: &str, whole: usize) -> String {
    let length = remains.contents.length();
    match remains.lost {
        Part::Writes { are_all, zeros } => {
            let writes = match remains.call.starts_with("sync") {
                true => format!("the writes to {path} that `{}` has dropped", remains.call),
                false if are_all => format!("the unsynced writes to {path}"),
                false => format!("the later of the unsynced writes to {path}"),
            };
            match zeros {
                Some(from) => format!("{writes}, which has zeros in bytes {from} to {length}"),
                None if length == whole => writes,
                None => format!("{writes}, which has {length} bytes in place of {whole}"),
            }
        }
        Part::RestOfWrite { written, of } => {
            format!("the rest of that write, after {written} of its {of} bytes")
        }
        Part::End(from) => format!("the unsynced end of {path}, from byte {from} of {whole}"),
        Part::Bytes(from, to) => format!("the unsynced writes to bytes {from} to {to} of {path}"),
    }
}
