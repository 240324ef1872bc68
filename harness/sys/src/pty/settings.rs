//! What a program has changed in the kernel's part of its terminal.

use std::io;
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::termios;

use super::Pty;
use super::discipline::KEYS;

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

/// How a terminal's settings differ from a new one's.
#[derive(Clone, Default)]
pub struct Settings {
    pub is_raw: bool,
    pub has_no_echo: bool,
    pub is_non_blocking: bool,
    pub is_output_stopped: bool,
    /// As arguments of `stty`.
    pub others: Vec<String>,
}

impl Pty {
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
        let mut size = libc::winsize { ws_col: 0, ws_row: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: TIOCGWINSZ writes one `winsize` through the pointer.
        Errno::result(unsafe {
            libc::ioctl(self.master.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size)
        })?;
        if (size.ws_col, size.ws_row) != self.size.get() {
            others.push(format!("rows {} cols {}", size.ws_row, size.ws_col));
        }
        // The program's descriptors are copies of this one.
        let status = fcntl(&self.slave, FcntlArg::F_GETFL).unwrap_or(0);
        Ok(Settings {
            is_raw: now.c_lflag & libc::ICANON == 0,
            has_no_echo: now.c_lflag & libc::ECHO == 0,
            is_non_blocking: status & libc::O_NONBLOCK != 0,
            is_output_stopped: self.is_output_stopped(),
            others,
        })
    }
}
