//! The kernel's settings, routes and rules, in the gateway and on each host.

use std::io;
use std::net::Ipv4Addr;

use harness_sys::netlink::{End, LOCAL_TABLE, Netlink, Route, Rule, Veth};
use harness_sys::{self as sys, set_network_option};

use crate::gateway::{HOST_DEVICE, OWN_ADDRESS, Plug};

pub(super) const BROADCAST: Ipv4Addr = Ipv4Addr::new(10, 213, 255, 255);
const ALL_HOSTS: (Ipv4Addr, u8) = (Ipv4Addr::new(10, 213, 0, 0), 16);

/// The ends of a pair of devices in the gateway. A diverted packet goes in at one, and the switch
/// takes it at the other. The kernel drops it there, since the two have different MAC addresses.
pub(super) const CARRIED_END: u32 = 2;
pub(super) const STOPPED_END: u32 = 3;

const CARRIED_TABLE: u8 = 100;
const STOPPED_TABLE: u8 = 101;
/// It leads to the loopback of the test's own host.
const FAKES_TABLE: u8 = 102;

/// Where the gateway sends the packets of one direction.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Path {
    #[default]
    Direct,
    /// To the switch, in packets of the size that a wire carries, to be passed on.
    Carried,
    /// To the switch, which needs only their headers. A flood of these crowds out no others.
    Stopped,
}

/// Has the gateway, which this thread is in, route between the hosts.
pub(super) fn prepare_gateway(kernel: &Netlink, own: Plug) -> io::Result<()> {
    set_network_option("ipv4/ip_forward", "1")?;
    // No fault would stop those packets. A kernel without IPv6 has no such option.
    let _ = set_network_option("ipv6/conf/all/forwarding", "0");
    carry_loopback_addresses("default")?;
    put_local_table_last(kernel)?;
    kernel.add_route(&default_route(FAKES_TABLE, own.index))?;
    let to = Some((Ipv4Addr::LOCALHOST, 32));
    let from = Some(ALL_HOSTS);
    kernel.add_rule(&Rule { priority: 1, from, to, table: FAKES_TABLE, ..Rule::default() })?;

    let carried = End::new("carried", CARRIED_END, [2, 1, 0, 0, 0, 1]);
    let stopped = End { segments: true, ..End::new("stopped", STOPPED_END, [2, 1, 0, 0, 0, 2]) };
    kernel.add_veth(&Veth { near: carried, far: stopped, far_network: None })?;
    kernel.set_up(CARRIED_END)?;
    kernel.set_up(STOPPED_END)?;
    kernel.wait_until_running(CARRIED_END)?;
    // With this the gateway knows the broadcast address for one, and does not refuse what is sent there.
    kernel.add_address(CARRIED_END, Ipv4Addr::new(10, 213, 255, 254).into(), 24)?;
    kernel.add_route(&default_route(CARRIED_TABLE, STOPPED_END))?;
    kernel.add_route(&default_route(STOPPED_TABLE, CARRIED_END))
}

/// Changes the path from one host to another, with no moment at which it is direct in between.
pub(super) fn divert(
    kernel: &Netlink,
    ends: [Ipv4Addr; 2],
    old: Path,
    new: Path,
) -> io::Result<()> {
    let [from, to] = ends.map(|address| Some((address, 32)));
    let rule = |path| {
        let table = match path {
            Path::Direct => return None,
            Path::Carried => CARRIED_TABLE,
            Path::Stopped => STOPPED_TABLE,
        };
        Some(Rule { priority: 2, from, to, table, ..Rule::default() })
    };
    if let Some(rule) = rule(new) {
        kernel.add_rule(&rule)?;
    }
    if let Some(rule) = rule(old) {
        kernel.remove_rule(&rule)?;
    }
    Ok(())
}

/// For the test's own host, which this thread is in.
pub(super) fn prepare_own_host() -> io::Result<()> {
    carry_loopback_addresses("eth0")
}

/// For a host that has been plugged in, and that this thread is in.
pub(super) fn prepare_host(address: Ipv4Addr) -> io::Result<()> {
    sys::open_network()?;
    // A cut makes each end of a connection answer, and that answer must not be held back.
    set_network_option("ipv4/tcp_invalid_ratelimit", "0")?;
    // What a faulty link has taught one connection is not to slow the next.
    set_network_option("ipv4/tcp_no_metrics_save", "1")?;
    // TCP then tries again within a second of a heal. Only Linux 6.15 and later have this.
    if set_network_option("ipv4/tcp_rto_max_ms", "1000").is_ok() {
        // It counts its tries, and would otherwise give up after seconds in place of minutes.
        set_network_option("ipv4/tcp_retries2", "255")?;
        set_network_option("ipv4/tcp_syn_retries", "120")?;
        set_network_option("ipv4/tcp_synack_retries", "30")?;
    }
    carry_loopback_addresses("eth0")?;
    let kernel = Netlink::open()?;
    put_local_table_last(&kernel)?;
    kernel.add_route(&Route {
        source: Some(address.into()),
        ..default_route(FAKES_TABLE, HOST_DEVICE)
    })
}

/// Leads these ports of `127.0.0.1`, on the host that this thread is in, to the test's own host.
pub(super) fn lead_to_fakes(ports: &[u16]) -> io::Result<()> {
    let (kernel, to) = (Netlink::open()?, Some((Ipv4Addr::LOCALHOST, 32)));
    for &port in ports {
        let (to_tcp_port, table) = (Some(port), FAKES_TABLE);
        kernel.add_rule(&Rule { priority: 1, from: None, to, to_tcp_port, table })?;
        reserve(port)?;
    }
    Ok(())
}

/// Keeps the kernel from giving a port to a client, whose answers would be led away.
fn reserve(port: u16) -> io::Result<()> {
    let (low, high) = sys::Lease::ephemeral_ports();
    if !(low..=high).contains(&port) {
        return Ok(());
    }
    let name = "ipv4/ip_local_reserved_ports";
    let reserved = std::fs::read_to_string(format!("/proc/sys/net/{name}"))?;
    set_network_option(name, format!("{port},{}", reserved.trim()).trim_end_matches(','))
}

/// The address of the host with this number. The test's own has 0.
pub(super) fn address_of(host: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(OWN_ADDRESS.to_bits() + host as u32)
}

/// The number that a host with this address has, if there is one.
pub(super) fn number_of(address: Ipv4Addr) -> usize {
    address.to_bits().wrapping_sub(OWN_ADDRESS.to_bits()) as usize
}

fn default_route(table: u8, device: u32) -> Route {
    Route { table, ..Route::new(Ipv4Addr::UNSPECIFIED, 0, device) }
}

/// Lets packets from and to `127.0.0.1` pass a real device.
fn carry_loopback_addresses(device: &str) -> io::Result<()> {
    set_network_option("ipv4/conf/all/route_localnet", "1")?;
    set_network_option("ipv4/conf/all/accept_local", "1")?;
    // A new network takes this from the machine's, and the stricter of the two counts.
    set_network_option("ipv4/conf/all/rp_filter", "0")?;
    set_network_option(&format!("ipv4/conf/{device}/rp_filter"), "0")
}

/// The kernel's own rule has the priority 0, which none of ours could come before.
fn put_local_table_last(kernel: &Netlink) -> io::Result<()> {
    kernel.add_rule(&Rule { priority: 1000, table: LOCAL_TABLE, ..Rule::default() })?;
    kernel.remove_rule(&Rule { priority: 0, table: LOCAL_TABLE, ..Rule::default() })
}
