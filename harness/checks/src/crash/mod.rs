//! Crash tests: one recorded run, and then the user's check on each state that a crash could leave.
//!
//! | File | Holds |
//! |---|---|
//! | `sweep` | the order of it all |
//! | `recording`, `run`, `workload` | making a run, and what it has done and promised |
//! | `model`, `folder` | the states, and putting the folder into one |
//! | `user`, `state`, `judge` | running the check on a state |
//! | `faults`, `example`, `history`, `log` | the bad states, and the report |
//! | `accept`, `repair` | known faults, and what those could hide |
//! | `proofs`, `beside` | why a pass, or a bad state, may prove nothing |

mod accept;
mod beside;
mod example;
mod faults;
mod folder;
mod history;
mod judge;
mod log;
mod model;
mod proofs;
mod recording;
mod repair;
mod run;
mod state;
mod sweep;
mod user;
mod workload;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_base::evidence::Report;
use harness_base::{BoxFuture, Caller, Pattern, Result, caller, debug, runtime, text};
use harness_core::process::command::Command;
use harness_core::scenario::{Scenario, Slot};

use accept::Accept;
use log::CrashLog;
use model::Losses;
use user::{Question, Task};
use workload::Workload;

pub use state::State;
pub use workload::Promises;

const MAX_STATES: usize = 10_000;
/// Its name in the timeline.
const SOURCE: &str = "crash test";

/// A crash test, as `Scenario::crash_test` or `Scenario::crash_test_with` describes it.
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
/// met any. [`keep_going`](Self::keep_going) and [`accept`](Self::accept) take it further. It crashes
/// your program's recovery only under [`crash_recovery`](Self::crash_recovery).
///
/// All of it counts against the test's `timeout`. If the command fails, whatever it has
/// left running is killed.
///
/// The run is observed as under `Effects`, with the same side effects and blind spots. While it is
/// recorded, one call at a time touches the folder, and other orders of the program's threads are
/// not tried.
///
/// # Tests that could not fail
///
/// When every state has passed, the test makes sure that one could have failed. For that it calls the
/// check a few more times, on folders that no crash leaves. The check's commands may fail or crash in
/// those calls, and a call that takes ten times as long as the slowest so far counts as a failure.
///
/// | Reason | The test is `Unproven` if |
/// |---|---|
/// | `check-blind` | the check passes with the last promise even when the folder is emptied, overwritten, short of a file, littered, or as it was at the start. See [`allow_ruin`](Self::allow_ruin). |
/// | `nothing-promised` | the check asks for `stdout()` or `promises()`, and they never change its answer, even on the folder as it was at the start. Or it never asks `exited()`, and a workload notes nothing or the check ignores the notes. |
/// | `buffered-promises` | the command wrote many acknowledgements at once, after work that it had done step by step. That shows in its only write to stdout, or in one of 4,000 bytes or more. Work that one sync makes safe is one step, so a group commit passes. |
/// | `blind-spot` | one of the first 300 states passes only with a file that the run wrote elsewhere in the test's folders. To find out, the harness moves those files away for a while, if the check has read any. |
///
/// It is also a `blind-spot` if the run replaces a link by which the folder is reached, or if a state is
/// bad and the run had kept a journal next to the folder.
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
/// The stable evidence has the recorded run as a command, and an entry with the `folder`, the kinds of
/// `crashes` and any patterns that it `accepts`. It has no counts, and none of the commands of the check
/// or of a workload. `report.details()` adds the numbers of `points`, `states` and `runs`. It has one
/// state for each fault that is `bad` or `accepted`, with the `calls` at fault, the number of `states`,
/// and the calls `before` and `after` its crash. The page of a failure shows those.
#[must_use = "a crash test that is never checked fails the test"]
pub struct CrashTest<W = ()> {
    plan: Plan,
    workload: W,
}

/// All of a crash test but the user's closures.
struct Plan {
    scenario: Scenario,
    folder: PathBuf,
    /// `None` if a workload runs in its place.
    command: Option<Command>,
    losses: Losses,
    has_disk_errors: bool,
    crashes_recovery: bool,
    keeps_going: bool,
    accepted: Vec<Accept>,
    allows_ruin: bool,
    max_states: usize,
    log: Arc<CrashLog>,
    slot: Slot,
    caller: Caller,
}

#[track_caller]
pub fn crash_test(scenario: &Scenario, folder: &Path, command: Command) -> CrashTest {
    CrashTest { plan: Plan::new(scenario, folder, Some(command)), workload: () }
}

#[track_caller]
pub fn crash_test_with<W>(scenario: &Scenario, folder: &Path, workload: W) -> CrashTest<W> {
    CrashTest { plan: Plan::new(scenario, folder, None), workload }
}

impl Plan {
    #[track_caller]
    fn new(scenario: &Scenario, folder: &Path, command: Option<Command>) -> Self {
        let (folder, caller) =
            (scenario.dir().join(folder).components().collect::<PathBuf>(), caller());
        let log = Arc::new(CrashLog::new(&folder, caller));
        Self {
            scenario: scenario.clone(),
            folder,
            command,
            losses: Losses::default(),
            has_disk_errors: false,
            crashes_recovery: false,
            keeps_going: false,
            accepted: Vec::new(),
            allows_ruin: false,
            max_states: MAX_STATES,
            slot: scenario.adopt(log.clone(), caller),
            log,
            caller,
        }
    }

    /// What a message calls that which runs.
    fn subject(&self) -> String {
        self.command.as_ref().map_or("the workload".into(), |it| format!("`{}`", it.name))
    }

    fn shown(&self, text: &str) -> String {
        self.scenario.with_placeholders(text)
    }

    fn shown_folder(&self) -> String {
        self.shown(&text::lossless(self.folder.as_os_str()))
    }

    /// Whether a real path is inside the test's own folders.
    fn owns(&self, path: &Path) -> bool {
        self.scenario.scratch().private().iter().any(|ours| path.starts_with(ours))
    }

    fn finish(&self) -> BoxFuture<'static, Report> {
        runtime::boxed(self.slot.clone().finish())
    }
}

impl<W> CrashTest<W> {
    /// Adds the states that a power cut could leave, at each point and at the end of the run.
    ///
    /// # The model
    ///
    /// What the folder has at the start is on the disk. After that, only these are safe:
    ///
    /// | What | Is safe after a successful |
    /// |---|---|
    /// | a file's data | `fsync` or `fdatasync` of that file. `O_SYNC`, `O_DSYNC` and `msync` cover their own pages. |
    /// | a creation, with the new folders above it | sync of the new file, or of its folder |
    /// | a rename, a link or a removal | sync of its folder |
    /// | a change of mode or owner | `fsync` of that file |
    /// | all of them | `sync` or `syncfs` |
    ///
    /// - Changes to one name, or to the names and mode of one file, reach the disk in order. So a safe one
    ///   makes those before it safe. Any other can be lost while a later one is kept, once something has been
    ///   synced after both, and at the end of the run.
    /// - A file can have the data of any moment since its last sync, with the length of another. So it can be
    ///   empty after a truncation, or end in zeros after an append. Those zeros are tried once something else
    ///   has been synced after the append, and at the end of the run.
    /// - A file can lose any one overwritten page of 4 KiB, or what was appended from its first or last
    ///   page boundary.
    /// - After a move between folders, a sync of either makes it safe. But if the run never syncs the new folder,
    ///   the new name can be lost in the end.
    /// - A file that is moved or linked into the folder brings its unsafe data along.
    /// - btrfs breaks that order in some cases, and those are tried too. For example, a file that has moved
    ///   keeps both names if only its new folder is synced. One that is linked into another folder and then
    ///   removed is gone if only its old folder is synced.
    ///
    /// # The states that are tried
    ///
    /// A long run has too many mixes of those losses. So the test tries these:
    ///
    /// - At each point, any number of the latest changes of names are lost. With each such loss, the unsafe data
    ///   of no file is lost, of one, of all, or of all but one. Or one of the latest eight changes is lost alone.
    /// - Just before each sync, and at the end, it adds what ext4 and btrfs are known to leave, and the
    ///   losses of a part of a file.
    /// - There it also tries every mix, if they are few. The run's syncs and its end share 1,000 states for that.
    ///
    /// [The guide](../manual/crashes/index.html#how-true-the-states-are) says how that compares with real disks.
    /// A bad state is one that the model allows, and your disk may be kinder. For example, ext4 often rescues a
    /// file that replaces another by a rename.
    ///
    /// # What the model leaves out
    ///
    /// A pass says nothing about these:
    ///
    /// - two lost pages, and in a long run other mixes of losses, such as two lost files of four;
    /// - a disk that says it has synced and has not, and damage to data that was safe;
    /// - a crash between two stores to a memory map, unless a call on the folder or a print comes
    ///   between them;
    /// - lost entries of a folder that was filled outside and then moved in;
    /// - writes to a file that has been removed, if that removal is lost;
    /// - other orders of the program's threads than the recorded one;
    /// - extended attributes, and the times of folders.
    pub fn power_loss(mut self) -> Self {
        self.plan.losses.unsynced = true;
        self
    }

    /// Adds [power loss](Self::power_loss) on a disk that tears writes.
    ///
    /// At every point, any one unsafe page can be lost, even if that leaves zeros in the middle of a file. If
    /// several of its sectors of 512 bytes have changed, the first or the second half of those can be lost.
    /// Appended data can be lost from any of its page boundaries, or be zeros, even just before its own sync.
    pub fn torn_writes(mut self) -> Self {
        self.plan.losses.torn_writes = true;
        self.power_loss()
    }

    /// Adds [power loss](Self::power_loss) in which a folder's entries are safe only once that very
    /// folder is synced, even those of new files. That is all that POSIX promises.
    ///
    /// A power cut can then lose all the unsafe changes to one folder, or to every folder. And at any point it can
    /// keep a change of names without an earlier one.
    pub fn unordered_folders(mut self) -> Self {
        self.plan.losses.unordered_folders = true;
        self.power_loss()
    }

    /// Also repeats the run with each of these errors, at each call that it applies to.
    ///
    /// | Error | Catches a program that |
    /// |---|---|
    /// | ENOSPC for one call that needs space | ignores an error |
    /// | EIO from one call on | cannot give up safely |
    /// | EIO for one `fsync`, `fdatasync`, `msync` or `syncfs` | tries the sync again and goes on |
    /// | a write that takes only its first byte | ignores the count |
    /// | the same, and then ENOSPC once | goes on after half a record |
    ///
    /// The command or the workload may fail then, and a server may exit, but nothing may crash. The check
    /// gets what the run has left, with that run's promises. With [`power_loss`](Self::power_loss), it
    /// also gets up to 50 states that a power cut after that run could leave. Only those show the harm of
    /// a failed sync: as on Linux, its data never reaches the disk unless it is written again.
    ///
    /// The errors also hit the writes and syncs of a file that the run makes outside the folder and then
    /// moves in. There, a failed sync that is tried again counts as made. Such a file is known by its place among
    /// the files that the run writes outside, so the test is a `blind-spot` if that differs from run to run.
    ///
    /// Reads never fail, and no crash is tried while the program handles an error. Whatever a run does outside
    /// the folder, it does every time.
    pub fn disk_errors(mut self) -> Self {
        self.plan.has_disk_errors = true;
        self
    }

    /// Also crashes the recovery, which is all that the check's commands do to a state that passes.
    ///
    /// Those commands are recorded as the run was. The check then runs again on each state that a second
    /// crash could leave, of the same kinds and with the same promises. These states count against
    /// [`max_states`](Self::max_states), and there can be many times as many as before.
    ///
    /// The check must be able to run on whatever its own commands leave half done, and its own code must
    /// not change the folder. If no command of it ever does, the test is `Unproven`. The recovery is taken
    /// to begin with all of the state on the disk. Runs with disk errors have no second crash.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("data/config", "old")?;
    /// let save = "printf new > data/next && mv data/next data/ready && mv data/ready data/config";
    /// let recover = "if [ -e data/ready ]; then new=$(cat data/ready); rm data/ready; printf $new > data/config; fi";
    ///
    /// let test = s.crash_test("data", s.command("sh").args(["-c", save])).crash_recovery();
    /// let report = test.check(async |_| {
    ///     s.command("sh").args(["-c", recover]).run().await?;
    ///     assert_ne!(s.read("data/config")?, "");
    ///     Ok(())
    /// });
    /// assert_eq!(report.await.reasons(), ["corrupt"]);
    /// # Ok(()) }
    /// ```
    pub fn crash_recovery(mut self) -> Self {
        self.plan.crashes_recovery = true;
        self
    }

    /// Goes on past a corrupt state, and groups the bad states by the calls at fault.
    ///
    /// Those are the calls whose work a power cut has lost, or for a kill the call that left the folder
    /// bad. A state that has lost a group's calls and others too counts for that group. Each group has a
    /// count, and one example with a copy of the folder. The first finding lists all the groups.
    ///
    /// The test still stops at a program's crash, and at 20 groups.
    pub fn keep_going(mut self) -> Self {
        self.plan.keeps_going = true;
        self
    }

    /// Accepts a known fault, and goes on past it. `call` is text or a [`regex`](../fn.regex.html) that is
    /// found in the call at fault, as the report's line `at fault` has it. Text must end with a whole word, path
    /// or folder, so `data/count` does not accept `data/count.bak`. Call this once for each fault.
    ///
    /// An accepted fault shows in the report and in the evidence. A pattern that accepts no state fails the
    /// test as an `unused-rule`, and a program's crash is never accepted.
    ///
    /// It accepts either corrupt states or lost ones, and for each call one symptom: the first that the test
    /// meets. A symptom is the line at which the check fails, with its message and the output of a command
    /// that has failed, apart from numbers. To say which symptoms you mean, use [`accept_if`](Self::accept_if).
    ///
    /// A state with several calls at fault is accepted if all of them are, or if it has an accepted symptom.
    /// While an accepted call leaves the folder corrupt, the states of later calls are also tried with that call's
    /// file repaired, from an earlier or a later moment of the run. If no repair helps, the later call is at fault.
    /// Otherwise your check cannot show a second fault after the assertion at which it fails.
    ///
    /// After a disk error the call reads `write (failed) [dir]/log`, and in a recovery
    /// `write (in the recovery) [dir]/log`. So accepting `write [dir]/log` hides neither.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("data/count", "1\n")?;
    /// let save = s.command("sh").args(["-c", "echo 2 > data/count"]);
    ///
    /// let report = s.crash_test("data", save).accept("truncate [dir]/data/count").check(async |_| {
    ///     assert_ne!(s.read("data/count")?, "");
    ///     Ok(())
    /// });
    /// report.await.held()?;
    /// # Ok(()) }
    /// ```
    pub fn accept(mut self, call: impl Into<Pattern>) -> Self {
        self.plan.accepted.push(Accept::new(call.into(), None));
        self
    }

    /// Accepts a known fault as [`accept`](Self::accept) does, and says how the check fails on it.
    ///
    /// `failure` is text or a [`regex`](../fn.regex.html) that is found in the report's line `check`. Every
    /// such state of that call is accepted, whether it is corrupt or lost. Use it for a fault that shows in
    /// several ways, or to make sure that no other fault of the same call takes its place.
    pub fn accept_if(mut self, call: impl Into<Pattern>, failure: impl Into<Pattern>) -> Self {
        self.plan.accepted.push(Accept::new(call.into(), Some(failure.into())));
        self
    }

    /// Lets the check pass even on a folder that is ruined, which otherwise leaves the test `Unproven`.
    ///
    /// That is for a program that is meant to start afresh, as with a cache that it can build again. Nor need
    /// the promises then change the check's answer.
    pub fn allow_ruin(mut self) -> Self {
        self.plan.allows_ruin = true;
        self
    }

    /// Sets the most states that the test may have, in place of 10,000. With more it is `Unproven`.
    ///
    /// The run's states are counted first. If they are too many, only the first 300 are searched for a bad one.
    /// The same goes for a folder with so many files that its states cannot be put in place within the test's `timeout`.
    pub fn max_states(mut self, states: usize) -> Self {
        self.plan.max_states = states;
        self
    }

    /// Makes the run, and then calls `check` on each state. An `Err` or a panic makes that state a bad one.
    ///
    /// Before each call the folder is put into one state, at its own path. The check may change it,
    /// and whatever its commands leave running is killed. In the end the folder is as the run left it.
    ///
    /// The check runs first on the undamaged folder, then once for each distinct pair of a state and a
    /// promise, and last on [a few ruins](Self#tests-that-could-not-fail). Each call has 30 seconds, or the
    /// limit of `Scenario::within`. Only the folder is put back, with its modes, owners, hard links and
    /// files' times.
    pub async fn check<F: Future<Output = Result>>(
        self,
        mut check: impl FnMut(State) -> F,
    ) -> Report
    where
        W: Workload,
    {
        let Self { plan, mut workload } = self;
        let mut sweep = sweep::begin(&plan);
        while let Some(Question { task, probe, scenario, what }) = sweep.question().await {
            // Unoptimised, each layer around a future has copies of it on the stack.
            let round = probe.round(|| async {
                match task {
                    Task::Workload(promises) => Box::pin(workload.run(promises)).await,
                    Task::Check(state) => Box::pin(check(state)).await,
                }
            });
            let round = runtime::catch_quietly(round);
            let ended = scenario.bounded_local(&what, plan.caller, round).await;
            sweep.answer(ended);
        }
        drop(sweep);
        plan.finish().await
    }
}

debug!(CrashTest<W>, |it| [("folder", it.plan.folder), ("command", it.plan.command)]);
