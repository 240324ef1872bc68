//! The terminal of one start: showing its output, and answering its queries.
//!
//! `typing` writes to it, `password` says when that is secret, and `line` refuses what the kernel would
//! drop. `frames` holds back what is half drawn. `shown` gives a guard the lines on its screen, and
//! `watch` searches those for `expect_no`.

mod frames;
pub(crate) mod line;
pub mod password;
mod shown;
pub(super) mod typing;
pub(super) mod watch;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use self::frames::Frames;
use self::shown::ShownLines;
pub(crate) use self::typing::Stroke;
use self::typing::{CTRL_D, Keyboard};
use self::watch::Skipped;
pub use harness_base::text::{self, WholePieces};
use harness_base::{At, Caller, Error, Result, lock, scaled};
use harness_sys::{self as sys, Pty, Settings};

use crate::process::command::output::guard::Guard;
use crate::process::command::output::state::OutputState;
use crate::process::command::{Command, Launch, Process, Stdout};

/// The CPU time that showing one read may take. An ordinary one takes a hundredth of it.
const MAX_WORK: Duration = Duration::from_millis(500);
/// Ends any sequence.
pub(crate) const CANCEL: &[u8] = b"\x18";

/// Turns a program's output into a screen.
pub(crate) trait Emulator: Send {
    /// Shows one of the [`text::pieces`] of the output, or a part of one that is text.
    fn feed(&mut self, output: &[u8]);

    /// The same for the kernel's echo of what was typed.
    fn feed_echo(&mut self, echo: &[u8]);

    /// What a terminal would answer to the output since the last call.
    fn take_answers(&mut self) -> Vec<u8>;

    fn resize(&mut self, size: (u16, u16));

    /// The scrollback and the screen as [`text::whole_lines`]. A line that was wrapped is whole.
    fn all_text(&self) -> String;

    /// The scrollback and the screen, with wrapped lines joined; and the same with a NUL for each byte
    /// of the echo, spaces aside.
    fn with_and_without_echo(&self) -> [String; 2];

    /// How many of those lines are on the screen.
    fn shown_lines(&self) -> usize;

    /// The screen alone, with the sequences that colour it.
    fn coloured(&self) -> String;

    fn columns(&self) -> u16;

    /// How long a line can be before its start is lost.
    fn capacity(&self) -> usize;

    fn cursor_line(&self) -> CursorLine;

    /// What the program has done that the screen does not show rightly, if anything.
    fn unsupported(&self) -> Option<&'static str>;
}

/// The line that the cursor is in, up to the cursor or its last character. An echo reads as spaces.
pub(crate) struct CursorLine {
    pub(crate) text: String,
    /// The cursor's offset in that, and its row.
    pub(crate) cursor: usize,
    pub(crate) row: i32,
}

impl CursorLine {
    pub(crate) fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    /// Whether the cursor has at most moved on in it, with all that was before it left as it was.
    pub(crate) fn goes_on_in(&self, later: &Self) -> bool {
        self.row == later.row && later.before_cursor().starts_with(self.before_cursor())
    }
}

#[derive(Clone)]
pub(crate) struct TerminalSpec {
    pub(crate) size: (u16, u16),
    /// Weak, since the evidence keeps every command to the end.
    emulator: Weak<Mutex<dyn Emulator>>,
}

pub(crate) struct Tty {
    /// `None` once the tree is empty.
    pty: Option<Pty>,
    pub(crate) emulator: Arc<Mutex<dyn Emulator>>,
    /// The settings that it had then.
    last_settings: Settings,
    pieces: WholePieces,
    frames: Frames,
    /// Only a guard or a watch needs them.
    pub(crate) shown: Option<ShownLines>,
    skipped: Skipped,
    pub(crate) keyboard: Keyboard,
    /// Its output took too long to show, so the screen stands still; and whether the test has failed for that.
    is_overloaded: bool,
    is_reported: bool,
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

    pub(crate) fn with_piped_stdout(mut self) -> Self {
        self.stdout = Stdout::Piped;
        self
    }
}

impl Tty {
    /// With our end, and the program's.
    pub(crate) fn open(
        spec: &TerminalSpec,
        is_guarded: bool,
    ) -> io::Result<(Self, (OwnedFd, OwnedFd))> {
        let emulator = spec.emulator.upgrade().ok_or(io::ErrorKind::NotConnected)?;
        let pty = Pty::open(spec.size)?;
        let ends = (pty.master()?, pty.slave()?);
        let tty = Self {
            pty: Some(pty),
            emulator,
            last_settings: Settings::default(),
            pieces: WholePieces::default(),
            frames: Frames::default(),
            shown: is_guarded.then(ShownLines::default),
            skipped: Skipped::default(),
            keyboard: Keyboard::default(),
            is_overloaded: false,
            is_reported: false,
            frozen: None,
        };
        Ok((tty, ends))
    }

    pub(crate) fn close(&mut self) {
        self.last_settings = self.settings();
        self.pty = None;
    }

    fn settings(&self) -> Settings {
        self.pty().and_then(Pty::settings).unwrap_or_else(|_| self.last_settings.clone())
    }

    pub(crate) fn is_output_stopped(&self) -> bool {
        self.pty().is_ok_and(Pty::is_output_stopped)
    }

    pub(crate) fn pty(&self) -> io::Result<&Pty> {
        Ok(self.pty.as_ref().ok_or(io::ErrorKind::NotConnected)?)
    }

    /// Shows one read, and gives the guard each line that it finishes.
    pub(crate) fn show(&mut self, output: &[u8], guard: &mut Guard) {
        let whole = self.pieces.after(output, false);
        let due = self.frames.after(&whole);
        self.draw(&due, guard);
    }

    /// Shows a synchronised frame as far as it has come.
    pub(crate) fn end_frame(&mut self, guard: &mut Guard) {
        let held = self.frames.end();
        self.draw(&held, guard);
    }

    fn draw(&mut self, output: &[u8], guard: &mut Guard) {
        let shared = self.emulator.clone();
        let (emulator, began) = (&mut *lock(&shared), sys::thread_time());
        // A frame can have the bytes of many reads.
        let limit = scaled(MAX_WORK) * (1 + output.len() as u32 / (64 << 10));
        for (piece, is_sequence) in text::pieces(output) {
            // A few bytes can ask for any amount of work, as in repeating a character.
            if is_sequence && !text::is_colour(piece) {
                self.is_overloaded |= sys::thread_time() - began > limit;
            }
            // The emulator would keep all of a sequence that does not end.
            let piece = if piece == b"\x1b" { CANCEL } else { piece };
            match &mut self.shown {
                _ if self.is_overloaded => break,
                Some(shown) => shown.feed(emulator, piece, is_sequence),
                None => emulator.feed(piece),
            }
        }
        self.shown.iter_mut().for_each(|shown| shown.pass_to(guard));
        // A program that reads none of its input loses the answers for which there is no room.
        let answers = emulator.take_answers();
        if !answers.is_empty() {
            self.press(&answers);
        }
    }

    pub(crate) fn show_echo(&mut self, echo: &[u8], guard: &mut Guard) {
        self.end_frame(guard);
        let emulator = &mut *lock(&self.emulator);
        self.shown.iter_mut().for_each(|shown| shown.finish(emulator));
        emulator.feed_echo(echo);
    }

    /// Gives the guard the last line, once no more will come.
    pub(crate) fn finish(&mut self, guard: &mut Guard) {
        self.end_frame(guard);
        if let Some(shown) = &mut self.shown {
            shown.finish(&*lock(&self.emulator));
            shown.pass_to(guard);
        }
    }

    pub(crate) fn press_ctrl_d(&mut self) {
        self.press(&[CTRL_D]);
    }

    pub(crate) fn freeze(&mut self) {
        self.frozen = Some([self.coloured(), self.all_text()]);
    }

    pub(crate) fn screen(&self) -> String {
        text::tidy(&text::without_colour(&self.coloured()))
    }

    pub(crate) fn coloured(&self) -> String {
        self.frozen.as_ref().map_or_else(|| lock(&self.emulator).coloured(), |it| it[0].clone())
    }

    pub(crate) fn columns(&self) -> u16 {
        lock(&self.emulator).columns()
    }

    pub(crate) fn all_text(&self) -> String {
        self.frozen.as_ref().map_or_else(|| lock(&self.emulator).all_text(), |it| it[1].clone())
    }
}

impl Launch {
    /// The screen for a report; nothing without a terminal.
    pub(crate) fn screen_note(&self) -> String {
        self.state()
            .output
            .tty
            .as_ref()
            .map(|tty| text::end_of_screen(&tty.screen()))
            .unwrap_or_default()
    }

    /// Why its screen can no longer be trusted, if it cannot.
    fn overload(&self) -> Option<Error> {
        self.state().output.tty.as_ref().filter(|tty| tty.is_overloaded)?;
        let why = "a few KiB of its output took more than half a second to draw, so the screen stands still";
        let help =
            "if such output is meant, run the program without a terminal, or in a smaller one";
        let failure = Error::unproven(format!("the terminal of {} cannot keep up", self.label()));
        Some(failure.note("why", why).note("help", help))
    }

    /// Why its screen may differ from a real terminal's, if it may.
    pub(crate) fn unsupported(&self) -> Option<Error> {
        let what = lock(&self.state().output.tty.as_ref()?.emulator).unsupported()?;
        let message = format!("{} has used {what}, which its terminal cannot show", self.label());
        let help = "the screen may be wrong from there on; `expect` still reads the output";
        Some(Error::unproven(message).note("help", help))
    }

    pub(crate) fn report_overload(&self) {
        let is_new =
            |tty: &mut Tty| tty.is_overloaded && !std::mem::replace(&mut tty.is_reported, true);
        let is_new = self.state().output.tty.as_mut().is_some_and(is_new);
        if let Some(failure) = is_new.then(|| self.overload()).flatten() {
            let failure = failure.note("command", self.command.line(500));
            self.command.scenario.fail(failure.at(self.caller));
        }
    }

    /// It is an error if the program has exited.
    pub(crate) fn with_terminal<T>(
        &self,
        work: impl FnOnce(&mut OutputState) -> io::Result<T>,
    ) -> Result<T, Error> {
        let done = self.state.update(|state| {
            (state.exits.of_program.is_none() && state.over.is_none())
                .then(|| work(&mut state.output))
        });
        let done = done.ok_or_else(|| self.exit_failure(", before the test used its terminal"))?;
        done.map_err(|error| Error::unproven(format!("cannot use a terminal: {error}")))
    }

    pub(crate) fn step(&self, step: String, began: u64) {
        if self.command.scenario.probing().is_none() {
            self.log(&step, |event| event.dated(began));
            self.entry.step(step);
        }
    }
}

impl OutputState {
    pub(crate) fn end_frame(&mut self) {
        self.tty.iter_mut().for_each(|tty| tty.end_frame(&mut self.guard));
    }

    /// Shows what the program has left in an open frame, as a window does after a time.
    pub(crate) fn give_up_frame(&mut self) {
        if self.tty.as_ref().is_some_and(|tty| tty.frames.holds_output()) {
            self.end_frame();
        }
    }

    pub(crate) fn terminal(&mut self) -> io::Result<&mut Tty> {
        Ok(self.tty.as_mut().ok_or(io::ErrorKind::NotConnected)?)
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
        strokes: Vec<Stroke>,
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
        self.0.state().output.end_frame();
        self.0.state().output.tty.iter().for_each(|tty| lock(&tty.emulator).resize(size));
        let resized = self.0.with_terminal(|output| output.terminal()?.pty()?.resize(size));
        resized.map_err(|failure| self.0.explain(failure)).at(caller)?;
        self.0.step(format!("resize {}x{}", size.0, size.1), began);
        Ok(())
    }

    /// Lets the program finish what it is drawing, such as its answer to the last key.
    pub(crate) async fn until_drawn(&self) {
        self.0.until_written().await;
    }

    /// Fails the test, which is about to be given a screen, if that may be wrong.
    pub(crate) fn vouch_for_screen(&self, caller: Caller) {
        let Some(failure) = self.0.unsupported() else { return };
        let is_new = |tty: &mut Tty| !std::mem::replace(&mut tty.is_reported, true);
        if self.0.state().output.tty.as_mut().is_some_and(is_new) {
            self.0.command.scenario.fail(failure.at(caller));
        }
    }

    pub(crate) fn settings(&self) -> Settings {
        self.0.state().output.tty.as_ref().map(Tty::settings).unwrap_or_default()
    }

    /// Whether the output so far ends inside an escape sequence.
    pub(crate) fn is_in_sequence(&self) -> bool {
        self.0.state().output.tty.as_ref().is_some_and(|tty| tty.pieces.is_in_sequence())
    }

    /// Waits until the program has exited, and fails if it has `left` anything, as a report lists that.
    pub(crate) async fn judge_leavings(
        &self,
        left: &(dyn Fn() -> String + Sync),
        caller: Caller,
    ) -> Result<(), Error> {
        let launch = &self.0;
        let exit = launch.until(|state| {
            state.exits.of_program.map(Ok).or_else(|| state.over.clone()?.err().map(Err))
        });
        let what = format!("{} to exit", launch.label());
        let exit = launch.command.scenario.bounded(&what, caller, exit).await.and_then(|it| it);
        let status = exit.map_err(|failure| launch.explain(failure).at(caller))?.status;
        launch.until_written().await;
        // The test has waited for it, so it must not pass for the cause of a failure.
        if status == 0 {
            launch.take_exits(false);
        }
        let left = left();
        if let Some(doubt) = launch.overload().or_else(|| launch.unsupported()) {
            return Err(launch.explain(doubt.note("left", left)).at(caller));
        } else if left.is_empty() {
            return Ok(());
        }
        let label = launch.label();
        let failure = match libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGKILL {
            true => {
                Error::unproven(format!("SIGKILL gave {label} no chance to restore its terminal"))
            }
            false => Error::violated(format!("{label} did not leave its terminal as it found it")),
        };
        Err(launch
            .explain(failure.note("left", left).note("status", text::status(status)))
            .at(caller))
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
                if let Some(failure) = launch.overload().or_else(|| launch.unsupported()) {
                    return Err(failure);
                } else if let Some(first) = check() {
                    launch.until_written().await;
                    let found = check().unwrap_or(first);
                    return launch.unsupported().map_or(Ok(found), Err);
                } else if is_over {
                    return Err(launch.exit_failure(&format!(", and did not {what}")));
                }
                changed.await;
            }
        };
        let what = format!("{} to {what}", launch.label());
        let found =
            launch.command.scenario.bounded_local(&what, caller, repeat).await.unwrap_or_else(Err);
        found.map_err(|failure| self.explain_wait(failure).at(caller))
    }

    fn explain_wait(&self, failure: Error) -> Error {
        let is_held = self.0.state().output.tty.as_ref().is_some_and(|it| it.frames.holds_output());
        let why =
            "it has begun a synchronised frame (ESC[?2026h), which is not shown until it ends";
        self.0.explain(failure).note("why", if is_held { why } else { "" })
    }
}
