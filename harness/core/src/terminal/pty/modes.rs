//! The ways in which a terminal differs from a new one.

use alacritty_terminal::term::cell::Cell;
use harness_sys::Settings;

use super::xterm::Xterm;

/// One way in which a program has changed its terminal, as [`Terminal::modes`](super::Terminal::modes)
/// lists them. A program should undo each before it exits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// The program gets each key at once, and the kernel edits no lines (`stty -icanon`).
    Raw,
    /// The kernel does not show what is typed (`stty -echo`).
    NoEcho,
    /// Another setting of `stty` has changed, such as whether Ctrl-C interrupts.
    OtherSettings,
    /// Reads and writes do not wait (`O_NONBLOCK`), which breaks most programs that come later.
    NonBlocking,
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
    /// Only a part of the screen scrolls.
    Margins,
    /// The terminal's own colours have been changed or reversed.
    Palette,
    /// A synchronised frame is open, so new output would be held back.
    OpenFrame,
}

/// The modes that are in force, each with its words for a report.
pub(super) fn in_force(xterm: &Xterm, settings: &Settings) -> Vec<(Mode, String)> {
    let (state, pen, plain) = (&xterm.state, &xterm.term.grid().cursor.template, Cell::default());
    let others = format!("other settings: stty {}", settings.others.join(" "));
    let has_other_keys = state.modify_other_keys > 0 || state.new_line || xterm.is_on(67);
    let has_style = (pen.fg, pen.bg, pen.flags) != (plain.fg, plain.bg, plain.flags);
    let all = [
        (settings.is_raw, Mode::Raw, "raw mode: stty -icanon"),
        (settings.has_no_echo, Mode::NoEcho, "the echo off: stty -echo"),
        (!settings.others.is_empty(), Mode::OtherSettings, &others),
        (
            settings.is_non_blocking,
            Mode::NonBlocking,
            "reads and writes that do not wait: O_NONBLOCK",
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
        (has_style, Mode::Style, "a colour or an attribute; ESC[m ends it"),
        (pen.hyperlink().is_some(), Mode::Link, "an open link; ESC]8;;BEL ends it"),
        (
            xterm.has_line_drawing_in(state.charset),
            Mode::LineDrawing,
            "line drawing; ESC(B SI ends it",
        ),
        (state.inserts, Mode::Insert, "insert mode; ESC[4l ends it"),
        (!xterm.is_on(7), Mode::NoWrap, "lines that do not wrap; ESC[?7h wraps them"),
        (xterm.margins != xterm.edges(), Mode::Margins, "margins; ESC[r ESC[?69l clears them"),
        (
            !state.palette.is_empty() || xterm.is_on(5),
            Mode::Palette,
            "the terminal's own colours changed",
        ),
        (xterm.is_on(2026), Mode::OpenFrame, "an open synchronised frame; ESC[?2026l ends it"),
    ];
    let mut modes = Vec::new();
    for (is_on, mode, words) in all {
        if is_on {
            modes.push((mode, words.to_owned()));
        }
    }
    modes
}
