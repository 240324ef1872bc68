//! Takes exactly one request, from the right program in the right tree, and records every other.

use std::fmt::Display;
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use harness_base::evidence::{Finding, Reason};
use harness_base::{Error, runtime, scaled};
use harness_sys::{self as sys, Id};

use super::run;
use super::state::AttachedCore;
use crate::accept::Acceptor;
use crate::relay::{self, BadRequest, MAX_REQUEST, Relay};

/// How long a connection may stay silent, at most.
const SILENCE: Duration = Duration::from_secs(5);
/// How long the real client may wait for a core between connecting and speaking.
const SLOW_CLIENT: Duration = Duration::from_secs(25);

pub(super) fn listen(shared: &Arc<AttachedCore>) -> io::Result<Arc<Acceptor>> {
    let (listener, server, reporter) =
        (UnixListener::bind(&shared.socket)?, shared.clone(), shared.clone());
    shared.scenario().share_with_subject(&shared.socket)?;
    let accept = move |listener: &UnixListener| {
        let ((socket, _), shared) = (listener.accept()?, server.clone());
        let is_first = shared.state.update(|state| {
            (state.connections, state.busy) = (state.connections + 1, state.busy + 1);
            state.connections == 1 && !shared.reporter.is_closed()
        });
        runtime::spawn(async move {
            shared.serve(socket, is_first).await;
            shared.state.update(|state| state.busy -= 1);
        });
        Ok(())
    };
    Acceptor::start(listener, accept, move |failure| reporter.report(internal(failure)))
}

impl AttachedCore {
    /// A refused client is hung up on only once the refusal is on record.
    async fn serve(&self, socket: UnixStream, is_first: bool) {
        let finding = if is_first {
            match self.vet(&socket).await {
                Ok(relay) => return run::run(self, relay).await,
                Err(finding) => finding,
            }
        } else if self.state.lock().connections == 1 {
            (Reason::NeverRun, Error::violated("the attached command was run after its `finish()`"))
        } else {
            let failure = Error::violated("the attached command was called a second time");
            (
                Reason::SecondConnection,
                failure.note("help", "make one for each run that you expect"),
            )
        };
        self.report(finding);
    }

    async fn vet(&self, socket: &UnixStream) -> Result<Relay, Finding> {
        let pid = sys::peer_pid(socket).map_err(internal)?;
        let peer = Id::of(pid);
        let (owned, executable) =
            (relay::is_owned(self.scenario(), peer), sys::identity::executable(pid));
        // If it lives now, those two answers were about it.
        let lives = peer.is_alive();
        if lives && !owned {
            return Err((Reason::ForeignPeer, relay::foreign_peer("the attached command", peer)));
        }
        let ours = socket.try_clone().and_then(|socket| {
            socket.set_nonblocking(true)?;
            tokio::net::UnixStream::from_std(socket)
        });
        let is_client = executable.map(|(_, file)| file == self.client_file.file);
        // The real client is never silent, only slow, so a short limit for waits does not apply to it.
        let is_slow = is_client == Some(true) && pid as u32 != std::process::id();
        let limit = if is_slow {
            scaled(SLOW_CLIENT)
        } else {
            self.scenario().wait_limit().min(scaled(SILENCE))
        };
        let relay =
            relay::read_request(ours.map_err(internal)?, peer, limit).await.map_err(refusal)?;
        let violated = |code, message: &str| Err((code, Error::violated(message)));
        match (&relay.hello().arguments[..], is_client) {
            _ if !lives || relay.is_gone() => Err(run::client_killed()),
            (_, None) => {
                let message = format!("cannot tell which program process {pid} is");
                Err((Reason::ForeignPeer, Error::unproven(message)))
            }
            (_, Some(false)) => violated(
                Reason::AlteredClient,
                "another program than the attached command's client made its request",
            ),
            ([nonce], _) if *nonce == *self.nonce => self.check_client().map(|()| relay.clone()),
            ([nonce, ..], _) if *nonce == *self.nonce => {
                violated(Reason::AlteredClient, "the attached command was run with more arguments")
            }
            _ => violated(Reason::WrongNonce, "the attached command was run with the wrong nonce"),
        }
    }
}

fn refusal(request: BadRequest) -> Finding {
    let (code, what) = match request {
        BadRequest::Silent => (Reason::SilentConnection, "nothing".into()),
        BadRequest::Oversized => {
            (Reason::OversizedRequest, format!("more than {MAX_REQUEST} bytes"))
        }
        BadRequest::Malformed => (Reason::MalformedRequest, "something that is no request".into()),
    };
    (code, Error::violated(format!("a connection to the attached command sent {what}")))
}

fn internal(error: impl Display) -> Finding {
    let message = format!("cannot take a call to the attached command: {error}");
    (Reason::HarnessFault, Error::internal(message))
}
