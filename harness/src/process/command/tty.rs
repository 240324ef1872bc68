//! The terminal of one start: showing its output, answering its queries, and typing into it.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, Weak};

use super::plain::{EndlessSequence, for_parser};
use super::{Command, Launch, Process};
use crate::base::{At, Caller, Error, FAST, Result, lock, poll_until, text};
use crate::sys::{self, Pty};

const CTRL_C: u8 = 0x03;
const CTRL_D: u8 = 0x04;
const CTRL_BACKSLASH: u8 = 0x1c;

/// Turns a program's output into a screen.
pub(crate) trait Emulator: Send {
    /// Returns what a terminal would answer.
    fn feed(&mut self, output: &[u8]) -> Vec<u8>;

    fn resize(&mut self, size: (u16, u16));

    /// The scrollback and the screen. A line that was wrapped is whole.
    fn all_text(&self) -> String;

    /// The same for the screen alone, with the sequences that colour it.
    fn coloured(&self) -> String;

    fn columns(&self) -> u16;
}

#[derive(Clone)]
pub(super) struct TerminalSpec {
    pub(super) size: (u16, u16),
    /// Weak, since the evidence keeps every command to the end.
    emulator: Weak<Mutex<dyn Emulator>>,
}

pub(super) struct Tty {
    /// `None` once the tree is empty.
    pty: Option<Pty>,
    emulator: Arc<Mutex<dyn Emulator>>,
    endless: EndlessSequence,
    /// The coloured screen and all the text from before the teardown, which the program may answer by clearing.
    frozen: Option<[String; 2]>,
}

impl Command {
    /// Has it started in a terminal of this many columns and rows, which `emulator` shows.
    pub(crate) fn in_terminal(
        mut self,
        size: (u16, u16),
        emulator: &Arc<Mutex<dyn Emulator>>,
    ) -> Self {
        self.terminal = Some(TerminalSpec { size, emulator: Arc::downgrade(emulator) });
        self
    }
}

impl Tty {
    /// With our end, and the program's.
    pub(super) fn open(spec: &TerminalSpec) -> io::Result<(Self, (OwnedFd, OwnedFd))> {
        let emulator = spec.emulator.upgrade().ok_or(io::ErrorKind::NotConnected)?;
        let pty = Pty::open(spec.size)?;
        let ends = (pty.master()?, pty.slave()?);
        Ok((
            Self { pty: Some(pty), emulator, endless: EndlessSequence::default(), frozen: None },
            ends,
        ))
    }

    pub(super) fn close(&mut self) {
        self.pty = None;
    }

    pub(super) fn show(&mut self, output: &[u8]) {
        let mut emulator = lock(&self.emulator);
        let answer = for_parser(output).map(|part| emulator.feed(part)).concat();
        emulator.feed(self.endless.after(output));
        // A program that reads none of its input loses the answers for which there is no room.
        if !answer.is_empty() {
            let _ = self.write(&answer);
        }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.pty.as_ref().ok_or(io::ErrorKind::NotConnected)?.write(bytes)
    }

    pub(super) fn press_ctrl_d(&self) {
        let _ = self.write(&[CTRL_D]);
    }

    pub(super) fn freeze(&mut self) {
        self.frozen = Some([self.coloured(), self.all_text()]);
    }

    pub(super) fn screen(&self) -> String {
        text::tidy(&text::without_colour(&self.coloured()))
    }

    pub(super) fn coloured(&self) -> String {
        self.frozen.as_ref().map_or_else(|| lock(&self.emulator).coloured(), |it| it[0].clone())
    }

    pub(super) fn columns(&self) -> u16 {
        lock(&self.emulator).columns()
    }

    pub(super) fn all_text(&self) -> String {
        self.frozen.as_ref().map_or_else(|| lock(&self.emulator).all_text(), |it| it[1].clone())
    }
}

impl Launch {
    /// The screen for a report; nothing without a terminal.
    pub(super) fn screen_note(&self) -> String {
        self.state().tty.as_ref().map(|tty| text::end_of_screen(&tty.screen())).unwrap_or_default()
    }

    /// Types each of the `strokes` once the program has dealt with all that came before.
    ///
    /// Many programs print a prompt first, and only then turn off the echo, discard what was typed
    /// ahead, or hand the terminal to a job. A person is never quick enough to get in between.
    pub(super) async fn type_in(
        &self,
        strokes: impl IntoIterator<Item = impl FnOnce() -> Vec<u8>>,
        step: String,
        caller: Caller,
    ) -> Result<(), Error> {
        let mut began = None;
        let typing = async {
            let _keyboard = self.stdin.lock().await;
            for stroke in strokes {
                self.until_written().await;
                began.get_or_insert_with(sys::now);
                let bytes = stroke();
                self.prepare_for(&bytes)?;
                let mut rest = &bytes[..];
                while !rest.is_empty() {
                    let write = || {
                        self.with_pty(|pty| pty.write(rest)).map(|it| Some(it).filter(|it| *it > 0))
                    };
                    rest = &rest[poll_until!(FAST, write().transpose()).await?..];
                }
            }
            Ok(())
        };
        let what = format!("{} to read what was typed", self.label());
        let typed = self.command.scenario.bounded(&what, caller, typing).await.flatten();
        typed.map_err(|failure| self.explain(failure).at(caller))?;
        self.step(step, began.unwrap_or_else(sys::now));
        Ok(())
    }

    fn prepare_for(&self, typed: &[u8]) -> Result<(), Error> {
        let (echoes, longest_line) = self.with_pty(|pty| Ok(pty.line_discipline()))?;
        let is_too_long = |longest: &usize| {
            typed.len() > *longest
                && typed.split(|byte| b"\r\n".contains(byte)).any(|line| line.len() > *longest)
        };
        if let Some(longest) = longest_line.filter(is_too_long) {
            let why = format!(
                "while a program reads whole lines, the kernel cuts each at {longest} bytes"
            );
            return Err(Error::refused("that line is too long to be typed").note("why", why));
        }
        self.command.scenario.note_action();
        let mut state = self.state();
        let echo = if echoes { String::from_utf8_lossy(typed) } else { "".into() };
        state.transcript().plain[0].leave_out_echo(&echo);
        state.exits.input_closed |= typed.contains(&CTRL_D);
        for (key, signal) in [(CTRL_C, libc::SIGINT), (CTRL_BACKSLASH, libc::SIGQUIT)] {
            if typed.contains(&key) {
                state.exits.note_sent(signal);
            }
        }
        Ok(())
    }

    /// It is an error if the program has exited.
    fn with_pty<T>(&self, work: impl FnOnce(&Pty) -> io::Result<T>) -> Result<T, Error> {
        let done = {
            let state = self.state();
            state
                .tty
                .as_ref()
                .and_then(|tty| tty.pty.as_ref())
                .filter(|_| state.exit.is_none())
                .map(work)
        };
        let done = done.ok_or_else(|| self.exit_failure(", before the test used its terminal"))?;
        done.map_err(|error| Error::internal(format!("cannot use a terminal: {error}")))
    }

    fn step(&self, step: String, began: u64) {
        if self.command.scenario.probing().is_none() {
            self.log(&step, |event| event.dated(began));
            self.entry.step(step);
        }
    }
}

/// What a terminal's handle needs of its start.
#[derive(Clone)]
pub(crate) struct Attachment(Arc<Launch>);

impl Process {
    pub(crate) fn terminal(&self) -> Attachment {
        Attachment(self.launch())
    }
}

impl Attachment {
    pub(crate) async fn type_in(
        self,
        strokes: impl IntoIterator<Item = impl FnOnce() -> Vec<u8>>,
        step: String,
        caller: Caller,
    ) -> Result<(), Error> {
        self.0.type_in(strokes, step, caller).await
    }

    pub(crate) async fn resize(self, size: (u16, u16), caller: Caller) -> Result<(), Error> {
        // It may be about to install its handler, and what it has drawn is for the old size.
        self.0.until_written().await;
        let began = sys::now();
        self.0.command.scenario.note_action();
        self.0.state().tty.iter().for_each(|tty| lock(&tty.emulator).resize(size));
        self.0.with_pty(|pty| pty.resize(size)).map_err(|it| self.0.explain(it)).at(caller)?;
        self.0.step(format!("resize {}x{}", size.0, size.1), began);
        Ok(())
    }

    /// Lets the program finish what it is drawing, such as its answer to the last key.
    pub(crate) async fn until_drawn(&self) {
        self.0.until_written().await;
    }

    /// Repeats `check` after any output, until it finds something. `what` completes "the program to".
    ///
    /// What it finds may be half drawn, so it is asked again once the program is at rest.
    pub(crate) async fn until_screen<T>(
        self,
        what: &str,
        mut check: impl FnMut() -> Option<T>,
        caller: Caller,
    ) -> Result<T, Error> {
        let launch = &self.0;
        let repeat = async {
            loop {
                let (changed, is_over) = (launch.state.changed(), launch.state().over.is_some());
                if let Some(first) = check() {
                    launch.until_written().await;
                    return Ok(check().unwrap_or(first));
                } else if is_over {
                    return Err(launch.exit_failure(&format!(", and did not {what}")));
                }
                changed.await;
            }
        };
        let what = format!("{} to {what}", launch.label());
        let found = launch.command.scenario.bounded(&what, caller, repeat).await.flatten();
        found.map_err(|failure| launch.explain(failure).at(caller))
    }
}
