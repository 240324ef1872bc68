//! Stand-ins for what only a partition needs. The portable back end makes none.

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Instant;

use crate::{HeldSocket, InetSocket, MeterReading, OwnCall, SocketTable};

pub fn tcp_socket(_local: SocketAddr, _remote: Option<SocketAddr>) -> Option<InetSocket> {
    None
}

pub fn remember_own_calls() {}

pub fn has_called(_call: &OwnCall, _since: u64) -> bool {
    false
}

impl SocketTable {
    pub fn read() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn read_unix() -> io::Result<Vec<crate::UnixSocket>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn read_tcp() -> io::Result<Vec<InetSocket>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl HeldSocket {
    pub fn protocol(self) -> Option<String> {
        None
    }
}

pub enum Closings {}

impl Closings {
    pub fn open() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }

    pub fn follow(&self, _ports: &[u16]) -> io::Result<()> {
        match *self {}
    }

    pub fn take(&self) -> io::Result<Vec<InetSocket>> {
        match *self {}
    }

    pub fn catch_up(&self, _until: Instant) -> io::Result<Vec<InetSocket>> {
        match *self {}
    }
}

pub enum Meter {}

impl Meter {
    pub fn of_udp(_socket: HeldSocket) -> Option<Self> {
        None
    }

    pub fn of_unix(_socket: HeldSocket, _name: &Path) -> Option<Self> {
        None
    }

    pub fn read(&self) -> Option<MeterReading> {
        match *self {}
    }
}
