//! What a shared set-up's keeper says to its body and to the tests that use it, and they to it.

use std::net::SocketAddr;

use harness_sys::{Id, message};

use crate::evidence::Replacement;
use crate::secret::Secret;
use crate::{Error, Scratch};

/// Where a set-up's description lies in the test binary, from that of the test which libtest runs.
pub type Offset = isize;

/// What a keeper is started for.
#[derive(Debug)]
pub struct KeeperSpec {
    pub set_up: Offset,
    /// The process whose end is that of the run.
    pub owner: Id,
}

message!(KeeperSpec { set_up, owner });

/// What a body wants of its runner, with one end of a channel.
#[derive(Debug)]
pub enum SetUpRequest {
    /// Hand the channel to this set-up's keeper.
    Need(Offset),
    /// The set-up has its value, and answers on the channel. Its runner is its keeper.
    Serve,
}

message! { enum SetUpRequest { Need(offset), Serve } }

/// To a keeper.
#[derive(Debug)]
pub enum ToKeeper {
    /// The channel of a test that uses the set-up comes with this.
    Introduce,
    /// Is it sound, as of now? Answered by an [`Answer`].
    Check,
    /// The test has taken the set-up's failure for its own.
    Heard,
    /// The test has these secrets, which it may give to the set-up's programs.
    Secrets(Vec<Secret>),
    /// A socket that listens in an isolated test, on one of the set-up's addresses, comes with this.
    Bridge,
    /// No test is left. Answered by a [`Farewell`], or by `None` if that has been given before.
    End,
}

message! { enum ToKeeper { Introduce, Check, Heard, Secrets(list), Bridge, End } }

/// A keeper to its set-up's body.
#[derive(Debug)]
pub enum ToHost {
    /// Answered by an [`Offer`], or by the set-up's end.
    Check,
    /// Those of the tests that use it.
    Secrets(Vec<Secret>),
}

message! { enum ToHost { Check, Secrets(list) } }

/// A keeper to a test. Once the set-up has ended, it says so unasked, and says nothing more.
#[derive(Clone, Debug)]
pub enum Answer {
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

message! {
    enum Answer {
        Up, Secrets(list), Sound(offer, text), Failed(error, text), Skipped(text), Ended,
    }
}

#[derive(Clone, Debug)]
pub struct Offer {
    /// As JSON.
    pub value: String,
    pub scratch: Scratch,
    /// Where on loopback it serves, if tests can be isolated.
    pub addresses: Vec<SocketAddr>,
    pub placeholders: Vec<Replacement>,
    /// Those that it had when its function returned, which do not depend on any test.
    pub secrets: Vec<Secret>,
    /// What its programs have last printed.
    pub last_lines: String,
}

message!(Offer { value, scratch, addresses, placeholders, secrets, last_lines });

/// What the run has yet to show of a set-up that has ended.
#[derive(Debug, Default)]
pub struct Farewell {
    pub text: String,
    pub has_failed: bool,
}

message!(Farewell { text, has_failed });
