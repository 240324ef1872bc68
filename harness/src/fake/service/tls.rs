//! A service's side of TLS: which certificate it shows, and the handshake.

use std::collections::HashMap;
use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Mutex};

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{self, ServerConfig};

use super::authority::{Authority, Certificate};
use super::socket::Socket;
use crate::base::{Caller, Error, lock};
use crate::scenario::Reporter;

/// The first byte of a handshake.
const HELLO: u8 = 0x16;
const MAX_CONFIGURATIONS: usize = 100;

#[derive(Default)]
pub(super) struct Tls(Mutex<TlsState>);

#[derive(Default)]
struct TlsState {
    certificate: Certificate,
    /// Each bad one that the test has asked for, and no client has been shown since.
    unshown: Vec<(Certificate, Caller)>,
    /// By the certificate, and the host of the tunnel.
    configurations: HashMap<(Certificate, Option<String>), Arc<ServerConfig>>,
}

impl Tls {
    pub(super) fn show(&self, certificate: Certificate, caller: Caller) {
        let state = &mut *lock(&self.0);
        state.certificate = certificate;
        state.unshown.retain(|(known, _)| *known != certificate);
        state.unshown.extend((certificate != Certificate::Valid).then_some((certificate, caller)));
    }

    /// Shakes hands if the client begins to, and says whether it did. `None` if that has failed.
    pub(super) async fn offer(
        &self,
        socket: &Socket,
        tunnel: Option<&str>,
        reporter: &Reporter,
        log_failure: impl FnOnce(&str),
    ) -> Option<bool> {
        if poll_fn(|context| socket.poll_peek(context)).await != Some(HELLO) {
            return Some(false);
        }
        let host =
            tunnel.map(|it| it.rsplit_once(':').map_or(it, |it| it.0).trim_matches(['[', ']']));
        let chosen = self.choose(host, reporter);
        let (certificate, config) = chosen.map_err(|it| reporter.add("harness-fault", it)).ok()?;
        let handshake = TlsAcceptor::from(config).accept(socket.swap(tokio::io::empty()));
        match handshake.into_fallible().await {
            Ok(stream) => {
                socket.swap(stream);
                Some(true)
            }
            Err((error, stream)) => {
                socket.swap(stream);
                let event =
                    format!("handshake with the {} certificate: {error}", certificate.name());
                log_failure(&event);
                report(&error, certificate, reporter);
                None
            }
        }
    }

    fn choose(
        &self,
        host: Option<&str>,
        reporter: &Reporter,
    ) -> Result<(Certificate, Arc<ServerConfig>), Error> {
        let TlsState { certificate, unshown, configurations } = &mut *lock(&self.0);
        unshown.retain(|(known, _)| known != certificate);
        let key = (*certificate, host.map(String::from));
        if let Some(config) = configurations.get(&key) {
            return Ok((*certificate, config.clone()));
        }
        let config = Authority::of(&reporter.scenario)?.configure(*certificate, host);
        let config =
            config.map_err(|why| Error::internal(format!("cannot make a certificate: {why}")))?;
        if configurations.len() < MAX_CONFIGURATIONS {
            configurations.insert(key, config.clone());
        }
        Ok((*certificate, config))
    }

    /// A bad certificate that no client has seen would let a test pass wrongly.
    pub(super) fn judge(&self, reporter: &Reporter) {
        for (certificate, caller) in std::mem::take(&mut lock(&self.0).unshown) {
            let message = format!("no client was shown the {} certificate", certificate.name());
            let help = "only a new connection is shown one";
            reporter.add("unfired-fault", Error::unproven(message).note("help", help).at(caller));
        }
    }
}

/// A client may refuse a bad certificate in any way. One that only hangs up has said nothing.
fn report(error: &io::Error, certificate: Certificate, reporter: &Reporter) {
    let cause = error.get_ref().and_then(|it| it.downcast_ref::<rustls::Error>());
    if let Some(cause) = cause.filter(|_| certificate == Certificate::Valid) {
        let failure =
            Error::unproven(format!("a client's TLS handshake with the service failed: {cause}"));
        let help =
            "give the command `.envs(service.trust_env())`, or the client `service.ca_file()`";
        reporter.add("handshake-failed", failure.note("help", help));
    }
}
