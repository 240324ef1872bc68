//! Writes colours and attributes as tags, such as `<bold red>error</>`. Users' snapshots hold these words.

use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::Color;

const COLOURS: [&str; 8] = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];
const ATTRIBUTES: [(Flags, &str); 7] = [
    (Flags::BOLD, "bold"),
    (Flags::DIM, "dim"),
    (Flags::ITALIC, "italic"),
    (Flags::ALL_UNDERLINES, "underline"),
    (Flags::STRIKEOUT, "strike"),
    (Flags::INVERSE, "inverse"),
    (Flags::HIDDEN, "hidden"),
];

/// Knows the tag that is open, if one is.
#[derive(Default)]
pub(super) struct Marker(String);

impl Marker {
    /// Adds the tags that have to come before `cell`.
    pub(super) fn switch_to(&mut self, cell: &Cell, text: &mut String) {
        let attributes = ATTRIBUTES.iter().filter(|(flags, _)| cell.flags.intersects(*flags));
        let mut words: Vec<String> = attributes.map(|(_, word)| (*word).into()).collect();
        words.extend(colour(cell.fg));
        words.extend(colour(cell.bg).map(|name| format!("on-{name}")));
        let style = words.join(" ");
        if style != self.0 {
            self.end(text);
            if !style.is_empty() {
                text.extend(["<", &style, ">"]);
            }
            self.0 = style;
        }
    }

    pub(super) fn end(&mut self, text: &mut String) {
        if !std::mem::take(&mut self.0).is_empty() {
            text.push_str("</>");
        }
    }
}

/// `None` for the terminal's own.
fn colour(colour: Color) -> Option<String> {
    let index = match colour {
        Color::Named(named) => named as usize,
        Color::Indexed(index) => index.into(),
        Color::Spec(rgb) => return Some(format!("#{:02x}{:02x}{:02x}", rgb.r, rgb.g, rgb.b)),
    };
    match index {
        0..8 => Some(COLOURS[index].into()),
        8..16 => Some(format!("bright-{}", COLOURS[index - 8])),
        16..256 => Some(format!("color-{index}")),
        _ => None,
    }
}
