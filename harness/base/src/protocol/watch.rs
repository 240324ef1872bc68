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
    /// A disk has the number of its set of faults.
    pub disk: Option<usize>,
    pub fence: Option<Fence>,
}

message!(Watch { journals, faults, recording, disk, fence });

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

    /// For a command that takes the place of an `old` one: keeps its journals and its disk, unless it names others.
    pub fn inherit(&mut self, old: &Self) {
        if self.is_empty() {
            return self.clone_from(old);
        }
        let (takes_journals, takes_disk) = (self.journals.is_empty(), self.disk.is_none());
        for &set in &old.faults {
            let is_taken = if Some(set) == old.disk { takes_disk } else { takes_journals };
            if is_taken {
                self.faults.push(set);
            }
        }
        if takes_journals {
            self.journals.clone_from(&old.journals);
        }
        self.disk = self.disk.or(old.disk);
    }
}
