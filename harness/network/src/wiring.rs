//! The gateway's namespace, and the devices, addresses and routes between it and each host.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Mutex;

use harness_base::{Scratch, lock};
use harness_sys::netlink::{End, LOCAL_TABLE, LOOPBACK, Netlink, Route, Veth};
use harness_sys::{self as sys, Channel, NetNamespace};

use crate::names::{self, HOST_PREFIX, OWN_ADDRESS};

/// The index of `eth0`, on every host.
pub(crate) const HOST_DEVICE: u32 = 2;
/// Lower indices are kept for the gateway's other devices.
const FIRST_FAR_END: u32 = 10;

/// Leads to the warden. It comes before there is a scenario to keep it in.
static WARDEN: Mutex<Option<Channel>> = Mutex::new(None);

/// The warden's answer: the gateway comes with it, or else this is the error, and whether a part of the kernel is missing.
type Failure = Option<(String, bool)>;

/// A host's line to the gateway.
#[derive(Clone, Copy)]
pub(crate) struct Plug {
    /// Of the far end, in the gateway.
    pub(crate) index: u32,
    /// Both ends have it, so neither needs ARP.
    pub(crate) mac: [u8; 6],
}

/// Covers the files of names, makes a gateway, connects the test's network to it, and sends it to the `body`.
/// The warden does this while the body starts.
pub fn wire(scratch: &Scratch, body: &Channel) {
    // Only a test that has ended takes no answer.
    let _ = match names::cover_files(scratch.root()).and_then(|()| make_gateway()) {
        Ok(gateway) => body.send_with(&Failure::None, &[gateway.as_fd().as_raw_fd()]),
        Err(error) => {
            body.send(&Some((error.to_string(), error.kind() == io::ErrorKind::Unsupported)))
        }
    };
}

fn make_gateway() -> io::Result<NetNamespace> {
    let gateway = NetNamespace::create()?;
    gateway.enter(claim_every_address)??;
    connect(&gateway, &Netlink::open()?, OWN_ADDRESS)?;
    Ok(gateway)
}

/// Tells the body where its gateway will come from.
pub fn expect_wiring(warden: Channel) {
    *lock(&WARDEN) = Some(warden);
}

/// Waits for the warden to have made it.
pub(crate) fn receive_gateway() -> io::Result<NetNamespace> {
    let gone = || io::Error::other("the test's warden has gone");
    let mut warden = lock(&WARDEN).take().ok_or_else(gone)?;
    if let Some((why, is_missing)) = warden.receive::<Failure>(None).ok_or_else(gone)? {
        let kind = if is_missing { io::ErrorKind::Unsupported } else { io::ErrorKind::Other };
        return Err(io::Error::new(kind, why));
    }
    NetNamespace::from_open(warden.take_fd().ok_or_else(gone)?.into())
}

/// Connects a `host` to the gateway, which is `namespace`.
pub(crate) fn connect(
    namespace: &NetNamespace,
    host: &Netlink,
    address: Ipv4Addr,
) -> io::Result<Plug> {
    let (gateway, plug) = (namespace.enter(Netlink::open)??, Plug::of(address));
    host.add_veth(&Veth {
        near: End::new("eth0", HOST_DEVICE, plug.mac),
        far: End::new(&format!("port{}", plug.index), plug.index, plug.mac),
        far_network: Some(namespace.as_fd()),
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

/// Readies the network that this thread is in to refuse whatever comes, and at any rate.
fn claim_every_address() -> io::Result<()> {
    let netlink = Netlink::open()?;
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
