//! How a test says what is a secret, and what is none.

use std::fmt::Display;

use super::Scenario;
use crate::base::secret;

impl Scenario {
    /// Has `value` read `[token]` in everything that the harness writes: reports, the test's
    /// output, logs, failure files and both forms of the evidence.
    ///
    /// A value that stands [under a credential's name](crate::Evidence#secrets) needs no such call.
    /// This also covers what came before it, except output that `--nocapture` has shown already.
    /// The value is recognised quoted, percent-encoded, in base64, in colour and wrapped. An
    /// [`Output`](crate::Output) still has the real text.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.secret("sk-4f9a1c77");
    /// s.command("echo").arg("sk-4f9a1c77").run().await?;
    /// assert_eq!(s.finish().await?.stable()["commands"][0]["command"], "echo [token]");
    /// # Ok(()) }
    /// ```
    pub fn secret(&self, value: impl Display) {
        secret::declare(&value.to_string(), true);
        // The runner must have it before the test may print it.
        self.await_warden();
    }

    /// Says that `value` is harmless, so that it shows even under a credential's name.
    ///
    /// Call it before the value is used: a message that has been written keeps its `[token]`.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.reveal("demo-key");
    /// s.command("true").args(["--api-key", "demo-key", "--password", "hunter2"]).run().await?;
    /// let command = &s.finish().await?.stable()["commands"][0]["command"].clone();
    /// assert_eq!(command, "true --api-key demo-key --password [token]");
    /// # Ok(()) }
    /// ```
    pub fn reveal(&self, value: impl Display) {
        secret::declare(&value.to_string(), false);
        self.await_warden();
    }
}
