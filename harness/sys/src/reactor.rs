//! Registers descriptors with the current tokio runtime.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::Channel;

/// A type that holds one descriptor open, unchanged, for as long as it lives.
pub trait OwnsOneFd: AsRawFd {}

impl OwnsOneFd for OwnedFd {}
impl OwnsOneFd for Channel {}
impl OwnsOneFd for std::net::TcpListener {}
impl OwnsOneFd for std::net::UdpSocket {}
impl OwnsOneFd for std::os::unix::net::UnixListener {}

/// Lets async code wait until `source` can be read.
pub fn readable<T: OwnsOneFd>(source: T) -> io::Result<AsyncFd<T>> {
    // SAFETY: `OwnsOneFd` is the guarantee that registering asks for.
    Ok(unsafe { AsyncFd::register_with_interest(source, Interest::READABLE) }?)
}
