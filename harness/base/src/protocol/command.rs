//! What a command's warden and the body say to each other.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use harness_sys::{self as sys, Id, Limits, OsText, Pid, Root, Spawn, User, message};

use super::process::ProcessLabel;
use crate::Stamp;

/// The first message to a command's warden: what to run.
#[derive(Debug)]
pub struct ProgramSpec {
    pub path: OsText,
    /// The program's name, then its arguments.
    pub arguments: Vec<OsText>,
    pub env: Vec<(OsText, OsText)>,
    pub dir: OsText,
    /// The file as it was when its digest was checked.
    pub pinned: Option<Stamp>,
    /// How to end it when the body is not there to ask.
    pub stop_signal: i32,
    pub takes_terminal: bool,
    pub closes_stdout: bool,
    pub user: Option<User>,
    pub limits: Limits,
    pub is_observed: bool,
    pub is_on_clock: bool,
    /// Asks for [`FromCommand::ChildFailed`].
    pub reports_children: bool,
    pub host: Option<HostSpec>,
}

message! {
    ProgramSpec {
        path, arguments, env, dir, pinned, stop_signal, takes_terminal, closes_stdout, user,
        limits, is_observed, is_on_clock, reports_children, host,
    }
}

/// A host of an isolated test.
#[derive(Debug)]
pub struct HostSpec {
    pub name: String,
    /// Where the body has its network open, in `/proc`.
    pub network: OsText,
}

message!(HostSpec { name, network });

impl ProgramSpec {
    /// Starts it as a child of this process, which must be a warden.
    pub fn spawn(&self, streams: [OwnedFd; 3]) -> io::Result<Pid> {
        let path = self.path.to_os();
        if self.pinned.is_some() && self.pinned != Stamp::of_contents(path.as_ref()) {
            return Err(io::Error::other("the executable changed after its SHA-256 was checked"));
        }
        sys::spawn(Spawn {
            path,
            arguments: self.arguments.iter().map(OsText::to_os).collect(),
            env: self.env.iter().map(|(name, value)| (name.to_os(), value.to_os())).collect(),
            dir: self.dir.to_os(),
            streams,
            takes_terminal: self.takes_terminal,
            closes_stdout: self.closes_stdout,
            user: self.user,
            limits: self.limits,
            is_observed: self.is_observed,
            is_on_clock: self.is_on_clock,
        })
    }
}

/// Body to a command's warden.
#[derive(Debug)]
pub enum ToCommand {
    /// Signal the program, or its whole process group; answered by [`FromCommand::Signalled`].
    Signal {
        signal: i32,
        group: bool,
    },
    Stop(Stop),
    /// End the whole tree at once.
    Sweep,
}

message!(enum ToCommand { Signal { signal, group }, Stop(stop), Sweep });

/// Signal the program, give it `grace`, then end what it abandoned.
#[derive(Debug)]
pub struct Stop {
    pub signal: i32,
    pub grace: Duration,
    /// If the program has exited, its orphans take its place. Otherwise it has abandoned them.
    pub may_have_daemon: bool,
    /// The rest of its process group gets the signal too, as when a terminal's window is closed.
    pub hangs_up: bool,
}

message!(Stop { signal, grace, may_have_daemon, hangs_up });

/// A command's warden to the body. Times are on the clock of [`sys::now`].
#[derive(Debug)]
pub enum FromCommand {
    Started(Started),
    /// The program could not be started, with this `errno` and message.
    Refused(Option<i32>, String),
    /// How many processes, or groups, the signal reached.
    Signalled(usize),
    /// With the orphans that the warden has, or has lately reaped, each with a time when it had them.
    /// Then [the peak memory](sys::reaped_peak_memory) so far.
    Exited(Exit, Vec<(Pid, u64)>, Option<u64>),
    /// An orphan has ended unsuccessfully. Of those that end alike, only the first few are sent.
    OrphanExited(Exit),
    /// A child of the program has ended unsuccessfully. Its name may be empty.
    ChildFailed(Exit, String),
    Abandoned(Vec<ProcessLabel>),
    /// The last message: the tree is empty.
    Over(Emptied),
    /// The last message: SIGKILL has not ended these.
    Survived(Vec<ProcessLabel>),
}

message! {
    enum FromCommand {
        Started(started), Refused(errno, why), Signalled(count), Exited(exit, orphans, peak),
        OrphanExited(exit), ChildFailed(exit, text), Abandoned(list), Over(emptied), Survived(list),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Started {
    pub root: Root,
    pub program: Id,
    pub at: u64,
}

message!(Started { root, program, at });

/// How a tree came to be empty.
#[derive(Clone, Copy, Debug)]
pub struct Emptied {
    /// How many processes the warden had to end.
    pub ended: usize,
    /// The last orphan to exit, if it outlived the program.
    pub daemon: Option<Exit>,
    /// A grace period ran out, and SIGKILL followed.
    pub killed: bool,
    /// The signal with which the warden ended the tree, unless that ended by itself.
    pub stopped_with: Option<i32>,
    pub peak_memory: Option<u64>,
}

message!(Emptied { ended, daemon, killed, stopped_with, peak_memory });

/// How a process of a command's tree ended.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    pub pid: Pid,
    /// The raw wait status.
    pub status: i32,
    /// When it was collected.
    pub at: u64,
    /// The signal with which its warden had begun to end the tree.
    pub stopped_with: Option<i32>,
}

message!(Exit { pid, status, at, stopped_with });
