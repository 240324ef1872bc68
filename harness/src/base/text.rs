//! How values read in reports and evidence, and how users' text stays text in shells and terminals.

use std::ffi::OsStr;
use std::fmt::Write;
use std::time::Duration;

use console::AnsiCodeIterator;

/// Text for any bytes, in which different bytes stay different: `\xNN` for those that are not UTF-8.
pub(crate) fn lossless(raw: &OsStr) -> String {
    lossless_bytes(raw.as_encoded_bytes())
}

fn lossless_bytes(raw: &[u8]) -> String {
    let mut text = String::new();
    for chunk in raw.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// A stream or a file as whole lines, with a remark for a missing end, and for a start that `is_cut`.
pub(crate) fn whole_lines(bytes: &[u8], is_cut: bool) -> String {
    let mut text = lossless_bytes(bytes);
    if is_cut {
        // A part of a line may have a part of a value that varies, or of a secret.
        text.replace_range(..text.find('\n').unwrap_or(text.len()), "\\ the start is missing");
    }
    if !text.is_empty() && !text.ends_with('\n') {
        text += "\n\\ no newline at the end\n";
    }
    text
}

/// `word` as exactly one word of a POSIX shell command, in any position.
pub(crate) fn quote(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,+@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A word as a reader expects it: bare unless it is empty or has spaces, quotes or controls.
///
/// This is for eyes and snapshots. Use [`quote`] for anything that a shell will run.
pub(crate) fn display_word(word: &str) -> String {
    let awkward = |c: char| c.is_whitespace() || c.is_control() || "'\"\\$`;&|<>()*?#!".contains(c);
    if word.is_empty() || word.contains(awkward) { quote(word) } else { word.to_owned() }
}

pub(crate) fn command_line(words: &[impl AsRef<OsStr>]) -> String {
    let words = words.iter().map(|word| display_word(&lossless(word.as_ref())));
    words.collect::<Vec<_>>().join(" ")
}

/// Escapes whatever a terminal would act on, except tabs and line feeds.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && c != '\n' && c != '\t') || reorders {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The same, but colours stay, and so does the carriage return of a line's ending.
pub(crate) fn printable_in_colour(text: &str) -> String {
    let shown = |(piece, is_colour): (&str, bool)| match is_colour {
        true => piece.to_owned(),
        false => piece.split("\r\n").map(printable).collect::<Vec<_>>().join("\r\n"),
    };
    colours(text).map(shown).collect()
}

/// `text` without the sequences that only colour it.
pub(crate) fn without_colour(text: &str) -> String {
    colours(text).filter(|(_, is_colour)| !is_colour).map(|(piece, _)| piece).collect()
}

/// `text` without the sequences that do more than colour it. An escape that begins none is shown.
pub(crate) fn only_colours(text: &str) -> String {
    if !text.contains('\x1b') {
        return text.into();
    }
    let shown = |(piece, is_colour): (&str, bool)| match is_colour {
        true => piece.to_owned(),
        false => console::strip_ansi_codes(piece).replace('\x1b', "␛"),
    };
    colours(text).map(shown).collect()
}

/// `text` as the contents of an HTML element.
pub(crate) fn html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

/// The pieces of `text`, each with whether it is a sequence that sets colour or weight.
fn colours(text: &str) -> impl Iterator<Item = (&str, bool)> {
    AnsiCodeIterator::new(text).map(|(piece, _)| {
        let numbers = piece.strip_prefix("\x1b[").and_then(|rest| rest.strip_suffix('m'));
        (piece, numbers.is_some_and(|it| it.bytes().all(|byte| b"0123456789;:".contains(&byte))))
    })
}

/// At most `limit` characters of `text`, with an ellipsis if it was cut. Secrets are hidden first,
/// so that the cut leaves no part of one.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    let text = crate::base::secret::hide(text);
    match text.char_indices().nth(limit) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.into(),
    }
}

/// Without the spaces at the end of each line, and the empty lines at the end, which no reader sees.
pub(crate) fn tidy(text: &str) -> String {
    let lines = text.trim_end_matches([' ', '\n']).lines().map(|line| line.trim_end_matches(' '));
    lines.collect::<Vec<_>>().join("\n")
}

/// The last 50 lines of a screen, for a report.
pub(crate) fn end_of_screen(screen: &str) -> String {
    let start = screen.rmatch_indices('\n').nth(49).map_or(0, |(newline, _)| newline + 1);
    if screen.is_empty() { "(empty)".into() } else { screen[start..].into() }
}

/// `1 process`, `2 processes`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

/// `14ms`, `1.5s`, `60s`.
pub(crate) fn duration(time: Duration) -> String {
    match time.as_millis() {
        millis @ ..1000 => format!("{millis}ms"),
        millis => format!("{}s", (millis / 100) as f64 / 10.0),
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `SIGTERM`: the name, since numbers differ between platforms.
pub(crate) fn signal(number: i32) -> String {
    nix::sys::signal::Signal::try_from(number)
        .map_or(format!("signal {number}"), |known| known.as_str().into())
}

/// A raw wait status as evidence has it: `exit 1`, `SIGKILL`.
pub(crate) fn status(raw: i32) -> String {
    if libc::WIFEXITED(raw) {
        format!("exit {}", libc::WEXITSTATUS(raw))
    } else {
        signal(libc::WTERMSIG(raw))
    }
}

/// A raw wait status as part of a sentence: `exited with code 1`, `was killed by SIGKILL`.
pub(crate) fn ending(raw: i32) -> String {
    if libc::WIFEXITED(raw) {
        format!("exited with code {}", libc::WEXITSTATUS(raw))
    } else {
        format!("was killed by {}", signal(libc::WTERMSIG(raw)))
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Divided by dots.
    const PIECES: &str = "a·é· ·\t·\n·\r·'·\"·\\·$x·$(exit 1)·`·*·?·[a]·~·#·!·=·;·&·|·<·>·\
        {a,b}·-·%·\x1b[2J·\u{9b}·\u{202e}";

    fn words(seed: u64) -> Vec<String> {
        let mut rng = StdRng::seed_from_u64(seed);
        let pieces: Vec<&str> = PIECES.split('·').collect();
        let mut word =
            || (0..rng.random_range(0..6)).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
        (0..2000).map(|_| word()).collect()
    }

    #[test]
    fn a_shell_reads_any_quoted_word_back_unchanged() {
        let words = words(1);
        let quoted: Vec<String> = words.iter().map(|word| quote(word)).collect();

        let script = format!(r"printf '%s\0' {}", quoted.join(" "));
        let printed =
            std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;

        assert_eq!(
            String::from_utf8(printed).unwrap().split_terminator('\0').collect::<Vec<_>>(),
            words
        );
    }

    #[test]
    fn printable_text_holds_nothing_that_a_terminal_acts_on() {
        for word in words(2) {
            assert!(!printable(&word).contains(['\x1b', '\r', '\u{9b}', '\u{202e}']), "{word:?}");
        }
    }

    #[test]
    fn different_argument_lists_read_differently() {
        let mut lists = std::collections::HashMap::new();
        for list in words(3).chunks(2) {
            assert_eq!(*lists.entry(command_line(list)).or_insert(list.to_vec()), list);
        }
    }
}
