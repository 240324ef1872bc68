//! Starts a program without copying the warden, as `posix_spawn` does.
//!
//! `posix_spawn` cannot ask for a parent-death signal, and `std` would fall back to a full fork.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, RawFd};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow};

use super::user::{become_user, forgo_raising_limits};
use crate::intercept::Filter;
use crate::{
    Limits, Pid, Spawn, User, die_with_parent, exit_now, limits_refused, reset_signals,
    take_terminal,
};

/// What the child reads, and where it leaves its error. It shares our memory until it executes.
struct Child<'a> {
    path: CString,
    dir: CString,
    arguments: *const *const c_char,
    env: *const *const c_char,
    streams: [RawFd; 3],
    takes_terminal: bool,
    closes_stdout: bool,
    user: Option<User>,
    limits: Limits,
    are_limits_refused: bool,
    filter: Option<&'a Filter>,
    is_filter_refused: bool,
    parent: Pid,
    errno: c_int,
}

/// Gives the program default signal handling and its own group, and ties its life to ours.
pub fn spawn(spawn: Spawn) -> io::Result<Pid> {
    let c_string = |text: &OsStr| CString::new(text.as_encoded_bytes());
    let arguments =
        spawn.arguments.iter().map(|word| c_string(word)).collect::<Result<Vec<_>, _>>()?;
    let env = spawn.env.iter().map(|(name, value)| {
        CString::new([name.as_encoded_bytes(), value.as_encoded_bytes()].join(&b'='))
    });
    let env = env.collect::<Result<Vec<_>, _>>()?;
    let pointers = |all: &[CString]| {
        all.iter().map(|one| one.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>()
    };
    let (argument_pointers, env_pointers) = (pointers(&arguments), pointers(&env));
    let filter = || Filter::new(spawn.is_observed, spawn.is_on_clock);
    let filter = (spawn.is_observed || spawn.is_on_clock).then(filter).transpose()?;
    let mut child = Child {
        path: c_string(&spawn.path)?,
        dir: c_string(&spawn.dir)?,
        arguments: argument_pointers.as_ptr(),
        env: env_pointers.as_ptr(),
        streams: spawn.streams.each_ref().map(AsRawFd::as_raw_fd),
        takes_terminal: spawn.takes_terminal,
        closes_stdout: spawn.closes_stdout,
        user: spawn.user,
        limits: spawn.limits,
        are_limits_refused: false,
        filter: filter.as_ref(),
        is_filter_refused: false,
        parent: std::process::id() as Pid,
        errno: 0,
    };
    let mut stack = Vec::<u128>::with_capacity(4096);
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    // No handler of ours may run in the child, whose memory is ours.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the stack is aligned and unused, and `CLONE_VFORK` suspends our only thread until the
    // child has finished with it and with `child`.
    let pid =
        Errno::result(unsafe { libc::clone(execute, top.cast(), flags, (&raw mut child).cast()) });
    mask.thread_set_mask()?;
    if child.user.is_some() {
        // The child's change of user has marked the memory that it shared with us.
        let _ = nix::sys::prctl::set_dumpable(true);
    }
    match (pid?, child.errno) {
        (pid, 0) => Ok(pid),
        (pid, errno) => {
            let _ = nix::sys::wait::waitpid(nix::unistd::Pid::from_raw(pid), None);
            let error = io::Error::from_raw_os_error(errno);
            if child.are_limits_refused {
                return Err(limits_refused(&error));
            } else if child.is_filter_refused {
                let why =
                    format!("observing it needs a seccomp filter, which is refused here: {error}");
                return Err(io::Error::other(why));
            }
            Err(error)
        }
    }
}

extern "C" fn execute(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes its `Child`, and is suspended while we use it.
    let child = unsafe { &mut *child.cast::<Child>() };
    // SAFETY: the strings and lists are terminated, and live in the suspended parent. The streams
    // are above 2, since a warden's own standard streams stay open.
    unsafe {
        let redirected =
            (0..3).all(|stream| libc::dup2(child.streams[stream], stream as RawFd) >= 0);
        if child.closes_stdout {
            libc::close(1);
        }
        let leads =
            || if child.takes_terminal { take_terminal(2) } else { libc::setpgid(0, 0) == 0 };
        let has_moved = || libc::chdir(child.dir.as_ptr()) == 0;
        let mut is_limited = || {
            let is_set =
                child.limits.is_empty() || (child.limits.impose() && forgo_raising_limits());
            child.are_limits_refused = !is_set;
            is_set
        };
        if redirected
            && leads()
            && has_moved()
            && is_limited()
            && child.user.is_none_or(become_user)
        {
            // Only now, since a change of user clears it.
            die_with_parent(child.parent);
            reset_signals();
            child.is_filter_refused = child.filter.is_some_and(|filter| !filter.install());
            if !child.is_filter_refused {
                libc::execve(child.path.as_ptr(), child.arguments, child.env);
            }
        }
    }
    child.errno = Errno::last_raw();
    exit_now(127)
}
