//! Passing signals on to a pipe, and dying by one.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

static PIPE: AtomicI32 = AtomicI32::new(-1);

extern "C" fn forward(signal: libc::c_int) {
    let (errno, byte) = (Errno::last_raw(), signal as u8);
    // SAFETY: `write` is async-signal-safe, and reads one byte that lives until it returns.
    unsafe { libc::write(PIPE.load(SeqCst), (&raw const byte).cast(), 1) };
    Errno::set_raw(errno);
}

/// From now on, `signal` only writes its number to `pipe`, which must stay open.
pub fn forward_signal(signal: i32, pipe: BorrowedFd<'_>) -> io::Result<()> {
    let signal = Signal::try_from(signal)?;
    fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    PIPE.store(pipe.as_raw_fd(), SeqCst);
    let action = SigAction::new(SigHandler::Handler(forward), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: `forward` touches only an atomic and makes one async-signal-safe call.
    unsafe { sigaction(signal, &action) }?;
    Ok(SigSet::from(signal).thread_unblock()?)
}

/// Gives `signal` its default action.
pub fn default_action(signal: i32) {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Dies by `signal`, with no core file; or by SIGKILL, if `signal` does not end a process.
pub fn die_by(signal: i32) -> ! {
    let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `none` outlives the call, and the default action runs no code of ours.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &none);
        libc::signal(signal, libc::SIG_DFL);
    }
    if let Ok(signal) = Signal::try_from(signal) {
        let _ = SigSet::from(signal).thread_unblock();
        let _ = raise(signal);
    }
    let _ = raise(Signal::SIGKILL);
    super::exit_now(128 + signal)
}
