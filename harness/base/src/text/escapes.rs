//! Writing any bytes as text, so that two different things never read alike.
//!
//! Each function spells out one kind of thing with a backslash. Backslashes of the text's own are
//! doubled where they come just before such a thing, or before what reads like one, and nowhere
//! else. So an odd number of them ends in an escape, and most text stays as it is. The functions
//! can be applied one after another, but each only once.

use std::ffi::OsStr;
use std::fmt::Write;

pub const START_MISSING: &str = "\\ the start is missing";
pub(super) const NO_NEWLINE: &str = "\\ no newline at the end";
/// With a number, it stands before the recorded lines of a later start.
pub const NEXT_START: &str = "\\ start ";

/// Call it just before adding an escape to `text`, or what reads like one but for its backslash.
pub fn double_last_backslashes(text: &mut String) {
    let count = text.len() - text.trim_end_matches('\\').len();
    *text += &"\\".repeat(count);
}

/// Adds `text`, with the backslashes doubled that come before what `is_lookalike`.
pub fn push_doubled(shown: &mut String, text: &str, is_lookalike: &dyn Fn(&str) -> bool) {
    for (index, part) in text.split('\\').enumerate() {
        if index > 0 {
            shown.push('\\');
            if is_lookalike(part) {
                double_last_backslashes(shown);
            }
        }
        shown.push_str(part);
    }
}

/// Text for any bytes: `\xNN` for those that are not UTF-8.
pub fn lossless(raw: &OsStr) -> String {
    lossless_bytes(raw.as_encoded_bytes())
}

pub fn lossless_bytes(raw: &[u8]) -> String {
    let is_lookalike = |part: &str| {
        matches!(part.as_bytes(), [b'x', b'8' | b'9' | b'a'..=b'f', b'0'..=b'9' | b'a'..=b'f', ..])
    };
    let mut text = String::new();
    for chunk in raw.utf8_chunks() {
        push_doubled(&mut text, chunk.valid(), &is_lookalike);
        for byte in chunk.invalid() {
            double_last_backslashes(&mut text);
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// Whether a terminal would act on it, tabs and line feeds aside.
fn is_unprintable(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    (c.is_control() && c != '\n' && c != '\t') || reorders
}

/// The character of a `part` that begins as `u{1b}` does.
fn spelled(part: &str) -> Option<char> {
    let (digits, _) = part.strip_prefix("u{")?.split_once('}')?;
    let c = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
    (format!("{:x}", u32::from(c)) == digits).then_some(c)
}

fn escape(text: &str, is_escaped: fn(char) -> bool) -> String {
    let is_lookalike = |part: &str| match part.as_bytes().first() {
        Some(b'r') => is_escaped('\r'),
        Some(b'n') => is_escaped('\n'),
        _ => spelled(part).is_some_and(|c| is_escaped(c) && c != '\r' && c != '\n'),
    };
    let (mut shown, mut done) = (String::with_capacity(text.len()), 0);
    for (at, found) in text.match_indices(is_escaped) {
        push_doubled(&mut shown, &text[done..at], &is_lookalike);
        double_last_backslashes(&mut shown);
        let _ = write!(shown, "{}", found.escape_default());
        done = at + found.len();
    }
    push_doubled(&mut shown, &text[done..], &is_lookalike);
    shown
}

/// Lines for a snapshot: `\r` or `\u{1b}` for whatever a terminal would act on. Apply the
/// placeholders first.
pub fn escaped(text: &str) -> String {
    escape(text, is_unprintable)
}

/// The same for what must stay on one line, such as a path: a line feed reads `\n`.
pub fn escaped_line(text: &str) -> String {
    escape(text, |c| c == '\n' || is_unprintable(c))
}

/// An [`escaped`] line with a space at its end spelled out, since editors and insta drop those.
pub fn with_visible_end(line: &str) -> String {
    escape_end(line, |c| c.is_whitespace() && !is_unprintable(*c))
}

/// A line for a diff, with all spelled out that an eye would miss. It is not for snapshots, since
/// it follows the compiler's version of Unicode.
pub(super) fn with_all_visible(line: &str) -> String {
    // `Debug` spells out unusual spaces, formatting characters and combining marks, but not blank letters.
    let is_unseen = |c: char| {
        is_unprintable(c)
            || (!c.is_ascii() && c.escape_debug().len() > 1)
            || matches!(c, '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}')
    };
    escape_end(&escape(line, is_unseen), |c| matches!(c, ' ' | '\t')).replace('\t', "\\t")
}

fn escape_end(line: &str, is_space: fn(&char) -> bool) -> String {
    let Some(last) = line.chars().next_back() else { return String::new() };
    let lookalike = line.rsplit_once('\\').map(|(_, part)| part).filter(|part| {
        part.find('}') == part.len().checked_sub(1) && spelled(part).is_some_and(|c| is_space(&c))
    });
    let (length, end) = match lookalike {
        Some(part) => (part.len(), part.into()),
        None if is_space(&last) => (last.len_utf8(), last.escape_unicode().to_string()),
        None => return line.into(),
    };
    let mut shown = line[..line.len() - length].to_owned();
    double_last_backslashes(&mut shown);
    shown + &end
}

/// For messages, which quote one another: as [`escaped`], but a second call changes nothing. So
/// it leaves backslashes alone, and is not for snapshots.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            let _ = write!(shown, "{}", c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A stream or a file as [`lossless`] whole lines, with a remark for a missing end, and for a start
/// that `is_cut`. A line that reads like a remark gets one more backslash.
pub fn whole_lines(bytes: &[u8], is_cut: bool) -> String {
    let mut text = String::new();
    for line in lossless_bytes(bytes).split_inclusive('\n') {
        let backslashes = line.len() - line.trim_start_matches('\\').len();
        if backslashes > 0 && is_remark(line[backslashes - 1..].trim_end_matches('\n')) {
            text.push('\\');
        }
        text += line;
    }
    if is_cut {
        // A part of a line may have a part of a value that varies, or of a secret.
        text = START_MISSING.to_owned() + &text[text.find('\n').unwrap_or(text.len())..];
    }
    end_last_line(&mut text);
    text
}

fn end_last_line(text: &mut String) {
    if !text.is_empty() && !text.ends_with('\n') {
        let _ = writeln!(text, "\n{NO_NEWLINE}");
    }
}

/// Has `change` rewrite the program's own text in [`whole_lines`]. It sees none of the remarks.
pub fn between_remarks(lines: &str, change: &dyn Fn(&str) -> String) -> String {
    let (mut changed, mut done) = (String::new(), 0);
    for (at, _) in lines.match_indices("\\ ") {
        if at > 0 && lines.as_bytes()[at - 1] != b'\n' {
            continue;
        }
        let Some((line, _)) = lines[at..].split_once('\n').filter(|it| is_remark(it.0)) else {
            continue;
        };
        let own = &lines[done..at];
        // That line feed is the remark's, which comes back if the changed text needs it.
        let is_open = line == NO_NEWLINE;
        changed += &change(own.strip_suffix('\n').filter(|_| is_open).unwrap_or(own));
        end_last_line(&mut changed);
        if !is_open {
            changed.extend([line, "\n"]);
        }
        done = at + line.len() + 1;
    }
    changed += &change(&lines[done..]);
    end_last_line(&mut changed);
    changed
}

fn is_remark(line: &str) -> bool {
    [START_MISSING, NO_NEWLINE].contains(&line)
        || line.strip_prefix(NEXT_START).is_some_and(|number| number.parse::<usize>().is_ok())
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::os::unix::ffi::OsStrExt;

    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::super::command_line;
    use super::*;

    /// Each thing that is spelled out, beside its spelling. Divided by `|`.
    const PIECES: &[u8] = b"\\|\\|\r|r|\n|n|\x1b|u{1b}|\xff|xff| |u{20}|'| no newline at the end";

    #[test]
    fn different_bytes_never_read_alike() {
        let displays: [fn(&[u8]) -> String; 4] = [
            |bytes| escaped_line(&lossless_bytes(bytes)),
            |bytes| escaped(&whole_lines(bytes, false)),
            |bytes| {
                let text = escaped(&whole_lines(bytes, false));
                text.lines().map(|line| with_visible_end(line) + "\n").collect()
            },
            |bytes| {
                command_line(&Vec::from_iter(bytes.split(|&it| it == b'n').map(OsStr::from_bytes)))
            },
        ];
        let pieces = Vec::from_iter(PIECES.split(|&byte| byte == b'|'));
        let mut rng = StdRng::seed_from_u64(14);
        for display in displays {
            let mut seen = HashMap::new();
            for _ in 0..20_000 {
                let chosen = (0..rng.random_range(0..6)).map(|_| *pieces.choose(&mut rng).unwrap());
                let bytes = Vec::from_iter(chosen).concat();
                assert_eq!(*seen.entry(display(&bytes)).or_insert(bytes.clone()), bytes);
            }
        }
    }

    #[test]
    fn a_backslash_that_is_no_escape_stays() {
        let text = "{\"a\\n\\t\\\"\\\\\"} \\x1b \\u001b \\u{1f600} C:\\dir \\\n\\ No newline\n";
        assert_eq!(escaped(&whole_lines(text.as_bytes(), false)), text);
    }
}
