//! A service's side of TLS: which certificate it shows, and the handshake.

use std::collections::HashMap;
use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use harness_base::evidence::Reason;
use harness_base::{Caller, Error, lock};
use harness_core::scenario::{Reporter, Scenario};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{self, AlertDescription, ServerConfig};

use super::authority::{Authority, Certificate};
use super::request::host_of;
use super::socket::Socket;

/// The first byte of a handshake.
const HELLO: u8 = 0x16;
/// All that a server can send before its certificate is shorter, and any certificate is longer.
const CERTIFICATE_BYTES: usize = 320;
/// A certificate counts in whole seconds, so this near its end a client may accept it or refuse it.
const MARGIN: f64 = 1.0;
const MAX_CONFIGURATIONS: usize = 100;
const GIVE_AUTHORITY: &str =
    "give the command `.envs(service.trust_env())`, or the client `service.ca_file()`";
const OTHER_DATE: &str = "the client's date is later than the test's, by which the certificate has not expired;\n\
    give its command `.on_clock(&clock)`, and move the date with that clock alone";

#[derive(Default)]
pub(super) struct Tls(Mutex<TlsState>);

/// What the test has asked a service to show.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Choice {
    pub(super) certificate: Certificate,
    /// The date at which a valid one expires.
    pub(super) until: Option<SystemTime>,
}

impl Choice {
    /// What it is to a client whose clock is `skew` seconds ahead of the test's.
    fn seen_with(self, skew: f64, scenario: &Scenario) -> Certificate {
        let now = scenario.clock_time().unwrap_or_else(SystemTime::now);
        let overdue = |end| match now.duration_since(end) {
            Ok(past) => past.as_secs_f64(),
            Err(ahead) => -ahead.duration().as_secs_f64(),
        };
        match self.until {
            Some(end) if overdue(end) + skew > 0.0 => Certificate::Expired,
            _ => self.certificate,
        }
    }
}

#[derive(Default)]
struct TlsState {
    choice: Choice,
    /// How often the test has changed it.
    turn: usize,
    /// Each bad one that no client has been sent, with its turn.
    unshown: Vec<(usize, Certificate, Caller)>,
    /// A client has been shown a certificate, and one has shown that it trusts the authority.
    is_used: bool,
    is_trusted: bool,
    /// A client has been shown a certificate after the end that the test gave it.
    has_expired: bool,
    /// By the choice, and the host of the tunnel.
    configurations: HashMap<(Choice, Option<String>), Arc<ServerConfig>>,
}

impl Tls {
    pub(super) fn show(&self, choice: Choice, scenario: &Scenario, caller: Caller) {
        let state = &mut *lock(&self.0);
        if state.choice != choice {
            // One that is replaced before it expires has never been a bad one.
            if state.choice.seen_with(-MARGIN, scenario) == Certificate::Valid {
                state.unshown.retain(|(turn, ..)| *turn != state.turn);
            }
            (state.turn, state.choice) = (state.turn + 1, choice);
            let certificate = choice.until.map_or(choice.certificate, |_| Certificate::Expired);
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
        let (turn, choice, config) =
            chosen.map_err(|it| reporter.add(Reason::HarnessFault, it)).ok()?;
        let skew = choice.until.map_or(Some(0.0), |_| skew_of_client(socket, &reporter.scenario));
        let certificate = choice.seen_with(skew.unwrap_or(f64::MIN) - MARGIN, &reporter.scenario);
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
            state.unshown.retain(|it| !(is_shown && (it.0, it.1) == (turn, certificate)));
            state.has_expired |= is_shown && certificate != choice.certificate;
            state.is_used |= is_shown || certificate == Certificate::Valid;
        }
        match shaken {
            Ok(stream) => {
                socket.swap(stream);
                if skew.is_none() {
                    let failure = Error::unproven(
                        "cannot tell whether the certificate had expired for a client",
                    )
                    .note("why", "a program has a skew, and the connection is no command's own");
                    reporter.add(Reason::BlindSpot, failure);
                }
                Some(Some(certificate))
            }
            Err((error, stream)) => {
                socket.swap(stream);
                let event =
                    format!("handshake with the {} certificate: {error}", certificate.name());
                log_failure(&event);
                let latest = skew.unwrap_or(f64::MAX) + MARGIN;
                self.note_refusal(&error, choice.seen_with(latest, &reporter.scenario), reporter);
                None
            }
        }
    }

    fn choose(
        &self,
        host: Option<&str>,
        reporter: &Reporter,
    ) -> Result<(usize, Choice, Arc<ServerConfig>), Error> {
        let TlsState { choice, turn, configurations, .. } = &mut *lock(&self.0);
        let key = (*choice, host.map(String::from));
        if let Some(config) = configurations.get(&key) {
            return Ok((*turn, *choice, config.clone()));
        }
        let config =
            Authority::of(&reporter.scenario)?.configure(choice.certificate, choice.until, host);
        let config =
            config.map_err(|why| Error::internal(format!("cannot make a certificate: {why}")))?;
        if configurations.len() < MAX_CONFIGURATIONS {
            configurations.insert(key, config.clone());
        }
        Ok((*turn, *choice, config))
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
            let help = match cause {
                rustls::Error::NoApplicationProtocol => "the service speaks HTTP/1.x, so no gRPC",
                _ if says(AlertDescription::CertificateExpired) => OTHER_DATE,
                _ => GIVE_AUTHORITY,
            };
            reporter.add(Reason::HandshakeFailed, Error::unproven(message).note("help", help));
        }
    }

    /// For a `request` that has come after a handshake with `certificate`.
    pub(super) fn note_request(
        &self,
        certificate: Certificate,
        request: impl FnOnce() -> String,
        reporter: &Reporter,
    ) {
        let mut state = lock(&self.0);
        state.is_trusted = true;
        let is_dated = state.choice.until.is_some() && reporter.scenario.clock_time().is_some();
        drop(state);
        if certificate != Certificate::Valid {
            let (name, request) = (certificate.name(), request());
            let message = format!("a client accepted the {name} certificate, and sent `{request}`");
            let mut failure = Error::violated(message);
            if is_dated {
                let help = "it has expired by the test's clock, which a command reads only with `.on_clock(&clock)`";
                failure = failure.note("help", help);
            }
            reporter.add(Reason::BadCertificateAccepted, failure);
        }
    }

    /// A test would pass wrongly if no client had seen its bad certificate, or if the client would have
    /// refused a good one too. Some refuse only by hanging up.
    pub(super) fn judge(&self, reporter: &Reporter) {
        let state = &mut *lock(&self.0);
        let is_fresh = state.choice.seen_with(-MARGIN, &reporter.scenario) == Certificate::Valid;
        for (turn, certificate, caller) in std::mem::take(&mut state.unshown) {
            if is_fresh && turn == state.turn {
                // After an expiry it is a renewal.
                if !state.has_expired {
                    let help = "move the clock past its end and let a client connect, or replace it with `Certificate::Valid`";
                    let failure = Error::unproven("the certificate never expired for any client");
                    reporter.add(Reason::UnfiredFault, failure.note("help", help).at(caller));
                }
                continue;
            }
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

#[cfg(feature = "clock")]
fn skew_of_client(socket: &Socket, scenario: &Scenario) -> Option<f64> {
    harness_core::process::command::owner::skew_of_client(scenario, socket.tcp.ends()?)
}

#[cfg(not(feature = "clock"))]
fn skew_of_client(_: &Socket, _: &Scenario) -> Option<f64> {
    Some(0.0)
}

/// Each `name:port` at which a client has begun a handshake with a bad certificate, until the valid one is back.
#[cfg(feature = "isolated")]
pub(super) fn badly_certified(
    scenario: &Scenario,
) -> impl std::ops::DerefMut<Target = harness_base::VecSet<String>> {
    #[derive(Default)]
    struct Targets(Mutex<harness_base::VecSet<String>>);
    lock(&scenario.extension::<Targets>().0)
}
