//! Cleanups, and ending a test early.

use std::fmt::Display;

use crate::{Command, Error, Evidence, Result, Scenario};

impl Scenario {
    /// Has `command` run when the test ends, even by a timeout, a crash or Ctrl-C. Use it to undo
    /// what the harness cannot end by itself, such as a container or a mount.
    ///
    /// Deferred commands run newest first, once the test's process and all others have ended, and
    /// before its folders are removed. Each has 10 seconds or its [`timeout`](Command::timeout).
    /// An unsuccessful command fails the test, and the rest still run.
    ///
    /// The test's code is gone by then. So a stub is [`Refused`](crate::ErrorKind::Refused), as is a
    /// command with input, a readiness condition, or a check of its output. If a deferred command
    /// calls a stub, the stub exits with 125.
    ///
    /// In an isolated test, the name server and the watch on the outside are gone too. The command
    /// still cannot get out, but an attempt does not fail the test. [`defer`](Self::defer) is watched.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let outside = format!("/tmp/example-{}.lock", std::process::id());
    /// s.defer_command(s.command("rm").args(["-f", &outside]))?;
    /// s.command("touch").arg(&outside).run().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn defer_command(&self, command: Command) -> Result<(), Error> {
        self.0.defer_command(command)
    }

    /// Runs `cleanup` when the test ends, whether it returned, failed or panicked. Use it to log out,
    /// or to ask a server for its last words.
    ///
    /// Cleanups run newest first, while every [`Process`](crate::Process) is still up, and each
    /// has 10 seconds. A cleanup that fails also fails the test, and the rest still run. After a
    /// timeout or a crash of the test, only [deferred commands](Self::defer_command) run.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let server = s.command("cat").start().await?;
    /// s.defer(async move {
    ///     server.write_stdin("goodbye\n").await?;
    ///     server.wait_for_line("goodbye").await?;
    ///     Ok(())
    /// });
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn defer(&self, cleanup: impl Future<Output = Result> + Send + 'static) {
        self.0.defer(cleanup)
    }

    /// Runs `cleanup` as [`defer`](Self::defer) does, but later, once every
    /// [`Process`](crate::Process) has stopped. Use it to check the files that a shutdown leaves.
    ///
    /// The cleanup may run commands, and the fakes still answer.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let script = "trap 'rm lock; exit 0' TERM; touch lock; while :; do read line; done";
    /// s.command("sh").args(["-c", script]).ready(harness::Ready::file("lock")).start().await?;
    /// let lock = s.dir().join("lock");
    /// s.defer_after_stop(async move {
    ///     assert!(!lock.exists());
    ///     Ok(())
    /// });
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn defer_after_stop(&self, cleanup: impl Future<Output = Result> + Send + 'static) {
        self.0.defer_after_stop(cleanup)
    }

    /// Ends the test early, and returns its evidence. A second call returns the same.
    ///
    /// Cleanups run, processes stop, leaks are looked for and fixtures are judged. The error is the
    /// first failure, which fails the test even if it is ignored. Nothing can be started afterwards.
    /// If this future is dropped, the rest of that still happens before the test ends.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("true").run().await?;
    /// let evidence = s.finish().await?;
    /// assert_eq!(evidence.stable()["commands"][0]["status"], "exit 0");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn finish(&self) -> impl Future<Output = Result<Evidence, Error>> + Send + use<> {
        self.0.finish()
    }

    /// Ends the test because this machine lacks something that it needs.
    ///
    /// As with the attribute's `requires`, the test fails with `reason`, unless
    /// `HARNESS_SKIP_MISSING=1` is set: then it prints `SKIPPED` and passes. Cleanups still run and
    /// processes are stopped. What had gone wrong before the call still fails the test, but an
    /// unused rule does not, and no snapshot is compared.
    ///
    /// ```no_run
    /// # fn example(s: harness::Scenario) {
    /// if !std::path::Path::new("/dev/kvm").exists() {
    ///     s.skip("this machine has no KVM");
    /// }
    /// # }
    /// ```
    #[track_caller]
    pub fn skip(&self, reason: impl Display) -> ! {
        self.0.skip(&reason)
    }
}
