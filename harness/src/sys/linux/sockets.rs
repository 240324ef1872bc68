//! Who listens where, who is at the other end of a socket, and machine-wide leases.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt};
use procfs::process::{FDTarget, Process};

use crate::sys::{Backend, Pid, Proc};

/// The sockets that a set of processes hold. Looking makes no connection that a server could see.
#[derive(Debug)]
pub(crate) struct Listeners {
    holders: HashMap<u64, Pid>,
}

impl Listeners {
    /// `None` where the back end cannot tell whose a socket is.
    pub(crate) fn of(members: &[Proc]) -> Option<Self> {
        if Backend::get() == Backend::Portable {
            return None;
        }
        let mut holders = HashMap::new();
        for pid in members.iter().map(|member| member.id.pid) {
            let Ok(fds) = Process::new(pid).and_then(|process| process.fd()) else { continue };
            for fd in fds.flatten() {
                if let FDTarget::Socket(inode) = fd.target {
                    holders.insert(inode, pid);
                }
            }
        }
        Some(Self { holders })
    }

    /// Whether one of them listens on this TCP port.
    pub(crate) fn has_port(&self, port: u16) -> bool {
        !self.holders.is_empty() && any_listener(port, |inode| self.holders.contains_key(&inode))
    }

    /// Whether any process at all listens on this TCP port.
    pub(crate) fn anyone_has_port(port: u16) -> bool {
        any_listener(port, |_| true)
    }

    /// Whether one of them listens on the Unix socket that is now at `path`.
    pub(crate) fn has_socket(&self, path: &Path) -> bool {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let Some(wanted) = identity(path) else { return false };
        let table = fs::read("/proc/net/unix").unwrap_or_default();
        table.split(|&byte| byte == b'\n').filter_map(parse_listener).any(|(inode, bound)| {
            // The table has the path as it was given, perhaps relative to the holder's directory.
            let resolve = |pid| Path::new(&format!("/proc/{pid}/cwd")).join(bound);
            self.holders.get(&inode).is_some_and(|pid| identity(&resolve(pid)) == Some(wanted))
        })
    }
}

fn any_listener(port: u16, counts: impl Fn(u64) -> bool) -> bool {
    let suffix = format!(":{port:04X}");
    ["/proc/net/tcp", "/proc/net/tcp6"].iter().flat_map(File::open).any(|table| {
        // Listeners come first. Reading on would walk every connection on the machine.
        for row in BufReader::new(table).lines().map_while(Result::ok).skip(1) {
            let fields: Vec<&str> = row.split_ascii_whitespace().take(10).collect();
            let [_, local, _, "0A", _, _, _, _, _, inode] = fields[..] else { break };
            if local.ends_with(&suffix) && inode.parse().is_ok_and(&counts) {
                return true;
            }
        }
        false
    })
}

fn parse_listener(row: &[u8]) -> Option<(u64, &OsStr)> {
    let mut fields = row.splitn(7, |&byte| byte == b' ');
    (fields.nth(3)? == b"00010000").then_some(())?;
    let mut rest = fields.nth(2)?.trim_ascii_start().splitn(2, |&byte| byte == b' ');
    let inode = str::from_utf8(rest.next()?).ok()?.parse().ok()?;
    Some((inode, OsStr::from_bytes(rest.next()?)))
}

/// The process at the other end of a Unix socket, as the kernel recorded it.
pub(crate) fn peer_pid(socket: &impl AsFd) -> io::Result<Pid> {
    Ok(socket::getsockopt(socket, sockopt::PeerCredentials)?.pid())
}

/// A claim on a port number that every user's tests respect, and that ends with its process.
///
/// It is an abstract socket, which leaves no file and is as wide as the network namespace.
#[derive(Debug)]
pub(crate) struct Lease {
    _socket: OwnedFd,
}

impl Lease {
    /// Fails with `AddrInUse` while another holds the lease.
    pub(crate) fn take(port: u16) -> io::Result<Self> {
        let fd =
            socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
        let name = UnixAddr::new_abstract(format!("harness-port-{port}").as_bytes())?;
        socket::bind(fd.as_raw_fd(), &name)?;
        Ok(Self { _socket: fd })
    }

    /// The ports that the kernel hands to outgoing connections.
    pub(crate) fn ephemeral_ports() -> (u16, u16) {
        let range =
            fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
        let mut ends = range.split_ascii_whitespace().filter_map(|end| end.parse().ok());
        ends.next().zip(ends.next()).unwrap_or((32768, 60999))
    }
}
