//! Forking, reaping and the process-wide state that may only change while there is one thread.

use std::ffi::{CString, OsString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicPtr, Ordering};

use nix::errno::Errno;
use nix::sys::stat::fstat;

use super::{Backend, BeforeMain, Marker, Pid, User, platform};

/// Forks, and returns the child's PID in the parent.
pub fn fork(_: BeforeMain) -> io::Result<Option<Pid>> {
    // SAFETY: there is one thread, so the child inherits no held lock.
    let pid = Errno::result(unsafe { libc::fork() })?;
    Ok((pid != 0).then_some(pid))
}

/// Sets variables of this process, and removes those that have no value.
///
/// `setenv` frees the list that another thread may be reading, as a plain `#[test]` can beside a
/// test that runs in the runner's process. This puts a new list in its place, and frees neither.
pub fn change_env(changes: impl IntoIterator<Item = (OsString, Option<OsString>)>) {
    // SAFETY: `environ` is an aligned pointer that lives as long as the program.
    let environ = unsafe { AtomicPtr::from_ptr(platform::environ()) };
    let (mut list, mut old) = (Vec::new(), environ.load(Ordering::Acquire));
    // SAFETY: a list that is not null ends with a null.
    while let Some(&entry) = unsafe { old.as_ref() }.filter(|entry| !entry.is_null()) {
        list.push(entry);
        old = old.wrapping_add(1);
    }
    for (name, value) in changes {
        let start = [name.as_encoded_bytes(), b"="].concat();
        // SAFETY: each entry is terminated, and no more of `start` is read than it has.
        list.retain(
            |&entry| unsafe { libc::strncmp(entry, start.as_ptr().cast(), start.len()) } != 0,
        );
        let entry =
            value.and_then(|it| CString::new([&start, it.as_encoded_bytes()].concat()).ok());
        list.extend(entry.map(CString::into_raw));
    }
    list.push(std::ptr::null_mut());
    environ.store(list.leak().as_mut_ptr(), Ordering::Release);
}

/// Removes a variable of this process.
pub fn remove_env(_: BeforeMain, name: &str) {
    // SAFETY: there is one thread.
    unsafe { std::env::remove_var(name) }
}

/// Keeps the descriptors that this process inherited from the programs that it starts.
///
/// The portable back end closes pipes and sockets. macOS cannot make those close-on-exec in one step,
/// so they may be another test's, which would wait for their end for as long as we live.
pub fn seal_inherited(_: BeforeMain) {
    let open = std::fs::read_dir(platform::OWN_DESCRIPTORS).into_iter().flatten().flatten();
    for fd in open.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok()) {
        if fd <= 2 || [Marker::TEST, Marker::COMMAND].contains(&fd) {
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

/// Points the standard stream numbered `stream` at `to`.
pub fn redirect(stream: RawFd, to: BorrowedFd<'_>) -> io::Result<()> {
    debug_assert!(stream <= 2);
    // SAFETY: no Rust value owns a standard stream's descriptor, and it stays open.
    Errno::result(unsafe { libc::dup2(to.as_raw_fd(), stream) })?;
    Ok(())
}

/// Leaves a copy of `fd` open as `number`, for every descendant to inherit.
pub(super) fn inherit_as(_: BeforeMain, number: RawFd, fd: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: before `main` only we have opened descriptors, and only a handful, so `number` is
    // free or inherited, and no Rust value owns it.
    Errno::result(unsafe { libc::dup2(fd.as_raw_fd(), number) })?;
    Ok(())
}

/// Everything about a program that a warden is to start.
pub struct Spawn {
    pub path: OsString,
    /// The program's name, then its arguments.
    pub arguments: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub dir: OsString,
    pub streams: [OwnedFd; 3],
    /// Stdout is a terminal, which is to control a session that the program leads.
    pub takes_terminal: bool,
    pub user: Option<User>,
    /// Its calls are to stop for a tracer, which is attached already.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub is_observed: bool,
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

pub fn lead_new_group() {
    let _ = nix::unistd::setpgid(nix::unistd::Pid::from_raw(0), nix::unistd::Pid::from_raw(0));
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
