//! A program in a pseudo-terminal of its own.
//!
//! | File | Has |
//! |---|---|
//! | `starting` | `NewTerminal` |
//! | `input`, `pointer` | typing, the mouse and resizing |
//! | `reading` | reading the screen, and waiting for it |
//! | `modes` | what a program has changed in its terminal, and the check that it has undone that |
//! | `screen`, `style` | what the test is given of a screen |
//! | `grid`, `xterm`, `emulator` | the cells, what the output does to them, and reading them |

mod emulator;
mod grid;
mod input;
mod modes;
mod pointer;
mod reading;
mod screen;
mod starting;
mod style;
mod xterm;

use std::sync::{Arc, Mutex};

use harness_base::{Captures, Error, Pattern, Result, caller, debug};

#[cfg(doc)]
use crate::process::command::Command;
use crate::process::command::{Output, Process, Until};
use emulator::Emulator;

pub use modes::Mode;
pub use screen::{Link, Screen};
pub use starting::NewTerminal;

/// A program in a pseudo-terminal, as `Command::terminal` starts it.
///
/// [Terminals](../manual/terminal/index.html) is the guide.
///
/// # What it emulates
///
/// The program leads its own session, with this as its controlling terminal, so `/dev/tty` and job
/// control work. `TERM` is `xterm-256color`, and the screen is xterm's. It differs in that a clear
/// moves the screen into the scrollback, a resize wraps lines anew, and erasing to the end of a full
/// row keeps its last character. Images and the clipboard are ignored.
///
/// The terminal answers queries for the cursor's position, device attributes, modes, its size and its
/// colours, which are xterm's palette with white text on black.
///
/// It cannot show lines of double size, national character sets, single shifts, protected text, editing
/// of rectangles, scrolling sideways, wrapping backwards, a stack of attributes, a switch to 132 columns,
/// a printer, local echo, or the modes of a VT52 and a Tektronix. Once a program has used one of those,
/// a wait for the screen, `expect_no` and `assert_restored` are errors, and reading the screen or the modes
/// fails the test as `Unproven`. Its [`Output`] then ends with a line that names the cause.
///
/// If a few KiB of output take more than half a second of CPU time to draw, as when a character is
/// repeated millions of times, the screen stands still and the test fails as `Unproven`.
///
/// # How it ends
///
/// A crash fails the test, as it does for any started program. An exit with 0 needs no
/// [`wait`](Self::wait), and neither does one through `C-c`. A program that is still running when the
/// test ends gets SIGHUP with its process group, as when its window is closed, unless it has another
/// [`stop_signal`](Command::stop_signal). If it has exited by then, whatever it left running is a leak.
///
/// A failed test prints the screens of its last five terminals as they were before the teardown, with
/// `[screen NAME]` before each line.
///
/// # Evidence
///
/// The command's entry has the first size as `terminal`, and what the test did among its `steps`.
/// Typed and pasted text is left out, since it may be a secret. With `record_output`, the entry has the
/// scrollback and the last screen as `screen`, and the test fails if more rows have scrolled off than
/// the scrollback keeps.
///
/// ```json
/// {"command": "wizard", "terminal": "80x24",
///  "steps": ["start", "text", "paste", "keys Enter", "click 4,2", "resize 100x30", "exit 0"]}
/// ```
pub struct Terminal {
    process: Process,
    emulator: Arc<Mutex<Emulator>>,
}

impl Terminal {
    /// Waits until new output matches, as [`Process::expect`] does. The kernel's echo of typed text
    /// is not output: it never matches, here or in [`deny_output`](Command::deny_output), even while the
    /// program floods the terminal. Only the end of a typed line stays, to end the prompt's line.
    #[track_caller]
    pub fn expect<P: Into<Pattern>>(
        &self,
        pattern: P,
    ) -> impl Future<Output = Result<Captures, Error>> + Send + use<P> {
        self.process.expect(pattern)
    }

    /// Fails if the output matches within `time`, as [`Process::expect_no`] does.
    ///
    /// It also searches a [piped stdout](NewTerminal::pipe_stdout), and the lines of the screen as
    /// [`deny_output`](Command::deny_output) does, so it finds a word that is redrawn in place. What was
    /// drawn before the call counts if it is still shown, unless the test has read or skipped it.
    ///
    /// The kernel's echo counts if it follows a prompt for a password, or if the match has all that was
    /// typed in its line. It does so until [`skip_output`](Self::skip_output).
    #[track_caller]
    pub fn expect_no<P: Into<Pattern>>(
        &self,
        pattern: P,
        time: std::time::Duration,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<P> {
        self.process.expect_no(pattern, time)
    }

    /// Waits until the program is at rest and its output is on the screen, as [`Process::settle`] does.
    #[track_caller]
    pub fn settle(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.process.settle()
    }

    /// Moves the cursor of [`expect`](Self::expect) past all that the program has written by now.
    pub fn skip_output(&self) {
        self.process.skip_output();
    }

    /// Waits until the program has exited and its last output is on the screen. An unsuccessful exit
    /// is no error. What the program leaves running is a leak if it is there when the test ends.
    ///
    /// The [`Output`] displays as the status and the scrollback, which begins with
    /// `\ the start is missing` if rows have been lost. Its `stdout` is what the terminal received,
    /// escape sequences and echo included, unless [stdout is piped](NewTerminal::pipe_stdout).
    #[track_caller]
    pub fn wait(&self) -> impl Future<Output = Result<Output, Error>> + Send + use<> {
        self.process.wait_for(Until::ProgramExits, caller())
    }

    /// The program's process: to signal it, stop it, or find what runs below it.
    pub fn process(&self) -> &Process {
        &self.process
    }
}

debug!(Terminal, |it| [("process", it.process)]);
