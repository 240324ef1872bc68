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
    pub clock: Clocked,
}

message!(Watch { journals, faults, recording, disk, fence, clock });

/// Whether a command goes by the test's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clocked {
    #[default]
    Unsaid,
    Off,
    /// Once it is started, with a number that all starts of a process share.
    On(usize),
}

message! { enum Clocked { Unsaid, Off, On(number) } }

impl Clocked {
    pub fn number(self) -> Option<usize> {
        if let Self::On(number) = self { Some(number) } else { None }
    }
}

/// Keeps a command to loopback. A failure has the command's name, and the test's line that started it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fence {
    pub command: String,
    pub place: String,
}

message!(Fence { command, place });

impl Watch {
    /// Whether it need not be traced.
    pub fn is_empty(&self) -> bool {
        !self.is_observed() && self.clock.number().is_none()
    }

    /// Whether anyone is told what it does to files and addresses.
    pub fn is_observed(&self) -> bool {
        !self.journals.is_empty()
            || !self.faults.is_empty()
            || self.recording.is_some()
            || self.fence.is_some()
    }

    /// For a command that takes the place of an `old` one: keeps its journals, its disk and its clock, unless it names others.
    pub fn inherit(&mut self, old: &Self) {
        if self.clock == Clocked::Unsaid {
            self.clock = old.clock;
        }
        if !self.is_observed() {
            *self = Self { clock: self.clock, ..old.clone() };
            return;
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
