//! Stands in for `kernel` where there are no private networks.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

fn refuse<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "a private network needs Linux"))
}

pub(super) fn leave_network() -> io::Result<()> {
    refuse()
}

pub(super) fn join(_namespace: BorrowedFd<'_>) -> io::Result<()> {
    refuse()
}

pub(super) fn take_hostname(_name: &str) -> io::Result<()> {
    refuse()
}

pub(super) fn routing_socket() -> io::Result<OwnedFd> {
    refuse()
}
