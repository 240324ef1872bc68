//! Attached commands.

use crate::{AttachedCommand, Scenario};

impl Scenario {
    /// Describes a command that proves that a subject waits for what it launches.
    ///
    /// [`Attached`](crate::Attached) has the evidence and the limits.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let attached = s.attached_command().start().await?;
    /// s.command("sh").args(["-c", r#"eval "$0"; echo waited"#, attached.shell_command()]).run().await?;
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn attached_command(&self) -> AttachedCommand {
        harness_fakes::attached::attached_command(&self.0)
    }
}
