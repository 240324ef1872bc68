//! Stands in for `raw` where there are no private networks.

use std::io;
use std::net::IpAddr;
use std::os::fd::{BorrowedFd, OwnedFd};

use super::{Instruction, Received};

pub fn open(_is_ipv6: bool, _protocol: u8) -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn enlarge_buffer(_socket: BorrowedFd<'_>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn drops(_socket: BorrowedFd<'_>) -> io::Result<u32> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn receive(_socket: BorrowedFd<'_>, _buffer: &mut [u8]) -> io::Result<Received> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn send(_socket: BorrowedFd<'_>, _bytes: &[u8], _from: IpAddr, _to: IpAddr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn filter(_socket: BorrowedFd<'_>, _program: &[Instruction]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
