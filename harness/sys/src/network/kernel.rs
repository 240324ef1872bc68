//! The calls for private networks that only Linux has.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::sched::{self, CloneFlags};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockProtocol, SockType};

/// Moves this thread into a new, empty network.
pub(super) fn leave_network() -> io::Result<()> {
    Ok(sched::unshare(CloneFlags::CLONE_NEWNET)?)
}

/// Moves this thread into a namespace of any kind.
pub(super) fn join(namespace: BorrowedFd<'_>) -> io::Result<()> {
    Ok(sched::setns(namespace, CloneFlags::empty())?)
}

/// Gives this process, and those that it starts, a hostname of their own, and files that agree with
/// that and with their network.
pub(super) fn take_hostname(name: &str) -> io::Result<()> {
    sched::unshare(CloneFlags::CLONE_NEWUTS)?;
    nix::unistd::sethostname(name)?;
    crate::platform::show_host()
}

pub(super) fn routing_socket() -> io::Result<OwnedFd> {
    let (family, protocol) = (AddressFamily::Netlink, SockProtocol::NetlinkRoute);
    Ok(socket::socket(family, SockType::Raw, SockFlag::SOCK_CLOEXEC, protocol)?)
}
