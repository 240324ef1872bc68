//! Forking, reaping and the process-wide state that may only change while there is one thread.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};

use nix::errno::Errno;

use super::{Pid, platform};

/// Forks, and returns the child's PID in the parent. Only a warden or a nursery calls this.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: both run before `main` and start no thread, so the child inherits no held lock.
    let pid = Errno::result(unsafe { libc::fork() })?;
    Ok((pid != 0).then_some(pid))
}

/// Sets a variable of this process, before `main` or in a process that runs a single test.
pub(crate) fn set_env(name: &str, value: impl AsRef<OsStr>) {
    // SAFETY: callers run before the test has begun, when no other thread reads the environment.
    unsafe { std::env::set_var(name, value) }
}

/// Removes a variable of this process, before `main`.
pub(crate) fn remove_env(name: &str) {
    // SAFETY: before `main` there is one thread.
    unsafe { std::env::remove_var(name) }
}

/// Points the standard stream numbered `stream` at `to`.
pub(crate) fn redirect(stream: RawFd, to: BorrowedFd<'_>) -> io::Result<()> {
    debug_assert!(stream <= 2);
    // SAFETY: no Rust value owns a standard stream's descriptor, and it stays open.
    Errno::result(unsafe { libc::dup2(to.as_raw_fd(), stream) })?;
    Ok(())
}

/// Leaves a copy of `fd` open as `number`, for every descendant to inherit.
pub(crate) fn inherit_as(number: RawFd, fd: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: a warden has a handful of descriptors, so `number` is free or an inherited marker,
    // which no Rust value owns.
    Errno::result(unsafe { libc::dup2(fd.as_raw_fd(), number) })?;
    Ok(())
}

/// Everything about a program that a warden is to start.
pub(crate) struct Spawn {
    pub(crate) path: OsString,
    /// The program's name, then its arguments.
    pub(crate) arguments: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) dir: OsString,
    pub(crate) streams: [OwnedFd; 3],
}

/// Signals a child that has not been reaped, whose PID therefore cannot have been reused.
pub(crate) fn kill_child(pid: Pid, signal: i32) {
    assert!(pid > 1, "{pid} is not the PID of a child");
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid, signal) };
}

/// Signals the process group that an unreaped child was started to lead.
pub(crate) fn kill_group(leader: Pid, signal: i32) {
    assert!(leader > 1, "{leader} is not the PID of a child");
    // SAFETY: `killpg` takes no pointers.
    unsafe { libc::killpg(leader, signal) };
}

/// One pending wait status; `Ok(None)` while children live, and an error once there are none.
pub(crate) fn reap_one() -> Result<Option<(Pid, i32)>, Errno> {
    let mut status = 0;
    // nix would lose the status of a child that a real-time signal killed.
    // SAFETY: `status` is a valid place for the result.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | platform::WAIT_ALL) };
    Errno::result(pid).map(|pid| (pid != 0).then_some((pid, status)))
}

/// Exits without running exit handlers.
pub(crate) fn exit_now(code: i32) -> ! {
    // SAFETY: `_exit` takes no pointers.
    unsafe { libc::_exit(code) }
}
