//! Signals that a program ignores. They wake a tracee all the same, and a call such as `epoll_wait` would
//! fail for that with EINTR. So it is begun again.

use std::fs;

use crate::Pid;
use crate::intercept::arch;
use crate::platform::labelled;

/// `ERESTARTNOHAND`: the kernel begins the call again, unless a handler runs, which makes it EINTR.
const AGAIN_UNLESS_HANDLED: i64 = -514;
const IGNORED_BY_DEFAULT: u64 =
    bit(libc::SIGCHLD) | bit(libc::SIGCONT) | bit(libc::SIGURG) | bit(libc::SIGWINCH);

pub(super) const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// A thread's sets of signals.
pub(super) struct Signals(Vec<u8>);

impl Signals {
    pub(super) fn of(thread: Pid) -> Self {
        Self(fs::read(format!("/proc/{thread}/status")).unwrap_or_default())
    }

    fn set(&self, label: &str) -> u64 {
        labelled(&self.0, label, 16).unwrap_or(0)
    }

    pub(super) fn handled(&self) -> u64 {
        self.set("\nSigCgt:")
    }

    pub(super) fn ignored(&self) -> u64 {
        self.set("\nSigIgn:") | IGNORED_BY_DEFAULT & !self.handled()
    }

    /// For the thread itself, and for its process.
    pub(super) fn pending(&self) -> [u64; 2] {
        [self.set("\nSigPnd:"), self.set("\nShdPnd:")]
    }

    /// Whether one is pending that it ignores.
    pub(super) fn has_idle_one(&self) -> bool {
        let [own, shared] = self.pending();
        (own | shared) & self.ignored() != 0
    }
}

/// Whether the call that a stopped thread is leaving has failed with EINTR.
pub(super) fn has_failed(thread: Pid) -> bool {
    arch::result(thread).is_ok_and(|result| result == (-libc::EINTR).into())
}

pub(super) fn begin_again(thread: Pid) {
    let _ = arch::set_result(thread, AGAIN_UNLESS_HANDLED);
}
