//! Journals of effects.

use crate::Scenario;
use crate::effects::Effects;

impl Scenario {
    /// Begins a journal of effects, for the commands that are [`observed_by`](crate::Command::observed_by) it.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let effects = s.effects();
    /// s.command("mkdir").arg("out").observed_by(&effects).run().await?;
    /// assert_eq!(effects.summary(), ["create [dir]/out"]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn effects(&self) -> Effects {
        harness_core::effects::effects(&self.0)
    }
}
