//! Chaos.

use harness_base::caller;

use crate::chaos::Chaos;
use crate::{Process, Scenario};

impl Scenario {
    /// Shakes these nodes with faults that are drawn from the test's [seed](Self::rng). Choose the kinds,
    /// and then run a workload [`during`](Chaos::during) them. [Chaos](crate::manual::chaos) is the guide.
    ///
    /// The schedule calls a node by its [name](crate::Command::name). Nodes of the same name get their
    /// hosts added, as in `etcd@a`, or else their positions, as in `etcd/1`.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// use std::time::Duration;
    ///
    /// let echo = s.command("cat").start().await?;
    /// let chaos = s.chaos([&echo]).pauses();
    /// let client = async {
    ///     loop {
    ///         echo.write_stdin("ping\n").await?;
    ///         echo.expect("ping").await?;
    ///         chaos.note_answer();
    ///     }
    /// };
    /// chaos.during(Duration::from_millis(200), client).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn chaos<'a>(&self, nodes: impl IntoIterator<Item = &'a Process>) -> Chaos {
        harness_chaos::chaos::chaos(&self.0, nodes.into_iter().cloned().collect(), caller())
    }
}
