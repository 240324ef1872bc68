//! One state: the folder as the program sees it, less what the crash has lost.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use harness_base::protocol::observe::recording::{ABOVE, Access, Node};
use harness_base::{VecMap, VecSet, text};

use super::{Before, Change, Contents, Model};

#[derive(Clone)]
pub(in crate::crash) struct Disk<'a> {
    model: &'a Model<'a>,
    entries: VecMap<(Node, &'a OsStr), Option<Node>>,
    access: VecMap<Node, Access>,
    contents: VecMap<Node, (Contents, Part)>,
    /// The calls whose changes are lost, latest first.
    undone: Vec<&'a str>,
}

/// What a file has lost.
#[derive(Clone, Copy)]
pub(super) enum Part {
    AllUnsynced,
    /// All from this byte on.
    End(usize),
    /// What was written to these bytes.
    Bytes(usize, usize),
    /// What a write had not copied yet when its process was killed.
    RestOfWrite {
        written: usize,
        of: usize,
    },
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
        let (entries, access, contents, undone) = Default::default();
        Self { model, entries, access, contents, undone }
    }

    /// Has an intact disk lose what these changes did to the nodes that `is_lost` picks.
    pub(super) fn undo(
        mut self,
        changes: &'a [Change<'a>],
        is_lost: impl Fn(Node) -> bool,
    ) -> Self {
        let (mut entries, mut accesses) = (Vec::new(), Vec::new());
        for change in
            changes.iter().rev().filter(|it| it.undo.iter().any(|(node, _)| is_lost(*node)))
        {
            self.undone.push(change.call);
            for &(node, before) in change.undo.iter().rev().filter(|(node, _)| is_lost(*node)) {
                match before {
                    Before::Entry(name, entry) => entries.push(((node, name), entry)),
                    Before::Access(access) => accesses.push((node, access)),
                }
            }
        }
        Self { entries: entries.into(), access: accesses.into(), ..self }
    }

    pub(super) fn with(mut self, node: Node, contents: Contents, lost: Part) -> Self {
        self.contents.insert(node, (contents, lost));
        self
    }

    pub(in crate::crash) fn crash(&self) -> Crash {
        match self.contents.values().next() {
            Some((_, Part::RestOfWrite { .. })) => Crash::KillInWrite,
            None if self.undone.is_empty() => Crash::Kill,
            _ => Crash::PowerCut,
        }
    }

    pub(in crate::crash) fn kind(&self, node: Node) -> FileKind {
        FileKind::of(self.model.nodes[node].access.mode)
    }

    pub(in crate::crash) fn access(&self, node: Node) -> Access {
        self.access.get(&node).copied().unwrap_or(self.model.nodes[node].access)
    }

    pub(in crate::crash) fn contents(&self, node: Node) -> &Contents {
        self.contents.get(&node).map_or(&self.model.nodes[node].now, |(contents, _)| contents)
    }

    pub(in crate::crash) fn may_have_links(&self, node: Node) -> bool {
        self.model.linked.contains(&node)
    }

    fn entry(&self, folder: Node, name: &OsStr) -> Option<Node> {
        let undone = self.entries.get(&(folder, name)).copied();
        undone.unwrap_or_else(|| self.model.nodes[folder].entries.get(name).copied())
    }

    /// Sorted by name.
    pub(in crate::crash) fn entries(&self, folder: Node) -> Vec<(&'a OsStr, Node)> {
        let now = &self.model.nodes[folder].entries;
        let undone = in_folder(self.entries.as_slice(), folder, |((folder, _), _)| *folder);
        if undone.is_empty() {
            return now.iter().map(|(a, b)| (*a, *b)).collect();
        }
        let undone = undone.iter().map(|((_, name), _)| name);
        let names = VecSet::from_iter(now.keys().chain(undone).copied());
        names.into_iter().filter_map(|name| Some((name, self.entry(folder, name)?))).collect()
    }

    /// Each entry with its depth, and a folder before its contents. A folder with two names has the first.
    fn walk(
        &self,
        entries: &dyn Fn(Node) -> Vec<(&'a OsStr, Node)>,
    ) -> Vec<(usize, &'a OsStr, Node)> {
        let below = |folder, depth| {
            entries(folder).into_iter().rev().map(move |(name, node)| (depth, name, node))
        };
        let (mut found, mut folders, mut rest) =
            (Vec::new(), HashSet::new(), Vec::from_iter(below(ABOVE, 0)));
        while let Some(entry @ (depth, _, node)) = rest.pop() {
            if self.kind(node) != FileKind::Folder {
                found.push(entry);
            } else if folders.insert(node) {
                found.push(entry);
                rest.extend(below(node, depth + 1));
            }
        }
        found
    }

    /// Only the part that is not the same in every state of the run.
    pub(super) fn walk_active(&self) -> Vec<(usize, &'a OsStr, Node)> {
        self.walk(&|folder| {
            let names = in_folder(&self.model.active, folder, |(folder, _)| *folder);
            names.iter().filter_map(|(_, name)| Some((*name, self.entry(folder, name)?))).collect()
        })
    }

    /// Everything, for a folder that lies in `above`.
    pub(in crate::crash) fn paths(&self, above: &Path) -> Vec<(PathBuf, Node)> {
        let mut way = Vec::new();
        let path = |(depth, name, node)| {
            way.truncate(depth);
            way.push(name);
            (above.iter().chain(way.iter().copied()).collect(), node)
        };
        self.walk(&|folder| self.entries(folder)).into_iter().map(path).collect()
    }

    /// The same for two states of one run only if they are alike.
    pub(in crate::crash) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for entry @ (_, _, node) in self.walk_active() {
            (entry, self.access(node), self.contents(node).version()).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// What is lost, in words, from the folder at `top`.
    pub(in crate::crash) fn losses(&self, top: &Path) -> Vec<String> {
        let files = self.paths(top.parent().unwrap_or(top)).into_iter().filter_map(|(path, node)| {
            let (path, (contents, part)) = (text::lossless(path.as_os_str()), self.contents.get(&node)?);
            let (length, whole) = (contents.length(), self.model.nodes[node].now.length());
            Some(match part {
                Part::AllUnsynced if length == whole => format!("the unsynced writes to {path}"),
                Part::AllUnsynced => format!("the unsynced writes to {path}, which has {length} bytes in place of {whole}"),
                Part::RestOfWrite { written, of } => format!("the rest of that write, after {written} of its {of} bytes"),
                Part::End(from) => format!("the unsynced end of {path}, from byte {from} of {whole}"),
                Part::Bytes(from, to) => format!("the unsynced writes to bytes {from} to {to} of {path}"),
            })
        });
        files.chain(self.undone.iter().rev().map(|call| format!("the unsynced `{call}`"))).collect()
    }
}

/// Those of `names`, which are sorted by their folders, that are in `folder`.
fn in_folder<T>(names: &[T], folder: Node, folder_of: fn(&T) -> Node) -> &[T] {
    let start = |folder| names.partition_point(|name| folder_of(name) < folder);
    &names[start(folder)..start(folder + 1)]
}
