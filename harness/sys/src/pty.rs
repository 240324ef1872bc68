//! A pseudo-terminal's two ends.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{self, InputFlags, LocalFlags, SetArg, Termios};

use super::{find, platform};

/// How much [`Pty::write_apart`] types, and how much may be unread then. The kernel takes in and
/// echoes 4 KiB at once, and more only when the program reads.
pub const TYPED_AT_ONCE: usize = 1024;
const MAX_UNREAD: usize = 3000;
/// Controls that no terminal shows. There is far more of the filler than a terminal buffers.
const FILLER: u8 = 0x1e;
const FILLER_END: u8 = 0x1f;
const FILLER_LENGTH: usize = 64 << 10;
const FILLER_START: [u8; 32] = [FILLER; 32];
/// How much of it is passed over at once.
const FILLER_STRIDE: [u8; 1024] = [FILLER; 1024];

/// How many bytes were typed, their echo, and the program's output that was read on each side of it.
#[derive(Default)]
pub struct Typed {
    pub count: usize,
    pub before: Vec<u8>,
    pub echo: Vec<u8>,
    pub after: Vec<u8>,
}

/// Holding the program's end too keeps the kernel from dropping output when the program closes it.
pub struct Pty {
    master: File,
    slave: File,
    /// That end opened again, so that it blocks even if the program has changed its own.
    own_slave: File,
    at_first: libc::termios,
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
        let pty = Self { master, slave, own_slave, at_first };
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

    /// Types the first of `bytes`, if there is room, and reads their echo. Nothing else may read meanwhile.
    ///
    /// The echo and the program's output come in one stream. But Linux lets one write to a terminal
    /// finish before the next begins, and the echo does not wait for that. So this types in the middle
    /// of a long write of its own, in which all that is not filler is the echo.
    pub fn write_apart(&self, bytes: &[u8], limit: Duration) -> io::Result<Typed> {
        if self.unread()? > MAX_UNREAD {
            return Ok(Typed::default());
        }
        let (mut slave, deadline) = (self.own_slave.try_clone()?, Instant::now() + limit);
        let mut filler = vec![FILLER; FILLER_LENGTH];
        filler.push(FILLER_END);
        std::thread::Builder::new().spawn(move || slave.write_all(&filler))?;
        let (before, mut rest) = self.read_up_to(&FILLER_START, Vec::new(), deadline)?;
        let is_between_characters =
            |end: &usize| bytes.get(*end).is_none_or(|it| it & 0xc0 != 0x80);
        let end = (TYPED_AT_ONCE - 3..TYPED_AT_ONCE).find(is_between_characters);
        let count = self.write(&bytes[..end.unwrap_or(TYPED_AT_ONCE).min(bytes.len())]);
        let during;
        (during, rest) = self.read_up_to(&[FILLER_END], rest, deadline)?;
        let (mut typed, mut during) =
            (Typed { count: count?, before, after: rest, echo: Vec::new() }, &during[..]);
        while let Some((&byte, later)) = during.split_first() {
            typed.echo.extend((byte != FILLER).then_some(byte));
            let rest = during.strip_prefix(&FILLER_STRIDE).or(during.strip_prefix(&FILLER_START));
            during = rest.unwrap_or(later);
        }
        // Elsewhere two writes can mix, and output must not be lost.
        if !cfg!(target_os = "linux") && typed.echo.len() > 3 * typed.count {
            typed.before.append(&mut typed.echo);
        }
        Ok(typed)
    }

    /// Adds to `read` until that has `mark`, and returns what is before and after it.
    fn read_up_to(
        &self,
        mark: &[u8],
        mut read: Vec<u8>,
        deadline: Instant,
    ) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let (mut searched, mut chunk) = (0, [0; 4096]);
        loop {
            if let Some(at) = find(&read[searched..], mark) {
                let after = read.split_off(searched + at + mark.len());
                read.truncate(searched + at);
                return Ok((read, after));
            } else if Instant::now() > deadline {
                return Err(io::Error::other("its output is stopped, or one write does not end"));
            }
            searched = read.len().saturating_sub(mark.len());
            let _ = poll(&mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)], 100_u8);
            match (&self.master).read(&mut chunk) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                count => read.extend_from_slice(&chunk[..count?]),
            }
        }
    }

    pub fn line_discipline(&self) -> LineDiscipline {
        line_discipline(&self.master).unwrap_or_default()
    }

    pub fn settings(&self) -> io::Result<Settings> {
        let (now, old) = (libc::termios::from(termios::tcgetattr(&self.master)?), &self.at_first);
        let mut others = Vec::new();
        let fields =
            [(now.c_iflag, old.c_iflag), (now.c_oflag, old.c_oflag), (now.c_lflag, old.c_lflag)];
        for (field, flag, name) in FLAGS {
            let (now, old) = fields[field];
            if (now ^ old) & flag != 0 {
                others.push(format!("{}{name}", if now & flag == 0 { "-" } else { "" }));
            }
        }
        for (index, name, _) in KEYS {
            if now.c_cc[index] != old.c_cc[index] {
                others.push(format!("{name} {:#04x}", now.c_cc[index]));
            }
        }
        // The program's descriptors are copies of this one.
        let status = fcntl(&self.slave, FcntlArg::F_GETFL).unwrap_or(0);
        Ok(Settings {
            is_raw: now.c_lflag & libc::ICANON == 0,
            has_no_echo: now.c_lflag & libc::ECHO == 0,
            is_non_blocking: status & libc::O_NONBLOCK != 0,
            others,
        })
    }
}

/// The flags that a person would miss: of input (0), of output (1) and local ones (2).
const FLAGS: [(usize, libc::tcflag_t, &str); 14] = [
    (0, libc::ICRNL, "icrnl"),
    (0, libc::IGNCR, "igncr"),
    (0, libc::INLCR, "inlcr"),
    (0, libc::ISTRIP, "istrip"),
    (0, libc::IUTF8, "iutf8"),
    (0, libc::IXON, "ixon"),
    (1, libc::OCRNL, "ocrnl"),
    (1, libc::ONLCR, "onlcr"),
    (1, libc::OPOST, "opost"),
    (2, libc::ECHOCTL, "echoctl"),
    (2, libc::ECHOE, "echoe"),
    (2, libc::IEXTEN, "iexten"),
    (2, libc::ISIG, "isig"),
    (2, libc::TOSTOP, "tostop"),
];

/// The special keys, by `stty`'s names.
const KEYS: [(usize, &str, Editing); 12] = [
    (libc::VEOL, "eol", Editing::EndsLine),
    (libc::VEOF, "eof", Editing::EndsLine),
    (libc::VREPRINT, "rprnt", Editing::Nothing),
    (libc::VLNEXT, "lnext", Editing::Quotes),
    (libc::VWERASE, "werase", Editing::ErasesWord),
    (libc::VKILL, "kill", Editing::EndsLine),
    (libc::VERASE, "erase", Editing::ErasesCharacter),
    (libc::VSUSP, "susp", Editing::EndsLine),
    (libc::VQUIT, "quit", Editing::EndsLine),
    (libc::VINTR, "intr", Editing::EndsLine),
    (libc::VSTOP, "stop", Editing::Nothing),
    (libc::VSTART, "start", Editing::Nothing),
];

/// How a terminal's settings differ from a new one's.
#[derive(Clone, Default)]
pub struct Settings {
    pub is_raw: bool,
    pub has_no_echo: bool,
    pub is_non_blocking: bool,
    /// As arguments of `stty`.
    pub others: Vec<String>,
}

/// What the kernel does with typed bytes.
#[derive(Default)]
pub struct LineDiscipline {
    pub echoes: bool,
    /// For each byte, if it collects lines.
    pub editing: Option<[Editing; 256]>,
}

/// What a byte does to the line that the kernel is collecting.
#[derive(Clone, Copy)]
pub enum Editing {
    Adds,
    /// The line goes to the program, or is thrown away.
    EndsLine,
    ErasesCharacter,
    ErasesWord,
    /// The next byte is added, whatever it is.
    Quotes,
    Nothing,
}

pub fn line_discipline(terminal: impl AsFd) -> Option<LineDiscipline> {
    let settings = termios::tcgetattr(terminal.as_fd()).ok()?;
    Some(LineDiscipline {
        echoes: settings.local_flags.contains(LocalFlags::ECHO),
        editing: settings.local_flags.contains(LocalFlags::ICANON).then(|| editing(&settings)),
    })
}

fn editing(settings: &Termios) -> [Editing; 256] {
    let (input, local) = (settings.input_flags, settings.local_flags);
    let mut all = [Editing::Adds; 256];
    if !input.contains(InputFlags::INLCR) {
        all[usize::from(b'\n')] = Editing::EndsLine;
    }
    if input.contains(InputFlags::IGNCR) {
        all[usize::from(b'\r')] = Editing::Nothing;
    } else if input.contains(InputFlags::ICRNL) {
        all[usize::from(b'\r')] = Editing::EndsLine;
    }
    for (index, _, editing) in KEYS {
        let is_signal = matches!(index, libc::VINTR | libc::VQUIT | libc::VSUSP);
        let is_special = match index {
            libc::VSTART | libc::VSTOP => input.contains(InputFlags::IXON),
            libc::VLNEXT | libc::VWERASE | libc::VREPRINT => local.contains(LocalFlags::IEXTEN),
            _ => !is_signal || local.contains(LocalFlags::ISIG),
        };
        let key = settings.control_chars[index];
        if is_special && key != libc::_POSIX_VDISABLE {
            let keeps_line = is_signal && local.contains(LocalFlags::NOFLSH);
            all[usize::from(key)] = if keeps_line { Editing::Nothing } else { editing };
        }
    }
    all
}

/// Makes this process a session's leader, with `terminal` as its controlling terminal. It makes
/// only system calls, so a child may use it before it executes.
pub(super) fn take_terminal(terminal: RawFd) -> bool {
    // SAFETY: neither takes a pointer.
    unsafe { libc::setsid() >= 0 && libc::ioctl(terminal, libc::TIOCSCTTY as _, 0) == 0 }
}
