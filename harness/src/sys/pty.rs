//! A pseudo-terminal's two ends.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{self, InputFlags, LocalFlags, SetArg};

use super::platform;

/// Holding the program's end too keeps the kernel from dropping output when the program closes it.
pub(crate) struct Pty {
    master: File,
    slave: File,
}

impl Pty {
    /// Neither end is inherited by a child that another thread forks meanwhile.
    pub(crate) fn open(size: (u16, u16)) -> io::Result<Self> {
        let master = nix::pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
        nix::pty::grantpt(&master)?;
        nix::pty::unlockpt(&master)?;
        let path = platform::ptsname_r(&master)?;
        let slave =
            File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path)?;
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut settings = termios::tcgetattr(&slave)?;
        settings.input_flags |= InputFlags::IUTF8;
        termios::tcsetattr(&slave, SetArg::TCSANOW, &settings)?;
        let pty = Self { master: OwnedFd::from(master).into(), slave };
        pty.resize(size)?;
        Ok(pty)
    }

    /// Where the program's output is read. It never blocks.
    pub(crate) fn master(&self) -> io::Result<OwnedFd> {
        Ok(self.master.try_clone()?.into())
    }

    pub(crate) fn slave(&self) -> io::Result<OwnedFd> {
        Ok(self.slave.try_clone()?.into())
    }

    /// The kernel sends SIGWINCH to the foreground job.
    pub(crate) fn resize(&self, (ws_col, ws_row): (u16, u16)) -> io::Result<()> {
        let size = libc::winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: TIOCSWINSZ reads one `winsize` through the pointer.
        Errno::result(unsafe { libc::ioctl(self.master.as_raw_fd(), libc::TIOCSWINSZ, &size) })?;
        Ok(())
    }

    /// Types as much as there is room for, which may be nothing. A program that was waiting for it
    /// is awake when this returns.
    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let written = match (&self.master).write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(0),
            written => written?,
        };
        // Linux hands the bytes over in the background. Asking for input waits until it has.
        let _ = poll(&mut [PollFd::new(self.slave.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO);
        Ok(written)
    }

    /// Whether the kernel echoes what is typed, and the longest line that it takes, if it edits lines.
    pub(crate) fn line_discipline(&self) -> (bool, Option<usize>) {
        let flags =
            termios::tcgetattr(&self.master).map_or(LocalFlags::empty(), |it| it.local_flags);
        (
            flags.contains(LocalFlags::ECHO),
            flags.contains(LocalFlags::ICANON).then_some(platform::LONGEST_LINE),
        )
    }
}

/// Makes this process a session's leader, with `terminal` as its controlling terminal. It makes
/// only system calls, so a child may use it before it executes.
pub(super) fn take_terminal(terminal: RawFd) -> bool {
    // SAFETY: neither takes a pointer.
    unsafe { libc::setsid() >= 0 && libc::ioctl(terminal, libc::TIOCSCTTY as _, 0) == 0 }
}
