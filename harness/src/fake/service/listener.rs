//! Gives each connection a task, closes them when the test ends, and judges the service.

use std::collections::HashMap;
use std::io;
use std::net::TcpListener;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use nix::sys::socket::{Backlog, Shutdown, listen};
use tokio::sync::oneshot;

use super::connection::converse;
use super::server::Server;
use super::socket::Socket;
use super::tcp::Tcp;
use crate::base::{BoxFuture, Error, FAST, OnDrop, lock, poll_until, runtime, scaled};
use crate::evidence::Report;
use crate::fake::accept::Acceptor;
use crate::fake::engine::Tasks;
use crate::scenario::Fixture;

/// How long a report waits for handlers that are running.
const SETTLE_LIMIT: Duration = Duration::from_secs(5);

/// Each open connection, by its number. It closes when it is told to.
type Connections = Arc<Mutex<HashMap<u64, oneshot::Sender<Closing>>>>;

struct Closing {
    /// Held until the connection has closed.
    _task: OnDrop,
    /// Not even a running handler is waited for.
    is_abrupt: bool,
}

pub(super) struct Listener {
    server: Arc<Server>,
    /// `None` while the service is stopped.
    acceptor: Mutex<Option<Arc<Acceptor>>>,
    /// Held while it stops or starts.
    turn: tokio::sync::Mutex<()>,
    connections: Connections,
}

impl Listener {
    pub(super) fn new(server: &Arc<Server>) -> Self {
        let (acceptor, turn, connections) = Default::default();
        Self { server: server.clone(), acceptor, turn, connections }
    }

    pub(super) async fn start(&self) -> Result<(), Error> {
        let (_turn, address) = (self.turn.lock().await, self.server.port.addr());
        let mut acceptor = lock(&self.acceptor);
        if acceptor.is_some() {
            return Err(Error::refused("cannot start the service: it is running"));
        }
        let failed = |error| Error::internal(format!("cannot serve on {address}: {error}"));
        *acceptor = Some(self.listen().map_err(failed)?);
        Ok(())
    }

    /// Returns once every connection is refused or closed. What has arrived by then is judged.
    pub(super) async fn stop(&self) -> Result<(), Error> {
        let _turn = self.turn.lock().await;
        let acceptor = lock(&self.acceptor).take();
        acceptor
            .ok_or_else(|| Error::refused("cannot stop the service: it is stopped"))?
            .close()
            .await;
        // A child that another thread has just forked has the socket too, until it executes its program.
        let address = self.server.port.addr();
        poll_until!(FAST, TcpListener::bind(address).ok().map(drop)).await;
        let closing = Tasks::default();
        for (_, close) in std::mem::take(&mut *lock(&self.connections)) {
            let _ = close.send(Closing { _task: closing.begin(None, None), is_abrupt: true });
        }
        let stuck =
            |_| Error::unproven("cannot stop the service: a handler is blocking its thread");
        closing.settle(scaled(SETTLE_LIMIT)).await.map_err(stuck)
    }

    fn listen(&self) -> io::Result<Arc<Acceptor>> {
        let server = &self.server;
        let socket = TcpListener::bind(server.port.addr())?;
        listen(&socket, Backlog::MAXCONN)?;
        let reporter = server.engine.reporter.clone();
        let (shared, open, mut number) = (server.clone(), self.connections.clone(), 0);
        let accept = move |listener: &TcpListener| {
            let (stream, _) = listener.accept()?;
            stream.set_nonblocking(true)?;
            // It fails on some systems if the client has gone already.
            let _ = stream.set_nodelay(true);
            let (socket, (close, closing)) =
                (tokio::net::TcpStream::from_std(stream)?, oneshot::channel());
            number += 1;
            lock(&open).insert(number, close);
            let entry = (open.clone(), number);
            tokio::spawn(attend(shared.clone(), Socket::new(Tcp::new(socket)), closing, entry));
            Ok(())
        };
        let report = move |failure: Error| {
            reporter.add("service-overwhelmed", failure.context("the service"))
        };
        Acceptor::start(socket, accept, report)
    }

    /// Lets running handlers end. When the test is ending, it first takes in all that clients have
    /// sent, so that a request is judged even if its client did not wait for the answer.
    async fn settle(&self) {
        let (engine, mut limit) = (&self.server.engine, scaled(SETTLE_LIMIT));
        if engine.scenario().is_closing() {
            lock(&self.acceptor).iter().for_each(|acceptor| _ = acceptor.accept_waiting());
            #[cfg(feature = "mcp")]
            self.server.endpoints.stop_asking();
            for (_, close) in std::mem::take(&mut *lock(&self.connections)) {
                let _ =
                    close.send(Closing { _task: engine.tasks.begin(None, None), is_abrupt: false });
            }
        } else {
            // Only `finish()` is the test's own wait, which `within` may shorten.
            limit = limit.min(engine.scenario().wait_limit());
        }
        let otherwise = "the service was still receiving after the test ended";
        if !engine.settle(limit, "service-overwhelmed", otherwise).await {
            self.server.give_up.notify();
        }
    }
}

async fn attend(
    server: Arc<Server>,
    socket: Socket,
    mut closing: oneshot::Receiver<Closing>,
    (open, number): (Connections, u64),
) {
    let mut served = pin!(runtime::catch(converse(server.clone(), socket.clone())));
    let (served, closing) = tokio::select! {
        biased;
        closing = &mut closing => {
            socket.tcp.begin_closing();
            let served = match &closing {
                Ok(Closing { is_abrupt: true, .. }) => runtime::first_poll(served).await,
                _ => Poll::Ready(served.await),
            };
            if served.is_pending() {
                socket.tcp.shut_down(Shutdown::Both);
            }
            (served, closing.ok())
        }
        served = &mut served => (Poll::Ready(served), None),
    };
    if let Poll::Ready(Err(panic)) = served {
        server
            .engine
            .reporter
            .add("harness-fault", Error::internal(format!("the service panicked: {panic}")));
    }
    // After a stop, the number may be that of a new connection.
    if closing.is_none() {
        lock(&open).remove(&number);
    }
}

impl Fixture for Listener {
    fn kind(&self) -> &'static str {
        "service"
    }

    fn quiesce(&self) -> BoxFuture<'_> {
        Box::pin(self.settle())
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            self.settle().await;
            #[cfg(feature = "tls")]
            self.server.tls.judge(&self.server.engine.reporter);
            let findings = self.server.engine.close();
            *lock(&self.server.admission) = 0;
            self.server.report(findings)
        })
    }

    fn so_far(&self) -> Report {
        self.server.report(self.server.engine.reporter.findings())
    }
}
