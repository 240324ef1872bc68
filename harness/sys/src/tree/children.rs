//! A warden's own children: what it starts, and how it signals and reaps them.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;

use nix::errno::Errno;

use super::Pid;
use crate::{Limits, User, platform};

/// Everything about a program that a warden is to start.
pub struct Spawn {
    pub path: OsString,
    /// The program's name, then its arguments.
    pub arguments: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub dir: OsString,
    pub streams: [OwnedFd; 3],
    /// Stderr is a terminal, which is to control a session that the program leads.
    pub takes_terminal: bool,
    pub closes_stdout: bool,
    pub user: Option<User>,
    pub limits: Limits,
    /// Its calls are to stop for a tracer, which is attached already.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub is_observed: bool,
    /// The same for the calls that have to do with time.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub is_on_clock: bool,
}

/// Signals a child that has not been reaped, whose PID therefore cannot have been reused.
pub fn kill_child(pid: Pid, signal: i32) {
    assert!(pid > 1, "{pid} is not the PID of a child");
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid, signal) };
}

/// Signals the process group that an unreaped child was started to lead.
pub fn kill_group(leader: Pid, signal: i32) {
    assert!(leader > 1, "{leader} is not the PID of a child");
    // SAFETY: `killpg` takes no pointers.
    unsafe { libc::killpg(leader, signal) };
}

/// Whether some process has this PID, even one that we may not inspect.
pub fn pid_exists(pid: Pid) -> bool {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), None) != Err(Errno::ESRCH)
}

pub fn lead_new_session() -> io::Result<()> {
    Ok(nix::unistd::setsid().map(drop)?)
}

/// One pending wait status; `Ok(None)` while children live, and an error once there are none.
pub fn reap_one() -> Result<Option<(Pid, i32)>, Errno> {
    let mut status = 0;
    // nix would lose the status of a child that a real-time signal killed.
    // SAFETY: `status` is a valid place for the result.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | platform::WAIT_ALL) };
    Errno::result(pid).map(|pid| (pid != 0).then_some((pid, status)))
}

/// Exits without running exit handlers.
pub fn exit_now(code: i32) -> ! {
    // SAFETY: `_exit` takes no pointers.
    unsafe { libc::_exit(code) }
}
