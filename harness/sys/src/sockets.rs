//! What the kernel says about sockets.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::Duration;

use super::Pid;

/// A TCP or UDP socket.
#[derive(Clone, Copy, Debug)]
pub struct InetSocket {
    /// It has none before it is accepted, or after its process has closed it.
    pub inode: Option<u64>,
    pub local: SocketAddr,
    /// `None` unless it is connected.
    pub remote: Option<SocketAddr>,
    /// For how long no data has passed. A [`SocketTable`] leaves this at zero.
    pub idle: Duration,
    /// How many bytes it has sent, each counted once. That too is zero in a table, and before Linux 4.19.
    pub sent: u64,
}

#[derive(Debug)]
pub struct UnixSocket {
    pub inode: u64,
    /// The inode of the socket that it is connected to.
    pub peer: Option<u64>,
    /// As it was bound. An abstract name begins with a zero byte.
    pub name: Option<PathBuf>,
    /// Anyone can connect or send to it.
    pub is_open: bool,
}

/// The sockets of our own network. It is not read in one instant.
#[derive(Debug, Default)]
pub struct SocketTable {
    pub tcp: Vec<InetSocket>,
    pub udp: Vec<InetSocket>,
    pub unix: Vec<UnixSocket>,
    /// How the names of the protocols begin that it covers, or by which no two programs talk.
    pub protocols: Vec<&'static str>,
}

/// A socket as one process holds it.
#[derive(Clone, Copy, Debug)]
pub struct HeldSocket {
    pub inode: u64,
    pub pid: Pid,
    /// A thread of that process which has not exited.
    pub thread: Pid,
    pub fd: RawFd,
}

/// What a socket shows of its use. It has the default before the first, and changes with each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MeterReading {
    pub mark: i128,
    /// A datagram has come, which will change the mark when it is read.
    pub has_unread: bool,
}

/// Something that this very process has done with a socket.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OwnCall {
    /// It has connected the socket with this inode.
    Socket(u64),
    /// It has connected from the first port to the second.
    Tcp(u16, u16),
    /// It has connected or sent to this port.
    Udp(u16),
    /// The same for a Unix socket, by its file's name.
    Unix(OsString),
}
