//! A tmux server.

use crate::{Scenario, Tmux};

impl Scenario {
    /// A new private server of the real tmux (3.3 or later), with no user configuration.
    ///
    /// Plain `tmux` reaches the test's first such server, whether a program or the test's own code runs it.
    ///
    /// Give the test `requires = "tmux"`. Otherwise, where there is none, starting a session fails
    /// with [`ErrorKind::NoSuchProgram`](crate::ErrorKind::NoSuchProgram).
    ///
    /// ```rust,programs
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let session = s.tmux().new_session("work", s.command("sh").env("PS1", "ready> ")).start().await?;
    /// session.wait_for_text("ready>").await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn tmux(&self) -> Tmux {
        harness_checks::tmux::tmux(&self.0)
    }
}
