//! Sets up the devices, addresses and routes of a network, as `ip` does.
//!
//! The numbers are those of Linux's `rtnetlink.h`, `if_link.h` and `fib_rules.h`.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::sys::socket::{self, MsgFlags};

use super::kernel;

/// The index of `lo`, in every network.
pub const LOOPBACK: u32 = 1;
pub const MAIN_TABLE: u8 = 254;
/// The kernel's table of a network's own addresses.
pub const LOCAL_TABLE: u8 = 255;

/// The size of `nlmsghdr`, and the types of messages.
const HEADER: usize = 16;
const ERROR: u16 = 2;
const NEW_LINK: u16 = 16;
const GET_LINK: u16 = 18;
const NEW_ADDRESS: u16 = 20;
const NEW_ROUTE: u16 = 24;
const NEW_RULE: u16 = 32;
const DELETE_RULE: u16 = 33;

/// The flags of messages.
const REQUEST: u16 = 0x1;
const ACKNOWLEDGE: u16 = 0x4;
const CREATE: u16 = 0x400;

/// The flags of devices.
const UP: u32 = 0x1;
const RUNNING: u32 = 0x40;
const NO_ARP: u32 = 0x80;

const LONGEST_LINK_WAIT: Duration = Duration::from_secs(20);

/// A line to the kernel, about the network in which it was opened. One thread uses it at a time.
#[derive(Debug)]
pub struct Netlink(OwnedFd);

/// Two devices, each of which receives what the other sends. They use no ARP, so each addresses
/// its frames to its own `mac`.
pub struct Veth<'a> {
    pub near: End<'a>,
    pub far: End<'a>,
    /// Where the far end goes, if not into the same network.
    pub far_network: Option<BorrowedFd<'a>>,
}

#[derive(Clone, Copy)]
pub struct End<'a> {
    pub name: &'a str,
    /// If both ends have the same, the kernel may take a second to notice that they are up.
    pub index: u32,
    pub mac: [u8; 6],
    /// It cuts what TCP hands it into packets of the size that a wire carries.
    pub segments: bool,
}

#[derive(Clone, Copy)]
pub struct Route {
    pub to: IpAddr,
    pub prefix: u8,
    pub device: u32,
    pub table: u8,
    /// The addresses count as the network's own.
    pub is_local: bool,
    /// The sender's address, for a socket that has chosen none.
    pub source: Option<IpAddr>,
}

/// Which table routes the IPv4 packets that match. The lowest priority comes first.
#[derive(Clone, Copy, Default)]
pub struct Rule {
    pub priority: u32,
    /// An address, and the length of its prefix.
    pub from: Option<(Ipv4Addr, u8)>,
    pub to: Option<(Ipv4Addr, u8)>,
    pub to_tcp_port: Option<u16>,
    pub table: u8,
}

impl<'a> End<'a> {
    pub fn new(name: &'a str, index: u32, mac: [u8; 6]) -> Self {
        Self { name, index, mac, segments: false }
    }

    fn describe(&self) -> Body {
        let mut body = Body::of_link(self.index, NO_ARP);
        body.add(3, &[self.name.as_bytes(), b"\0"].concat()); // IFLA_IFNAME
        body.add(1, &self.mac); // IFLA_ADDRESS
        body.add(31, &1_u32.to_ne_bytes()); // IFLA_NUM_TX_QUEUES
        body.add(32, &1_u32.to_ne_bytes()); // IFLA_NUM_RX_QUEUES
        if self.segments {
            body.add(40, &1_u32.to_ne_bytes()); // IFLA_GSO_MAX_SEGS
        }
        body
    }
}

impl Route {
    /// Straight to a device, in the main table.
    pub fn new(to: impl Into<IpAddr>, prefix: u8, device: u32) -> Self {
        Self { to: to.into(), prefix, device, table: MAIN_TABLE, is_local: false, source: None }
    }
}

impl Rule {
    fn describe(&self) -> Body {
        let prefix = |range: Option<(Ipv4Addr, u8)>| range.map_or(0, |(_, prefix)| prefix);
        let (family, to_table) = (libc::AF_INET as u8, 1);
        let head = [family, prefix(self.to), prefix(self.from), 0, self.table, 0, 0, to_table];
        let mut body = Body([&head[..], &[0; 4]].concat());
        body.add(6, &self.priority.to_ne_bytes()); // FRA_PRIORITY
        if let Some((address, _)) = self.to {
            body.add(1, &address.octets()); // FRA_DST
        }
        if let Some((address, _)) = self.from {
            body.add(2, &address.octets()); // FRA_SRC
        }
        if let Some(port) = self.to_tcp_port {
            body.add(22, &[libc::IPPROTO_TCP as u8]); // FRA_IP_PROTO
            body.add(24, &[port.to_ne_bytes(); 2].concat()); // FRA_DPORT_RANGE
        }
        body
    }
}

impl Netlink {
    pub fn open() -> io::Result<Self> {
        kernel::routing_socket().map(Self)
    }

    /// Both ends are down at first.
    pub fn add_veth(&self, veth: &Veth<'_>) -> io::Result<()> {
        let mut far = veth.far.describe();
        if let Some(network) = veth.far_network {
            far.add(28, &network.as_raw_fd().to_ne_bytes()); // IFLA_NET_NS_FD
        }
        let (mut data, mut kind) = (Body::default(), Body::default());
        data.add(1, &far.0); // VETH_INFO_PEER
        kind.add(1, b"veth"); // IFLA_INFO_KIND
        kind.add(2, &data.0); // IFLA_INFO_DATA
        let mut near = veth.near.describe();
        near.add(18, &kind.0); // IFLA_LINKINFO
        self.change("add a veth pair", NEW_LINK, CREATE, &near)
    }

    pub fn set_up(&self, device: u32) -> io::Result<()> {
        self.change("raise a device", NEW_LINK, 0, &Body::of_link(device, UP))
    }

    /// The end of a pair that was raised first drops all that it is to send, until the kernel has
    /// noticed that the other is up too.
    pub fn wait_until_running(&self, device: u32) -> io::Result<()> {
        let deadline = Instant::now() + LONGEST_LINK_WAIT;
        loop {
            let link = self.ask("read a device", GET_LINK, 0, &Body::of_link(device, 0))?;
            if number(&link, HEADER + 8) & RUNNING != 0 {
                return Ok(());
            } else if Instant::now() > deadline {
                return Err(io::Error::other("a device has not come up within 20s"));
            }
            std::thread::sleep(Duration::from_micros(50));
        }
    }

    /// It can be used at once. An IPv4 address gets the broadcast address of its prefix.
    pub fn add_address(&self, device: u32, address: IpAddr, prefix: u8) -> io::Result<()> {
        let no_duplicate_check = 0x2;
        let head = [family(address), prefix, no_duplicate_check, 0];
        let mut body = Body([head, device.to_ne_bytes()].concat());
        body.add(2, &octets(address)); // IFA_LOCAL
        if let (IpAddr::V4(address), ..31) = (address, prefix) {
            body.add(4, &(address.to_bits() | u32::MAX >> prefix).to_be_bytes()); // IFA_BROADCAST
        }
        self.change("add an address", NEW_ADDRESS, CREATE, &body)
    }

    pub fn add_route(&self, route: &Route) -> io::Result<()> {
        // RT_SCOPE_HOST and RTN_LOCAL, or RT_SCOPE_LINK and RTN_UNICAST.
        let (scope, kind) = if route.is_local { (254, 2) } else { (253, 1) };
        let by_administrator = 4;
        let head =
            [family(route.to), route.prefix, 0, 0, route.table, by_administrator, scope, kind];
        let mut body = Body([&head[..], &[0; 4]].concat());
        body.add(1, &octets(route.to)); // RTA_DST
        body.add(4, &route.device.to_ne_bytes()); // RTA_OIF
        if let Some(source) = route.source {
            body.add(7, &octets(source)); // RTA_PREFSRC
        }
        self.change("add a route", NEW_ROUTE, CREATE, &body)
    }

    pub fn add_rule(&self, rule: &Rule) -> io::Result<()> {
        self.change("add a routing rule", NEW_RULE, CREATE, &rule.describe())
    }

    pub fn remove_rule(&self, rule: &Rule) -> io::Result<()> {
        self.change("remove a routing rule", DELETE_RULE, 0, &rule.describe())
    }

    fn change(&self, what: &str, kind: u16, flags: u16, body: &Body) -> io::Result<()> {
        self.ask(what, kind, flags | ACKNOWLEDGE, body).map(drop)
    }

    /// The start of the answer. The kernel makes it within our own call, so there is no wait.
    fn ask(&self, what: &str, kind: u16, flags: u16, body: &Body) -> io::Result<[u8; 64]> {
        let message: &[&[u8]] = &[
            &((HEADER + body.0.len()) as u32).to_ne_bytes(),
            &kind.to_ne_bytes(),
            &(flags | REQUEST).to_ne_bytes(),
            &[0; 8], // sequence and sender
            &body.0,
        ];
        let mut answer = [0; 64];
        socket::send(self.0.as_raw_fd(), &message.concat(), MsgFlags::empty())?;
        socket::recv(self.0.as_raw_fd(), &mut answer, MsgFlags::MSG_DONTWAIT)?;
        let code = number(&answer, HEADER) as i32;
        if answer[4..].starts_with(&ERROR.to_ne_bytes()) && code != 0 {
            let error = io::Error::from_raw_os_error(-code);
            return Err(io::Error::new(error.kind(), format!("cannot {what}: {error}")));
        }
        Ok(answer)
    }
}

/// A message's fixed part, followed by its attributes.
#[derive(Default)]
struct Body(Vec<u8>);

impl Body {
    /// An `ifinfomsg` that sets these flags and leaves the others.
    fn of_link(device: u32, flags: u32) -> Self {
        Self([0, device, flags, flags].map(u32::to_ne_bytes).concat())
    }

    fn add(&mut self, kind: u16, value: &[u8]) {
        self.0.extend_from_slice(&(4 + value.len() as u16).to_ne_bytes());
        self.0.extend_from_slice(&kind.to_ne_bytes());
        self.0.extend_from_slice(value);
        self.0.resize(self.0.len().next_multiple_of(4), 0);
    }
}

fn number(bytes: &[u8; 64], at: usize) -> u32 {
    u32::from_ne_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

fn family(address: IpAddr) -> u8 {
    (if address.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 }) as u8
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}
