//! What lies beyond an isolated test's network.

use crate::network::Outside;
use crate::{Error, Result, Scenario};

impl Scenario {
    /// All that lies beyond the network of an [isolated](crate::manual::isolation) test, so that the test can
    /// allow or expect an attempt to reach it.
    ///
    /// Any other attempt fails the test, whether or not it calls this. [`Outside`] has the details. In a test
    /// that is not isolated, this is [`Refused`](crate::ErrorKind::Refused).
    ///
    /// ```rust,programs
    /// #[harness::e2e(isolated)]
    /// async fn it_works_offline(s: harness::Scenario) -> harness::Result {
    ///     s.outside()?.expect("updates.example.invalid:443");
    ///     s.command("curl").arg("https://updates.example.invalid").fails(7).await?;
    ///     Ok(())
    /// }
    /// ```
    #[track_caller]
    pub fn outside(&self) -> Result<Outside, Error> {
        harness_network::outside(&self.0)
    }
}
