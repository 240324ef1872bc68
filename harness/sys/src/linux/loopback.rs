//! Where on loopback some processes can be reached.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use super::Listeners;
use super::diag::inet_sockets;
use crate::Proc;

/// The mask of TCP's state `LISTEN`.
const LISTENING: u32 = 1 << 10;

/// The loopback addresses at which a TCP connection leads to one of `members`, and to nobody else.
pub fn loopback_listeners(members: &[Proc]) -> Vec<SocketAddr> {
    let held = Listeners::look(members).sockets();
    let all = inet_sockets(libc::IPPROTO_TCP, LISTENING).unwrap_or_default();
    let (mut own, mut others) = (Vec::new(), Vec::new());
    for socket in all {
        let is_own = held.iter().any(|it| Some(it.inode) == socket.inode);
        if is_own { &mut own } else { &mut others }.push(socket.local);
    }
    let mut reached = Vec::new();
    for bound in own {
        for host in hosts_of(bound.ip()) {
            let address = SocketAddr::new(host, bound.port());
            // A socket for all of IPv6 takes IPv4 too, unless it has left that to another.
            let takes_it = |other: &SocketAddr| {
                other.port() == address.port()
                    && other.is_ipv4() == address.is_ipv4()
                    && hosts_of(other.ip()).contains(&host)
            };
            // A container may have IPv6 sockets, and no address for them.
            if !others.iter().any(takes_it) && UdpSocket::bind((host, 0)).is_ok() {
                reached.push(address);
            }
        }
    }
    reached
}

/// The addresses of loopback that a socket which is bound to `host` may answer on.
fn hosts_of(host: IpAddr) -> Vec<IpAddr> {
    match host {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => vec![Ipv4Addr::LOCALHOST.into()],
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => {
            vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        }
        _ if host.is_loopback() => vec![host],
        _ => Vec::new(),
    }
}
