//! Whether anything but the nodes themselves uses the nodes' TCP ports.
//!
//! It compares looks at the kernel's tables. A connection that came and went between two of them is
//! still there, in `TIME_WAIT`, but no longer shows who made it.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use harness_base::{VecSet, runtime, scaled};
use harness_core::host::Host;
use harness_core::scenario::Scenario;
use harness_sys::{self as sys, InetSocket, Listeners, SocketTable};

use super::nodes::Nodes;
use super::record::{Entry, Phase, Progress, Record};

/// The least time between two looks.
const PAUSE: Duration = Duration::from_millis(25);
/// How long the workload may go on after its time, if no client has come back since the last faults.
const LINGER: Duration = Duration::from_secs(5);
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
struct Clients {
    /// Where a node has been seen to listen.
    ports: VecSet<(Place, u16)>,
    /// The connections to those ports at the last look, each with whether a node has made it.
    known: HashMap<Connection, bool>,
}

/// Notes each client that it sees, for as long as the verdict needs one. It never ends.
pub(super) async fn watch(record: &Arc<Record>) {
    // How many steps the faults have taken. During one there may be calls, as by a check of readiness.
    let stage = |progress: &Progress| {
        let is_quiet = !progress.entries.iter().any(Entry::is_changing);
        is_quiet.then(|| progress.entries.iter().map(|entry| entry.times.len()).sum::<usize>())
    };
    let (mut clients, mut last_stage) = (Clients::default(), None);
    let (mut since, mut pause) = (Instant::now(), PAUSE);
    loop {
        runtime::sleep(pause).await;
        let before = {
            let progress = record.progress.lock();
            stage(&progress).filter(|_| progress.waits_for_client())
        };
        if before.is_none() {
            pause = PAUSE;
            continue;
        }
        // The tables of a busy network have tens of thousands of rows.
        let (owner, began) = (record.clone(), Instant::now());
        let look = move || (clients.look(owner.scenario(), &owner.nodes, since), clients);
        let has_seen_one;
        (has_seen_one, clients) = runtime::fakes().run_blocking(look).await.unwrap_or_default();
        pause = began.elapsed().max(PAUSE);
        let is_first = std::mem::replace(&mut last_stage, before) != before;
        if is_first {
            since = Instant::now();
        }
        record.progress.update(|progress| {
            progress.looks += 1;
            if has_seen_one && !is_first && stage(progress) == before {
                progress.note_client();
            }
        });
    }
}

/// After the last fault: gives a client time to come back, and [`watch`] the looks to see that.
pub(super) async fn linger(record: &Record) {
    let until_looks = |count: usize| {
        record.progress.until(move |it| {
            (it.phase > Phase::Running || !it.waits_for_client() || it.looks >= count).then_some(())
        })
    };
    let limit = scaled(LINGER).min(record.scenario().wait_limit());
    runtime::timeout(limit, until_looks(usize::MAX)).await;
    let looks = record.progress.lock().looks;
    until_looks(looks + 3).await;
}

impl Clients {
    /// Whether a client has connected since the last look, or has had data on a connection `since` then.
    fn look(&mut self, scenario: &Scenario, nodes: &Nodes, since: Instant) -> bool {
        let hosts = Host::all(scenario);
        let mut sockets = Vec::new();
        for place in (0..hosts.len()).map(Some).chain([None]) {
            let table = in_network(&hosts, place, || SocketTable::read_tcp_and_closed().ok());
            sockets.extend(table.into_iter().flatten().map(|socket| (place, socket)));
        }
        let members = Vec::from_iter(nodes.0.iter().flat_map(|it| it.process.members()).flatten());
        let held = Listeners::of(&members).map(|it| it.sockets()).unwrap_or_default();
        let held: HashSet<u64> = held.iter().map(|socket| socket.inode).collect();
        let is_of_node = |socket: &InetSocket| socket.inode.is_some_and(|it| held.contains(&it));
        for (place, socket) in &sockets {
            if socket.remote.is_none() && is_of_node(socket) {
                self.ports.insert((*place, socket.local.port()));
            }
        }

        let may_have_clients = Vec::from_iter(hosts.iter().map(|host| has_clients(host, nodes)));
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
                if caller.0.is_none_or(|host| may_have_clients[host])
                    && self.ports.contains(&(server.0, server.1.port()))
                {
                    let connection = Connection { caller, server };
                    *self.known.entry(connection).or_default() |=
                        is_own_call || before.get(&connection) == Some(&true);
                }
            }
        }

        self.known.iter().any(|(connection, &is_own_call)| {
            !is_own_call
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
