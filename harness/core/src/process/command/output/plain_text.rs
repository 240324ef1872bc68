//! One stream as the plain text that a wait searches.
//!
//! It has no escape sequences, and every line ends in one `\n`, also where a carriage return began
//! it anew. Offsets count from the start of the text, of which only the end is held.

use std::ops::Range;

use harness_base::text::ceil_boundary;
pub use harness_base::text::{self, WholePieces};
use harness_base::{Captures, Pattern};

#[derive(Default)]
pub struct Plain {
    pieces: WholePieces,
    text: String,
    /// The last line feed stands for a carriage return, so the real one adds nothing.
    after_return: bool,
    /// The offset of the first byte that is held.
    start: u64,
    /// No more will come, so a last line needs no line feed.
    is_closed: bool,
}

impl Plain {
    /// How `text` reads once it has been through a stream.
    pub fn of(text: &str) -> String {
        let mut plain = Self::default();
        plain.push(text);
        plain.text
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        let whole = self.pieces.after(bytes, self.is_closed);
        for (piece, _) in text::pieces(&whole).filter(|(_, is_sequence)| !is_sequence) {
            self.push(&String::from_utf8_lossy(piece));
        }
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        self.feed(&[]);
    }

    pub fn push(&mut self, text: &str) {
        for (index, mut part) in text.split('\r').enumerate() {
            if index > 0 && !self.text.is_empty() && !self.text.ends_with('\n') {
                self.text.push('\n');
                self.after_return = true;
            }
            if !part.is_empty() && std::mem::take(&mut self.after_return) {
                part = part.strip_prefix('\n').unwrap_or(part);
            }
            self.text += part;
        }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.start + self.text.len() as u64
    }

    fn index(&self, offset: u64) -> usize {
        ceil_boundary(&self.text, offset.saturating_sub(self.start) as usize)
    }

    pub fn since(&self, offset: u64) -> &str {
        &self.text[self.index(offset)..]
    }

    pub fn find(&self, pattern: &Pattern, from: u64) -> Option<Range<u64>> {
        let found = pattern.find(&self.text, self.index(from))?;
        Some(self.start + found.start as u64..self.start + found.end as u64)
    }

    /// Where the line of a match ends, once it has.
    pub(crate) fn end_of_line(&self, found: &Range<u64>) -> Option<u64> {
        let last = found.end.saturating_sub(1).max(found.start);
        let feed = self.find(&"\n".into(), last).map(|feed| feed.end);
        feed.or((self.is_closed && found.start < self.end()).then(|| self.end()))
    }

    /// A match that reaches the end of its line, with the start of that line.
    pub fn line(&self, found: &Range<u64>) -> &str {
        let start = self.text[..self.index(found.start)].rfind('\n').map_or(0, |feed| feed + 1);
        let line = &self.text[start..self.index(found.end)];
        line.strip_suffix('\n').unwrap_or(line)
    }

    pub fn captures(&self, pattern: &Pattern, from: u64, found: &Range<u64>) -> Captures {
        let found = self.index(found.start)..self.index(found.end);
        pattern.captures(&self.text, self.index(from), found)
    }

    /// Drops what is before `offset`, once that is worth moving the rest.
    pub(crate) fn forget_before(&mut self, offset: u64) {
        let index = self.index(offset);
        if index > self.text.len() / 3 {
            self.text.drain(..index);
            self.start += index as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_text_is_the_same_however_the_reads_fall() {
        let pieces = [
            ("a", "a"),
            ("界é", "界é"),
            ("b\n", "b\n"),
            ("c\r\n", "c\n"),
            ("9%\r", "9%\n"),
            ("\x1b[1;31md", "d"),
            ("\x1b]0;two\nlines\x07e", "e"),
            ("\x1b]8;;link\x1b\\f\t", "f\t"),
        ];
        let mut rng = StdRng::seed_from_u64(5);
        for _ in 0..500 {
            let chosen = (0..8).map(|_| *pieces.choose(&mut rng).unwrap());
            let (written, expected): (String, String) = chosen.unzip();
            let (mut plain, mut rest) = (Plain::default(), written.as_bytes());
            while !rest.is_empty() {
                plain.feed(rest.split_off(..rng.random_range(1..=rest.len().min(6))).unwrap());
            }
            assert_eq!(plain.since(0), expected, "{written:?}");
        }
    }

    #[test]
    fn a_title_without_an_end_is_cut_off() {
        let mut plain = Plain::default();
        [&b"\x1b"[..], b"]0;", &[b'x'; 1 << 20], b"seen"].iter().for_each(|it| plain.feed(it));
        assert!(plain.since(0).ends_with("seen"));
    }
}
