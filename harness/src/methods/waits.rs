//! Waiting for a condition, and holding one.

use std::any::type_name;
use std::time::Duration;

use crate::{Checked, Error, Invariant, Observation, Result, Scenario};

impl Scenario {
    /// Checks an invariant in the background: at once, every 10 ms, and once more when the test's
    /// function ends. It has three [reason codes](crate::manual::reasons#invariants).
    ///
    /// The closure may be [plain or async](Checked). The test fails if it returns `false` or an `Err`,
    /// panics or hangs.
    ///
    /// This samples, so it can miss a breach between two checks. To prove that a file was never
    /// written, use [`deny_writes`](Self::deny_writes).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let lock = s.dir().join("stale.lock");
    /// s.always("no stale lock", move || !lock.exists());
    /// s.command("touch").arg("data").run().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn always<R, Form>(
        &self,
        label: &str,
        mut check: impl FnMut() -> R + Send + 'static,
    ) -> Invariant
    where
        R: Checked<Form, Seen = bool>,
    {
        self.0.always(label, move || check().into_round())
    }

    /// This scenario with another limit for waits, in place of 30 seconds.
    ///
    /// The limit covers readiness, `eventually`, `expect`, each `wait_for_*` and each deferred cleanup, for
    /// whatever is made through the returned value. It does not cover a command's `run` or a process's
    /// `wait`, which only the command's `timeout` limits. The test's own timeout still applies.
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
    /// The closure may be [plain or async](Checked). `false`, `None` and
    /// [`Attempt::NotYet`](crate::Attempt::NotYet) mean "not yet", and the wait returns what is in a `Some`
    /// or an `Attempt::Done`. An `Err` ends the wait at once. A plain closure is never interrupted, so
    /// only the test's own timeout ends one that hangs.
    ///
    /// `Some(false)` would end the wait too, so this panics if a plain closure returns `Option<bool>`.
    /// An async closure may return that type, and its wait does end on `Some(false)`.
    ///
    /// Commands that the check runs, and the fakes that they call, stay out of the stable evidence. If the
    /// wait gives up, its error shows what the check saw last, and the last of those commands. That error
    /// has the kind [`TimedOut`](crate::ErrorKind::TimedOut); [`within`](Self::within) sets another limit.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("sh").args(["-c", "echo done > log; exec cat"]).start().await?;
    /// // The log may not be there yet, so `s.read("log")?` could end the wait with an error.
    /// s.eventually("the job is done", || s.read("log").is_ok_and(|log| log.contains("done"))).await?;
    ///
    /// let grep = || s.command("grep").args(["done", "log"]).output();
    /// s.eventually("grep agrees", || async { Ok(grep().await?.status().success()) }).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn eventually<C, R, Form, F, O>(
        &self,
        label: &str,
        mut check: C,
    ) -> impl Future<Output = Result<O::Output, Error>> + use<C, R, Form, F, O>
    where
        C: FnMut() -> R,
        R: Checked<Form, Seen = O, Round = F>,
        F: Future<Output = Result<O>>,
        O: Observation,
    {
        refuse_optional_bool(label, type_name::<R>());
        self.0.eventually(label, move || check().into_round())
    }
}

/// It goes by name, since no bound can leave out one type, and a `TypeId` needs `'static`.
#[track_caller]
fn refuse_optional_bool(label: &str, returned: &str) {
    assert!(
        returned != type_name::<Option<bool>>() && returned != type_name::<Result<Option<bool>>>(),
        "the check for `{label}` returns `Option<bool>`, so `Some(false)` would end the wait; \
         compare it with `== Some(true)`, or return an `Attempt` to wait for either value"
    );
}
