//! Stubs.

use crate::{Error, Result, Scenario, Stub, StubCall};

impl Scenario {
    /// Puts a fake program called `name` first on `PATH`, for commands and for the test's own code.
    ///
    /// Asking for a name again gives the same stub. One with no rules forbids the program.
    ///
    /// [`Stub`] has the evidence and the limits.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.stub("git")?.on(["rev-parse", "HEAD"]).stdout("abc123\n");
    /// let output = s.command("sh").args(["-c", "git rev-parse HEAD"]).run().await?;
    /// assert_eq!(output.stdout(), "abc123\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn stub(&self, name: &str) -> Result<Stub, Error> {
        harness_fakes::stub::stub(&self.0, name)
    }

    /// The calls so far to all stubs, in the order in which they arrived.
    #[inline]
    pub fn stub_calls(&self) -> Vec<StubCall> {
        harness_fakes::stub::stub_calls(&self.0)
    }
}
