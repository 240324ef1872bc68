//! What tells one process, and the file that it runs, from every other.

use std::fs;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::time::{ClockId, clock_gettime};

use super::stat::{boot_seconds, from_ticks};
use super::table::in_any_thread;
use super::user::look_into;
use crate::{Backend, FileId, Id, Pid};

/// A descriptor for exactly this process, which becomes readable when it exits.
pub fn pidfd(id: Id) -> Option<OwnedFd> {
    // Checked after opening: if the row matches now, the descriptor is that process for good.
    open_pidfd(id.pid).filter(|_| Backend::get() == Backend::Exact && id.row().is_some())
}

pub(crate) fn open_pidfd(pid: Pid) -> Option<OwnedFd> {
    // SAFETY: `pidfd_open` takes no pointers.
    let fd = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) }).ok()?;
    // SAFETY: the result is a new descriptor that nothing else owns.
    Some(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// Tells which of many processes have exited, at a cost that does not grow with their number.
pub struct ExitQueue(Epoll);

impl ExitQueue {
    pub fn new() -> Option<Self> {
        Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).ok().map(Self)
    }

    /// Has the exit behind a [`pidfd`] show as `key`, once. False if that cannot be done.
    pub fn add(&self, pidfd: &OwnedFd, key: usize) -> bool {
        let event = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, key as u64);
        self.0.add(pidfd, event).is_ok()
    }

    /// The keys of all that have exited since the last call.
    pub fn take(&self) -> Vec<usize> {
        let (mut keys, mut events) = (Vec::new(), [EpollEvent::empty(); 16]);
        while let Ok(count @ 1..) = self.0.wait(&mut events, PollTimeout::ZERO) {
            keys.extend(events[..count].iter().map(|event| event.data() as usize));
        }
        keys
    }
}

/// The path, and the device and inode, of the file that `pid` runs, if it lets us see them.
pub fn executable(pid: Pid) -> Option<(PathBuf, FileId)> {
    in_any_thread(pid, |thread| {
        let link = format!("/proc/{thread}/exe");
        let look = || Ok((FileId::of(&fs::metadata(&link)?), fs::read_link(&link)?));
        look_into(thread, look).ok().map(|(file, path)| (path, file))
    })
}

/// Tells our process table from the machine's others, in which the same PIDs are other processes.
#[inline]
pub fn table_id() -> u64 {
    FileId::at("/proc/self/ns/pid").map_or(0, |namespace| namespace.inode)
}

/// What start times count from.
pub fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

/// When `process` started, as `ps` has it: from the time of the boot, which is in whole seconds.
pub fn listed_start_time(process: Id) -> SystemTime {
    static BOOT: LazyLock<SystemTime> = LazyLock::new(|| {
        boot_seconds().map_or_else(boot_time, |seconds| UNIX_EPOCH + Duration::from_secs(seconds))
    });
    *BOOT + from_ticks(process.start)
}

/// When `process` started, by the wall clock. It is early by up to one tick, and never the same twice.
pub fn start_time(process: Id) -> SystemTime {
    boot_time() + from_ticks(process.start)
}

fn boot_time() -> SystemTime {
    SystemTime::now()
        - clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).unwrap_or_default()
}
