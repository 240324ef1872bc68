//! Duplex workers.

use crate::{DuplexWorker, Error, Result, Scenario};

impl Scenario {
    /// Makes a [`DuplexWorker`].
    ///
    /// A host makes up `hostRouteId` and `paperclipInvocation` at random, so from here on the
    /// stable evidence numbers the fields of those names.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let fake = s.duplex_worker()?;
    /// let hello = r#"{"jsonrpc":"2.0","id":1,"method":"initialize"}"#;
    /// let output = s.command(fake.path()).stdin(format!("{hello}\n")).run().await?;
    /// assert!(output.stdout().contains("duplexChannelOpen"));
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn duplex_worker(&self) -> Result<DuplexWorker, Error> {
        harness_fakes::duplex::duplex_worker(&self.0)
    }
}
