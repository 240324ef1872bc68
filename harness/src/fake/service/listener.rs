//! Accepts connections, gives each a task, and closes them when the test ends.

use std::collections::BTreeMap;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use nix::sys::socket::{Backlog, listen};
use tokio::io::unix::AsyncFd;
use tokio::sync::oneshot;

use super::Server;
use super::exchange::Exchange;
use super::socket::Socket;
use crate::base::error::{Caller, Error};
use crate::base::runtime::{self, lock};
use crate::scenario::Scenario;
use crate::scenario::port::Port;
use crate::sys;

const MAX_HEAD: usize = 64 << 10;
const MAX_HEADERS: usize = 100;

pub(super) struct Listener {
    socket: AsyncFd<TcpListener>,
    server: OnceLock<Weak<Server>>,
    connections: Mutex<Connections>,
}

#[derive(Default)]
struct Connections {
    accepted: u64,
    /// By number, from 1. Dropping the sender tells the connection to close.
    open: BTreeMap<u64, Option<oneshot::Sender<()>>>,
}

pub(super) fn start(scenario: &Scenario, port: Port, caller: Caller) -> io::Result<Arc<Server>> {
    let socket = TcpListener::bind(port.addr())?;
    listen(&socket, Backlog::MAXCONN)?;
    socket.set_nonblocking(true)?;
    let _fakes = runtime::fakes().enter();
    let (server, connections) = Default::default();
    let listener = Listener { socket: sys::readable(socket)?, server, connections };
    let server = Arc::new(Server::new(scenario.clone(), port, caller, listener));
    server.listener.server.get_or_init(|| Arc::downgrade(&server));
    tokio::spawn(accept_for_ever(server.clone()));
    Ok(server)
}

async fn accept_for_ever(server: Arc<Server>) {
    while let Ok(mut ready) = server.listener.socket.readable().await {
        if server.listener.accept_waiting() {
            ready.clear_ready();
        } else {
            runtime::sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Listener {
    /// Accepts every connection that is waiting, and says whether it could.
    fn accept_waiting(&self) -> bool {
        let Some(server) = self.server.get().and_then(Weak::upgrade) else { return true };
        let _fakes = runtime::fakes().enter();
        loop {
            // Held from the accept on, so that a connection is always either waiting or listed.
            let mut connections = lock(&self.connections);
            match self.socket.get_ref().accept().and_then(|(stream, _)| prepare(stream)) {
                Ok(socket) => {
                    connections.accepted += 1;
                    let (number, (close, closing)) = (connections.accepted, oneshot::channel());
                    connections.open.insert(number, Some(close));
                    tokio::spawn(attend(server.clone(), socket, number, closing));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return true,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    let failure =
                        Error::unproven(format!("the service cannot accept a connection: {error}"))
                            .note("open", format!("{} connections", connections.open.len()))
                            .note("help", "each takes a file descriptor; see `ulimit -n`");
                    drop(connections);
                    server.find("service-overwhelmed", failure);
                    return false;
                }
            }
        }
    }

    /// Has every connection so far serve what it has received, and close. Returns the last's number.
    pub(super) fn close_connections(&self) -> u64 {
        self.accept_waiting();
        let mut connections = lock(&self.connections);
        connections.open.values_mut().for_each(|close| *close = None);
        connections.accepted
    }

    /// Whether every connection up to this number has ended.
    pub(super) fn has_closed(&self, number: u64) -> bool {
        lock(&self.connections).open.keys().next().is_none_or(|&oldest| oldest > number)
    }
}

fn prepare(stream: TcpStream) -> io::Result<Socket> {
    stream.set_nonblocking(true)?;
    // It fails on some systems if the client has gone already.
    let _ = stream.set_nodelay(true);
    tokio::net::TcpStream::from_std(stream).map(Socket::new)
}

async fn attend(server: Arc<Server>, socket: Socket, number: u64, closing: oneshot::Receiver<()>) {
    let mut served = pin!(runtime::catch(converse(server.clone(), socket.clone())));
    let served = tokio::select! {
        biased;
        _ = closing => {
            socket.wire().closing = true;
            served.await
        }
        served = &mut served => served,
    };
    if let Err(panic) = served {
        server.find("harness-fault", Error::fault(format!("the service panicked: {panic}")));
    }
    lock(&server.listener.connections).open.remove(&number);
    server.changed.notify_waiters();
}

async fn converse(server: Arc<Server>, socket: Socket) {
    let exchange = Exchange { server, socket: socket.clone() };
    let service = service_fn(|request| Box::pin(exchange.respond(request)));
    // With half-closing allowed, hyper does not drop a request whose client has gone.
    let ended = http1::Builder::new()
        .half_close(true)
        .auto_date_header(false)
        .max_header_size(MAX_HEAD)
        .serve_connection(TokioIo::new(socket.clone()), service)
        .await;
    match ended {
        Err(error) if error.is_parse_too_large() => {
            let failure = Error::unproven("the service refused a request whose head is too large")
                .note("limit", format!("{} KiB, and {MAX_HEADERS} headers", MAX_HEAD >> 10));
            exchange.server.find("oversized-request", failure);
        }
        Err(error) if error.is_parse() => {
            let failure = Error::violated(format!("the service got a malformed request: {error}"))
                .note("help", "it speaks HTTP/1.0 and 1.1, without TLS");
            exchange.server.find("malformed-request", failure);
        }
        _ => {}
    }
    socket.part().await;
}
