//! Crash tests: one recorded run, and then the user's check on each state that a crash could leave.

mod folder;
mod history;
mod log;
mod model;
mod run;
mod sweep;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_base::evidence::Report;
use harness_base::{Caller, Result, caller, debug};
use harness_core::process::command::Command;
use harness_core::scenario::{Scenario, Slot};

use log::CrashLog;
use model::Losses;

const MAX_STATES: usize = 10_000;

/// A crash test, as `Scenario::crash_test` describes it.
///
/// [Files and disks](../manual/files/index.html) is the guide.
#[must_use = "a crash test that is never checked fails the test"]
pub struct CrashTest {
    scenario: Scenario,
    folder: PathBuf,
    command: Command,
    losses: Losses,
    has_disk_errors: bool,
    max_states: usize,
    log: Arc<CrashLog>,
    slot: Slot,
    caller: Caller,
}

/// What the command had promised by the time of the crash that the folder now shows.
///
/// It displays as that crash, such as ``a kill before `write [dir]/data/log` ``.
#[derive(Clone)]
pub struct State {
    stdout: Arc<str>,
    exited: bool,
    crash: String,
}

#[track_caller]
pub fn crash_test(scenario: &Scenario, folder: impl AsRef<Path>, command: Command) -> CrashTest {
    let (folder, caller) =
        (scenario.dir().join(folder).components().collect::<PathBuf>(), caller());
    let log = Arc::new(CrashLog::new(&folder, caller));
    CrashTest {
        scenario: scenario.clone(),
        folder,
        command,
        losses: Losses::default(),
        has_disk_errors: false,
        max_states: MAX_STATES,
        slot: scenario.adopt(log.clone(), caller),
        log,
        caller,
    }
}

impl CrashTest {
    /// Adds the states that a power cut could leave, by [the model](Self#power-loss).
    pub fn power_loss(mut self) -> Self {
        self.losses.unsynced = true;
        self
    }

    /// Adds power loss in which any unsynced page may be zeros or half written.
    pub fn torn_writes(mut self) -> Self {
        self.losses.torn_writes = true;
        self.power_loss()
    }

    /// Adds power loss in which a folder's entries are safe only once that very folder is synced.
    pub fn unordered_folders(mut self) -> Self {
        self.losses.unordered_folders = true;
        self.power_loss()
    }

    /// Also runs the command again for each of its calls on the folder: once with ENOSPC for that call,
    /// and once with EIO from that call on. What each run leaves is checked.
    pub fn disk_errors(mut self) -> Self {
        self.has_disk_errors = true;
        self
    }

    /// Gives up, as `Unproven`, after this many states in place of 10,000.
    pub fn max_states(mut self, states: usize) -> Self {
        self.max_states = states;
        self
    }

    /// Runs the command, and then `check` on each state. An `Err` or a panic makes that state a bad one.
    ///
    /// Before each call the folder is put into one state, at its own path. The check may change it,
    /// and whatever its commands leave running is killed. In the end the folder is as the command left it.
    pub async fn check<F: Future<Output = Result>>(self, check: impl FnMut(State) -> F) -> Report {
        Box::pin(sweep::sweep(&self, check)).await;
        self.slot.finish().await
    }
}

debug!(CrashTest, |it| [("folder", it.folder), ("command", it.command)]);

impl State {
    /// What the command had written to its stdout, such as the acknowledgements of its transactions.
    pub fn stdout(&self) -> &str {
        &self.stdout
    }

    /// Whether the command had exited successfully, and so had said that all its work was done.
    pub fn exited(&self) -> bool {
        self.exited
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.crash)
    }
}

debug!(State, |it| [("crash", it.crash), ("stdout", it.stdout), ("exited", it.exited)]);
