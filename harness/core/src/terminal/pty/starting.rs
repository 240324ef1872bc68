//! Describing a terminal, and starting a program in it.

use std::sync::{Arc, Mutex};

use harness_base::{At, Error, Result, caller, runtime};

use super::Terminal;
use super::emulator::Emulator;
#[cfg(doc)]
use crate::process::command::Output;
use crate::process::command::{Command, tty};
use crate::terminal::screen_checks;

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
    /// [one of its own](Self::stdin). Then what the test types goes to `/dev/tty`.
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

    /// Gives the program a pipe as its stdout, as in `tool | cat` or `$(fzf)`. Its stdin and stderr
    /// are still the terminal.
    ///
    /// What goes into the pipe is the `stdout()` of the [`Output`], which displays it before the screen.
    /// The terminal's raw output is then the `stderr()`. [`expect`](Terminal::expect) and the screens
    /// see only the terminal, so a prompt that goes into the pipe is never found.
    /// [`expect_no`](Terminal::expect_no) searches both.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let script = r#"printf 'Branch: ' >&2; read name; echo "$name""#;
    /// let picker = s.command("sh").args(["-c", script]).terminal().pipe_stdout().start().await?;
    /// picker.expect("Branch:").await?;
    /// picker.send_text("main\n").await?;
    /// assert_eq!(picker.wait().await?.stdout(), "main\n");
    /// assert_eq!(picker.screen(), "Branch: main");
    /// # Ok(()) }
    /// ```
    pub fn pipe_stdout(mut self) -> Self {
        self.command = self.command.with_piped_stdout();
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
