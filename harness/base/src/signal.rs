//! The signals that a test can send.

use std::fmt;

/// A signal, by name, since the numbers differ between platforms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Signal {
    /// `SIGHUP`.
    Hup,
    /// `SIGINT`, as Ctrl-C sends.
    Int,
    /// `SIGQUIT`.
    Quit,
    /// `SIGABRT`.
    Abort,
    /// `SIGKILL`, which cannot be handled.
    Kill,
    /// `SIGUSR1`.
    Usr1,
    /// `SIGUSR2`.
    Usr2,
    /// `SIGPIPE`.
    Pipe,
    /// `SIGALRM`.
    Alarm,
    /// `SIGTERM`.
    Term,
    /// `SIGSTOP`, which pauses a process and cannot be handled.
    Stop,
    /// `SIGTSTP`, as Ctrl-Z sends.
    Tstp,
    /// `SIGCONT`, which resumes a paused process.
    Cont,
    /// `SIGWINCH`.
    Winch,
}

impl Signal {
    /// The number on this platform, as `ExitStatusExt::signal` reports it.
    pub fn number(self) -> i32 {
        match self {
            Self::Hup => libc::SIGHUP,
            Self::Int => libc::SIGINT,
            Self::Quit => libc::SIGQUIT,
            Self::Abort => libc::SIGABRT,
            Self::Kill => libc::SIGKILL,
            Self::Usr1 => libc::SIGUSR1,
            Self::Usr2 => libc::SIGUSR2,
            Self::Pipe => libc::SIGPIPE,
            Self::Alarm => libc::SIGALRM,
            Self::Term => libc::SIGTERM,
            Self::Stop => libc::SIGSTOP,
            Self::Tstp => libc::SIGTSTP,
            Self::Cont => libc::SIGCONT,
            Self::Winch => libc::SIGWINCH,
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::text::signal(self.number()))
    }
}
