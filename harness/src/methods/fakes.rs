//! The fixtures that the subject talks to.

#[cfg(feature = "http")]
use crate::Service;
use crate::{AttachedCommand, DuplexWorker, Error, Result, Scenario, Stub, StubCall, Worker};

impl Scenario {
    /// Describes a command that proves that a subject waits for what it launches.
    ///
    /// [`Attached`] has the reason codes and the limits.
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

    /// Puts a fake program called `name` first on `PATH`, for commands and for the test's own code.
    ///
    /// Asking for a name again gives the same stub. One with no rules forbids the program.
    ///
    /// [`Stub`] has the reason codes and the limits.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.stub("git")?.on(["rev-parse", "HEAD"]).stdout("abc123\n");
    /// let output = s.command("sh").args(["-c", "git rev-parse HEAD"]).run().await?;
    /// assert_eq!(output.stdout(), "abc123\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn stub(&self, name: &str) -> Result<Stub, Error> {
        harness_fakes::stub::stub(&self.0, name)
    }

    /// The calls so far to all stubs, in the order in which they arrived.
    #[inline]
    pub fn stub_calls(&self) -> Vec<StubCall> {
        harness_fakes::stub::stub_calls(&self.0)
    }

    /// Makes a [`Worker`] with no rules. If its executable cannot be made, the test fails.
    ///
    /// The first is called `worker`, the second `worker-2`, and so on.
    ///
    /// [`Worker`] has the reason codes and the limits.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let worker = s.worker().protocol(harness::Protocol::Text);
    /// worker.on("PING").reply("PONG");
    /// assert_eq!(s.command(worker.path()).stdin("PING\n").run().await?.stdout(), "PONG\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn worker(&self) -> Worker {
        harness_fakes::worker::worker(&self.0)
    }

    /// Starts a fake [service](Self::service) that speaks HTTPS, with a certificate from the test's own
    /// authority. A request without TLS fails the test. It needs the feature `tls`.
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
    #[cfg(feature = "tls")]
    pub fn https_service(&self) -> impl Future<Output = Result<Service, Error>> + Send + use<> {
        harness_http::https_service(&self.0)
    }

    /// Starts a fake HTTP service with no routes yet.
    ///
    /// [`Service`] has the reason codes and the limits.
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
    #[cfg(feature = "http")]
    pub fn service(&self) -> impl Future<Output = Result<Service, Error>> + Send + use<> {
        harness_http::service(&self.0)
    }
}
