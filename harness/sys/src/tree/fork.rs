//! Forking, and the process-wide state that may only change while there is one thread.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use nix::errno::Errno;
use nix::sys::stat::fstat;

use super::{Backend, BeforeMain, Level, Pid};
use crate::platform;

/// Forks, and returns the child's PID in the parent.
pub(super) fn fork(_: BeforeMain) -> io::Result<Option<Pid>> {
    // SAFETY: there is one thread, so the child inherits no held lock.
    let pid = Errno::result(unsafe { libc::fork() })?;
    Ok((pid != 0).then_some(pid))
}

/// Removes a variable of this process.
pub(super) fn remove_env(_: BeforeMain, name: &str) {
    // SAFETY: there is one thread.
    unsafe { std::env::remove_var(name) }
}

/// Keeps the descriptors that this process inherited from the programs that it starts.
///
/// The portable back end closes pipes and sockets. macOS cannot make those close-on-exec in one step,
/// so they may be another test's, which would wait for their end for as long as we live.
pub(super) fn seal_inherited(_: BeforeMain) {
    let open = std::fs::read_dir(platform::OWN_DESCRIPTORS).into_iter().flatten().flatten();
    for fd in open.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok()) {
        if fd <= 2 || [Level::Test.marker(), Level::Command.marker()].contains(&fd) {
            continue;
        }
        // SAFETY: it has just been listed, and there is no other thread of ours to close it.
        let kind = fstat(unsafe { BorrowedFd::borrow_raw(fd) }).map(|it| it.st_mode & libc::S_IFMT);
        if Backend::get() == Backend::Portable && matches!(kind, Ok(libc::S_IFIFO | libc::S_IFSOCK))
        {
            // SAFETY: it is inherited, so no Rust value owns it.
            unsafe { libc::close(fd) };
        } else {
            // SAFETY: this takes no pointers, and leaves the descriptor open.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

/// Leaves a copy of `fd` open as `number`, for every descendant to inherit.
pub(super) fn inherit_as(_: BeforeMain, number: RawFd, fd: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: before `main` only we have opened descriptors, and only a handful, so `number` is
    // free or inherited, and no Rust value owns it.
    Errno::result(unsafe { libc::dup2(fd.as_raw_fd(), number) })?;
    Ok(())
}

pub(super) fn lead_new_group() {
    let _ = nix::unistd::setpgid(nix::unistd::Pid::from_raw(0), nix::unistd::Pid::from_raw(0));
}
