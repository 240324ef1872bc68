//! The ways in which a terminal differs from a new one.

use std::sync::Mutex;

use harness_base::{Error, Result, caller, lock, runtime};

use super::Terminal;
use super::emulator::Emulator;
use super::style::Style;
use crate::process::command::tty;

/// One way in which a program has changed its terminal, as [`Terminal::modes`] lists them.
/// A program should undo each before it exits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// The program gets each key at once, and the kernel edits no lines (`stty -icanon`).
    Raw,
    /// The kernel does not show what is typed (`stty -echo`).
    NoEcho,
    /// Another setting of `stty` has changed, such as the size, or whether Ctrl-C interrupts.
    OtherSettings,
    /// Reads and writes do not wait (`O_NONBLOCK`), which breaks most programs that come later.
    NonBlocking,
    /// No output gets through, as after Ctrl-S or `tcflow`.
    StoppedOutput,
    /// The alternate screen is shown.
    AlternateScreen,
    /// The cursor is hidden.
    HiddenCursor,
    /// The cursor is a bar or an underline.
    CursorShape,
    /// The terminal reports the mouse.
    Mouse,
    /// The terminal reports when it gains or loses the focus.
    Focus,
    /// The terminal marks the start and the end of pasted text.
    BracketedPaste,
    /// The cursor keys or the keypad send the codes for applications.
    ApplicationKeys,
    /// Other keys send unusual codes, as under xterm's `modifyOtherKeys`.
    ModifiedKeys,
    /// The terminal ignores the keyboard.
    LockedKeyboard,
    /// New text would have a colour or an attribute.
    Style,
    /// New text would be part of a link.
    Link,
    /// New letters would be drawn as lines.
    LineDrawing,
    /// New text would push old text aside.
    Insert,
    /// Long lines do not wrap.
    NoWrap,
    /// Only a part of the screen scrolls, or the memory is locked.
    Margins,
    /// The tab stops are not at every eighth column.
    TabStops,
    /// The terminal's own colours have been changed or reversed.
    Palette,
    /// A synchronised frame is open, so new output would be held back.
    OpenFrame,
    /// An escape sequence, such as a title, has not ended, so it would swallow new output.
    OpenSequence,
}

impl Terminal {
    /// The ways in which the terminal now differs from a new one, in the order of [`Mode`]'s variants.
    /// After the program's exit, they are what it has left.
    #[track_caller]
    pub fn modes(&self) -> Vec<Mode> {
        let terminal = self.drawn();
        terminal.vouch_for_screen(caller());
        in_force(&terminal, &self.emulator).iter().map(|(mode, _)| *mode).collect()
    }

    /// Waits until the program has exited, and fails if it has left the terminal in any [`Mode`]. The
    /// error lists what was left. The title and the text on the screen do not count.
    ///
    /// A program that Ctrl-C or another signal has ended is judged too, since it could have handled
    /// that. After SIGKILL, the error says that it had no chance. It is `Unproven` if the program has
    /// used [what the terminal cannot show](Self#what-it-emulates).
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
                let mut lines = String::new();
                for (_, words) in in_force(&terminal, &emulator) {
                    lines.extend([&words, "\n"]);
                }
                lines
            };
            terminal.judge_leavings(&left, caller).await
        })
    }
}

/// The modes that are in force, each with its words for a report.
fn in_force(terminal: &tty::Attachment, emulator: &Mutex<Emulator>) -> Vec<(Mode, String)> {
    let (settings, is_in_sequence) = (terminal.settings(), terminal.is_in_sequence());
    let xterm = &lock(emulator).xterm;
    let (state, pen) = (&xterm.state, &xterm.state.pen);
    let others = format!("other settings: stty {}", settings.others.join(" "));
    let has_other_keys = state.modify_other_keys > 0 || state.new_line || xterm.is_on(67);
    let has_margins = xterm.margins != xterm.edges() || state.is_memory_locked;
    let all = [
        (settings.is_raw, Mode::Raw, "raw mode: stty -icanon"),
        (settings.has_no_echo, Mode::NoEcho, "the echo off: stty -echo"),
        (!settings.others.is_empty(), Mode::OtherSettings, &others),
        (
            settings.is_non_blocking,
            Mode::NonBlocking,
            "reads and writes that do not wait: O_NONBLOCK",
        ),
        (
            settings.is_output_stopped,
            Mode::StoppedOutput,
            "the output stopped; tcflow(TCOON) starts it",
        ),
        (xterm.is_alternate(), Mode::AlternateScreen, "the alternate screen; ESC[?1049l leaves it"),
        (!xterm.is_on(25), Mode::HiddenCursor, "the cursor hidden; ESC[?25h shows it"),
        (state.cursor_shape > 2, Mode::CursorShape, "the cursor's shape; ESC[0 q resets it"),
        (xterm.mouse_events().is_some(), Mode::Mouse, "reports of the mouse; ESC[?1000l ends them"),
        (xterm.is_on(1004), Mode::Focus, "reports of the focus; ESC[?1004l ends them"),
        (xterm.is_on(2004), Mode::BracketedPaste, "bracketed paste; ESC[?2004l ends it"),
        (
            xterm.is_on(1) || xterm.is_on(66),
            Mode::ApplicationKeys,
            "application keys; ESC[?1l ESC> ends them",
        ),
        (has_other_keys, Mode::ModifiedKeys, "other codes for keys, as after ESC[>4;2m"),
        (state.is_keyboard_locked, Mode::LockedKeyboard, "the keyboard locked; ESC[2l unlocks it"),
        (pen.style != Style::PLAIN, Mode::Style, "a colour or an attribute; ESC[m ends it"),
        (pen.link.is_some(), Mode::Link, "an open link; ESC]8;;BEL ends it"),
        (pen.draws_lines(), Mode::LineDrawing, "line drawing; ESC(B SI ends it"),
        (state.inserts, Mode::Insert, "insert mode; ESC[4l ends it"),
        (!xterm.is_on(7), Mode::NoWrap, "lines that do not wrap; ESC[?7h wraps them"),
        (has_margins, Mode::Margins, "margins or a memory lock; ESC[r ESC[?69l clears them"),
        (xterm.has_other_tab_stops(), Mode::TabStops, "other tab stops; `tabs -8` resets them"),
        (
            !state.palette.is_empty() || xterm.is_on(5),
            Mode::Palette,
            "the terminal's own colours changed",
        ),
        (xterm.is_on(2026), Mode::OpenFrame, "an open synchronised frame; ESC[?2026l ends it"),
        (is_in_sequence, Mode::OpenSequence, "an escape sequence that has not ended"),
    ];
    let mut modes = Vec::new();
    for (is_on, mode, words) in all {
        if is_on {
            modes.push((mode, words.to_owned()));
        }
    }
    modes
}
