//! Stand-ins for what only a partition needs. The portable back end makes none.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Instant;

use crate::sys::{HeldSocket, InetSocket, MeterReading, OwnCall, SocketTable};

pub(crate) fn tcp_socket(_local: SocketAddr, _remote: Option<SocketAddr>) -> Option<InetSocket> {
    None
}

pub(crate) fn remember_own_calls() {}

pub(crate) fn has_called(_call: &OwnCall, _since: u64) -> bool {
    false
}

impl SocketTable {
    pub(crate) fn read() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn read_tcp() -> io::Result<Vec<InetSocket>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl HeldSocket {
    pub(crate) fn protocol(self) -> Option<String> {
        None
    }
}

pub(crate) enum Closings {}

impl Closings {
    pub(crate) fn open() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }

    pub(crate) fn follow(&self, _ports: &HashSet<u16>) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn take(&self) -> io::Result<Vec<InetSocket>> {
        match *self {}
    }

    pub(crate) fn catch_up(&self, _until: Instant) -> io::Result<Vec<InetSocket>> {
        match *self {}
    }
}

pub(crate) enum Meter {}

impl Meter {
    pub(crate) fn of_udp(_socket: HeldSocket) -> Option<Self> {
        None
    }

    pub(crate) fn of_unix(_socket: HeldSocket, _name: &Path) -> Option<Self> {
        None
    }

    pub(crate) fn read(&self) -> Option<MeterReading> {
        match *self {}
    }
}
