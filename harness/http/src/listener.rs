//! Gives each connection a task, closes them when the test ends, and judges the service.

use std::collections::HashMap;
use std::io;
use std::net::TcpListener;
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use harness_base::evidence::{Reason, Report};
use harness_base::{BoxFuture, Error, FAST, OnDrop, Watched, lock, poll_until, runtime, scaled};
use harness_core::scenario::Fixture;
use harness_fakes::accept::Acceptor;
use harness_fakes::engine::{HANDLER_LIMIT, Tasks};
use nix::sys::socket::{Backlog, Shutdown, listen};

use super::connection::converse;
use super::entrance::Entrance;
use super::server::Server;
use super::socket::Socket;
use super::tcp::Tcp;

/// Each open connection, by its number.
type Connections = Arc<Mutex<HashMap<u64, Orders>>>;
/// The oldest first. Each comes with a task, which is held until it is carried out.
type Orders = Arc<Watched<Vec<(Order, OnDrop)>>>;

#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// Take in what has arrived, and go on.
    CatchUp,
    /// Take it in, answer it, and close.
    Close,
    /// Take it in and close. Not even a running handler is waited for.
    HangUp,
}

struct Ports {
    entrances: Vec<Entrance>,
    /// One for each entrance, or none while the service is stopped.
    acceptors: Vec<Arc<Acceptor>>,
}

pub(super) struct Listener {
    server: Arc<Server>,
    ports: Mutex<Ports>,
    /// Held while it stops or starts.
    turn: tokio::sync::Mutex<()>,
    connections: Connections,
}

impl Listener {
    pub(super) fn new(server: &Arc<Server>) -> Self {
        let (turn, connections) = Default::default();
        let entrances = vec![Entrance::Own(server.port.addr())];
        let ports = Mutex::new(Ports { entrances, acceptors: Vec::new() });
        Self { server: server.clone(), ports, turn, connections }
    }

    pub(super) async fn start(&self) -> Result<(), Error> {
        let _turn = self.turn.lock().await;
        let Ports { entrances, acceptors } = &mut *lock(&self.ports);
        if !acceptors.is_empty() {
            return Err(Error::refused("cannot start the service: it is running"));
        }
        for entrance in entrances {
            acceptors.push(self.listen(entrance)?);
        }
        Ok(())
    }

    /// Listens there too, whenever the service runs.
    #[cfg(feature = "isolated")]
    pub(super) fn add(&self, entrance: Entrance) -> Result<(), Error> {
        let Ports { entrances, acceptors } = &mut *lock(&self.ports);
        if !acceptors.is_empty() {
            acceptors.push(self.listen(&entrance)?);
        }
        entrances.push(entrance);
        Ok(())
    }

    /// Returns once every connection is refused or closed. What has arrived by then is judged.
    pub(super) async fn stop(&self) -> Result<(), Error> {
        let _turn = self.turn.lock().await;
        let acceptors = std::mem::take(&mut lock(&self.ports).acceptors);
        if acceptors.is_empty() {
            return Err(Error::refused("cannot stop the service: it is stopped"));
        }
        for acceptor in acceptors {
            acceptor.close().await;
        }
        // A child that another thread has just forked has the sockets too, until it executes its program.
        let are_free = || lock(&self.ports).entrances.iter().all(|it| it.bind().is_ok());
        poll_until!(FAST, are_free().then_some(())).await;
        let closing = Tasks::default();
        self.tell_all(Order::HangUp, &closing);
        let stuck =
            |_| Error::unproven("cannot stop the service: a handler is blocking its thread");
        closing.settle(scaled(HANDLER_LIMIT)).await.map_err(stuck)
    }

    /// Stops if it runs, cancels the handlers that are running, and ends all that handlers have started.
    pub(super) async fn shut_down(&self) -> Result<(), Error> {
        if !lock(&self.ports).acceptors.is_empty() {
            self.stop().await?;
        }
        let server = &self.server;
        // A handler whose task has yet to begin does not hear of it the first time.
        poll_until!(FAST, {
            server.give_up.notify();
            server.engine.tasks.settle(Duration::ZERO).await.ok()
        })
        .await;
        server.commands.end(server.scenario()).await;
        Ok(())
    }

    /// Gives `order` to each connection that has been made by now, as one of `tasks`.
    fn tell_all(&self, order: Order, tasks: &Tasks) {
        lock(&self.ports).acceptors.iter().for_each(|acceptor| _ = acceptor.accept_waiting());
        let open = &mut *lock(&self.connections);
        for orders in open.values() {
            orders.update(|orders| orders.push((order, tasks.begin())));
        }
        if order != Order::CatchUp {
            open.clear();
        }
    }

    fn listen(&self, entrance: &Entrance) -> Result<Arc<Acceptor>, Error> {
        let failed = |error| Error::internal(format!("cannot serve on {entrance}: {error}"));
        self.accept_at(entrance).map_err(failed)
    }

    fn accept_at(&self, entrance: &Entrance) -> io::Result<Arc<Acceptor>> {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        let server = &self.server;
        let (socket, served_as) = (entrance.bind()?, entrance.served_as());
        listen(&socket, Backlog::MAXCONN)?;
        let reporter = server.engine.reporter.clone();
        let (shared, open) = (server.clone(), self.connections.clone());
        let accept = move |listener: &TcpListener| {
            let (stream, _) = listener.accept()?;
            stream.set_nonblocking(true)?;
            // It fails on some systems if the client has gone already.
            let _ = stream.set_nodelay(true);
            let (socket, orders) = (tokio::net::TcpStream::from_std(stream)?, Orders::default());
            let number = NEXT_NUMBER.fetch_add(1, Relaxed);
            lock(&open).insert(number, orders.clone());
            let entry = (open.clone(), number);
            let socket = Socket::new(Tcp::new(socket));
            runtime::spawn(attend(shared.clone(), socket, served_as.clone(), orders, entry));
            Ok(())
        };
        let report = move |failure: Error| {
            reporter.add(Reason::ServiceOverwhelmed, failure.context("the service"))
        };
        Acceptor::start(socket, accept, report)
    }

    /// Takes in all that clients have sent, so that a request is judged even if its client did not wait
    /// for the answer. Then it lets running handlers end.
    async fn settle(&self) {
        let engine = &self.server.engine;
        if engine.scenario().is_closing() {
            #[cfg(feature = "mcp")]
            self.server.endpoints.stop_asking();
            self.tell_all(Order::Close, &engine.tasks);
        } else {
            let catching_up = Tasks::default();
            self.tell_all(Order::CatchUp, &catching_up);
            // Only a handler that blocks its thread holds this up, and that is reported below.
            let _ = catching_up.settle(scaled(HANDLER_LIMIT)).await;
        }
        let otherwise = "the service was still receiving after the test ended";
        if !engine.settle(Reason::ServiceOverwhelmed, otherwise).await {
            self.server.give_up.notify();
        }
    }
}

async fn attend(
    server: Arc<Server>,
    socket: Socket,
    served_as: Option<String>,
    orders: Orders,
    (open, number): (Connections, u64),
) {
    let mut served = pin!(runtime::catch(converse(server.clone(), socket.clone(), served_as)));
    let (served, order) = loop {
        let next = orders.until(|orders| (!orders.is_empty()).then(|| orders.remove(0)));
        let ordered = async { ControlFlow::Continue(next.await) };
        let ended = async { ControlFlow::Break(served.as_mut().await) };
        let first = runtime::race(ordered, ended).await;
        let order = match first {
            ControlFlow::Continue(order) => order,
            ControlFlow::Break(served) => break (Poll::Ready(served), None),
        };
        let (kind, order) = (order.0, Some(order.1));
        if kind == Order::CatchUp {
            socket.tcp.set_catching_up(true);
            let polled = runtime::first_poll(served.as_mut()).await;
            socket.tcp.set_catching_up(false);
            if polled.is_pending() {
                continue;
            }
            break (polled, order);
        }
        socket.tcp.begin_closing();
        let served = match kind {
            Order::HangUp => runtime::first_poll(served).await,
            _ => Poll::Ready(served.await),
        };
        if served.is_pending() {
            socket.tcp.shut_down(Shutdown::Both);
        }
        break (served, order);
    };
    if let Poll::Ready(Err(panic)) = served {
        server
            .engine
            .reporter
            .add(Reason::HarnessFault, Error::internal(format!("the service panicked: {panic}")));
    }
    lock(&open).remove(&number);
    drop(order);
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
