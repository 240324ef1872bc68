//! A network namespace. Each thread is in one, and a socket stays in the one where it was made.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use super::kernel;
use crate::FileId;

/// A network, which lasts for as long as this, or a thread or a socket in it.
#[derive(Debug)]
pub struct NetNamespace {
    file: File,
    id: FileId,
}

/// Takes its thread back to a network when it is dropped.
struct WayBack(NetNamespace);

impl Drop for WayBack {
    fn drop(&mut self) {
        kernel::join(self.0.as_fd()).expect("a thread can return to the network that it left");
    }
}

impl NetNamespace {
    /// The one that this thread is in.
    pub fn current() -> io::Result<Self> {
        Self::from_open(File::open("/proc/thread-self/ns/net")?)
    }

    pub fn from_open(file: File) -> io::Result<Self> {
        Ok(Self { id: FileId::of(&file.metadata()?), file })
    }

    pub fn id(&self) -> FileId {
        self.id
    }

    /// A new one, which has only a loopback device that is down.
    pub fn create() -> io::Result<Self> {
        let home = Self::current()?;
        kernel::leave_network()?;
        let _way_back = WayBack(home);
        Self::current()
    }

    /// Does `work` with this thread in the network. A thread that it starts stays there.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        let _way_back = self.visit()?;
        Ok(work())
    }

    fn visit(&self) -> io::Result<WayBack> {
        let home = Self::current()?;
        self.join()?;
        Ok(WayBack(home))
    }

    /// Moves this thread into the network for good.
    pub fn join(&self) -> io::Result<()> {
        kernel::join(self.as_fd())
    }
}

impl AsFd for NetNamespace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Moves this process, which has one thread, into the network that is open at `network` in `/proc`.
pub fn move_to_host(network: &Path, hostname: &str) -> io::Result<()> {
    kernel::join(File::open(network)?.as_fd())?;
    kernel::take_hostname(hostname)
}

/// Sets an option of this thread's network, such as `ipv4/ip_forward`.
pub fn set_network_option(name: &str, value: &str) -> io::Result<()> {
    let written = fs::write(format!("/proc/sys/net/{name}"), value);
    written.map_err(|error| io::Error::new(error.kind(), format!("net/{name}: {error}")))
}
