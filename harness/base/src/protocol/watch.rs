//! Whether a command is observed, and for whom.

use harness_sys::message;

/// The variable of `proxy_env()` that has a command kept to loopback.
pub const LOOPBACK_ONLY: &str = "HARNESS_LOOPBACK_ONLY";

/// Who is told what a command does.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    pub journals: Vec<usize>,
    /// The sets of disk faults that apply to it.
    pub faults: Vec<usize>,
    pub recording: Option<usize>,
    pub fence: Option<Fence>,
}

message!(Watch { journals, faults, recording, fence });

/// Keeps a command to loopback. A failure has the command's name, and the test's line that started it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fence {
    pub command: String,
    pub place: String,
}

message!(Fence { command, place });

impl Watch {
    pub fn is_empty(&self) -> bool {
        self.journals.is_empty()
            && self.faults.is_empty()
            && self.recording.is_none()
            && self.fence.is_none()
    }
}
