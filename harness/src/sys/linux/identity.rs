//! What tells one process, and the file that it runs, from every other.

use std::fs;
use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::sys::{Backend, Id, Pid};

/// A descriptor for exactly this process, which becomes readable when it exits.
pub(crate) fn pidfd(id: Id) -> Option<OwnedFd> {
    if Backend::get() == Backend::Portable {
        return None;
    }
    // SAFETY: `pidfd_open` takes no pointers.
    let fd = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, id.pid, 0) }).ok()?;
    // SAFETY: the result is a new descriptor that nothing else owns.
    let fd = unsafe { OwnedFd::from_raw_fd(fd as RawFd) };
    // Checked after opening: if the row matches now, the descriptor is that process for good.
    id.row().map(|_| fd)
}

/// Whether the process behind a [`pidfd`] has exited.
pub(crate) fn has_exited(pidfd: &OwnedFd) -> bool {
    let mut fds = [PollFd::new(pidfd.as_fd(), PollFlags::POLLIN)];
    loop {
        match poll(&mut fds, PollTimeout::ZERO) {
            Err(Errno::EINTR) => {}
            ready => return ready == Ok(1),
        }
    }
}

/// The path, and the device and inode, of the file that `pid` runs, if it lets us see them.
pub(crate) fn executable(pid: Pid) -> Option<(PathBuf, (u64, u64))> {
    let link = format!("/proc/{pid}/exe");
    let file = fs::metadata(&link).ok()?;
    Some((fs::read_link(&link).ok()?, (file.dev(), file.ino())))
}

/// What start times count from.
pub(crate) fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}
