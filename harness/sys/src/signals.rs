//! A warden's signal handling: a pipe that wakes its loop, and a flag that means "sweep".

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static WAKE: AtomicI32 = AtomicI32::new(-1);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static PARENT_ONLY: AtomicBool = AtomicBool::new(false);

extern "C" fn note(signal: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = Errno::last_raw();
    // SAFETY: the kernel passes a valid `siginfo_t`, and `getppid` is async-signal-safe.
    let from_parent = unsafe { (*info).si_pid() == libc::getppid() };
    if signal != libc::SIGCHLD && (from_parent || !PARENT_ONLY.load(SeqCst)) {
        INTERRUPTED.store(true, SeqCst);
    }
    // SAFETY: `write` is async-signal-safe and reads one byte of a static. A full pipe is awake already.
    unsafe { libc::write(WAKE.load(SeqCst), b"!".as_ptr().cast(), 1) };
    Errno::set_raw(errno);
}

/// Readable after SIGCHLD, SIGTERM or SIGINT. A process has at most one.
#[derive(Debug)]
pub struct Signals {
    read: UnixStream,
    write: UnixStream,
}

impl Signals {
    /// Installs the handlers and blocks every other signal, since a program may signal its parent,
    /// as some do to say that they are ready. With `parent_only`, no one else can interrupt us.
    pub fn install(parent_only: bool) -> io::Result<Self> {
        PARENT_ONLY.store(parent_only, SeqCst);
        let (read, write) = UnixStream::pair()?;
        read.set_nonblocking(true)?;
        write.set_nonblocking(true)?;
        WAKE.store(write.as_raw_fd(), SeqCst);
        let noted =
            SigAction::new(SigHandler::SigAction(note), SaFlags::SA_RESTART, SigSet::empty());
        let mut blocked = SigSet::all();
        for signal in [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT] {
            // SAFETY: `note` touches only atomics and makes only async-signal-safe calls.
            unsafe { sigaction(signal, &noted) }?;
            blocked.remove(signal);
        }
        blocked.thread_set_mask()?;
        Ok(Self { read, write })
    }

    /// Forgets the wake-ups so far. Call it before looking at what they were about.
    pub fn clear(&self) {
        while matches!((&self.read).read(&mut [0; 256]), Ok(256)) {}
    }

    /// Puts off the handler for SIGCHLD, or lets it run again. It costs more than a tracee's stop.
    pub fn hold_back_children(&self, is_held: bool) {
        let set = SigSet::from(Signal::SIGCHLD);
        let _ = if is_held { set.thread_block() } else { set.thread_unblock() };
    }

    /// Makes it readable, as a signal would.
    pub fn wake(&self) {
        let _ = (&self.write).write(b"!");
    }

    /// Whether SIGTERM or SIGINT has ever arrived from someone who may send it.
    pub fn interrupted(&self) -> bool {
        INTERRUPTED.load(SeqCst)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.read.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        WAKE.store(-1, SeqCst);
    }
}

/// Gives every standard signal its default action, and unblocks them all.
pub(crate) fn reset_signals() {
    for signal in 1..32 {
        // SAFETY: the default action runs no code of ours. SIGKILL and SIGSTOP refuse, harmlessly.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let _ = SigSet::empty().thread_set_mask();
}
