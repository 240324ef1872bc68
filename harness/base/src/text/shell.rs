//! Words and command lines: quoted for a shell, and as a reader expects them.

use std::ffi::OsStr;

use super::lossless;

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
    crate::secret::notice_words(&words);
    line_of(&words)
}

/// The same for words that are [`lossless`] already.
pub fn line_of(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| display_word(word))).join(" ")
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::super::printable;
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
