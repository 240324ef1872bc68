//! How values read in reports and evidence, and how users' text stays text in shells and terminals.

mod escapes;
mod sequences;

use std::ffi::OsStr;
use std::time::Duration;

pub use escapes::*;
pub use sequences::*;

/// `word` as exactly one word of a POSIX shell command, in any position.
pub fn quote(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,+@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A word as a reader expects it: bare unless it is empty or has spaces, quotes or controls.
///
/// This is for eyes and snapshots. Use [`quote`] for anything that a shell will run.
pub fn display_word(word: &str) -> String {
    let awkward = |c: char| c.is_whitespace() || c.is_control() || "'\"\\$`;&|<>()*?#!".contains(c);
    if word.is_empty() || word.contains(awkward) { quote(word) } else { word.to_owned() }
}

pub fn command_line(words: &[impl AsRef<OsStr>]) -> String {
    let words = Vec::from_iter(words.iter().map(|word| lossless(word.as_ref())));
    crate::base::secret::notice_words(&words);
    line_of(&words)
}

/// The same for words that are [`lossless`] already.
pub fn line_of(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| display_word(word))).join(" ")
}

/// `bytes` from the first that is not a NUL. A long run of them takes little time.
pub fn after_nuls(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.strip_prefix(&[0; 256]) {
        bytes = rest;
    }
    &bytes[bytes.iter().take_while(|&&byte| byte == 0).count()..]
}

/// `text` as the contents of an HTML element.
pub fn html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

/// At most `limit` characters of `text`, with an ellipsis if it was cut. Secrets are hidden first,
/// so that the cut leaves no part of one.
pub fn excerpt(text: &str, limit: usize) -> String {
    let text = crate::base::secret::hide(text);
    match text.char_indices().nth(limit) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.into(),
    }
}

/// Without the spaces at the end of each line, and the empty lines at the end, which no reader sees.
pub fn tidy(text: &str) -> String {
    let lines = text.trim_end_matches([' ', '\n']).lines().map(|line| line.trim_end_matches(' '));
    lines.collect::<Vec<_>>().join("\n")
}

/// The last 50 lines of a screen, for a report.
pub fn end_of_screen(screen: &str) -> String {
    let start = screen.rmatch_indices('\n').nth(49).map_or(0, |(newline, _)| newline + 1);
    if screen.is_empty() { "(empty)".into() } else { screen[start..].into() }
}

/// `1 process`, `2 processes`.
pub fn count(number: usize, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

/// `14ms`, `1.5s`, `60s`.
pub fn duration(time: Duration) -> String {
    match time.as_millis() {
        millis @ ..1000 => format!("{millis}ms"),
        millis => format!("{}s", (millis / 100) as f64 / 10.0),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `SIGTERM`: the name, since numbers differ between platforms.
pub fn signal(number: i32) -> String {
    nix::sys::signal::Signal::try_from(number)
        .map_or(format!("signal {number}"), |known| known.as_str().into())
}

/// A raw wait status as evidence has it: `exit 1`, `SIGKILL`.
pub fn status(raw: i32) -> String {
    if libc::WIFEXITED(raw) {
        format!("exit {}", libc::WEXITSTATUS(raw))
    } else {
        signal(libc::WTERMSIG(raw))
    }
}

/// A raw wait status as part of a sentence: `exited with code 1`, `was killed by SIGKILL`.
pub fn ending(raw: i32) -> String {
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
}
