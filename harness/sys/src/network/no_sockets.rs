//! Stands in for what looks at packets and sockets, where there are no private networks.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

use super::{Frame, OwnSocket, TapSpec, TcpProgress};

pub enum Tap {}

impl Tap {
    pub fn open(_spec: &TapSpec) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn take(&mut self) -> Option<Frame> {
        match *self {}
    }

    pub fn send(&self, _device: u32, _bytes: &[u8]) -> io::Result<()> {
        match *self {}
    }

    pub fn take_overflow(&self) -> io::Result<u32> {
        match *self {}
    }
}

impl AsFd for Tap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }
}

pub fn own_sockets() -> Vec<OwnSocket> {
    Vec::new()
}

pub fn report_own_sends(_listener: Option<fn(OwnSocket)>) {}

pub fn tcp_progress(_local: SocketAddr, _remote: SocketAddr) -> Option<TcpProgress> {
    None
}

pub fn calls_made() -> u64 {
    0
}
