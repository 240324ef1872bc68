//! Fake HTTP services.

use crate::{Error, Result, Scenario, Service};

impl Scenario {
    /// Starts a fake HTTP service with no routes yet.
    ///
    /// [`Service`] has the evidence and the limits.
    ///
    /// ```rust,programs
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let service = s.service().await?;
    /// service.on("GET", "/health").reply(200, "ok");
    /// let output = s.command("curl").arg(service.url() + "/health").run().await?;
    /// assert_eq!(output.stdout(), "ok");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn service(&self) -> impl Future<Output = Result<Service, Error>> + Send + use<> {
        harness_http::service(&self.0)
    }
}
