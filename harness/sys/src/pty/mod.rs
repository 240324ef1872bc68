//! A pseudo-terminal's two ends.

mod discipline;
mod echo;
mod settings;

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{self, InputFlags, SetArg};

use super::platform;

pub use discipline::{Editing, LineDiscipline, line_discipline};
pub use echo::{TYPED_AT_ONCE, Typed};
pub use settings::Settings;

/// How long a write may hold the terminal without any of it arriving, in milliseconds.
const LONGEST_WRITE: u16 = 200;

/// Holding the program's end too keeps the kernel from dropping output when the program closes it.
pub struct Pty {
    master: File,
    slave: File,
    /// That end opened again, so that it blocks even if the program has changed its own.
    own_slave: File,
    at_first: libc::termios,
    /// The one that we gave it last.
    size: Cell<(u16, u16)>,
}

impl Pty {
    /// Neither end is inherited by a child that another thread forks meanwhile.
    pub fn open(size: (u16, u16)) -> io::Result<Self> {
        let master = nix::pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
        nix::pty::grantpt(&master)?;
        nix::pty::unlockpt(&master)?;
        let path = platform::ptsname_r(&master)?;
        let open =
            || File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(&path);
        let (slave, own_slave) = (open()?, open()?);
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut settings = termios::tcgetattr(&slave)?;
        settings.input_flags |= InputFlags::IUTF8;
        termios::tcsetattr(&slave, SetArg::TCSANOW, &settings)?;
        let (master, at_first) = (OwnedFd::from(master).into(), settings.into());
        let pty = Self { master, slave, own_slave, at_first, size: size.into() };
        pty.resize(size)?;
        Ok(pty)
    }

    /// Where the program's output is read. It never blocks.
    pub fn master(&self) -> io::Result<OwnedFd> {
        Ok(self.master.try_clone()?.into())
    }

    pub fn slave(&self) -> io::Result<OwnedFd> {
        Ok(self.slave.try_clone()?.into())
    }

    /// The kernel sends SIGWINCH to the foreground job.
    pub fn resize(&self, (ws_col, ws_row): (u16, u16)) -> io::Result<()> {
        let size = libc::winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: TIOCSWINSZ reads one `winsize` through the pointer.
        Errno::result(unsafe { libc::ioctl(self.master.as_raw_fd(), libc::TIOCSWINSZ, &size) })?;
        self.size.set((ws_col, ws_row));
        Ok(())
    }

    /// Types as much as there is room for, which may be nothing. A program that was waiting for it
    /// is awake when this returns.
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let written = match (&self.master).write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(0),
            written => written?,
        };
        // Linux hands the bytes over in the background. Asking for input waits until it has.
        let _ = poll(&mut [PollFd::new(self.slave.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO);
        Ok(written)
    }

    /// How many typed bytes the program could read now.
    pub fn unread(&self) -> io::Result<usize> {
        let mut unread: libc::c_int = 0;
        // SAFETY: FIONREAD writes one `int` through the pointer.
        Errno::result(unsafe {
            libc::ioctl(self.slave.as_raw_fd(), libc::FIONREAD, &raw mut unread)
        })?;
        Ok(unread as usize)
    }

    /// Returns once what has been typed has reached the program, which the kernel sees to when asked for input.
    pub fn deliver_input(&self) {
        crate::is_readable(std::os::fd::AsFd::as_fd(&self.slave));
    }

    /// Whether Ctrl-S or `tcflow` has stopped the output. Nothing else may read meanwhile.
    ///
    /// Otherwise either the program's end has room, or ours has something to read.
    pub fn is_output_stopped(&self) -> bool {
        let room = PollFd::new(self.slave.as_fd(), PollFlags::POLLOUT);
        let output = PollFd::new(self.master.as_fd(), PollFlags::POLLIN);
        poll(&mut [room, output], LONGEST_WRITE) == Ok(0)
    }

    pub fn line_discipline(&self) -> LineDiscipline {
        line_discipline(&self.master).unwrap_or_default()
    }
}

/// Makes this process a session's leader, with `terminal` as its controlling terminal. It makes
/// only system calls, so a child may use it before it executes.
pub(super) fn take_terminal(terminal: RawFd) -> bool {
    // SAFETY: neither takes a pointer.
    unsafe { libc::setsid() >= 0 && libc::ioctl(terminal, libc::TIOCSCTTY as _, 0) == 0 }
}
