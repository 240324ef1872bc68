//! Telling a program's text from the kernel's echo of what the test has typed.
//!
//! tmux shows both alike. But the echo is one copy of the typed text, after what was there before.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;

use harness_base::text::tidy;
use harness_base::{Error, Result, secret};
use harness_core::terminal::{TypedLine, password};
use harness_sys::{self as sys, LineDiscipline};

/// How many of a pane's latest inputs are remembered. That is more lines than its history holds.
const MAX_INPUTS: usize = 4096;
/// More lines than this in one call are a document, even with the echo off.
const MAX_PASSWORDS: usize = 4;

#[derive(Default)]
pub(super) struct Echoes {
    inputs: Vec<Input>,
    /// The unfinished line that the kernel is collecting.
    typed: TypedLine,
    /// The same as text, for a password.
    line: String,
}

struct Input {
    /// The length of the pane's text at the time, and its last line.
    offset: usize,
    prompt: String,
    typed: String,
}

impl Echoes {
    /// Notes what is about to be typed into `terminal`, or refuses what the kernel would cut.
    /// `before` is the terminal's text, with its history. Returns whether a password is being read.
    pub(super) fn add(&mut self, terminal: &str, before: &str, keys: &str) -> Result<bool, Error> {
        let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
        let terminal = File::options().read(true).custom_flags(flags).open(terminal).ok();
        // In doubt, it echoes.
        let discipline = terminal.and_then(sys::line_discipline);
        let discipline = discipline.unwrap_or(LineDiscipline { echoes: true, editing: None });
        self.typed.add(&discipline, keys.as_bytes())?;
        let lines = edited(&self.line, keys);
        let mut lines: Vec<&str> = lines.split(['\r', '\n', '\x03', '\x04', '\x15']).collect();
        self.line = discipline.editing.and(lines.pop()).unwrap_or_default().into();
        let before = tidy(before);
        let prompt = before.rsplit('\n').next().unwrap_or_default();
        if discipline.echoes {
            self.inputs.drain(..self.inputs.len().saturating_sub(MAX_INPUTS));
            self.inputs.push(Input {
                offset: before.len(),
                prompt: prompt.into(),
                typed: edited("", keys),
            });
        } else if discipline.editing.is_some() && lines.len() <= MAX_PASSWORDS {
            lines.into_iter().for_each(secret::notice_password);
        }
        Ok((discipline.editing.is_some() && !discipline.echoes) || password::is_asked_by(prompt))
    }

    /// Whether `text` is somewhere in `lines` where it does not end in an echo. `has_scrolled` says
    /// that the oldest lines may be gone.
    pub(super) fn is_answer(&self, text: &str, lines: &str, has_scrolled: bool) -> bool {
        let (text, lines) = (tidy(text), tidy(lines));
        let mut is_echo = vec![false; lines.len()];
        for input in &self.inputs {
            for echo in input.find(&lines, has_scrolled, &is_echo) {
                is_echo[echo].fill(true);
            }
        }
        text.is_empty() || lines.match_indices(&text).any(|(at, _)| !is_echo[at + text.len() - 1])
    }
}

impl Input {
    /// Where its echo is. `is_echo` has those of earlier inputs.
    fn find(&self, lines: &str, has_scrolled: bool, is_echo: &[bool]) -> Vec<Range<usize>> {
        let is_intact = lines.get(..self.offset).is_some_and(|it| it.ends_with(&self.prompt));
        let mut from = if is_intact && !has_scrolled { self.offset } else { 0 };
        let mut found = Vec::new();
        for piece in self.typed.split(char::is_control).map(str::trim).filter(|it| !it.is_empty()) {
            // Once the screen has been redrawn, only a copy behind the old prompt can be the echo.
            let is_anywhere = is_intact || has_scrolled || !found.is_empty();
            let may_be_it = |&at: &usize| {
                !is_echo[at] && (is_anywhere || lines[..at].trim_end().ends_with(&self.prompt))
            };
            let whole = lines[from..].match_indices(piece).map(|(at, _)| from + at).find(may_be_it);
            let Some(at) = whole else {
                // It may be on its way, or a later key may have erased its end.
                let rest = lines[from..].trim_start();
                let same = rest.bytes().zip(piece.bytes()).take_while(|(a, b)| a == b).count();
                let at = lines.len() - rest.len();
                found.extend((from > 0 || self.offset == 0).then_some(at..at + same));
                break;
            };
            from = at + piece.len();
            found.push(at..from);
        }
        found
    }
}

/// `line` once `keys` have been typed, of which a backspace erases.
fn edited(line: &str, keys: &str) -> String {
    let mut line = line.to_owned();
    for key in keys.chars() {
        if key == '\x7f' { _ = line.pop() } else { line.push(key) }
    }
    line
}
