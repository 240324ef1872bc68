//! Writes colours and attributes as tags, such as `<bold red>error</>`, or as escape sequences.
//! Users' snapshots hold the words of the tags.

use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::Color;
use harness_base::text;

use super::emulator::ECHO;
use super::screen::Row;
use super::xterm::BLINK;

/// Each with its word and its number in an escape sequence.
const ATTRIBUTES: [(Flags, &str, u8); 8] = [
    (Flags::BOLD, "bold", 1),
    (Flags::DIM, "dim", 2),
    (Flags::ITALIC, "italic", 3),
    (Flags::UNDERLINE, "underline", 4),
    (BLINK, "blink", 5),
    (Flags::STRIKEOUT, "strike", 9),
    (Flags::INVERSE, "inverse", 7),
    (Flags::HIDDEN, "hidden", 8),
];

/// Stands for the `<` of a tag, until [`write_tags`]. No cell holds a control.
const TAG: &str = "\x01";

/// Knows the tag that is open, if one is.
#[derive(Default)]
pub(super) struct Marker(String);

impl Marker {
    /// Adds the tags that have to come before `cell`.
    pub(super) fn switch_to(&mut self, cell: &Cell, text: &mut String) {
        let mut words: Vec<String> = attributes(cell).map(|(word, _)| word.into()).collect();
        words.extend(colour(cell.fg));
        words.extend(colour(cell.bg).map(|name| format!("on-{name}")));
        let style = words.join(" ");
        if style != self.0 {
            self.end(text);
            if !style.is_empty() {
                text.extend([TAG, &style, ">"]);
            }
            self.0 = style;
        }
    }

    pub(super) fn end(&mut self, text: &mut String) {
        if !std::mem::take(&mut self.0).is_empty() {
            text.extend([TAG, "/>"]);
        }
    }
}

/// Finishes the rows of one line. Text that reads like a tag gets a backslash before it, and
/// backslashes of the text's own are doubled before either.
pub(super) fn write_tags(rows: &mut [Row]) {
    // Without an end in its line, nothing can be taken for a tag.
    if !rows.iter().any(|row| row.text.contains(TAG) || row.text.contains("</>")) {
        return;
    }
    for row in rows {
        let (mut shown, mut done) = (String::new(), 0);
        for (at, start) in row.text.match_indices(['<', '\x01']) {
            if start == TAG || text::is_tag(&row.text[at + 1..]) {
                shown += &row.text[done..at];
                text::double_last_backslashes(&mut shown);
                shown += if start == TAG { "<" } else { "\\<" };
                done = at + 1;
            }
        }
        row.text = shown + &row.text[done..];
    }
}

/// Knows the look that the last escape sequence has set.
#[derive(Default)]
pub(super) struct Pen(Cell);

impl Pen {
    /// Adds the sequence that has to come before `cell`.
    pub(super) fn switch_to(&mut self, cell: &Cell, text: &mut String) {
        if (cell.fg, cell.bg, cell.flags | ECHO) == (self.0.fg, self.0.bg, self.0.flags | ECHO) {
            return;
        }
        let mut numbers = vec!["0".to_owned()];
        numbers.extend(attributes(cell).map(|(_, number)| number.to_string()));
        numbers.extend([(38, cell.fg), (48, cell.bg)].iter().filter_map(|(layer, it)| match it {
            Color::Named(_) => None,
            Color::Indexed(index) => Some(format!("{layer};5;{index}")),
            Color::Spec(rgb) => Some(format!("{layer};2;{};{};{}", rgb.r, rgb.g, rgb.b)),
        }));
        text.extend(["\x1b[", &numbers.join(";"), "m"]);
        self.0 = cell.clone();
    }
}

fn attributes(cell: &Cell) -> impl Iterator<Item = (&'static str, u8)> {
    let set = ATTRIBUTES.iter().filter(|(flags, ..)| cell.flags.intersects(*flags));
    set.map(|(_, word, number)| (*word, *number))
}

/// `None` for the terminal's own.
fn colour(colour: Color) -> Option<String> {
    match colour {
        Color::Named(_) => None,
        Color::Indexed(index) => Some(text::palette_colour(index)),
        Color::Spec(rgb) => Some(text::rgb_colour(rgb.r, rgb.g, rgb.b)),
    }
}
