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
use harness_base::{BoxFuture, Caller, Result, caller, debug, runtime};
use harness_core::process::command::Command;
use harness_core::scenario::{Scenario, Slot};

use log::CrashLog;
use model::Losses;
use sweep::Question;

const MAX_STATES: usize = 10_000;

/// A crash test, as `Scenario::crash_test` describes it.
///
/// [Crash tests](../manual/crashes/index.html) is the guide.
///
/// A *point* is the moment before a call that changes or syncs something in the folder. The stores
/// to a memory map that come between two such calls or prints have a point too.
///
/// By default, the test tries a kill at each point, and the end of the run. A kill loses nothing
/// that the program has written. But Linux copies a `write` page by page, and SIGKILL can end it
/// after any page. So a write that crosses a boundary of 4 KiB is also tried as cut at its first
/// such boundary, and at its last.
///
/// The test stops at the first corrupt state, and then also reports the first lost one if it has
/// met any. All of it counts against the test's `timeout`. If the command fails, whatever it has
/// left running is killed.
///
/// The run is observed as under `Effects`, with the same side effects and blind spots. While it is
/// recorded, one call at a time touches the folder, and other orders of the program's threads are
/// not tried.
///
/// # Programs that crash
///
/// A program's crash fails the test even if you read the report, unless its command has
/// `may_crash()`. It also ends the crash test. In the check, a crash makes the state a corrupt one,
/// whatever the check returns. In a run its reason is `crashed`, even if a script hides it by
/// exiting with 0.
///
/// # Evidence
///
/// The stable evidence has the recorded run as a command, and an entry with the `folder` and the
/// kinds of `crashes`. It has no counts, and none of the check's commands. `report.details()` adds
/// the numbers of `points`, `states` and `runs`, and the facts of each `bad` state with the calls
/// `before` and `after` its crash. The page of a failure shows those.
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
pub fn crash_test(scenario: &Scenario, folder: &Path, command: Command) -> CrashTest {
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
    /// Adds the states that a power cut could leave, at each point and at the end of the run.
    ///
    /// # The model
    ///
    /// The model is a file system that keeps changes of names in order, and writes data when it
    /// likes. What the folder has at the start is on the disk.
    ///
    /// - A file's data is safe after a successful `fsync`, `fdatasync`, `sync` or `syncfs`.
    ///   `O_SYNC` and `O_DSYNC` cover their own write, and `msync` covers its range.
    /// - A creation, a rename, a removal or a change of mode is safe after any later sync in the
    ///   folder, or of the folder above it.
    /// - A power cut loses any number of the unsafe changes of names, from the latest back. With
    ///   each such loss, it loses the unsafe data of no file, of one, of all, or of all but one.
    /// - Just before a file is synced, and at the end, a power cut can also lose a part of that
    ///   file. The part is any one overwritten page of 4 KiB, or what was appended, from its start
    ///   or from its first or last page boundary.
    /// - A file that is moved or linked into the folder brings its unsafe data along.
    ///
    /// A bad state is one that the model allows. Your disk may be kinder: ext4 often rescues a file
    /// that replaces another by a rename.
    ///
    /// # What the model leaves out
    ///
    /// A pass says nothing about these:
    ///
    /// - other mixes of losses, such as two lost pages, or two lost files of four;
    /// - a disk that says it has synced and has not, and damage to data that was safe;
    /// - a crash between two stores to a memory map, unless a call on the folder or a print comes
    ///   between them;
    /// - lost entries of a folder that was filled outside and then moved in;
    /// - other orders of the program's threads than the recorded one;
    /// - extended attributes, and the times of folders.
    pub fn power_loss(mut self) -> Self {
        self.losses.unsynced = true;
        self
    }

    /// Adds [power loss](Self::power_loss) on a disk that tears writes.
    ///
    /// At every point, any one unsafe page or its second half can be lost, even if that leaves
    /// zeros in the middle of a file. Appended data can be lost from any of its page boundaries.
    pub fn torn_writes(mut self) -> Self {
        self.losses.torn_writes = true;
        self.power_loss()
    }

    /// Adds [power loss](Self::power_loss) in which a folder's entries are safe only once that very
    /// folder is synced. That is all that POSIX promises.
    ///
    /// A power cut can then lose all the unsafe changes to one folder, or to every folder.
    pub fn unordered_folders(mut self) -> Self {
        self.losses.unordered_folders = true;
        self.power_loss()
    }

    /// Also runs the command again twice for each point: once with ENOSPC for that call if it needs
    /// space, and once with EIO from that call on.
    ///
    /// The command may fail then, but it may not crash. The check gets what the run has left, with
    /// that run's promises. With [`power_loss`](Self::power_loss), each run is also checked without
    /// its unsynced data, which catches an ignored error of `fsync`.
    ///
    /// A failed call does nothing here, whereas a real disk can write a part, and a real failed
    /// `fsync` can drop data for good. Whatever the command does outside the folder, it does in
    /// every run.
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
    ///
    /// The check runs first on the undamaged folder, and then once for each distinct pair of a
    /// state and a promise. Each call has 30 seconds, or the limit of `Scenario::within`. Only the
    /// folder is put back, with its modes, owners, hard links and files' times.
    pub async fn check<F: Future<Output = Result>>(
        self,
        mut check: impl FnMut(State) -> F,
    ) -> Report {
        let mut sweep = sweep::begin(&self);
        while let Some(Question { state, probe }) = sweep.question().await {
            let what = format!("the check, after {state}");
            // Unoptimised, each layer around a future has copies of it on the stack.
            let round = runtime::catch_quietly(probe.round(|| Box::pin(check(state))));
            let ended = self.scenario.bounded_local(&what, self.caller, round).await;
            sweep.answer(ended);
        }
        drop(sweep);
        self.finish().await
    }

    fn finish(&self) -> BoxFuture<'static, Report> {
        runtime::boxed(self.slot.clone().finish())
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
