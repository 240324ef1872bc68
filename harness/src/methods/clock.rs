//! The clock.

use harness_base::caller;

use crate::Scenario;
use crate::clock::Clock;

impl Scenario {
    /// The test's clock, which gives unmodified programs another date and lets their timeouts pass at once.
    ///
    /// Each call gives the same one. Only the commands that are [`on_clock`](crate::Command::on_clock)
    /// go by it.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let clock = s.clock();
    /// let job = s.command("sh").args(["-c", "sleep 86400; echo a day later"]);
    /// let job = job.on_clock(&clock).start().await?;
    ///
    /// clock.jump(std::time::Duration::from_secs(86_400)).await?;
    /// assert_eq!(job.stdout(), "a day later\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn clock(&self) -> Clock {
        harness_checks::clock::clock(&self.0, caller())
    }
}
