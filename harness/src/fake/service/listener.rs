//! Gives each connection a task, closes them when the test ends, and judges the service.

use std::collections::HashMap;
use std::io;
use std::net::TcpListener;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::socket::{Backlog, listen};
use tokio::sync::oneshot;

use super::connection::converse;
use super::server::Server;
use super::socket::Socket;
use crate::base::{BoxFuture, Error, OnDrop, lock, runtime, scaled};
use crate::evidence::Report;
use crate::fake::accept::Acceptor;
use crate::scenario::Fixture;

/// How long a report waits for handlers that are running.
const SETTLE_LIMIT: Duration = Duration::from_secs(5);

/// Each open connection, by its number. It closes when it is sent a task, which it holds till then.
type Connections = Arc<Mutex<HashMap<u64, oneshot::Sender<OnDrop>>>>;

pub(super) struct Listener {
    server: Arc<Server>,
    acceptor: Arc<Acceptor>,
    connections: Connections,
}

impl Listener {
    pub(super) fn start(server: &Arc<Server>) -> io::Result<Self> {
        let socket = TcpListener::bind(server.port.addr())?;
        listen(&socket, Backlog::MAXCONN)?;
        let (connections, reporter) = (Connections::default(), server.engine.reporter.clone());
        let (shared, open, mut number) = (server.clone(), connections.clone(), 0);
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
            tokio::spawn(attend(shared.clone(), Socket::new(socket), closing, entry));
            Ok(())
        };
        let report = move |failure: Error| {
            reporter.add("service-overwhelmed", failure.context("the service"))
        };
        let acceptor = Acceptor::start(socket, accept, report)?;
        Ok(Self { server: server.clone(), acceptor, connections })
    }

    /// Lets running handlers end. When the test is ending, it first takes in all that clients have
    /// sent, so that a request is judged even if its client did not wait for the answer.
    async fn settle(&self) {
        let (engine, mut limit) = (&self.server.engine, scaled(SETTLE_LIMIT));
        if engine.scenario().is_closing() {
            self.acceptor.accept_waiting();
            for (_, close) in std::mem::take(&mut *lock(&self.connections)) {
                let _ = close.send(engine.tasks.begin(None, None));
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
    mut closing: oneshot::Receiver<OnDrop>,
    (open, number): (Connections, u64),
) {
    let mut served = pin!(runtime::catch(converse(server.clone(), socket.clone())));
    let (served, _task) = tokio::select! {
        biased;
        task = &mut closing => {
            socket.wire().closing = true;
            (served.await, task.ok())
        }
        served = &mut served => (served, None),
    };
    if let Err(panic) = served {
        server
            .engine
            .reporter
            .add("harness-fault", Error::internal(format!("the service panicked: {panic}")));
    }
    lock(&open).remove(&number);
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
            let findings = self.server.engine.close();
            *lock(&self.server.admission) = 0;
            self.server.report(findings)
        })
    }

    fn so_far(&self) -> Report {
        self.server.report(self.server.engine.reporter.findings())
    }
}
