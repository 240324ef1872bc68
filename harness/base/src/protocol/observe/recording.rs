//! A recording: a folder as it was, and then each thing that one run did to it.

use std::sync::Arc;

use harness_sys::{self as sys, OsText, Pid, message};

use super::{Data, Spool, SpoolReader};

/// Of the folder's contents and all that is written to it. Holes do not count.
pub const MAX_BYTES: usize = 256 << 20;
pub const MAX_STEPS: usize = 400_000;
/// What the kernel writes to the disk at once.
pub const PAGE: usize = 4096;

/// A file, a folder or a link, whatever its names. They are numbered in the order of their steps.
pub type Node = usize;
/// Stands for the folder above the recorded one, and has no other entry.
pub const ABOVE: Node = 0;

#[derive(Debug)]
pub struct Request {
    pub folder: OsText,
    /// For a further run. The steps before [`Step::Begin`] are then left out, as they are the same.
    pub error: Option<DiskError>,
    /// The error can also hit these files outside the folder, as [`Aside::MovedIn`] numbers them.
    pub moved_in: Vec<usize>,
    pub subject: Subject,
    /// The links by which the test's name for the folder leads to it.
    pub links: Vec<OsText>,
}

message!(Request { folder, error, moved_in, subject, links });

/// What is recorded, which decides what counts as a promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// One command, which promises by its stdout and its exit.
    Command,
    /// All the commands of a workload, whose promises come as [`Cue`]s.
    Workload,
    /// All the commands of a check, which promise nothing.
    Recovery,
}

message! { enum Subject { Command, Workload, Recovery } }

/// What the body says while a workload runs.
#[derive(Clone, Copy, Debug)]
pub enum Cue {
    /// The test has noted a promise that a program has made in words.
    Acknowledged,
    /// It has noted one that holds from now on.
    Promised,
    /// No client is at work.
    AtRest,
}

message! { enum Cue { Acknowledged, Promised, AtRest } }

/// A step that is no business of the model's.
#[derive(Clone, Debug)]
pub enum Aside {
    /// A workload's program is about to say something. These are numbered from 0.
    Said,
    /// The workload's next promise, which dates from that thing said or else from now.
    Noted(Option<usize>),
    /// The run has written at this path outside the folder.
    Beside { path: OsText, is_synced: bool },
    /// It has moved in a file that it wrote outside the folder. Those are numbered by their first writes.
    MovedIn(usize),
}

message! { enum Aside { Said, Noted(said), Beside { path, is_synced }, MovedIn(number) } }

#[derive(Clone, Copy, Debug)]
pub enum DiskError {
    /// ENOSPC, for this one among the calls that need space.
    Full(usize),
    /// EIO, from this call on.
    Broken(usize),
    /// EIO, for this one among the syncs.
    FailedSync(usize),
    /// This one among the writes takes one byte. If it asks for no more, the next that does is cut.
    ShortWrite(usize),
    /// The same, and then ENOSPC for the next call that needs space.
    FillsUp(usize),
}

message! { enum DiskError { Full(number), Broken(number), FailedSync(number), ShortWrite(number), FillsUp(number) } }

#[derive(Clone, Debug)]
pub enum Step {
    /// The next node, which is on the disk like this.
    Node {
        access: Access,
        modified: Time,
        /// A file's contents, or a link's target.
        data: Data,
    },
    /// An entry of a folder that has just become a node.
    Entry(Node, OsText, Node),
    /// The command starts.
    Begin,

    /// A call is about to change or sync something. A crash can come here.
    Point {
        call: String,
        syncs: Option<Node>,
    },
    /// Entries of folders change, all at once.
    Names {
        entries: Vec<(Node, OsText, Option<Node>)>,
        /// The call has made the node, and not merely named it.
        creates: bool,
    },
    Write {
        node: Node,
        offset: u64,
        modified: Time,
        /// One call has copied these bytes, page by page, and a kill could have come between two.
        can_be_cut: bool,
        bytes: Arc<[u8]>,
    },
    /// Any part of a file may have changed.
    Rewrite {
        node: Node,
        modified: Time,
        data: Data,
    },
    Resize {
        node: Node,
        length: u64,
        modified: Time,
    },
    Touch(Node, Time),
    Access(Node, Access),
    Sync(Node, Synced),
    SyncAll,

    /// The command has written so many bytes to its stdout by now.
    Printed(u64),
    /// A thread has been killed in a write to stdout, so any part of that may have been made.
    PrintCut,
    /// The program has exited successfully.
    Exited,
    /// One of its processes is the first to have died with this wait status, by a signal.
    Died {
        pid: Pid,
        name: String,
        status: i32,
    },
    /// The call of the last point was made to fail.
    Failed,
    Aside(Aside),
    /// The words say what cannot be recorded.
    Blind(String),
    /// A limit has been passed. The words may say in trying to do what.
    Full(String),
    End,
}

message! {
    enum Step {
        Node { access, modified, data }, Entry(folder, name, node), Begin, Point { call, syncs },
        Names { entries, creates }, Rewrite { node, modified, data },
        Write { node, offset, modified, can_be_cut, bytes },
        Resize { node, length, modified }, Touch(node, time), Access(node, access),
        Sync(node, synced), SyncAll, Printed(number), PrintCut, Exited, Died { pid, name, status },
        Failed, Aside(aside), Blind(text), Full(text), End,
    }
}

/// How much of a node a sync has put on the disk.
#[derive(Clone, Copy, Debug)]
pub enum Synced {
    All,
    /// All but its mode and its owner.
    Data,
    Bytes(u64, u64),
    /// Nothing, since it has been removed.
    Nothing,
}

message! { enum Synced { All, Data, Bytes(start, end), Nothing } }

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// With the bits for the kind of file.
    pub mode: u32,
    pub owner: (u32, u32),
}

message!(Access { mode, owner });

/// Seconds and nanoseconds since 1970.
pub type Time = (i64, i64);

impl Spool {
    pub fn push_step(&mut self, step: Step) {
        self.push(0, 0, &sys::encode(&step));
    }
}

impl SpoolReader {
    pub fn next_step(&mut self) -> Option<Step> {
        sys::decode(&self.next()?.payload)
    }
}
