//! A service's side of TLS: which certificate it shows, and the handshake.

use std::collections::HashMap;
use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Mutex};

use harness_base::evidence::Reason;
use harness_base::{Caller, Error, lock};
use harness_core::scenario::Reporter;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{self, AlertDescription, ServerConfig};

use super::authority::{Authority, Certificate};
use super::request::host_of;
use super::socket::Socket;

/// The first byte of a handshake.
const HELLO: u8 = 0x16;
/// All that a server can send before its certificate is shorter, and any certificate is longer.
const CERTIFICATE_BYTES: usize = 320;
const MAX_CONFIGURATIONS: usize = 100;
const GIVE_AUTHORITY: &str =
    "give the command `.envs(service.trust_env())`, or the client `service.ca_file()`";

#[derive(Default)]
pub(super) struct Tls(Mutex<TlsState>);

#[derive(Default)]
struct TlsState {
    certificate: Certificate,
    /// How often the test has changed it.
    turn: usize,
    /// Each bad one that no client has been sent, with its turn.
    unshown: Vec<(usize, Certificate, Caller)>,
    /// A client has been shown a certificate, and one has shown that it trusts the authority.
    is_used: bool,
    is_trusted: bool,
    /// By the certificate, and the host of the tunnel.
    configurations: HashMap<(Certificate, Option<String>), Arc<ServerConfig>>,
}

impl Tls {
    pub(super) fn show(&self, certificate: Certificate, caller: Caller) {
        let state = &mut *lock(&self.0);
        if std::mem::replace(&mut state.certificate, certificate) != certificate {
            state.turn += 1;
            let is_bad = certificate != Certificate::Valid;
            state.unshown.extend(is_bad.then_some((state.turn, certificate, caller)));
        }
    }

    /// Shakes hands if the client begins to, and gives the certificate if it did. `None` if that has failed.
    pub(super) async fn offer(
        &self,
        socket: &Socket,
        tunnel: Option<&str>,
        reporter: &Reporter,
        log_failure: impl FnOnce(&str),
    ) -> Option<Option<Certificate>> {
        if poll_fn(|context| socket.poll_peek(context)).await != Some(HELLO) {
            return Some(None);
        }
        let host = tunnel.map(|target| host_of(target).trim_matches(['[', ']']));
        let chosen = self.choose(host, reporter);
        let (turn, certificate, config) =
            chosen.map_err(|it| reporter.add(Reason::HarnessFault, it)).ok()?;
        // Before the handshake, since a client may fall back before its refusal has been read.
        #[cfg(feature = "isolated")]
        if let Some(target) = tunnel.filter(|_| certificate != Certificate::Valid) {
            badly_certified(&reporter.scenario).insert(target.into());
        }
        let handshake = TlsAcceptor::from(config).accept(socket.swap(tokio::io::empty()));
        let sent_before = socket.tcp.sent();
        let shaken = handshake.into_fallible().await;
        {
            let mut state = lock(&self.0);
            let is_shown = socket.tcp.sent() - sent_before >= CERTIFICATE_BYTES;
            state.unshown.retain(|(known, ..)| !(is_shown && *known == turn));
            state.is_used |= is_shown || certificate == Certificate::Valid;
        }
        match shaken {
            Ok(stream) => {
                socket.swap(stream);
                Some(Some(certificate))
            }
            Err((error, stream)) => {
                socket.swap(stream);
                let event =
                    format!("handshake with the {} certificate: {error}", certificate.name());
                log_failure(&event);
                self.note_refusal(&error, certificate, reporter);
                None
            }
        }
    }

    fn choose(
        &self,
        host: Option<&str>,
        reporter: &Reporter,
    ) -> Result<(usize, Certificate, Arc<ServerConfig>), Error> {
        let TlsState { certificate, turn, configurations, .. } = &mut *lock(&self.0);
        let key = (*certificate, host.map(String::from));
        if let Some(config) = configurations.get(&key) {
            return Ok((*turn, *certificate, config.clone()));
        }
        let config = Authority::of(&reporter.scenario)?.configure(*certificate, host);
        let config =
            config.map_err(|why| Error::internal(format!("cannot make a certificate: {why}")))?;
        if configurations.len() < MAX_CONFIGURATIONS {
            configurations.insert(key, config.clone());
        }
        Ok((*turn, *certificate, config))
    }

    /// A client may refuse a bad certificate in any way, so long as it knows the authority.
    fn note_refusal(&self, error: &io::Error, certificate: Certificate, reporter: &Reporter) {
        let Some(cause) = error.get_ref().and_then(|it| it.downcast_ref::<rustls::Error>()) else {
            return;
        };
        let says = |alert| *cause == rustls::Error::AlertReceived(alert);
        lock(&self.0).is_trusted |= says(AlertDescription::CertificateExpired);
        if certificate == Certificate::Valid
            || (certificate != Certificate::Untrusted && says(AlertDescription::UnknownCA))
        {
            let message = format!("a client's TLS handshake with the service failed: {cause}");
            reporter.add(
                Reason::HandshakeFailed,
                Error::unproven(message).note("help", GIVE_AUTHORITY),
            );
        }
    }

    /// For a `request` that has come after a handshake with `certificate`.
    pub(super) fn note_request(
        &self,
        certificate: Certificate,
        request: impl FnOnce() -> String,
        reporter: &Reporter,
    ) {
        lock(&self.0).is_trusted = true;
        if certificate != Certificate::Valid {
            let (name, request) = (certificate.name(), request());
            let message = format!("a client accepted the {name} certificate, and sent `{request}`");
            reporter.add(Reason::BadCertificateAccepted, Error::violated(message));
        }
    }

    /// A test would pass wrongly if no client had seen its bad certificate, or if the client would have
    /// refused a good one too. Some refuse only by hanging up.
    pub(super) fn judge(&self, reporter: &Reporter) {
        let state = &mut *lock(&self.0);
        for (_, certificate, caller) in std::mem::take(&mut state.unshown) {
            let message = format!("no client was shown the {} certificate", certificate.name());
            let help = "only a new connection to an `https_service`, or a new tunnel, is shown one,\n\
                and only if the handshake gets that far";
            reporter
                .add(Reason::UnfiredFault, Error::unproven(message).note("help", help).at(caller));
        }
        let is_explained = reporter.findings().codes().any(|it| it == Reason::HandshakeFailed);
        if std::mem::take(&mut state.is_used) && !state.is_trusted && !is_explained {
            let failure = Error::unproven("no client has accepted any certificate of the service")
                .note("why", "one that lacks the authority refuses a good certificate too")
                .note(
                    "help",
                    format!(
                        "{GIVE_AUTHORITY},\nand let it make one request with the valid certificate"
                    ),
                );
            reporter.add(Reason::HandshakeFailed, failure);
        }
    }
}

/// Each `name:port` at which a client has begun a handshake with a bad certificate, until the valid one is back.
#[cfg(feature = "isolated")]
pub(super) fn badly_certified(
    scenario: &harness_core::scenario::Scenario,
) -> impl std::ops::DerefMut<Target = harness_base::VecSet<String>> {
    #[derive(Default)]
    struct Targets(Mutex<harness_base::VecSet<String>>);
    lock(&scenario.extension::<Targets>().0)
}
