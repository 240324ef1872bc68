//! Waiting for a condition, and holding one.

use std::time::Duration;

use crate::{Error, Invariant, Observation, Result, Scenario};

impl Scenario {
    /// Checks an invariant in the background: at once, every 10 ms, and once more when the test's
    /// function ends. [`Invariant`] has its reason codes.
    ///
    /// This samples, so it can miss a breach between two checks. To prove that a file was never
    /// written, use [`deny_writes`](Self::deny_writes).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let lock = s.dir().join("stale.lock");
    /// s.always("no stale lock", move || std::future::ready(Ok(!lock.exists())));
    /// s.command("touch").arg("data").run().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn always<F>(&self, label: &str, check: impl FnMut() -> F + Send + 'static) -> Invariant
    where
        F: Future<Output = Result<bool>>,
    {
        self.0.always(label, check)
    }

    /// This scenario with another limit for waits, in place of 30 seconds.
    ///
    /// The limit covers readiness, `eventually`, each `wait_for_*` and each deferred cleanup, for
    /// whatever is made through the returned value. The test's own timeout still applies.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let brief = s.within(std::time::Duration::from_millis(50));
    /// let waited = brief.wait_for_json("never-written.json").await;
    /// assert_eq!(waited.unwrap_err().kind(), harness::ErrorKind::TimedOut);
    /// # Ok(()) }
    /// ```
    #[must_use = "the limit applies only to the scenario that is returned"]
    pub fn within(&self, limit: Duration) -> Self {
        Self(self.0.within(limit))
    }

    /// Repeats `check` until it says that the wait is over, for at most 30 seconds.
    ///
    /// `Ok(false)`, `Ok(None)` and [`Attempt::NotYet`](crate::Attempt::NotYet) mean "not yet". An `Err` is fatal, and ends
    /// the wait at once. Commands that the check runs, and the fakes that they call, stay out of
    /// the stable evidence. If the wait gives up, its error shows the last of those commands.
    /// That error has the kind [`TimedOut`](crate::ErrorKind::TimedOut); [`within`](Self::within)
    /// sets another limit.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("sh").args(["-c", "touch done; exec cat"]).start().await?;
    /// s.eventually("the job is done", || async { Ok(s.dir().join("done").exists()) }).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn eventually<C, F, O>(
        &self,
        label: &str,
        check: C,
    ) -> impl Future<Output = Result<O::Output, Error>> + use<C, F, O>
    where
        C: FnMut() -> F,
        F: Future<Output = Result<O>>,
        O: Observation,
    {
        self.0.eventually(label, check)
    }
}
