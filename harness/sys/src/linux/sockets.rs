//! Who listens where, who is at the other end of a socket, and machine-wide leases.

use std::collections::HashMap;
use std::ffi::{CStr, CString, OsStr};
use std::fmt::Display;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt};

use super::diag;
use super::table::{descriptors, live_thread};
use super::user::look_into;
use crate::{self as sys, Backend, FileId, HeldSocket, Pid, Proc};

/// The sockets that a set of processes hold. Looking makes no connection that a server could see.
#[derive(Debug, Default)]
pub struct Listeners {
    holders: HashMap<u64, HeldSocket>,
    /// One thread in each network namespace, since each has tables of its own.
    networks: Vec<(PathBuf, Pid)>,
    /// Those that hide their descriptors: another user's, or a setuid or non-dumpable program.
    hidden: Vec<Pid>,
}

impl Listeners {
    /// `None` where the back end cannot tell whose a socket is.
    pub fn of(members: &[Proc]) -> Option<Self> {
        (Backend::get() == Backend::Exact).then(|| Self::look(members))
    }

    pub(super) fn look(members: &[Proc]) -> Self {
        let mut all = Self::default();
        for pid in members.iter().map(|member| member.id.pid) {
            let thread = live_thread(pid);
            let network = || fs::read_link(format!("/proc/{thread}/ns/net"));
            match look_into(thread, || Ok((network()?, descriptors(thread)?))) {
                Ok((network, fds)) => {
                    for (fd, target) in fds {
                        let Some(inode) = socket_inode(&target) else { continue };
                        all.holders.insert(inode, HeldSocket { inode, pid, thread, fd });
                        if !all.networks.iter().any(|(known, _)| *known == network) {
                            all.networks.push((network.clone(), thread));
                        }
                    }
                }
                // A process that is exiting is closed to us too, but has no command line any more.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    let lives = live_thread(pid) == thread && !sys::arguments(pid).is_empty();
                    all.hidden.extend(lives.then_some(thread));
                }
                Err(_) => {}
            }
        }
        all
    }

    pub fn sockets(&self) -> Vec<HeldSocket> {
        self.holders.values().copied().collect()
    }

    /// Whether none of them hides its sockets.
    pub fn hides_none(&self) -> bool {
        self.hidden.is_empty()
    }

    /// Whether none of them hides its sockets, or has them in another network than ours.
    pub fn is_complete(&self) -> bool {
        let ours = fs::read_link("/proc/thread-self/ns/net").unwrap_or_default();
        self.hides_none() && self.networks.iter().all(|(network, _)| *network == ours)
    }

    /// Whether one of them listens on this TCP port. For one that hides its descriptors, any
    /// listener counts, unless the port `was_taken` before the command started.
    pub fn has_port(&self, port: u16, was_taken: bool) -> bool {
        self.holds(TCP, port, was_taken)
    }

    /// The same for a bound UDP port.
    pub fn has_udp_port(&self, port: u16, was_taken: bool) -> bool {
        self.holds(UDP, port, was_taken)
    }

    fn holds(&self, protocol: Protocol, port: u16, was_taken: bool) -> bool {
        for (_, thread) in &self.networks {
            if bound(thread, protocol, port).iter().any(|inode| self.holders.contains_key(inode)) {
                return true;
            }
        }
        let hidden = &self.hidden[..self.hidden.len().min(4)];
        !was_taken && hidden.iter().any(|thread| !bound(thread, protocol, port).is_empty())
    }

    /// The one among them that has a UDP socket on `port`, connected or not, if just one has.
    #[cfg(feature = "isolated")]
    pub fn udp_sender(&self, port: u16) -> Option<Pid> {
        let mut inodes = Vec::new();
        for (_, thread) in &self.networks {
            inodes.append(&mut bound(thread, UDP, port));
            inodes.append(&mut bound(thread, ("udp", "01"), port));
        }
        let [inode] = inodes[..] else { return None };
        Some(self.holders.get(&inode)?.pid)
    }

    /// Whether any process at all listens on this TCP port.
    pub fn anyone_has_port(port: u16) -> bool {
        !bound(&"thread-self", TCP, port).is_empty()
    }

    pub fn anyone_has_udp_port(port: u16) -> bool {
        !bound(&"thread-self", UDP, port).is_empty()
    }

    /// Whether one of them listens on the Unix socket that is now at `path`.
    pub fn has_socket(&self, path: &Path) -> bool {
        let Some(wanted) = FileId::at(path) else { return false };
        let table = fs::read("/proc/thread-self/net/unix").unwrap_or_default();
        table.split(|&byte| byte == b'\n').filter_map(parse_listener).any(|(inode, bound)| {
            // The table has the path as it was given, perhaps relative to the holder's directory.
            let resolve = |thread| Path::new(&format!("/proc/{thread}/cwd")).join(bound);
            self.holders
                .get(&inode)
                .is_some_and(|it| FileId::at(resolve(it.thread)) == Some(wanted))
        })
    }
}

fn socket_inode(target: &Path) -> Option<u64> {
    target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

impl HeldSocket {
    pub fn protocol(self) -> Option<String> {
        protocol_at(format!("/proc/{}/fd/{}", self.thread, self.fd))
    }
}

/// The kernel's name for the protocol of the socket behind a `link` in `/proc`, such as `TCPv6` or `SCTP`.
pub(crate) fn protocol_at(link: String) -> Option<String> {
    let (link, attribute, mut name) =
        (CString::new(link).ok()?, c"system.sockprotoname", [0_u8; 64]);
    // SAFETY: both strings are terminated, and at most 63 bytes are written to `name`.
    let size =
        unsafe { libc::getxattr(link.as_ptr(), attribute.as_ptr(), name.as_mut_ptr().cast(), 63) };
    Some(CStr::from_bytes_until_nul(&name).ok().filter(|_| size > 0)?.to_string_lossy().into())
}

/// The name of a table, and the state in it of a socket that waits for clients.
type Protocol = (&'static str, &'static str);
const TCP: Protocol = ("tcp", "0A");
const UDP: Protocol = ("udp", "07");

/// The inodes of the sockets that wait on `port`, in the network that `process` is in.
fn bound(process: &dyn Display, (name, state): Protocol, port: u16) -> Vec<u64> {
    // The table in `/proc` takes seconds to read when many connections have just been closed.
    let network = |process: &dyn Display| fs::read_link(format!("/proc/{process}/ns/net")).ok();
    if (name, state) == TCP
        && network(process).is_some_and(|it| Some(it) == network(&"thread-self"))
        && let Ok(listeners) = diag::inet_sockets(libc::IPPROTO_TCP, 1 << diag::LISTENING)
    {
        let mut inodes = Vec::new();
        for listener in listeners {
            if listener.local.port() == port {
                inodes.push(listener.inode.unwrap_or(0));
            }
        }
        return inodes;
    }
    let read =
        |version| fs::read(format!("/proc/{process}/net/{name}{version}")).unwrap_or_default();
    let mut table = read("");
    table.append(&mut read("6"));
    on_port(&table, port, state)
}

/// The inodes of the sockets on `port` that are in the `wanted` state. It goes
/// through the whole table, since not every kernel lists the listeners first.
fn on_port(mut table: &[u8], port: u16, wanted: &str) -> Vec<u64> {
    let (local, mut inodes) = (format!(":{port:04X} "), Vec::new());
    while let Some(found) = sys::find(table, local.as_bytes()) {
        table = &table[found + local.len()..];
        let row = String::from_utf8_lossy(&table[..sys::find(table, b"\n").unwrap_or(table.len())]);
        // After a peer's port, the next field is no address.
        let mut fields = row.split_ascii_whitespace();
        if fields.next().is_some_and(|peer| peer.contains(':'))
            && fields.next() == Some(wanted)
            && let Some(Ok(inode)) = fields.nth(5).map(str::parse)
        {
            inodes.push(inode);
        }
    }
    inodes
}

fn parse_listener(row: &[u8]) -> Option<(u64, &OsStr)> {
    let mut fields = row.splitn(7, |&byte| byte == b' ');
    (fields.nth(3)? == b"00010000").then_some(())?;
    let mut rest = fields.nth(2)?.trim_ascii_start().splitn(2, |&byte| byte == b' ');
    let inode = str::from_utf8(rest.next()?).ok()?.parse().ok()?;
    Some((inode, OsStr::from_bytes(rest.next()?)))
}

/// The process at the other end of a Unix socket, as the kernel recorded it.
pub fn peer_pid(socket: &impl AsFd) -> io::Result<Pid> {
    Ok(socket::getsockopt(socket, sockopt::PeerCredentials)?.pid())
}

/// A claim on a port number that every user's tests respect, and that ends with its process.
///
/// It is an abstract socket, which leaves no file and is as wide as the network namespace.
#[derive(Debug)]
pub struct Lease {
    _socket: OwnedFd,
}

impl Lease {
    /// Fails with `AddrInUse` while another holds the lease.
    pub fn take(port: u16) -> io::Result<Self> {
        let fd =
            socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
        let name = UnixAddr::new_abstract(format!("harness-port-{port}").as_bytes())?;
        socket::bind(fd.as_raw_fd(), &name)?;
        Ok(Self { _socket: fd })
    }

    /// The ports that the kernel hands to outgoing connections.
    pub fn ephemeral_ports() -> (u16, u16) {
        let range =
            fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
        let mut ends = range.split_ascii_whitespace().filter_map(|end| end.parse().ok());
        ends.next().zip(ends.next()).unwrap_or((32768, 60999))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_listener_is_found_after_a_connection() {
        let table = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:1F90 0100007F:C350 01 00000000:00000000 00:00000000 00000000     0        0 11 1
   1: 0100007F:C350 0100007F:1F90 01 00000000:00000000 00:00000000 00000000     0        0 12 1
   2: 00000000:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 13 1
";
        assert_eq!(super::on_port(table.as_bytes(), 8080, super::TCP.1), [13]);
    }
}
