//! Workers.

use crate::{Scenario, Worker};

impl Scenario {
    /// Makes a [`Worker`] with no rules. If its executable cannot be made, the test fails.
    ///
    /// The first is called `worker`, the second `worker-2`, and so on.
    ///
    /// [`Worker`] has the evidence and the limits.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let worker = s.worker().protocol(harness::Protocol::Text);
    /// worker.on("PING").reply("PONG");
    /// assert_eq!(s.command(worker.path()).stdin("PING\n").run().await?.stdout(), "PONG\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn worker(&self) -> Worker {
        harness_fakes::worker::worker(&self.0)
    }
}
