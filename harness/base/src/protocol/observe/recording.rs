//! A recording: a folder as it was, and then each thing that one run did to it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Spool, SpoolReader};
use crate::sys::{OsText, Pid};

/// Of the folder's contents and all that is written to it, and of one file.
pub const MAX_BYTES: usize = 256 << 20;
pub const MAX_STEPS: usize = 400_000;
/// What the kernel writes to the disk at once.
pub const PAGE: usize = 4096;

/// A file, a folder or a link, whatever its names. They are numbered in the order of their steps.
pub type Node = usize;
/// Stands for the folder above the recorded one, and has no other entry.
pub const ABOVE: Node = 0;

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub folder: OsText,
    /// For a further run. The steps before [`Step::Begin`] are then left out, as they are the same.
    pub error: Option<DiskError>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum DiskError {
    /// ENOSPC, for this one among the calls that need space.
    Full(usize),
    /// EIO, from this call on.
    Broken(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// The next node, which is on the disk like this.
    Node {
        access: Access,
        modified: Time,
        /// A file's contents, or a link's target.
        #[serde(skip)]
        bytes: Arc<[u8]>,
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
    Names(Vec<(Node, OsText, Option<Node>)>),
    Write {
        node: Node,
        offset: u64,
        modified: Time,
        /// One call has copied these bytes, page by page, and a kill could have come between two.
        can_be_cut: bool,
        #[serde(skip)]
        bytes: Arc<[u8]>,
    },
    Resize {
        node: Node,
        length: u64,
        modified: Time,
    },
    Touch(Node, Time),
    Access(Node, Access),
    /// The node is on the disk now, or these bytes of it are.
    Sync(Node, Option<(u64, u64)>),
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
    /// The words say what cannot be recorded.
    Blind(String),
    /// A limit has been passed. The words may say in trying to do what.
    Full(String),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    /// With the bits for the kind of file.
    pub mode: u32,
    pub owner: (u32, u32),
}

/// Seconds and nanoseconds since 1970.
pub type Time = (i64, i64);

impl Step {
    fn bytes(&mut self) -> Option<&mut Arc<[u8]>> {
        match self {
            Self::Node { bytes, .. } | Self::Write { bytes, .. } => Some(bytes),
            _ => None,
        }
    }
}

impl Spool {
    pub fn push_step(&mut self, mut step: Step) {
        let mut payload = serde_json::to_vec(&step).unwrap_or_default();
        let length = payload.len() as u32;
        payload.extend_from_slice(step.bytes().map_or(&[], |bytes| bytes));
        self.push(0, length, &payload);
    }
}

impl SpoolReader {
    pub fn next_step(&mut self) -> Option<Step> {
        let frame = self.next()?;
        let (json, rest) = frame.payload.split_at_checked(frame.number as usize)?;
        let mut step: Step = serde_json::from_slice(json).ok()?;
        step.bytes().into_iter().for_each(|bytes| *bytes = rest.into());
        Some(step)
    }
}
