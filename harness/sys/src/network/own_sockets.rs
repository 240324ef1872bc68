//! The sockets of this very process, whichever network each is in.

use std::fs::{self, File};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{FromRawFd, RawFd};

use nix::sys::socket::{AddressFamily, SockaddrLike, SockaddrStorage, getpeername, getsockname};

use super::OwnSocket;
use crate::FileId;

/// Opens the network of a socket.
const SIOCGSKNS: u32 = 0x894C;

/// Those of IPv4 and IPv6. One that another thread opens or closes meanwhile may be missing.
pub fn own_sockets() -> Vec<OwnSocket> {
    let mut sockets = Vec::new();
    for entry in fs::read_dir("/proc/self/fd").into_iter().flatten().flatten() {
        let fd = entry.file_name().to_str().and_then(|name| name.parse().ok());
        sockets.extend(fd.and_then(inspect));
    }
    sockets
}

pub(super) fn inspect(fd: RawFd) -> Option<OwnSocket> {
    let local = getsockname::<SockaddrStorage>(fd).ok()?;
    if !matches!(local.family()?, AddressFamily::Inet | AddressFamily::Inet6) {
        return None;
    }
    // SAFETY: this request takes no argument, and returns a descriptor that is nobody else's.
    let network = unsafe {
        let opened = libc::ioctl(fd, SIOCGSKNS as _);
        (opened >= 0).then(|| File::from_raw_fd(opened))?
    };
    Some(OwnSocket {
        network: FileId::of(&network.metadata().ok()?),
        local: address(&local)?,
        remote: getpeername(fd).ok().as_ref().and_then(address),
    })
}

fn address(address: &SockaddrStorage) -> Option<SocketAddr> {
    if let Some(v4) = address.as_sockaddr_in() {
        return Some((v4.ip(), v4.port()).into());
    }
    let v6 = address.as_sockaddr_in6()?;
    Some((IpAddr::from(v6.ip()).to_canonical(), v6.port()).into())
}

/// How many TCP connections have been begun and UDP datagrams sent in this thread's network.
pub fn calls_made() -> u64 {
    let table = fs::read_to_string("/proc/thread-self/net/snmp").unwrap_or_default();
    // Each protocol has a row of headings, and then one of numbers.
    let count = |protocol: &str, heading: &str| {
        let mut rows = table.lines().filter(|row| row.starts_with(protocol));
        let column = rows.next()?.split(' ').position(|it| it == heading)?;
        rows.next()?.split(' ').nth(column)?.parse::<u64>().ok()
    };
    count("Tcp:", "ActiveOpens").unwrap_or(0) + count("Udp:", "OutDatagrams").unwrap_or(0)
}
