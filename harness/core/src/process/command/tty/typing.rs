//! Typing into a terminal, with the kernel's echo kept apart from the program's output.

use std::io;
use std::time::Duration;

use harness_base::{Caller, Error, FAST, Result, lock, poll_until, scaled, secret, text};
use harness_sys::{self as sys, LONGEST_LINE, Typed};

use super::line::TypedLine;
use super::{CursorLine, Tty, password};
use crate::process::command::Launch;
use crate::process::command::output::state::OutputState;

const CTRL_C: u8 = 0x03;
pub(crate) const CTRL_D: u8 = 0x04;
const CTRL_Q: u8 = 0x11;
const CTRL_S: u8 = 0x13;
const CTRL_BACKSLASH: u8 = 0x1c;

/// How long a program's write may keep the terminal from taking a key.
const ECHO_LIMIT: Duration = Duration::from_secs(10);
/// How many lines of one text can be passwords. More are data.
const MAX_PASSWORDS: usize = 4;

/// Gives the bytes to type once their turn has come, since a program can change what a key sends.
pub(crate) type Stroke = Box<dyn FnOnce() -> Result<Vec<u8>, Error> + Send>;

/// What the keys so far mean for the next.
#[derive(Default)]
pub(crate) struct Keyboard {
    line: TypedLine,
    /// The unfinished line of a password.
    password: String,
    /// Ctrl-S has stopped all output, the echo too.
    has_stopped_output: bool,
}

impl Launch {
    /// Types each of the `strokes` once the program has dealt with all that came before.
    ///
    /// Many programs print a prompt first, and only then turn off the echo, discard what was typed
    /// ahead, or hand the terminal to a job. A person is never quick enough to get in between.
    pub(crate) async fn type_in(
        &self,
        strokes: Vec<Stroke>,
        mut step: String,
        caller: Caller,
    ) -> Result<(), Error> {
        let mut began = None;
        let typing = async {
            let _keyboard = self.stdin.lock().await;
            for stroke in strokes {
                let is_quiet = self.until_written().await;
                began.get_or_insert_with(sys::now);
                // A program that has exited has turned its modes off, which is not the cause.
                self.with_terminal(|_| Ok(()))?;
                let bytes = stroke()?;
                if self.prepare_for(&bytes)? && password::is_text(&String::from_utf8_lossy(&bytes))
                {
                    password::hide(&mut step);
                }
                let mut rest = &bytes[..];
                while !rest.is_empty() {
                    let write = || {
                        let written = self.with_terminal(|output| output.type_some(rest, is_quiet));
                        written?.map(|count| Some(count).filter(|count| *count > 0))
                    };
                    rest = &rest[poll_until!(FAST, write().transpose()).await?..];
                }
            }
            Ok(())
        };
        let what = format!("{} to read what was typed", self.label());
        let typed = self.command.scenario.bounded(&what, caller, typing).await.unwrap_or_else(Err);
        self.report_output();
        typed.map_err(|failure| self.explain(failure).at(caller))?;
        self.step(step, began.unwrap_or_else(sys::now));
        Ok(())
    }

    /// Returns whether the program is reading a password.
    fn prepare_for(&self, typed: &[u8]) -> Result<bool, Error> {
        let (discipline, mut line, cursor) = self.with_terminal(|output| {
            let tty = output.terminal()?;
            let cursor = lock(&tty.emulator).cursor_line();
            Ok((tty.pty()?.line_discipline(), tty.keyboard.line.clone(), cursor))
        })?;
        let reads_lines = discipline.editing.is_some();
        // A program that reads single keys has the echo off anyway, so there it takes a prompt.
        let is_password =
            (reads_lines && !discipline.echoes) || password::is_asked_by(cursor.before_cursor());
        line.add(&discipline, typed)?;
        self.command.scenario.note_action();
        let mut state = self.state();
        state.exits.input_closed |= typed.contains(&CTRL_D);
        for (key, signal) in [(CTRL_C, libc::SIGINT), (CTRL_BACKSLASH, libc::SIGQUIT)] {
            if typed.contains(&key) {
                state.exits.note_sent(signal);
            }
        }
        let unechoed = state.output.tty.as_mut().filter(|_| !discipline.echoes);
        let passwords = unechoed
            .map(|tty| tty.note_unechoed(typed, (!reads_lines).then_some(&cursor), is_password));
        drop(state);
        passwords.iter().flatten().for_each(|password| secret::notice_password(password));
        Ok(is_password)
    }
}

impl Tty {
    /// Types what the test has not asked for as text, as far as there is room.
    pub(super) fn press(&mut self, bytes: &[u8]) {
        let Some(pty) = &self.pty else { return };
        let discipline = pty.line_discipline();
        let count = pty.write(bytes).unwrap_or(0);
        let _ = self.keyboard.line.add(&discipline, &bytes[..count]);
    }

    /// Returns the passwords in what is about to be typed with the echo off. `edited` is the cursor's
    /// line, if the program reads single keys.
    fn note_unechoed(
        &mut self,
        typed: &[u8],
        edited: Option<&CursorLine>,
        is_asked: bool,
    ) -> Vec<String> {
        let typed = String::from_utf8_lossy(typed);
        // Such as the marks around pasted text.
        let typed: String = text::text_pieces(&typed).filter(|it| !it.1).map(|it| it.0).collect();
        if let Some(line) = edited {
            self.shown.iter_mut().for_each(|shown| shown.note_typed(line, &typed));
        }
        let (password, mut passwords) = (&mut self.keyboard.password, Vec::new());
        if !is_asked
            || typed.replace("\r\n", "\n").replace('\r', "\n").lines().count() > MAX_PASSWORDS
        {
            password.clear();
            return passwords;
        }
        for key in typed.chars() {
            match key {
                '\x7f' => drop(password.pop()),
                _ if key.is_control() => passwords.push(std::mem::take(password)),
                _ => password.push(key),
            }
        }
        // The rest of a text may be all of it. Single keys wait for the end of their line.
        passwords.extend((typed.len() > 1).then(|| password.clone()));
        passwords
    }
}

impl OutputState {
    /// Types the first of `bytes`, and returns how many there was room for, or refuses them.
    fn type_some(&mut self, bytes: &[u8], is_quiet: bool) -> io::Result<Result<usize, Error>> {
        let tty = self.terminal()?;
        let discipline = tty.pty()?.line_discipline();
        let room = LONGEST_LINE.saturating_sub(tty.pty()?.unread()?);
        let mut bytes = &bytes[..bytes.len().min(LONGEST_LINE)];
        // What waits beyond that room would be cut if the program went back to reading lines.
        if discipline.editing.is_none() && tty.keyboard.line.overflows_with(bytes) {
            bytes = &bytes[..bytes.len().min(room)];
        }
        if let Err(refusal) = tty.keyboard.line.clone().add(&discipline, bytes) {
            return Ok(Err(refusal));
        } else if bytes.is_empty() {
            return Ok(Ok(0));
        }
        let count = self.write_some(bytes, discipline.echoes, is_quiet)?;
        let line = &mut self.terminal()?.keyboard.line;
        if count > 0 {
            let _ = line.add(&discipline, &bytes[..count]);
            line.is_passed_on &= count <= room;
        }
        Ok(Ok(count))
    }

    /// `is_quiet` is for a program that is not writing: the end of a typed line then ends its
    /// prompt's line too.
    fn write_some(&mut self, bytes: &[u8], echoes: bool, is_quiet: bool) -> io::Result<usize> {
        let tty = self.terminal()?;
        if !echoes {
            return tty.pty()?.write(bytes);
        }
        let is_flow_key = |key: &&u8| [CTRL_S, CTRL_Q].contains(key);
        let flow_key = bytes.iter().take(sys::TYPED_AT_ONCE).rfind(is_flow_key);
        let was_stopped = tty.keyboard.has_stopped_output;
        tty.keyboard.has_stopped_output =
            flow_key.map_or(was_stopped && !bytes.contains(&CTRL_C), |key| *key == CTRL_S);
        // The key that wakes the program goes alone, so that its answer is not held up.
        let waking = usize::from(is_quiet && matches!(bytes.last(), Some(b'\r' | b'\n')));
        if was_stopped || flow_key.is_some() || bytes.len() == waking {
            return tty.pty()?.write(bytes);
        }
        let Typed { count, before, echo, after } =
            tty.pty()?.write_apart(&bytes[..bytes.len() - waking], scaled(ECHO_LIMIT))?;
        self.add_output(&before);
        self.add_echo(&echo, is_quiet);
        self.add_output(&after);
        Ok(count)
    }

    fn add_output(&mut self, output: &[u8]) {
        for read in output.chunks(4096) {
            self.add_to(self.stderr_stream(), read);
        }
        self.end_round();
    }

    fn add_echo(&mut self, echo: &[u8], keeps_line_feeds: bool) {
        // First, so that all before the echo is in the plain text.
        self.transcript();
        let index = self.stderr_stream();
        let stream = &mut self.streams[index];
        stream.arrivals.note(stream.tail.total());
        stream.push(echo);
        let feeds = echo.iter().filter(|&&byte| keeps_line_feeds && byte == b'\n').count();
        self.transcript.pass_over_echo(index, &stream.tail, feeds);
        self.tty.iter_mut().for_each(|tty| tty.show_echo(echo, &mut self.guard));
    }
}
