//! The gateway's namespace, and the devices, addresses and routes between it and each host.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use harness_base::lock;
use harness_sys::netlink::{End, LOCAL_TABLE, LOOPBACK, Netlink, Route, Veth};
use harness_sys::{self as sys, NetNamespace};

use crate::names::{self, HOST_PREFIX, OWN_ADDRESS};

/// The index of `eth0`, on every host.
pub(crate) const HOST_DEVICE: u32 = 2;
/// Lower indices are kept for the gateway's other devices.
const FIRST_FAR_END: u32 = 10;

/// It begins before there is a scenario to keep it in.
static UNDER_WAY: Mutex<Option<JoinHandle<io::Result<Wiring>>>> = Mutex::new(None);

pub(crate) struct Wiring {
    pub(crate) namespace: Arc<NetNamespace>,
    netlink: Mutex<Netlink>,
}

/// A host's line to the gateway.
#[derive(Clone, Copy)]
pub(crate) struct Plug {
    /// Of the far end, in the gateway.
    pub(crate) index: u32,
    /// Both ends have it, so neither needs ARP.
    pub(crate) mac: [u8; 6],
}

/// Has the kernel's share of the set-up done on another thread, while the body finds its way to its test.
pub fn begin_wiring() {
    *lock(&UNDER_WAY) = thread::Builder::new().spawn(Wiring::new).ok();
}

impl Wiring {
    /// A new gateway, to which the network of this thread is connected.
    fn new() -> io::Result<Self> {
        let namespace = Arc::new(NetNamespace::create()?);
        let netlink = namespace.enter(|| -> io::Result<_> {
            let netlink = Netlink::open()?;
            claim_every_address(&netlink)?;
            Ok(Mutex::new(netlink))
        })??;
        let wiring = Self { namespace, netlink };
        wiring.connect(&Netlink::open()?, OWN_ADDRESS)?;
        Ok(wiring)
    }

    /// Waits for what has [begun](begin_wiring), or does it now if no thread could be started.
    pub(crate) fn finish() -> io::Result<Self> {
        let Some(thread) = lock(&UNDER_WAY).take() else { return Self::new() };
        thread.join().unwrap_or_else(|_| Err(io::Error::other("its thread has panicked")))
    }

    pub(crate) fn connect(&self, host: &Netlink, address: Ipv4Addr) -> io::Result<Plug> {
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
    pub(crate) fn of(address: Ipv4Addr) -> Self {
        let [a, b, c, d] = address.octets();
        Self {
            index: FIRST_FAR_END + u32::from(u16::from_be_bytes([c, d])),
            mac: [2, 0, a, b, c, d],
        }
    }
}
