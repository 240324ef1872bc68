//! A program in a pseudo-terminal of its own.

mod emulator;
mod screen;
mod style;

use std::sync::{Arc, Mutex};

use harness_base::text::tidy;
use harness_base::{
    At, Blocking, Caller, Captures, Error, Pattern, Result, caller, debug, lock, runtime,
};

use super::{keys, screen_checks};
use crate::process::command::{Command, Output, Process, Until, tty};
use emulator::{Emulator, View};

pub use screen::Screen;

/// A program in a pseudo-terminal, as `Command::terminal` starts it.
///
/// [Terminals](../manual/terminal/index.html) is the guide.
pub struct Terminal {
    process: Process,
    emulator: Arc<Mutex<Emulator>>,
}

/// A [`Terminal`] that is yet to be started.
#[derive(Clone, Debug)]
#[must_use = "a terminal does nothing until `start`"]
pub struct NewTerminal {
    command: Command,
    size: (u16, u16),
}

impl Command {
    /// Describes a run of this command in a pseudo-terminal. Call it after the command's other methods.
    ///
    /// The terminal is the program's stdout and stderr, and its stdin unless it has
    /// [one of its own](Self::stdin).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let script = r#"printf 'Name: '; read name; echo "Hello, $name""#;
    /// let greeter = s.command("sh").args(["-c", script]).terminal().start().await?;
    /// greeter.expect("Name:").await?;
    /// greeter.send_text("Ada\n").await?;
    /// greeter.wait().await?;
    /// assert_eq!(greeter.screen(), "Name: Ada\nHello, Ada");
    /// # Ok(()) }
    /// ```
    pub fn terminal(self) -> NewTerminal {
        NewTerminal { command: self, size: screen_checks::DEFAULT_SIZE }
    }
}

impl NewTerminal {
    /// Sets the size, in place of 80 columns and 24 rows. Each side may be 2 to 1,000.
    pub fn size(mut self, columns: u16, rows: u16) -> Self {
        self.size = (columns, rows);
        self
    }

    /// Starts the program, and returns once it is [ready](Command::ready). It can fail as
    /// [`Command::start`] can.
    #[track_caller]
    pub fn start(self) -> impl Future<Output = Result<Terminal, Error>> + Send + use<> {
        let caller = caller();
        let starting = screen_checks::check_size(self.size).map(|size| {
            let emulator = Arc::new(Mutex::new(Emulator::new(size)));
            let shared: Arc<Mutex<dyn tty::Emulator>> = emulator.clone();
            (self.command.in_terminal(size, &shared).start_for(caller), emulator)
        });
        runtime::boxed(async move {
            let (starting, emulator) = starting.at(caller)?;
            Ok(Terminal { process: starting.await?, emulator })
        })
    }
}

impl Terminal {
    /// Waits until new output matches, as [`Process::expect`] does. The kernel's echo of typed text
    /// is not output, and never matches.
    #[track_caller]
    pub fn expect<P: Into<Pattern>>(
        &self,
        pattern: P,
    ) -> impl Future<Output = Result<Captures, Error>> + Send + use<P> {
        self.process.expect(pattern)
    }

    /// Fails if the output matches within `time`, as [`Process::expect_no`] does.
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

    /// Types `text` byte for byte, up to 1 MiB.
    ///
    /// A `\n` ends a line. A program that reads single keys may want [`Enter`](Self::send_keys) instead.
    /// A password that is typed with the echo off is [hidden](Terminal#typing) from then on.
    /// If the program has exited, the error is [`Exited`](harness_base::ErrorKind::Exited).
    #[track_caller]
    pub fn send_text(&self, text: &str) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, caller) = (self.process.terminal(), caller());
        let bytes = keys::check_length(text.len()).map(|()| text.as_bytes().to_vec());
        runtime::boxed(async move {
            let bytes = bytes.at(caller)?;
            terminal.type_in(vec![Box::new(|| bytes)], "text".into(), caller).await
        })
    }

    /// Presses [keys](Terminal#keys) one after another: `Enter`, `Escape`, `Up`, `F1`, `C-c`, `M-x`, `q`.
    ///
    /// If one is not a key, none is sent, and the error is [`Refused`](harness_base::ErrorKind::Refused).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let cat = s.command("cat").terminal().start().await?;
    /// cat.send_keys(["a", "b", "BSpace", "Enter", "C-d"]).await?;
    /// assert!(cat.wait().await?.status().success());
    /// assert_eq!(cat.screen(), "a\na");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn send_keys<K: IntoIterator<Item: AsRef<str>>>(
        &self,
        keys: K,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<K> {
        self.press(keys::parse_all(keys), caller())
    }

    fn press(
        &self,
        parsed: Result<(Vec<keys::Key>, String), Error>,
        caller: Caller,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, emulator) = (self.process.terminal(), self.emulator.clone());
        runtime::boxed(async move {
            let (keys, step) = parsed.at(caller)?;
            let mut strokes: Vec<tty::Stroke> = Vec::new();
            for key in keys {
                let emulator = emulator.clone();
                strokes.push(Box::new(move || {
                    let mode = usize::from(lock(&emulator).has_application_cursor_keys());
                    key.sequences[mode].clone().into()
                }));
            }
            terminal.type_in(strokes, step, caller).await
        })
    }

    /// Resizes the terminal, which sends the program SIGWINCH. Wait for what it then draws.
    #[track_caller]
    pub fn resize(
        &self,
        columns: u16,
        rows: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, caller) = (self.process.terminal(), caller());
        runtime::boxed(async move {
            terminal.resize(screen_checks::check_size((columns, rows)).at(caller)?, caller).await
        })
    }

    /// The screen, with all that the program has written by now. It stays after the program's exit.
    pub fn screen(&self) -> Screen {
        self.view(View::Plain)
    }

    /// The same, with [tags](Terminal#styles) for colours and attributes.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let lint = s.command("printf").arg(r"\033[1;31merror\033[0m: no input").terminal().start().await?;
    /// lint.wait().await?;
    /// assert_eq!(lint.styled_screen(), "<bold red>error</>: no input");
    /// # Ok(()) }
    /// ```
    pub fn styled_screen(&self) -> Screen {
        self.view(View::Styled)
    }

    /// The last 2,000 rows that have scrolled off, and then the screen. The alternate screen has none.
    pub fn scrollback(&self) -> Screen {
        self.view(View::WithScrollback)
    }

    fn view(&self, view: View) -> Screen {
        self.process.terminal().until_drawn().blocking();
        lock(&self.emulator).screen(view)
    }

    /// Waits until the text of the [`screen`](Self::screen) passes `check`, and returns the screen
    /// once the program has finished drawing it. It fails as [`expect`](Self::expect) does.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let meter = s.command("sh").args(["-c", r"printf '10%%\r99%%'; exec cat"]).terminal().start().await?;
    /// assert_eq!(meter.wait_for_screen(|screen| screen.starts_with("99")).await?, "99%");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn wait_for_screen<C: FnMut(&str) -> bool>(
        &self,
        mut check: C,
    ) -> impl Future<Output = Result<Screen, Error>> + use<C> {
        let (terminal, emulator, caller) =
            (self.process.terminal(), self.emulator.clone(), caller());
        let passing = move || {
            let screen = lock(&emulator).screen(View::Plain);
            check(&screen).then_some(screen)
        };
        terminal.until_screen(screen_checks::PASS_THE_CHECK, passing, caller)
    }

    /// Waits until `text` is on the screen or has scrolled off it, and the program has finished drawing.
    ///
    /// Unlike with [`expect`](Self::expect), old text counts. The kernel's echo of what was typed does
    /// not; [`wait_for_screen`](Self::wait_for_screen) sees that.
    #[track_caller]
    pub fn wait_for_text(
        &self,
        text: &str,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, emulator, caller) =
            (self.process.terminal(), self.emulator.clone(), caller());
        let text = text.to_owned();
        runtime::boxed(async move {
            let shows = screen_checks::shows(&text).at(caller)?;
            let lines = |view| lock(&emulator).screen(view).whole_lines();
            let shown = || {
                let emulator = lock(&emulator);
                let lines = |view| emulator.screen(view).whole_lines();
                let all = lines(View::WithScrollback);
                (shows(&all) && is_printed(&text, &all, &lines(View::WithoutEcho))).then_some(())
            };
            let found = terminal.until_screen(&format!("show {text:?}"), shown, caller).await;
            let hint =
                "only the echo of what was typed has that text; `wait_for_screen` sees the echo";
            found.map_err(|it| {
                it.note("hint", if shows(&lines(View::WithScrollback)) { hint } else { "" })
            })
        })
    }

    /// Waits until the program has exited and its last output is on the screen. An unsuccessful exit
    /// is no error. What the program leaves running is a leak if it is there when the test ends.
    ///
    /// The [`Output`] displays as the status and the scrollback. Its `stdout` is what the terminal
    /// received, escape sequences and echo included.
    #[track_caller]
    pub fn wait(&self) -> impl Future<Output = Result<Output, Error>> + Send + use<> {
        self.process.wait_for(Until::ProgramExits, caller())
    }

    /// The program's process: to signal it, stop it, or find what runs below it.
    pub fn process(&self) -> &Process {
        &self.process
    }
}

/// Whether `lines` have `text` in a place where the program has printed some of it.
fn is_printed(text: &str, lines: &str, without_echo: &str) -> bool {
    let has_it = |lines: &str, without_echo: &str| {
        let mut places =
            lines.match_indices(text).map(|(at, _)| &without_echo[at..at + text.len()]);
        places.any(|place| place == text || place.contains(|c: char| c > ' '))
    };
    has_it(lines, without_echo) || has_it(&tidy(lines), &tidy(without_echo))
}

debug!(Terminal, |it| [("process", it.process)]);
