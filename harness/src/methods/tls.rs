//! Fake HTTPS services.

use crate::{Error, Result, Scenario, Service};

impl Scenario {
    /// Starts a fake [service](Self::service) that speaks HTTPS, with a certificate from the test's own
    /// authority. A request without TLS fails the test. It needs the feature `tls`.
    ///
    /// The certificate is for `127.0.0.1`, `localhost` and `::1`. The test fails (`handshake-failed`) if a
    /// client refuses it or does not know the authority, or if no client accepts any certificate.
    ///
    /// The service speaks TLS 1.2 and 1.3 with ECDSA P-256 keys, and offers only HTTP/1.x. It asks for no
    /// client certificate.
    ///
    /// ```rust,programs
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let service = s.https_service().await?;
    /// service.on("GET", "/").reply(200, "ok");
    /// let output = s.command("curl").arg(service.url()).envs(service.trust_env()).run().await?;
    /// assert_eq!(output.stdout(), "ok");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn https_service(&self) -> impl Future<Output = Result<Service, Error>> + Send + use<> {
        harness_http::https_service(&self.0)
    }
}
