//! What the check is told of a crash.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use harness_base::debug;

/// What had been promised by the time of the crash that the folder now shows.
///
/// It displays as that crash, such as ``a kill before `write [dir]/data/log` ``.
#[derive(Clone)]
pub struct State {
    pub(super) stdout: Arc<str>,
    pub(super) promises: Arc<[String]>,
    pub(super) exited: bool,
    pub(super) crash: String,
    pub(super) interest: Arc<Interest>,
}

/// Which kinds of promise the check has ever asked for.
#[derive(Default)]
pub(super) struct Interest {
    pub(super) stdout: AtomicBool,
    pub(super) promises: AtomicBool,
    pub(super) exited: AtomicBool,
}

impl State {
    /// What the command had written to its stdout, such as the acknowledgements of its transactions.
    ///
    /// A line counts from the moment at which the program writes it, so the program must flush each
    /// acknowledgement. It is empty for a workload, which has [`promises`](Self::promises) instead.
    pub fn stdout(&self) -> &str {
        self.interest.stdout.store(true, Relaxed);
        &self.stdout
    }

    /// The promises that had been made to the workload, in the order of its [notes](super::Promises::note).
    ///
    /// It is empty for a command, which has [`stdout`](Self::stdout) instead.
    pub fn promises(&self) -> &[String] {
        self.interest.promises.store(true, Relaxed);
        &self.promises
    }

    /// Whether the command had exited successfully, and so had said that all its work was done.
    ///
    /// For a workload, it is whether that had returned `Ok`, which is dated as one more
    /// [note](super::Promises::note) would be.
    pub fn exited(&self) -> bool {
        self.interest.exited.store(true, Relaxed);
        self.exited
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.crash)
    }
}

debug!(State, |it| [
    ("crash", it.crash),
    ("stdout", it.stdout),
    ("promises", it.promises),
    ("exited", it.exited)
]);
