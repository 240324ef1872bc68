//! A machine in the network of an isolated test. The crate for that network makes and connects them.

mod client;
mod visit;

use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use harness_base::protocol::HostSpec;
use harness_base::{debug, lock};
use harness_sys::{NetNamespace, OsText};

use crate::scenario::{Reporter, Scenario};

/// A machine of its own in the network of an isolated test, from
/// [`Scenario::host`](../struct.Scenario.html#method.host). It lasts until the test ends, and is
/// cheap to clone.
///
/// [Network faults](../manual/network/index.html) is the guide.
///
/// A host has its own ports, its own loopback, and one device `eth0` with an IPv4
/// [address](Self::address) to which its name resolves. Hosts do not reach each other by IPv6. They
/// share the test's files, processes and clock, and so its Unix sockets that have a path.
///
/// A command on a host finds its own name in `/etc/hostname`, and its own MAC address in
/// `/sys/class/net`. For that it has mounts of its own, so a file system that it mounts shows only to
/// the processes that it starts. The test's own code sees neither file change, even in
/// [`run`](Self::run). `/etc/machine-id` and the boot ID are the same on all hosts.
///
/// [`Command::on_host`](crate::process::command::Command::on_host) puts a program there, and
/// [`run`](Self::run) a client in the test's own code.
///
/// # The test's own host
///
/// The test and its other commands are on a host with the address `10.213.0.1`. No fault comes
/// between that one and the others.
///
/// Fake services, proxies and shared set-ups are on `127.0.0.1` of every host, so their `url()` and
/// `port()` hold everywhere. Any other listener of the test's must bind `0.0.0.0` for hosts to reach it.
///
/// # Evidence
///
/// The address is `[host:name]` in the stable evidence and in snapshots. One entry of the kind
/// `network` lists the `hosts`, and the entry of a command has its `host`.
#[derive(Clone)]
pub struct Host(Arc<Machine>);

struct Machine {
    name: String,
    address: Ipv4Addr,
    network: NetNamespace,
    reporter: Arc<Reporter>,
    uses: AtomicUsize,
    /// For the tasks that the test's code spawns there. It is never shut down.
    runtime: OnceLock<&'static tokio::runtime::Runtime>,
}

impl Host {
    /// Makes it known to the test. `reporter` is that of the network.
    #[doc(hidden)]
    pub fn new(
        name: &str,
        address: Ipv4Addr,
        network: NetNamespace,
        reporter: &Arc<Reporter>,
    ) -> Self {
        let (scenario, reporter) = (&reporter.scenario, reporter.clone());
        let (uses, runtime) = Default::default();
        let host = Self(Arc::new(Machine {
            name: name.into(),
            address,
            network,
            reporter,
            uses,
            runtime,
        }));
        scenario.placeholders().address(address, &format!("host:{name}"));
        lock(scenario.extension::<Mutex<Vec<Self>>>()).push(host.clone());
        host
    }

    /// Oldest first.
    #[doc(hidden)]
    pub fn all(scenario: &Scenario) -> Vec<Self> {
        lock(scenario.extension::<Mutex<Vec<Self>>>()).clone()
    }

    /// Its name, which is also the hostname of the programs on it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its address, in `10.213.0.0/16`.
    pub fn address(&self) -> Ipv4Addr {
        self.0.address
    }

    #[doc(hidden)]
    pub fn network(&self) -> &NetNamespace {
        &self.0.network
    }

    /// How many commands have run there, not counting restarts, and how often the test's own code has.
    #[doc(hidden)]
    pub fn uses(&self) -> usize {
        self.0.uses.load(Relaxed)
    }

    pub(crate) fn note_use(&self) {
        self.0.uses.fetch_add(1, Relaxed);
    }

    /// Does `work` with this thread in the host's network.
    pub(crate) fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        match self.0.network.enter(work) {
            Ok(done) => done,
            Err(error) => panic!("harness fault: cannot enter the host `{}`: {error}", self.name()),
        }
    }

    pub(crate) fn spec(&self) -> HostSpec {
        let fd = self.0.network.as_fd().as_raw_fd();
        let path = std::path::PathBuf::from(format!("/proc/{}/fd/{fd}", std::process::id()));
        HostSpec { name: self.name().into(), network: OsText::from(&path) }
    }
}

debug!(Host, |it| "Host({})", it.name());
