//! Ports that no other test, in any process, is given at the same time.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;
use std::{fmt, io};

use harness_base::{Error, Result, caller, files, lock, scaled};
use harness_sys::{self as sys, Lease};
use tokio::net::TcpSocket;

use super::Scenario;

/// A port that is this test's until it ends, restarts included.
///
/// It lies outside the range that the kernel gives to outgoing connections, so none can take it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Port(u16);

impl serde_core::Serialize for Port {
    fn serialize<S: serde_core::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u16(self.0)
    }
}

impl<'de> serde_core::Deserialize<'de> for Port {
    fn deserialize<D: serde_core::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u16::deserialize(deserializer).map(Self)
    }
}

impl Port {
    /// The port's number.
    pub fn number(self) -> u16 {
        self.0
    }

    /// The port on `127.0.0.1`.
    pub fn addr(self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.0).into()
    }
}

impl From<Port> for u16 {
    fn from(port: Port) -> Self {
        port.0
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Scenario {
    #[track_caller]
    pub fn port(&self) -> Result<Port, Error> {
        let caller = caller();
        // An isolated test cannot see a set-up's leases, and may yet be given its ports.
        let parity = (self.is_isolated() || self.is_shared()).then(|| self.is_shared().into());
        let (port, lease) = lease(parity)
            .map_err(|error| Error::internal(format!("cannot lease a port: {error}")).at(caller))?;
        lock(self.extension::<Leases>()).push((port, lease));
        self.placeholders().text(&port.to_string(), &format!("port-{}", self.next_number("port")));
        Ok(Port(port))
    }

    #[inline]
    pub fn leased_ports(&self) -> Vec<u16> {
        lock(self.extension::<Leases>()).iter().map(|(port, _)| *port).collect()
    }

    /// Says that this process serves a TCP port of `127.0.0.1`, so that it is the same on every host.
    #[cfg_attr(not(feature = "isolated"), allow(unused_variables))]
    pub fn serve_on_every_host(&self, port: u16) -> Result<(), Error> {
        #[cfg(feature = "isolated")]
        {
            let served = self.extension::<ServedPorts>();
            lock(&served.ports).push(port);
            if let Some(route) = served.route.get() {
                route(self, port)?;
            }
        }
        Ok(())
    }
}

type Leases = Mutex<Vec<(u16, Lease)>>;

/// The ports of [`Scenario::serve_on_every_host`].
#[cfg(feature = "isolated")]
#[derive(Default)]
pub struct ServedPorts {
    pub ports: Mutex<Vec<u16>>,
    /// Leads a new one to the hosts, once there are any.
    pub route: std::sync::OnceLock<RoutePort>,
}

#[cfg(feature = "isolated")]
type RoutePort = fn(&Scenario, u16) -> Result<(), Error>;

/// Numbers that evidence is likely to hold for other reasons, and must keep.
fn is_common(port: u16) -> bool {
    port.is_multiple_of(10)
        || port.is_multiple_of(64)
        || (port + 1).is_multiple_of(64)
        || port.is_multiple_of(11_111)
        || port % 1000 < 2
        || port % 1000 == 999
        || [11_211, 12_345, 15_672, 23_456, 27_017, 31_337].contains(&port)
}

/// With a `parity`, the port is even for 0 and odd for 1.
fn lease(parity: Option<u16>) -> io::Result<(u16, Lease)> {
    const LOWEST: u16 = 10_000;
    const COUNT: u64 = (u16::MAX - LOWEST) as u64;
    /// It shares no factor with `COUNT`, so the search meets each port once.
    const STRIDE: u64 = 7919;
    static EPHEMERAL: LazyLock<(u16, u16)> = LazyLock::new(Lease::ephemeral_ports);
    let (low, high) = *EPHEMERAL;
    let outside = |port: &u16| !(low..=high).contains(port);
    // Where the kernel's range has been widened over everything, a lease is still the best there is.
    let crowded = low <= LOWEST + 1000 && high >= u16::MAX - 1000;
    // The clock spreads tests over the range, so that a port is seldom handed out again soon.
    let first = sys::now();
    for step in 0..COUNT {
        let port = LOWEST + ((first + step * STRIDE) % COUNT) as u16;
        if is_common(port) || parity == Some(1 - port % 2) || !(crowded || outside(&port)) {
            continue;
        }
        match Lease::take(port).and_then(|lease| ensure_free(port).map(|()| lease)) {
            Ok(lease) => return Ok((port, lease)),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::other("every port is taken"))
}

/// Binds the port for TCP and UDP, on IPv4 and IPv6.
///
/// It does not listen, so nothing can connect, and does without `SO_REUSEADDR`, so a port that
/// still has closing connections counts as taken.
fn ensure_free(port: u16) -> io::Result<()> {
    // A child that another thread forks meanwhile holds our probes until it executes its program.
    // It holds this pipe for just as long.
    let (released, held) = io::pipe()?;
    let (v4, v6) = ((Ipv4Addr::UNSPECIFIED, port), (Ipv6Addr::UNSPECIFIED, port));
    TcpSocket::new_v4()?.bind(v4.into())?;
    UdpSocket::bind(v4)?;
    let on_v6 = TcpSocket::new_v6().and_then(|probe| probe.bind(v6.into()));
    match on_v6.and_then(|()| UdpSocket::bind(v6)) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
        // Any other error means that the machine has no IPv6.
        other => drop(other),
    }
    drop(held);
    sys::wait_readable(&[released.as_fd()], Some(Instant::now() + scaled(files::FORK_LIMIT)));
    Ok(())
}
