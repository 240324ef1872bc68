//! Which nodes are in use, and whether one has sent data to a client, as their TCP sockets show it.
//!
//! It compares looks at the kernel's tables. Of a connection that came and went between two of them
//! the kernel gives notice, but does not say who made it.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use harness_base::{VecMap, scaled};
use harness_core::host::Host;
use harness_core::scenario::Scenario;
use harness_sys::{self as sys, Closings, InetSocket, Listeners, SocketTable};

use super::nodes::Nodes;

const NOTICE_LIMIT: Duration = Duration::from_secs(2);

/// A network, by its position among the test's hosts. `None` is the test's own.
type Place = Option<usize>;
/// Where the server is, its port, and the caller's address.
type Connection = (Place, u16, SocketAddr);

#[derive(Default)]
pub(super) struct Clients {
    /// Where a node has been seen to listen, and which.
    ports: HashMap<(Place, u16), usize>,
    closings: VecMap<Place, Option<Closings>>,
    /// The stage of the last look, and when the first look of that stage was.
    stage: Option<(usize, Instant)>,
    /// How much had been sent on each connection then. A node's own call has `u64::MAX`.
    sent: HashMap<Connection, u64>,
}

#[derive(Default)]
pub(super) struct Sight {
    /// The nodes that have a TCP listener.
    pub(super) listening: Vec<usize>,
    /// Those that have had a connection, or have a socket whose use cannot be seen.
    pub(super) used: Vec<usize>,
    pub(super) has_answer: bool,
}

impl Clients {
    /// What has happened since the first look of this `stage`. Only a look that `is_last` waits for
    /// notices that are under way.
    pub(super) fn look(
        &mut self,
        scenario: &Scenario,
        nodes: &Nodes,
        stage: usize,
        is_last: bool,
    ) -> Sight {
        let (hosts, mut sight) = (Host::all(scenario), Sight::default());
        let is_first = self.stage.is_none_or(|(last, _)| last != stage);
        if is_first {
            self.stage = Some((stage, Instant::now()));
            self.sent.clear();
        }
        let mut sockets = self.open_sockets(&hosts, nodes, &mut sight);
        for (place, socket) in self.closed_sockets(&hosts, is_first || is_last) {
            if let Some(&node) = self.ports.get(&(place, socket.local.port()))
                && socket.remote.is_some()
                && !is_first
            {
                sight.used.push(node);
                sockets.push((place, socket));
            }
        }
        let time = self.stage.map_or(Duration::ZERO, |(_, since)| since.elapsed());
        for (place, socket) in sockets {
            let Some(caller) = socket.remote else { continue };
            let connection = (place, socket.local.port(), caller);
            if is_first {
                self.sent.entry(connection).or_insert(socket.sent);
            }
            sight.has_answer |= socket.sent > self.sent.get(&connection).copied().unwrap_or(0)
                && socket.idle < time
                && place_of(&hosts, caller, place).is_none_or(|it| has_clients(&hosts[it], nodes));
        }
        sight
    }

    /// The nodes' ends of the connections to their ports. It also notes those ports, and the nodes' own calls.
    fn open_sockets(
        &mut self,
        hosts: &[Host],
        nodes: &Nodes,
        sight: &mut Sight,
    ) -> Vec<(Place, InetSocket)> {
        let places = (0..hosts.len()).map(Some).chain([None]);
        let read = |place| Some((place, in_network(hosts, place, || SocketTable::read().ok())?));
        let (tables, mut holders) = (Vec::from_iter(places.filter_map(read)), HashMap::new());
        for (number, node) in nodes.0.iter().enumerate() {
            let members = Vec::from_iter(node.process.members().into_iter().flatten());
            let held = Listeners::of(&members).map(|it| it.sockets()).unwrap_or_default();
            holders.extend(held.iter().map(|socket| (Some(socket.inode), number)));
        }
        let (mut served, mut calls) = (Vec::new(), Vec::new());
        for (place, table) in tables {
            let doors = table.unix.iter().filter(|it| it.is_open).map(|it| Some(it.inode));
            let unseen = doors.chain(table.udp.iter().map(|it| it.inode));
            sight.used.extend(unseen.filter_map(|inode| holders.get(&inode)));
            for socket in &table.tcp {
                let Some(&node) = holders.get(&socket.inode) else { continue };
                if let Some(far) = socket.remote {
                    let call = (place_of(hosts, far, place), far.port(), socket.local);
                    calls.push(call);
                    sight.used.push(node);
                } else {
                    self.ports.insert((place, socket.local.port()), node);
                    sight.listening.push(node);
                }
            }
            for socket in &table.tcp {
                if self.ports.contains_key(&(place, socket.local.port())) {
                    let find = || sys::tcp_socket(socket.local, Some(socket.remote?));
                    served.extend(in_network(hosts, place, find).map(|socket| (place, socket)));
                }
            }
        }
        calls.retain(|call| self.ports.contains_key(&(call.0, call.1)));
        self.sent.extend(calls.into_iter().map(|call| (call, u64::MAX)));
        served
    }

    /// Those on the nodes' ports that have ended since the last call.
    fn closed_sockets(&mut self, hosts: &[Host], waits: bool) -> Vec<(Place, InetSocket)> {
        let mut all = Vec::new();
        for place in (0..hosts.len()).map(Some).chain([None]) {
            let ports = Vec::from_iter(self.ports.keys().filter(|it| it.0 == place).map(|it| it.1));
            if ports.is_empty() {
                continue;
            }
            let closings = self.closings.or_default(place);
            let notices = in_network(hosts, place, || {
                *closings = closings.take().or_else(|| Closings::open().ok());
                let closings = closings.as_ref()?;
                closings.follow(&ports).ok()?;
                // The first read after an overflow only says so.
                let mut notices = closings.take().or_else(|_| closings.take()).ok()?;
                if waits {
                    let until = Instant::now() + scaled(NOTICE_LIMIT);
                    notices.extend(closings.catch_up(until).unwrap_or_default());
                }
                Some(notices)
            });
            all.extend(notices.into_iter().flatten().map(|socket| (place, socket)));
        }
        all
    }
}

/// Where `address` is, as seen `from` there.
fn place_of(hosts: &[Host], address: SocketAddr, from: Place) -> Place {
    match address.ip().is_loopback() {
        true => from,
        false => hosts.iter().position(|host| host.address() == address.ip()),
    }
}

/// Whether the test has put anything but nodes there.
fn has_clients(host: &Host, nodes: &Nodes) -> bool {
    let hosts = nodes.0.iter().filter_map(|node| node.host.as_ref());
    host.uses() > hosts.filter(|other| other.address() == host.address()).count()
}

fn in_network<T>(hosts: &[Host], place: Place, work: impl FnOnce() -> Option<T>) -> Option<T> {
    match place {
        Some(host) => hosts[host].network().enter(work).ok()?,
        None => work(),
    }
}
