//! A program in a pseudo-terminal of its own.

mod emulator;
mod modes;
mod pointer;
mod screen;
mod style;
mod xterm;

use std::sync::{Arc, Mutex};

use harness_base::text::tidy;
use harness_base::{
    At, Blocking, Caller, Captures, Error, Pattern, Result, caller, debug, lock, runtime,
};

use super::{keys, screen_checks};
use crate::process::command::{Command, Output, Process, Until, tty};
use emulator::{Emulator, View};
use pointer::Gesture;

pub use modes::Mode;
pub use screen::{Link, Screen};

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
/// a wait for the screen is an error, and reading the screen fails the test as `Unproven`. Its
/// [`Output`] then ends with a line that names the cause.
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
    /// If the program has exited, the error is [`Exited`](harness_base::ErrorKind::Exited).
    ///
    /// It first lets the program finish what it is doing, for up to 30 ms of CPU time. So a program
    /// that prints its prompt and only then turns off the echo still hides the password.
    ///
    /// While a program reads whole lines, the kernel takes at most 4,095 bytes of each (1,023 on
    /// macOS). A call that would make a line longer is [`Refused`](harness_base::ErrorKind::Refused).
    /// Typing waits for the program to read once about 3 KB are unread with the echo on, or 4 KB of
    /// one line. A program may itself discard what was typed ahead, as many do before they ask for a
    /// password, so wait for each prompt.
    ///
    /// A line that is typed with the echo off becomes a secret, unless the text has more than four
    /// lines. If the program reads single keys, as an editor does, that holds only after a prompt for
    /// a password, passphrase, passcode, secret, token or API key. With the echo on, a line is a
    /// secret only if it stands under a credential's name, as after `Password: `.
    #[track_caller]
    pub fn send_text(&self, text: &str) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, caller) = (self.process.terminal(), caller());
        let bytes = keys::check_length(text.len()).map(|()| text.as_bytes().to_vec());
        runtime::boxed(async move {
            let bytes = bytes.at(caller)?;
            terminal.type_in(vec![Box::new(|| Ok(bytes))], "text".into(), caller).await
        })
    }

    /// Presses keys one after another, and sends for each what xterm would in the program's modes.
    ///
    /// The keys are `Enter`, `Escape`, `Tab`, `Space`, `BSpace`, `Up`, `Down`, `Left`, `Right`, `Home`,
    /// `End`, `PageUp`, `PageDown`, `Insert`, `Delete`, `F1` to `F12`, and any one printable ASCII
    /// character. Put `C-` before one for Ctrl, `M-` for Alt or `S-` for Shift, as in `C-c`, `M-x` and
    /// `S-Tab`, which is also called `BTab`. The keypad has `KP0` to `KP9`, `KP+`, `KP-`, `KP*`, `KP/`,
    /// `KP.` and `KPEnter`.
    ///
    /// If one is not a key, none is sent, and the error is [`Refused`](harness_base::ErrorKind::Refused).
    /// Keys such as `C-Enter` and `C-1` have a code only while the program has turned on xterm's
    /// `modifyOtherKeys`, and are refused otherwise.
    ///
    /// Before each key, the program may finish what it is doing, as for [`send_text`](Self::send_text).
    /// Some programs take `Escape` and a key right after it for Alt and that key, so wait for the
    /// effect of `Escape`. `C-z` suspends a job only under a shell with job control.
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
            let (keys, mut strokes) = (Arc::new(keys), Vec::<tty::Stroke>::new());
            for index in 0..keys.len() {
                let (keys, emulator) = (keys.clone(), emulator.clone());
                strokes.push(Box::new(move || {
                    let modes = lock(&emulator).key_modes();
                    if index == 0 {
                        for key in keys.iter() {
                            key.sequence(modes)?;
                        }
                    }
                    Ok(keys[index].sequence(modes)?.into())
                }));
            }
            terminal.type_in(strokes, step, caller).await
        })
    }

    /// Pastes `text`, between the marks of a bracketed paste if the program has asked for those.
    ///
    /// As in xterm, each `\n` arrives as `\r`. Controls other than tabs and the ends of lines are
    /// [`Refused`](harness_base::ErrorKind::Refused), since terminals filter them in different ways.
    /// All else is as for [`send_text`](Self::send_text).
    #[track_caller]
    pub fn paste(&self, text: &str) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, emulator, caller) =
            (self.process.terminal(), self.emulator.clone(), caller());
        let text = keys::check_length(text.len()).map(|()| text.to_owned());
        runtime::boxed(async move {
            let text = text.at(caller)?;
            let stroke = move || pointer::pasted(&text, &lock(&emulator));
            terminal.type_in(vec![Box::new(stroke)], "paste".into(), caller).await
        })
    }

    /// Presses and releases the left button of the mouse. The column and the row count from 0.
    ///
    /// The program gets the reports that it has asked for, in the encoding that it has chosen. It is
    /// an error if it has not turned on the mouse, or if the place is outside the screen.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let script = r"stty raw -echo; printf '\033[?1000;1006h[ OK ]'; dd bs=1 count=9 of=report";
    /// let dialog = s.command("sh").args(["-c", script]).terminal().start().await?;
    /// dialog.wait_for_text("[ OK ]").await?;
    /// dialog.click(2, 0).await?;
    /// dialog.wait().await?;
    /// assert_eq!(s.read("report")?, "\x1b[<0;3;1M");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn click(
        &self,
        column: u16,
        row: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Click { button: pointer::LEFT, at: (column, row) }, caller())
    }

    /// The same as [`click`](Self::click), with the right button.
    #[track_caller]
    pub fn right_click(
        &self,
        column: u16,
        row: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Click { button: pointer::RIGHT, at: (column, row) }, caller())
    }

    /// Presses the left button at one column and row, moves in a straight line, and releases it at
    /// another. A program that has asked only for clicks gets only the two ends. It can fail as
    /// [`click`](Self::click) can.
    #[track_caller]
    pub fn drag(
        &self,
        from: (u16, u16),
        to: (u16, u16),
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Drag { from, to }, caller())
    }

    /// Moves the mouse there with no button down. It is an error unless the program has asked for every
    /// motion.
    #[track_caller]
    pub fn hover(
        &self,
        column: u16,
        row: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Hover { at: (column, row) }, caller())
    }

    /// Turns the wheel up by one step, with the mouse there. It can fail as [`click`](Self::click) can.
    ///
    /// A program that has asked for alternate scrolling in place of the mouse gets the key `Up` five times.
    #[track_caller]
    pub fn wheel_up(
        &self,
        column: u16,
        row: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Wheel { is_down: false, at: (column, row) }, caller())
    }

    /// The same as [`wheel_up`](Self::wheel_up), in the other direction.
    #[track_caller]
    pub fn wheel_down(
        &self,
        column: u16,
        row: u16,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.point(Gesture::Wheel { is_down: true, at: (column, row) }, caller())
    }

    /// All reports go at once, since a program may exit on the first.
    fn point(
        &self,
        gesture: Gesture,
        caller: Caller,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, emulator) = (self.process.terminal(), self.emulator.clone());
        let stroke = move || gesture.reports(&lock(&emulator));
        runtime::boxed(terminal.type_in(vec![Box::new(stroke)], gesture.step(), caller))
    }

    /// Resizes the terminal, which sends the program SIGWINCH. Wait for what it then draws. Each side
    /// may be 2 to 1,000.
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
    ///
    /// A busy program is first given 30 ms of CPU time to finish drawing. If it draws only after a pause
    /// or after long work, use [`wait_for_screen`](Self::wait_for_screen).
    ///
    /// A synchronised frame (mode 2026) is not shown until the program ends it or exits. Its first part
    /// is shown sooner if it passes 256 KiB or has a query, or if the terminal is resized or echoes.
    #[track_caller]
    pub fn screen(&self) -> Screen {
        self.view(View::Plain)
    }

    /// The same, with a tag before each run of styled text and `</>` after it.
    ///
    /// A tag has its words in this order:
    ///
    /// 1. the attributes: `bold`, `dim`, `italic`, `underline`, `blink`, `strike`, `inverse`, `hidden`;
    /// 2. the colour: `black`, `red`, `green`, `yellow`, `blue`, `magenta`, `cyan` or `white`, one of
    ///    those after `bright-`, `color-16` to `color-255`, or `#rrggbb`;
    /// 3. the background: a colour after `on-`.
    ///
    /// Text of the program's own that could be taken for a tag has a backslash before it, as in `\</>`.
    /// The program's own backslashes are doubled just before a tag or such text.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let lint = s.command("printf").arg(r"\033[1;31merror\033[0m: no input").terminal().start().await?;
    /// lint.wait().await?;
    /// assert_eq!(lint.styled_screen(), "<bold red>error</>: no input");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn styled_screen(&self) -> Screen {
        self.view(View::Styled)
    }

    /// The last 2,000 rows that have scrolled off, and then the screen. The alternate screen has none.
    #[track_caller]
    pub fn scrollback(&self) -> Screen {
        self.view(View::WithScrollback)
    }

    #[track_caller]
    fn view(&self, view: View) -> Screen {
        let terminal = self.drawn();
        terminal.vouch_for_screen(caller());
        lock(&self.emulator).screen(view)
    }

    fn drawn(&self) -> tty::Attachment {
        let terminal = self.process.terminal();
        terminal.until_drawn().blocking();
        terminal
    }

    /// The title that the program has given the window, if it has given one and not taken it back.
    pub fn title(&self) -> Option<String> {
        self.drawn();
        lock(&self.emulator).xterm.title.clone()
    }

    /// The hyperlinks (OSC 8) in the [`scrollback`](Self::scrollback) and on the screen, from the top.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let text = r"see \033]8;;https://example.com/E1\007E1\033]8;;\007";
    /// let lint = s.command("printf").arg(text).terminal().start().await?;
    /// lint.wait().await?;
    /// let links = lint.links();
    /// assert_eq!((links[0].text(), links[0].url()), ("E1", "https://example.com/E1"));
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn links(&self) -> Vec<Link> {
        self.drawn().vouch_for_screen(caller());
        lock(&self.emulator).links()
    }

    /// The ways in which the terminal now differs from a new one, in the order of [`Mode`]'s variants.
    /// After the program's exit, they are what it has left.
    pub fn modes(&self) -> Vec<Mode> {
        let settings = self.drawn().settings();
        let in_force = modes::in_force(&lock(&self.emulator).xterm, &settings);
        in_force.iter().map(|(mode, _)| *mode).collect()
    }

    /// Waits until the program has exited, and fails if it has left the terminal in any [`Mode`]. The
    /// error lists what was left. The title and the text on the screen do not count.
    ///
    /// A program that Ctrl-C or another signal has ended is judged too, since it could have handled
    /// that. After SIGKILL, the error says that it had no chance.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let spinner = s.command("sh").args(["-c", r"printf '\033[?25lworking'; exec cat"]).terminal().start().await?;
    /// spinner.expect("working").await?;
    /// spinner.send_keys(["C-c"]).await?;
    /// let error = spinner.assert_restored().await.unwrap_err();
    /// assert!(error.to_string().contains("the cursor hidden"));
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn assert_restored(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (terminal, emulator, caller) =
            (self.process.terminal(), self.emulator.clone(), caller());
        runtime::boxed(async move {
            let left = || {
                let (settings, mut lines) = (terminal.settings(), String::new());
                for (_, words) in modes::in_force(&lock(&emulator).xterm, &settings) {
                    lines.extend([&words, "\n"]);
                }
                lines
            };
            terminal.judge_leavings(&left, caller).await
        })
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
