//! The gateway: a network namespace that stands for the rest of the world.
//!
//! Each host, the test's own included, has one device, whose far end is in the gateway. There every
//! address but a host's counts as local, so the kernel itself refuses a stray, and no server of the
//! test can accept it. The name server and the ports of `serve_as` are there too, where they take no
//! port from any program.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddrV4, TcpListener};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use harness_base::{At, Error, Result, caller, lock};
use harness_core::scenario::Scenario;
use harness_sys::netlink::{End, LOCAL_TABLE, LOOPBACK, Netlink, Route, Veth};
use harness_sys::{self as sys, NetNamespace};

pub(crate) use crate::names::OWN_ADDRESS;
use crate::names::{self, HOST_PREFIX, Names, Target};
use crate::strays::{Guard, Outside};

/// The index of `eth0`, on every host.
pub(crate) const HOST_DEVICE: u32 = 2;
/// Lower indices are kept for the gateway's other devices.
const FIRST_FAR_END: u32 = 10;

pub struct Gateway {
    namespace: Arc<NetNamespace>,
    netlink: Mutex<Netlink>,
    names: Arc<Names>,
    guard: Arc<Guard>,
}

/// A host's line to the gateway.
#[derive(Clone, Copy)]
pub(crate) struct Plug {
    /// Of the far end, in the gateway.
    pub(crate) index: u32,
    /// Both ends have it, so neither needs ARP.
    pub(crate) mac: [u8; 6],
}

/// One port of a name that a fake serves.
pub struct ServedPort {
    namespace: Arc<NetNamespace>,
    address: SocketAddrV4,
    target: String,
}

/// Gives an isolated test its gateway, before any of its own code runs.
pub fn set_up(scenario: &Scenario) -> Result<(), Error> {
    let gateway = Gateway::new(scenario).map_err(|error| {
        let help = "the kernel needs the module `veth`, which `sudo modprobe veth` loads";
        Error::unproven(format!("cannot set up the test's network: {error}"))
            .note("help", if error.kind() == io::ErrorKind::Unsupported { help } else { "" })
    })?;
    scenario.extension::<OnceLock<Gateway>>().get_or_init(|| gateway);
    Ok(())
}

#[track_caller]
pub fn outside(scenario: &Scenario) -> Result<Outside, Error> {
    let gateway = Gateway::of(scenario, "`outside`").at(caller())?;
    Ok(Outside::new(gateway.guard.clone()))
}

impl Gateway {
    fn new(scenario: &Scenario) -> io::Result<Self> {
        let names = Arc::new(Names::install(scenario.scratch().root())?);
        let namespace = Arc::new(NetNamespace::create()?);
        let (netlink, guard) = namespace.enter(|| -> io::Result<_> {
            let netlink = Netlink::open()?;
            claim_every_address(&netlink)?;
            Ok((Mutex::new(netlink), Guard::start(scenario, names.clone())?))
        })??;
        let gateway = Self { namespace, netlink, names, guard };
        gateway.connect(&Netlink::open()?, OWN_ADDRESS)?;
        Ok(gateway)
    }

    /// `what` is the method that needs it.
    pub fn of<'a>(scenario: &'a Scenario, what: &str) -> Result<&'a Self, Error> {
        scenario.extension::<OnceLock<Self>>().get().ok_or_else(|| {
            Error::refused(format!("{what} needs an isolated test"))
                .note("help", "declare the test with `#[harness::e2e(isolated)]`")
        })
    }

    pub(crate) fn namespace(&self) -> &NetNamespace {
        &self.namespace
    }

    pub(crate) fn own_plug(&self) -> Plug {
        Plug::of(OWN_ADDRESS)
    }

    /// Gives a new network its device, `address` and routes, and makes `name` lead there.
    pub(crate) fn plug_in(
        &self,
        namespace: &NetNamespace,
        name: &str,
        address: Ipv4Addr,
    ) -> Result<Plug, Error> {
        self.names.add_host(name, address)?;
        let host = namespace.enter(Netlink::open).and_then(|opened| opened);
        host.and_then(|host| self.connect(&host, address))
            .map_err(|error| Error::internal(format!("cannot connect the host `{name}`: {error}")))
    }

    fn connect(&self, host: &Netlink, address: Ipv4Addr) -> io::Result<Plug> {
        let (gateway, plug) = (lock(&self.netlink), Plug::of(address));
        host.add_veth(&Veth {
            near: End::new("eth0", HOST_DEVICE, plug.mac),
            far: End::new(&format!("port{}", plug.index), plug.index, plug.mac),
            far_network: Some(self.namespace.as_fd()),
        })?;
        gateway.set_up(plug.index)?;
        host.set_up(HOST_DEVICE)?;
        host.add_address(HOST_DEVICE, address.into(), HOST_PREFIX)?;
        host.add_route(&Route::new(Ipv4Addr::UNSPECIFIED, 0, HOST_DEVICE))?;
        gateway.add_route(&Route { table: LOCAL_TABLE, ..Route::new(address, 32, plug.index) })?;
        gateway.wait_until_running(plug.index)?;
        let address = names::ipv6_of(address);
        if has_ipv6(host.add_address(HOST_DEVICE, address.into(), 128))? {
            // The kernel adds a route like this too, but only a moment later.
            let own = Route::new(address, 128, HOST_DEVICE);
            host.add_route(&Route { is_local: true, table: LOCAL_TABLE, ..own })?;
            host.add_route(&Route::new(Ipv6Addr::UNSPECIFIED, 0, HOST_DEVICE))?;
            gateway.add_route(&Route::new(address, 128, plug.index))?;
        }
        Ok(plug)
    }

    /// Makes `target` a fake's: a name or an address, which has the `usual_ports` unless it names one.
    pub fn serve(&self, target: &str, usual_ports: &[u16]) -> Result<Vec<ServedPort>, Error> {
        let refuse = |why: &str| Error::refused(format!("cannot serve as {target:?}: {why}"));
        let Target { host, port } = Target::parse(target).map_err(refuse)?;
        let ports = port.map_or(usual_ports.to_vec(), |port| vec![port]);
        // What was tried before now was tried outside.
        self.guard.catch_up();
        let address = self.names.add_served(&host, &ports).map_err(|why| refuse(&why))?;
        let mut served = Vec::new();
        for port in ports {
            let address = SocketAddrV4::new(address, port);
            self.guard.pass_over(address).map_err(|error| refuse(&error.to_string()))?;
            let (namespace, target) = (self.namespace.clone(), format!("{host}:{port}"));
            served.push(ServedPort { namespace, address, target });
        }
        Ok(served)
    }

    /// Adds the certificate in this file to the system's authorities, as this test sees them.
    pub fn trust(&self, authority: &Path) -> Result<(), Error> {
        self.names.files.trust(authority).map_err(|error| {
            Error::internal(format!("cannot add the test's authority to the system's: {error}"))
        })
    }
}

/// Readies the network that this thread is in to refuse whatever comes, and at any rate.
fn claim_every_address(netlink: &Netlink) -> io::Result<()> {
    let all = |to: IpAddr| Route { is_local: true, ..Route::new(to, 0, LOOPBACK) };
    netlink.set_up(LOOPBACK)?;
    // Once a network has a routing rule, the kernel answers only from the addresses in this table.
    netlink.add_route(&Route { table: LOCAL_TABLE, ..all(Ipv4Addr::UNSPECIFIED.into()) })?;
    sys::set_network_option("ipv4/ip_unprivileged_port_start", "0")?;
    sys::set_network_option("ipv4/icmp_ratemask", "0")?;
    sys::set_network_option("ipv4/icmp_echo_ignore_all", "1")?;
    if has_ipv6(netlink.add_route(&all(Ipv6Addr::UNSPECIFIED.into())))? {
        sys::set_network_option("ipv6/icmp/ratelimit", "0")?;
        // Linux has had these two since 5.2.
        let _ = sys::set_network_option("ipv6/icmp/ratemask", "\n");
        let _ = sys::set_network_option("ipv6/icmp/echo_ignore_all", "1");
    }
    Ok(())
}

/// Whether a step that needs IPv6 has worked. Where that is off, no program can use it either.
fn has_ipv6(step: io::Result<()>) -> io::Result<bool> {
    use io::ErrorKind::{PermissionDenied, Unsupported};

    match step {
        Err(error) if matches!(error.kind(), PermissionDenied | Unsupported) => Ok(false),
        step => step.map(|()| true),
    }
}

impl Plug {
    fn of(address: Ipv4Addr) -> Self {
        let [a, b, c, d] = address.octets();
        Self {
            index: FIRST_FAR_END + u32::from(u16::from_be_bytes([c, d])),
            mac: [2, 0, a, b, c, d],
        }
    }
}

impl ServedPort {
    pub fn bind(&self) -> io::Result<TcpListener> {
        self.namespace.enter(|| TcpListener::bind(self.address))?
    }

    /// `name:port`.
    pub fn target(&self) -> &str {
        &self.target
    }
}
