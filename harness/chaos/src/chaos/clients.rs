//! Whether anything but the nodes themselves uses the nodes' TCP ports.
//!
//! It compares looks at the kernel's tables. A connection that came and went between two of them is
//! still there, in `TIME_WAIT`, but no longer shows who made it.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use harness_core::host::Host;
use harness_core::scenario::Scenario;
use harness_sys::{self as sys, InetSocket, Listeners, SocketTable};

use super::nodes::Nodes;

/// The coarsest step in which the kernel says how long a connection has been idle.
const JIFFY: Duration = Duration::from_millis(10);

/// A network, by its position among the test's hosts. `None` is the test's own.
type Place = Option<usize>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Connection {
    caller: (Place, SocketAddr),
    server: (Place, SocketAddr),
}

#[derive(Default)]
pub(super) struct Clients {
    /// Where a node has been seen to listen.
    ports: HashSet<(Place, u16)>,
    /// The connections to those ports at the last look, each with whether a node has made it.
    known: HashMap<Connection, bool>,
}

impl Clients {
    /// Whether a client has connected since the last look, or has had data on a connection `since` then.
    pub(super) fn look(&mut self, scenario: &Scenario, nodes: &Nodes, since: Instant) -> bool {
        let hosts = Host::all(scenario);
        let mut sockets = Vec::new();
        for place in (0..hosts.len()).map(Some).chain([None]) {
            let table = in_network(&hosts, place, || SocketTable::read_tcp_and_closed().ok());
            sockets.extend(table.into_iter().flatten().map(|socket| (place, socket)));
        }
        let members = Vec::from_iter(nodes.0.iter().flat_map(|it| it.process.members()).flatten());
        let held = Listeners::of(&members).unwrap_or_default().sockets();
        let held: HashSet<u64> = held.iter().map(|socket| socket.inode).collect();
        let is_of_node = |socket: &InetSocket| socket.inode.is_some_and(|it| held.contains(&it));
        for (place, socket) in &sockets {
            if socket.remote.is_none() && is_of_node(socket) {
                self.ports.insert((*place, socket.local.port()));
            }
        }

        let before = std::mem::take(&mut self.known);
        for (place, socket) in &sockets {
            let Some(remote) = socket.remote else { continue };
            let far = match remote.ip().is_loopback() {
                true => *place,
                false => hosts.iter().position(|host| host.address() == remote.ip()),
            };
            let (near, far) = ((*place, socket.local), (far, remote));
            for (caller, server, is_own_call) in
                [(far, near, false), (near, far, is_of_node(socket))]
            {
                if self.ports.contains(&(server.0, server.1.port())) {
                    let connection = Connection { caller, server };
                    *self.known.entry(connection).or_default() |=
                        is_own_call || before.get(&connection) == Some(&true);
                }
            }
        }

        let may_have_clients = Vec::from_iter(hosts.iter().map(|host| has_clients(host, nodes)));
        self.known.iter().any(|(connection, &is_own_call)| {
            !is_own_call
                && connection.caller.0.is_none_or(|host| may_have_clients[host])
                && (!before.contains_key(connection) || has_had_data(&hosts, connection, since))
        })
    }
}

/// Whether the test has put anything but nodes there.
fn has_clients(host: &Host, nodes: &Nodes) -> bool {
    let hosts = nodes.0.iter().filter_map(|node| node.host.as_ref());
    host.uses() > hosts.filter(|other| other.address() == host.address()).count()
}

fn has_had_data(hosts: &[Host], connection: &Connection, since: Instant) -> bool {
    let (Connection { caller, server }, time) = (connection, since.elapsed());
    let socket = in_network(hosts, server.0, || sys::tcp_socket(server.1, Some(caller.1)));
    socket.is_some_and(|socket| socket.inode.is_some() && socket.idle + JIFFY < time)
}

fn in_network<T>(hosts: &[Host], place: Place, work: impl FnOnce() -> Option<T>) -> Option<T> {
    match place {
        Some(host) => hosts[host].network().enter(work).ok()?,
        None => work(),
    }
}
