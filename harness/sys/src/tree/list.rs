//! Which processes are under a warden, by either back end.
//!
//! The exact back end walks the kernel's lists of children, which the subreaper keeps complete.
//! The portable one samples the process table, and claims a process that descends from a member,
//! is in the warden's session, or inherited the warden's marker descriptor.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::{AsFd, RawFd};
use std::sync::OnceLock;

use super::fork::inherit_as;
use super::{BeforeMain, lead_new_session};
use crate::{FileId, inspect, platform};

pub type Pid = i32;

/// The process name by which one warden knows another, and leaves that one's tree to it.
pub const WARDEN_NAME: &str = "harness-warden";

/// How processes are contained and observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Exact,
    Portable,
}

impl Backend {
    pub fn get() -> Self {
        static BACKEND: OnceLock<Backend> = OnceLock::new();
        *BACKEND.get_or_init(|| {
            let forced = std::env::var_os("HARNESS_BACKEND").is_some_and(|name| name == "portable");
            if platform::HAS_SUBREAPER && !forced { Self::Exact } else { Self::Portable }
        })
    }
}

/// A process, as opposed to a PID, which the kernel hands out again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub pid: Pid,
    /// When it started: clock ticks since boot on Linux, microseconds since 1970 on macOS.
    pub start: u64,
}

crate::message!(Id { pid, start });

impl Id {
    /// The process that has `pid` now. If none has, the identity matches no later process.
    pub fn of(pid: Pid) -> Self {
        inspect(pid).map_or(Self { pid, start: 0 }, |row| row.id)
    }

    /// Its row, until it is reaped.
    pub fn row(self) -> Option<Proc> {
        inspect(self.pid).filter(|row| row.id == self)
    }

    pub fn is_alive(self) -> bool {
        self.row().is_some_and(|row| row.is_alive())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    Running,
    Stopped,
    /// Every thread has exited, and the parent has not collected the status.
    Zombie,
}

/// One row of the process table.
#[derive(Clone, Debug)]
pub struct Proc {
    pub id: Id,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    pub state: RunState,
    pub threads: u32,
    /// Its CPU time in 10 ms ticks, if it is known to be runnable rather than asleep.
    pub busy: Option<u64>,
    /// The kernel's short name, at most 15 bytes on Linux.
    pub name: Vec<u8>,
}

impl Proc {
    /// All that is known of an unreaped child that cannot be inspected.
    pub fn hidden_child(pid: Pid, parent: Pid) -> Self {
        let (id, state, name) = (Id { pid, start: 0 }, RunState::Running, b"hidden".into());
        Self { id, parent, group: pid, session: parent, state, threads: 1, busy: None, name }
    }

    pub fn is_alive(&self) -> bool {
        self.state != RunState::Zombie
    }

    pub fn is_warden(&self) -> bool {
        self.session == self.id.pid && self.name == WARDEN_NAME.as_bytes()
    }
}

/// What a warden owns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Test,
    Command,
}

impl Level {
    /// The descriptor of its [`Marker`].
    pub(super) fn marker(self) -> RawFd {
        match self {
            Self::Test => 198,
            Self::Command => 199,
        }
    }
}

/// A nameless file that a warden's descendants inherit at a fixed descriptor number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Marker {
    fd: RawFd,
    file: FileId,
}

crate::message!(Marker { fd, file });

impl Marker {
    fn plant(early: BeforeMain, fd: RawFd) -> io::Result<Self> {
        let file = tempfile::NamedTempFile::new()?.into_file();
        inherit_as(early, fd, file.as_fd())?;
        Ok(Self { fd, file: FileId::of(&file.metadata()?) })
    }

    fn is_held_by(self, pid: Pid) -> bool {
        platform::open_file(pid, self.fd) == Some(self.file)
    }
}

/// A warden, as another process needs to know it to see its tree.
#[derive(Clone, Copy, Debug)]
pub struct Root {
    pub id: Id,
    marker: Option<Marker>,
}

crate::message!(Root { id, marker });

impl Root {
    /// A warden that was killed. While it is an unreaped zombie, its session is still its own.
    pub fn remains(pid: Pid) -> Vec<Proc> {
        table().filter(|row| row.session == pid && row.is_alive()).collect()
    }
}

/// The children of any process, on either back end. One that comes or goes meanwhile may be missed.
pub fn children_of(parent: Pid) -> Vec<Proc> {
    let pids = platform::inspect(parent).map(|row| platform::children(parent, row.threads));
    pids.into_iter().flatten().filter_map(platform::inspect).collect()
}

fn table() -> impl Iterator<Item = Proc> {
    platform::all_pids().into_iter().filter_map(inspect)
}

/// The processes under a [`Root`].
#[derive(Debug)]
pub struct Tree {
    root: Root,
    /// Members at the last sample, so that one which has since lost every sign stays a member.
    known: HashSet<Id>,
}

impl Tree {
    /// Makes this process a warden: a session of its own, and where possible the parent of all orphans.
    pub fn own(early: BeforeMain, level: Level) -> io::Result<Self> {
        lead_new_session()?;
        platform::set_name(WARDEN_NAME);
        let marker = match Backend::get() {
            Backend::Exact => platform::adopt_orphans().map(|()| None)?,
            Backend::Portable => Some(Marker::plant(early, level.marker())?),
        };
        let me = inspect(std::process::id() as Pid)
            .ok_or_else(|| io::Error::other("cannot read the process table; is /proc mounted?"))?;
        Ok(Self::new(Root { id: me.id, marker }))
    }

    #[doc(hidden)]
    pub fn new(root: Root) -> Self {
        Self { root, known: HashSet::new() }
    }

    #[doc(hidden)]
    pub fn root(&self) -> Root {
        self.root
    }

    /// One scan of the members, zombies included, parents before their children.
    ///
    /// A scan races with forks and exits, so an empty one proves nothing.
    #[doc(hidden)]
    pub fn members(&mut self) -> Vec<Proc> {
        let Some(root) = self.root.id.row() else { return Vec::new() };
        match Backend::get() {
            Backend::Exact => walk(&root),
            Backend::Portable => self.sample(),
        }
    }

    /// The children of a process by the kernel's own list, which the portable back end lacks.
    #[doc(hidden)]
    pub fn children(pid: Pid, threads: u32) -> Vec<Pid> {
        match Backend::get() {
            Backend::Exact => platform::children(pid, threads),
            Backend::Portable => Vec::new(),
        }
    }

    fn sample(&mut self) -> Vec<Proc> {
        let Root { id: root, marker } = self.root;
        let rows: Vec<Proc> =
            table().filter(|row| row.id.start >= root.start && row.id != root).collect();
        let is_marked = |pid: &Pid| marker.is_some_and(|marker| marker.is_held_by(*pid));
        let mut marked: HashSet<Pid> =
            rows.iter().map(|row| row.id.pid).filter(is_marked).collect();
        // Once the warden has exited, its marker's inode can become that of another test's.
        if !is_marked(&root.pid) {
            marked.clear();
        }
        let claimed = |row: &&Proc| {
            row.parent == root.pid
                || row.session == root.pid
                || self.known.contains(&row.id)
                || marked.contains(&row.id.pid)
        };
        let mut children: HashMap<Pid, Vec<&Proc>> = HashMap::new();
        for row in &rows {
            children.entry(row.parent).or_default().push(row);
        }
        // Only its descendants are in a session that a member leads, as a command's warden does.
        let mut kin = children.clone();
        rows.iter().for_each(|row| kin.entry(row.session).or_default().push(row));
        let descend = |children: &HashMap<Pid, Vec<&Proc>>, mut found: Vec<Proc>| {
            let mut seen: HashSet<Pid> = found.iter().map(|row| row.id.pid).collect();
            let mut next = 0;
            while let Some(parent) = found.get(next).map(|row| row.id) {
                let below = children.get(&parent.pid).into_iter().flatten();
                let below =
                    below.filter(|row| row.id.start >= parent.start && seen.insert(row.id.pid));
                found.extend(below.map(|row| (*row).clone()));
                next += 1;
            }
            found
        };
        let all = descend(&kin, rows.iter().filter(claimed).cloned().collect());
        let pids: HashSet<Pid> = all.iter().map(|row| row.id.pid).collect();
        self.known = all.iter().map(|row| row.id).collect();
        // Descending again from the tops alone puts every parent before its children.
        descend(&children, all.into_iter().filter(|row| !pids.contains(&row.parent)).collect())
    }
}

fn walk(root: &Proc) -> Vec<Proc> {
    let mut found = vec![root.clone()];
    let mut seen = HashSet::from([root.id.pid]);
    let mut next = 0;
    while let Some((parent, threads)) = found.get(next).map(|row| (row.id, row.threads)) {
        next += 1;
        let listed = platform::children(parent.pid, threads);
        if listed.is_empty() {
            continue;
        }
        // A listed PID may have been reused before we read it, so the row must name a member as
        // its parent; and the parent's may have been reused before we read its list.
        let rows: Vec<Proc> = listed.into_iter().filter_map(inspect).collect();
        let parent_stands = next == 1 || parent.row().is_some();
        for row in rows {
            let ours = row.parent == root.id.pid || (parent_stands && row.parent == parent.pid);
            if ours && seen.insert(row.id.pid) {
                found.push(row);
            }
        }
    }
    found.remove(0);
    found
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_marker_counts_only_while_its_warden_holds_it() {
        let file = tempfile::tempfile().unwrap();
        let marker = Some(Marker { fd: 1, file: FileId::of(&file.metadata().unwrap()) });
        let holder = || {
            let mut cat = Command::new("cat");
            cat.stdin(Stdio::piped()).stdout(file.try_clone().unwrap()).spawn().unwrap()
        };
        let (mut warden, mut other) = (holder(), holder());
        let root = Root { id: Id::of(warden.id() as Pid), marker };
        let finds_other =
            || Tree::new(root).sample().iter().any(|row| row.id.pid == other.id() as Pid);
        let while_held = finds_other();

        warden.wait().unwrap();

        assert_eq!((while_held, finds_other()), (true, false));
        other.wait().unwrap();
    }
}
