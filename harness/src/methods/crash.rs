//! Crash tests.

use std::path::Path;

use crate::crash::{CrashTest, Promises};
use crate::{Command, Result, Scenario};

impl Scenario {
    /// Describes a test of what a crash of `command` can do to `folder`, which may also be one file.
    ///
    /// The folder must be inside the test's own, and need not exist yet. By default the crashes are
    /// kills: before each call that changes it, and in the middle of a write.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("data/count", "1\n")?;
    /// let save = s.command("sh").args(["-c", "echo 2 > data/count"]);
    ///
    /// let report = s.crash_test("data", save).check(async |_| {
    ///     assert_ne!(s.read("data/count")?, "");
    ///     Ok(())
    /// });
    /// assert_eq!(report.await.reasons(), ["corrupt"]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn crash_test(&self, folder: impl AsRef<Path>, command: Command) -> CrashTest {
        harness_checks::crash::crash_test(&self.0, folder.as_ref(), command)
    }

    /// Describes a crash test whose workload is your own code, such as one that starts a server and talks to it.
    ///
    /// Every command that the workload starts is recorded, restarts included. It [notes](Promises::note) each
    /// promise that it is given, and the check gets those that had been made by the time of the crash. What
    /// the workload leaves running is killed once it has returned, and the programs have come to rest.
    ///
    /// The workload must succeed, and has the rest of the test's `timeout` to do so. Under
    /// [`disk_errors`](CrashTest::disk_errors) it is called again for each error, on the folder as it first
    /// found it. It may fail then, and has 30 seconds or the limit of [`within`](Self::within).
    ///
    /// Only its commands may change the folder. A change by its own code, or by a program that was started
    /// before it or in a tmux session, is a `blind-spot`. In a task or a thread, start commands through a clone
    /// of the scenario that the workload has made.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("data/jobs", "")?;
    /// let queue = "while read job; do echo $job >> data/jobs; echo saved; done";
    ///
    /// let test = s.crash_test_with("data", async |promises| {
    ///     let queue = s.command("sh").args(["-c", queue]).start().await?;
    ///     queue.write_stdin("wash\n").await?;
    ///     queue.expect("saved").await?;
    ///     promises.note("wash");
    ///     Ok(())
    /// });
    /// let report = test.power_loss().check(async |state| {
    ///     let jobs = s.read("data/jobs")?;
    ///     assert!(state.promises().iter().all(|job| jobs.contains(job)));
    ///     Ok(())
    /// });
    /// assert_eq!(report.await.reasons(), ["lost"]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn crash_test_with<W, F>(&self, folder: impl AsRef<Path>, workload: W) -> CrashTest<W>
    where
        W: FnMut(Promises) -> F,
        F: Future<Output = Result>,
    {
        harness_checks::crash::crash_test_with(&self.0, folder.as_ref(), workload)
    }
}
