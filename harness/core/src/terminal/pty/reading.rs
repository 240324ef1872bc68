//! Reading what a terminal shows, and waiting for it.

use harness_base::text::tidy;
use harness_base::{At, Blocking, Error, Result, caller, lock, runtime};

use super::emulator::View;
use super::{Link, Screen, Terminal};
use crate::process::command::tty;
use crate::terminal::screen_checks;

impl Terminal {
    /// The screen, with all that the program has written by now. It stays after the program's exit.
    ///
    /// A busy program is first given 30 ms of CPU time to finish drawing. If it draws only after a pause
    /// or after long work, use [`wait_for_screen`](Self::wait_for_screen).
    ///
    /// A synchronised frame (mode 2026) is not shown until the program ends it or exits. Its first part
    /// is shown sooner if it passes 256 KiB or has a query, or if the terminal is resized or echoes.
    /// [`settle`](Self::settle) and [`expect_no`](Self::expect_no) give up on a frame that stays open, and
    /// show it, as a window does after a time.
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

    pub(super) fn drawn(&self) -> tty::Attachment {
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

    /// Waits until the text of the [`screen`](Self::screen) passes `check`, and returns the screen
    /// once the program has finished drawing it. It fails as [`expect`](Self::expect) does.
    ///
    /// The text has the rows as they wrap, so a long line has a `\n` at the edge of the screen.
    /// [`wait_for_text`](Self::wait_for_text) and [`Screen::contains`] find text across that.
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
    /// Unlike with [`expect`](Self::expect), old text counts. The program must have printed at least
    /// a part of it, as in `Name: Ada`. The kernel's echo alone does not count;
    /// [`wait_for_screen`](Self::wait_for_screen) sees that.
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
