//! The test's means to have a service speak TLS, and to have clients trust it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::time::SystemTime;

use harness_base::evidence::Topic;
use harness_base::protocol::watch::LOOPBACK_ONLY;
use harness_base::{Error, Result, caller};
use harness_core::scenario::Scenario;

use super::Service;
use crate::authority::{Authority, Certificate};
use crate::route::Route;
use crate::tls::Choice;

/// Where OpenSSL, curl, Python, Node, git, pip, cargo, Deno, the AWS SDKs, gRPC and Nix look for authorities.
const TRUST: [&str; 11] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
];

#[track_caller]
pub fn https_service(
    scenario: &Scenario,
) -> impl Future<Output = Result<Service, Error>> + Send + use<> {
    super::start_service(scenario, true, caller())
}

impl Service {
    /// The certificate of the test's authority, as PEM. All the test's services have the same one.
    ///
    /// The path reads `[ca-file]` in the stable evidence. The authority's key is never written down.
    #[track_caller]
    pub fn ca_file(&self) -> PathBuf {
        let (scenario, caller) = (self.server.scenario(), caller());
        let file = Authority::of(scenario).map(|authority| authority.file.clone());
        file.map_err(|failure| scenario.fail(failure.at(caller))).unwrap_or_default()
    }

    /// `SSL_CERT_FILE` and its like, which have most clients trust [`ca_file`](Self::ca_file). Pass them to
    /// [`Command::envs`](harness_core::process::command::Command::envs).
    ///
    /// They cover OpenSSL, curl, Python, Node, git, pip, cargo, Deno, gRPC, Nix and the AWS SDKs. No command
    /// gets them unasked, except after `serve_as`. Java and programs with built-in authorities read none of them, and must be given the
    /// file in their own way.
    #[track_caller]
    pub fn trust_env(&self) -> Vec<(&'static str, OsString)> {
        let file = self.ca_file();
        TRUST.iter().map(|name| (*name, file.clone().into())).collect()
    }

    /// The variables of [`trust_env`](Self::trust_env), and `HTTPS_PROXY` and its like, which make this service
    /// the proxy for every host but the loopback addresses.
    ///
    /// On Linux a command that has them [reaches loopback only](effects/struct.Effects.html), and an attempt on
    /// any other host fails the test.
    #[track_caller]
    pub fn proxy_env(&self) -> Vec<(&'static str, OsString)> {
        self.server.is_proxy.store(true, SeqCst);
        let proxy = format!("http://{}", self.port().addr());
        let proxies =
            ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"].map(|name| (name, &*proxy));
        let local = ["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,::1"));
        let switches = ["NODE_USE_ENV_PROXY", LOOPBACK_ONLY].map(|name| (name, "1"));
        let all = proxies.into_iter().chain(local).chain(switches);
        all.map(|(name, value)| (name, value.into())).chain(self.trust_env()).collect()
    }

    /// Expects tunnels to `host`, as its proxy, and answers for that host itself with its other rules.
    /// It never dials out. Without a port, `host` has 443.
    ///
    /// This is a rule for `CONNECT`. A fault on it hits the tunnel, and a guard on it reads
    /// `Proxy-Authorization` and answers 407. A tunnel to any other host is an `unexpected-request`. So is a
    /// request for an `http://` address, unless there is a `proxy_for("host:80")`. Each such request is then a
    /// call of that rule, and meets its guard and its faults. A request in the clear for port 443 or an
    /// `https://` address gets a 400 (`malformed-request`).
    ///
    /// With several hosts, each line of the stable evidence has its `host` among its `headers`. A guard's
    /// credential belongs to the hosts that its rules name by `with_header("host", ..)`, or else to the first
    /// host that it is sent to. A request that takes it to another host, in a header or in its query, fails the
    /// test (`misdirected-credential`).
    ///
    /// ```rust,programs
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let service = s.service().await?;
    /// service.proxy_for("api.example.invalid");
    /// service.on("GET", "/user").reply(200, "me");
    /// let curl = s.command("curl").arg("https://api.example.invalid/user");
    /// assert_eq!(curl.envs(service.proxy_env()).run().await?.stdout(), "me");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn proxy_for(&self, host: &str) -> Route {
        self.server.is_proxy.store(true, SeqCst);
        let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        self.on("CONNECT", &if has_port { host.into() } else { format!("{host}:443") })
    }

    /// Shows this certificate to each client that connects from now on. A bad one fails the test if a client
    /// accepts it (`bad-certificate-accepted`), or if none is shown it (`unfired-fault`).
    ///
    /// The rules still answer a client that has accepted it. To test an option such as `--insecure`, expect
    /// that code in the report of [`finish`](Self::finish). A connection is shown the certificate only if its
    /// handshake gets that far.
    #[track_caller]
    pub fn certificate(&self, certificate: Certificate) -> Self {
        self.show(Choice { certificate, until: None }, certificate.name())
    }

    /// Shows a certificate that is valid until `date`, by the [test's clock](manual/clock/index.html) if it has
    /// one. Call it again to renew the certificate, or [`certificate`](Self::certificate) for one with no end.
    ///
    /// Once that date has passed for a client, with its command's skew, the certificate is judged as
    /// [`Certificate::Expired`] is. If it is still shown when the test ends, and no client has met an expired
    /// one, the test fails (`unfired-fault`).
    #[track_caller]
    pub fn certificate_until(&self, date: SystemTime) -> Self {
        self.show(Choice { certificate: Certificate::Valid, until: Some(date) }, "expiring")
    }

    #[track_caller]
    fn show(&self, choice: Choice, name: &str) -> Self {
        self.server.tls.show(choice, self.server.scenario(), caller());
        #[cfg(feature = "isolated")]
        if choice.certificate == Certificate::Valid {
            self.server.forget_bad_certificate();
        }
        self.server.step(Topic::Other, &format!("certificate {name}"));
        self.clone()
    }
}
