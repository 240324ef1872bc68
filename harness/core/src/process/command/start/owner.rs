//! Which command a process belongs to.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use harness_base::VecSet;
use harness_base::{FAST, poll_until, runtime, scaled};
use harness_sys::{Backend, Id, Pid, Root, Tree};

use crate::process::command::{Commands, Launch};
use crate::scenario::{Probing, Scenario};

/// How long a warden's message that its program has started may take.
const START_LIMIT: Duration = Duration::from_secs(10);

/// One start of a command, found from a process in its tree.
#[derive(Clone)]
pub struct OwningCommand {
    launch: Arc<Launch>,
    pub program: Id,
}

impl OwningCommand {
    /// `` `api` ``, or `` `api` (start 2) ``.
    pub fn label(&self) -> String {
        self.launch.label()
    }

    /// Says that the teardown is about to give it a reason to exit, so only a crash is its own doing.
    pub fn excuse_exit(&self) {
        self.launch.state().exits.given_up = true;
    }

    /// Once the program's exit is known: whether it left one of `pids` for the warden to collect,
    /// after the time `since`. Only the exact back end can say yes.
    pub fn orphaned(&self, pids: &[Pid], since: u64) -> Option<bool> {
        let state = self.launch.state();
        let found = state.exits.orphans.iter().any(|(pid, at)| *at >= since && pids.contains(pid));
        (state.exits.of_program.is_some() || state.over.is_some()).then_some(found)
    }
}

/// The command in whose tree `process` is.
pub async fn command_of(scenario: &Scenario, process: Id) -> Option<OwningCommand> {
    // A command whose tree is already empty owns nothing.
    let mut over = VecSet::new();
    for launch in Commands::of(scenario).launches() {
        if launch.state().over.is_some() {
            over.insert(launch.serial);
        }
    }
    let find = |owns: &dyn Fn(Root) -> bool| {
        let launches: Vec<_> = Commands::of(scenario).launches().into_iter().cloned().collect();
        for launch in launches {
            let started = launch.state().started;
            if let Some(started) = started
                && !over.contains(&launch.serial)
                && owns(started.root)
            {
                return Some(OwningCommand { launch, program: started.program });
            }
        }
        None
    };
    let Some(top) = scenario.lineage(process).and_then(|mut line| line.pop()) else {
        let has = |root| Tree::new(root).members().iter().any(|row| row.id == process);
        return (Backend::get() == Backend::Portable).then(|| find(&has))?;
    };
    if !top.is_warden() || top.parent != scenario.root().id.pid {
        return None;
    }
    // A program can be quicker than its warden's message that it has started.
    let started = poll_until!(FAST, find(&|root| root.id == top.id));
    runtime::timeout(scaled(START_LIMIT), started).await
}

/// Whether the IPv4 connection from `client` to `server` is a wait's check's: one is in
/// the middle of a round, and no other command holds the socket. If that cannot be seen, it is not.
pub fn is_connected_by_a_check(
    scenario: &Scenario,
    client: SocketAddr,
    server: SocketAddr,
) -> bool {
    use harness_sys::Listeners;

    if !scenario.is_checking() {
        return false;
    }
    let (live, mut members) = (Commands::of(scenario).live(), Vec::new());
    for launch in live {
        if launch.command.probe.is_some() {
            continue;
        } else if launch.state().started.is_none() {
            return false;
        }
        members.append(&mut launch.members());
    }
    let Some(held) = Listeners::of(&members) else { return members.is_empty() };
    // Looked for last, so that it was open while the others' sockets were listed.
    inode_of(scenario, client, server).is_some_and(|inode| {
        held.hides_none() && held.sockets().iter().all(|socket| socket.inode != inode)
    })
}

/// The skew of the command that has connected from `client` to `server`. `None` if some command has a skew,
/// and none is seen to hold that connection.
#[cfg(feature = "clock")]
pub fn skew_of_client(scenario: &Scenario, [client, server]: [SocketAddr; 2]) -> Option<f64> {
    let Some(calendar) = scenario.calendar().get() else { return Some(0.0) };
    let skew = |launch: &Arc<Launch>| calendar.skew(launch.entry.process);
    let live = Commands::of(scenario).live();
    if live.iter().all(|launch| skew(launch) == 0.0) {
        return Some(0.0);
    }
    let inode = inode_of(scenario, client, server)?;
    let holds = |launch: &&Arc<Launch>| {
        let held = harness_sys::Listeners::of(&launch.members());
        held.is_some_and(|held| held.sockets().iter().any(|socket| socket.inode == inode))
    };
    // A program can be quicker than its warden's message that it has started.
    let is_starting = |launch: &&Arc<Launch>| launch.state().started.is_none();
    live.iter().find(holds).or_else(|| live.iter().find(is_starting)).map(skew)
}

/// Of the client's end of an IPv4 connection.
#[cfg_attr(not(feature = "isolated"), expect(unused_variables))]
fn inode_of(scenario: &Scenario, client: SocketAddr, server: SocketAddr) -> Option<u64> {
    let find = || harness_sys::tcp_socket(client, Some(server));
    let socket = find();
    #[cfg(feature = "isolated")]
    let socket = socket.or_else(|| {
        let hosts = crate::host::Host::all(scenario);
        hosts.iter().find(|host| host.address() == client.ip())?.enter(find)
    });
    socket?.inode
}

/// The repeated check that has started `process` or an ancestor of it, if one has.
pub async fn probe_behind(scenario: &Scenario, process: Id) -> Option<Probing> {
    if let Some(probing) = scenario.probe_that_spawned(process) {
        return Some(probing);
    } else if !Commands::of(scenario).probed {
        return None;
    }
    command_of(scenario, process).await?.launch.command.probe.clone()
}
