//! Colours and attributes as tags, such as `<bold red>error</>`. Users' snapshots hold their words.

use super::{double_last_backslashes, is_colour, pieces};

const COLOURS: [&str; 8] = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];
/// In their order in a tag, each with the numbers that set and reset it in an escape sequence.
const ATTRIBUTES: [(&str, u16, u16); 8] = [
    ("bold", 1, 22),
    ("dim", 2, 22),
    ("italic", 3, 23),
    ("underline", 4, 24),
    ("blink", 5, 25),
    ("strike", 9, 29),
    ("inverse", 7, 27),
    ("hidden", 8, 28),
];

pub fn palette_colour(index: u8) -> String {
    match usize::from(index) {
        index @ 0..8 => COLOURS[index].into(),
        index @ 8..16 => format!("bright-{}", COLOURS[index - 8]),
        _ => format!("color-{index}"),
    }
}

pub fn rgb_colour(red: u8, green: u8, blue: u8) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// Whether the text after a `<` is the rest of a tag.
pub fn is_tag(rest: &str) -> bool {
    let is_word = |word: &str| {
        let colour = word.trim_start_matches("on-").trim_start_matches("bright-");
        COLOURS.contains(&colour)
            || colour.starts_with("color-")
            || (colour.starts_with('#') && colour.len() == 7)
            || ATTRIBUTES.iter().any(|(known, ..)| *known == word)
    };
    rest.split_once('>').is_some_and(|(words, _)| words == "/" || words.split(' ').all(is_word))
}

/// Gives `visit` each piece of `bytes`, and whether it only serves the style. That is also true of
/// what `tput sgr0` writes before a colour, and of what grep and gcc write after one.
fn visit_pieces(bytes: &[u8], visit: &mut dyn FnMut(&[u8], bool)) {
    let mut was_colour = false;
    for (piece, _) in pieces(bytes) {
        let is_companion = piece == b"\x1b(B" || (was_colour && piece == b"\x1b[K");
        was_colour = is_colour(piece);
        visit(piece, was_colour || is_companion);
    }
}

/// `bytes` without their colours and attributes.
pub fn without_styles(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    visit_pieces(bytes, &mut |piece, is_style| {
        if !is_style {
            plain.extend_from_slice(piece);
        }
    });
    plain
}

/// `text` with tags in their place, as a terminal's screen has them: none nests or passes the end of a line.
/// If a style is never turned off, the last line ends in an empty tag such as `<still red></>`.
pub fn with_tags(text: &str) -> String {
    let (mut shown, mut style, mut words) = (String::new(), Style::default(), String::new());
    let mut line: Vec<Run> = Vec::new();
    visit_pieces(text.as_bytes(), &mut |piece, is_style| {
        let piece = String::from_utf8_lossy(piece);
        if is_style {
            if let Some(numbers) = piece.strip_prefix("\x1b[").and_then(|it| it.strip_suffix('m')) {
                style.change(numbers);
                words = style.words();
            }
            return;
        }
        for (index, part) in piece.split('\n').enumerate() {
            if index > 0 {
                write_line(&mut shown, &std::mem::take(&mut line));
                shown.push('\n');
            }
            match line.last_mut() {
                Some(last) if last.words == words => last.text += part,
                _ if part.is_empty() => {}
                _ => line.push(Run { words: words.clone(), text: part.into() }),
            }
        }
    });
    write_line(&mut shown, &line);
    if !words.is_empty() {
        let end = if shown.ends_with('\n') { shown.pop() } else { None };
        write_line(&mut shown, &[Run { words: format!("still {words}"), text: String::new() }]);
        shown.extend(end);
    }
    shown
}

/// Text of one style.
struct Run {
    words: String,
    text: String,
}

/// Text that reads like a tag gets a backslash before it, and backslashes of the text's own are
/// doubled before either.
fn write_line(shown: &mut String, line: &[Run]) {
    // Without an end in its line, nothing can be taken for a tag.
    let has_end = line.iter().any(|run| !run.words.is_empty() || run.text.contains("</>"));
    for Run { words, text } in line {
        let mut done = 0;
        if !words.is_empty() {
            double_last_backslashes(shown);
            shown.extend(["<", words, ">"]);
        }
        for (at, _) in text.match_indices('<') {
            if has_end && is_tag(&text[at + 1..]) {
                *shown += &text[done..at];
                double_last_backslashes(shown);
                shown.push('\\');
                done = at;
            }
        }
        *shown += &text[done..];
        if !words.is_empty() {
            double_last_backslashes(shown);
            *shown += "</>";
        }
    }
}

#[derive(Default)]
struct Style {
    /// Which of the [`ATTRIBUTES`] are set.
    attributes: [bool; 8],
    foreground: Option<String>,
    background: Option<String>,
}

impl Style {
    /// Follows the numbers of one sequence, such as `1;38;5;208`.
    fn change(&mut self, numbers: &str) {
        let mut fields = numbers.split(';');
        while let Some(field) = fields.next() {
            let (first, details) = field.split_once(':').unwrap_or((field, ""));
            let code = match if first.is_empty() { 0 } else { first.parse().unwrap_or(u16::MAX) } {
                // A rapid blink and a double underline read as the plain ones.
                6 => 5,
                21 => 4,
                code => code,
            };
            let mut extended = || match details.matches(':').count() {
                _ if details.is_empty() => extended_colour(&mut fields, false),
                colons => extended_colour(&mut details.split(':'), colons > 3),
            };
            let palette = |first: u16| Some(palette_colour((code - first) as u8));
            match code {
                0 => *self = Self::default(),
                30..=37 => self.foreground = palette(30),
                40..=47 => self.background = palette(40),
                90..=97 => self.foreground = palette(90 - 8),
                100..=107 => self.background = palette(100 - 8),
                38 => self.foreground = extended().or(self.foreground.take()),
                48 => self.background = extended().or(self.background.take()),
                // The colour of an underline has no word, but its numbers must not pass for others.
                58 => drop(extended()),
                39 => self.foreground = None,
                49 => self.background = None,
                _ => {
                    for (index, &(_, on, off)) in ATTRIBUTES.iter().enumerate() {
                        if code == on || code == off {
                            self.attributes[index] = code == on && details != "0";
                        }
                    }
                }
            }
        }
    }

    fn words(&self) -> String {
        let mut words = Vec::new();
        for (index, (word, ..)) in ATTRIBUTES.iter().enumerate() {
            if self.attributes[index] {
                words.push((*word).to_owned());
            }
        }
        words.extend(self.foreground.clone());
        words.extend(self.background.as_ref().map(|name| format!("on-{name}")));
        words.join(" ")
    }
}

/// Reads `5` and an index, or `2`, perhaps a colour space, and red, green and blue.
fn extended_colour(fields: &mut std::str::Split<'_, char>, has_space: bool) -> Option<String> {
    let mut next =
        || fields.next().and_then(|it| if it.is_empty() { Some(0) } else { it.parse().ok() });
    match next()? {
        5 => next().map(palette_colour),
        2 => {
            if has_space {
                next();
            }
            Some(rgb_colour(next()?, next()?, next()?))
        }
        _ => None,
    }
}
