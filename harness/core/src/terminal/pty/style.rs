//! Colours and attributes, and writing them as tags, such as `<bold red>error</>`, or as escape sequences.
//! Users' snapshots hold the words of the tags.

use harness_base::text;

use super::screen::Row;

/// Each with its number in an escape sequence.
const ATTRIBUTES: [(&str, u8); 8] = [
    ("bold", 1),
    ("dim", 2),
    ("italic", 3),
    ("underline", 4),
    ("blink", 5),
    ("strike", 9),
    ("inverse", 7),
    ("hidden", 8),
];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Style {
    pub(super) text: Colour,
    pub(super) background: Colour,
    /// Each attribute has the bit of its number.
    pub(super) attributes: u16,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Colour {
    #[default]
    Default,
    Indexed(u8),
    Rgb(u8, u8, u8),
}

impl Style {
    pub(super) const PLAIN: Self =
        Self { text: Colour::Default, background: Colour::Default, attributes: 0 };

    /// Any style does, unless it is only bold, dim, italic or hidden.
    pub(super) fn shows_on_a_space(self) -> bool {
        Self { attributes: self.attributes & !(1 << 1 | 1 << 2 | 1 << 3 | 1 << 8), ..self }
            != Self::PLAIN
    }
}

/// Stands for the `<` of a tag, until [`write_tags`]. No cell holds a control.
const TAG: &str = "\x01";

/// Knows the tag that is open, if one is.
#[derive(Default)]
pub(super) struct Marker(Style);

impl Marker {
    /// Adds the tags that have to come before text in this style.
    pub(super) fn switch_to(&mut self, style: Style, text: &mut String) {
        if style == self.0 {
            return;
        }
        if std::mem::replace(&mut self.0, style) != Style::PLAIN {
            text.extend([TAG, "/>"]);
        }
        let mut words: Vec<String> = attributes(style).map(|(word, _)| word.into()).collect();
        words.extend(colour(style.text));
        words.extend(colour(style.background).map(|name| format!("on-{name}")));
        if !words.is_empty() {
            text.extend([TAG, &words.join(" "), ">"]);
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
pub(super) struct Pen(Style);

impl Pen {
    /// Adds the sequence that has to come before text in this style.
    pub(super) fn switch_to(&mut self, style: Style, text: &mut String) {
        if style == self.0 {
            return;
        }
        let mut numbers = vec!["0".to_owned()];
        numbers.extend(attributes(style).map(|(_, number)| number.to_string()));
        numbers.extend([(38, style.text), (48, style.background)].iter().filter_map(
            |(layer, it)| match it {
                Colour::Default => None,
                Colour::Indexed(index) => Some(format!("{layer};5;{index}")),
                Colour::Rgb(r, g, b) => Some(format!("{layer};2;{r};{g};{b}")),
            },
        ));
        text.extend(["\x1b[", &numbers.join(";"), "m"]);
        self.0 = style;
    }
}

fn attributes(style: Style) -> impl Iterator<Item = (&'static str, u8)> {
    ATTRIBUTES.into_iter().filter(move |(_, number)| style.attributes & 1 << number != 0)
}

/// `None` for the terminal's own.
fn colour(colour: Colour) -> Option<String> {
    match colour {
        Colour::Default => None,
        Colour::Indexed(index) => Some(text::palette_colour(index)),
        Colour::Rgb(r, g, b) => Some(text::rgb_colour(r, g, b)),
    }
}
