//! How the kernel edits and echoes what is typed.

use std::os::fd::AsFd;

use nix::sys::termios::{self, InputFlags, LocalFlags, Termios};

/// The special keys, by `stty`'s names.
pub(super) const KEYS: [(usize, &str, Editing); 12] = [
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
