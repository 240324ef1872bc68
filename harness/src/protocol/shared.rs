//! What a shared set-up's keeper says to its body and to the tests that use it, and they to it.

use serde::{Deserialize, Serialize};

use crate::base::secret::Secret;
use crate::base::{Error, Scratch};
use crate::evidence::Replacement;
use crate::sys::Id;

/// Where a set-up's description lies in the test binary, from that of the test which libtest runs.
pub(crate) type Offset = isize;

/// What a keeper is started for.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Charge {
    pub(crate) set_up: Offset,
    /// The process whose end is that of the run.
    pub(crate) owner: Id,
}

/// What a body wants of its runner, with one end of a channel.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Errand {
    /// Hand the channel to this set-up's keeper.
    Need(Offset),
    /// The set-up has its value, and answers on the channel. Its runner is its keeper.
    Serve,
}

/// To a keeper.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToKeeper {
    /// The channel of a test that uses the set-up comes with this.
    Introduce,
    /// Is it sound, as of now? Answered by an [`Answer`].
    Check,
    /// The test has taken the set-up's failure for its own.
    Heard,
    /// The test has these secrets, which it may give to the set-up's programs.
    Secrets(Vec<Secret>),
    /// No test is left. Answered by a [`Farewell`], or by `None` if that has been given before.
    End,
}

/// A keeper to its set-up's body.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToHost {
    /// Answered by an [`Offer`], or by the set-up's end.
    Check,
    /// Those of the tests that use it.
    Secrets(Vec<Secret>),
}

/// A keeper to a test. Once the set-up has ended, it says so unasked, and says nothing more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    /// Unasked: its function has returned.
    Up,
    /// Unasked: more secrets of the set-up and of the tests that have used it.
    Secrets(Vec<Secret>),
    /// With what the set-up has printed, for the first test to get this.
    Sound(Box<Offer>, String),
    /// With the end of what it has printed.
    Failed(Error, String),
    Skipped(String),
    /// The run is over, and nothing was found wrong.
    Ended,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Offer {
    /// As JSON.
    pub(crate) value: String,
    pub(crate) scratch: Scratch,
    pub(crate) placeholders: Vec<Replacement>,
    /// Those that it had when its function returned, which do not depend on any test.
    pub(crate) secrets: Vec<Secret>,
    /// What its programs have last printed.
    pub(crate) last_lines: String,
}

/// What the run has yet to show of a set-up that has ended.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Farewell {
    pub(crate) text: String,
    pub(crate) has_failed: bool,
}
