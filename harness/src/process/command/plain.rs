//! One stream as the plain text that `expect` searches.
//!
//! It has no escape sequences, and every line ends in one `\n`, also where a carriage return began
//! it anew. Offsets count from the start of the text, of which only the end is held.

use std::collections::VecDeque;
use std::ops::Range;

use crate::base::{Captures, Pattern};
use crate::sys;

const ESCAPE: u8 = 0x1b;
/// Ends any sequence.
const CANCEL: &[u8] = b"\x18";
const LONGEST_SEQUENCE: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Plain {
    /// Made for the first text that needs it.
    parser: Option<Box<vte::Parser>>,
    endless: EndlessSequence,
    out: Text,
    /// The offset of the first byte that is held.
    start: u64,
}

#[derive(Default)]
struct Text {
    text: String,
    /// The parser may be inside a sequence or a character.
    is_parsing: bool,
    after_return: bool,
    /// What the terminal is yet to echo, and how many bytes of the first have gone by.
    echoes: VecDeque<String>,
    echoed: usize,
}

impl Plain {
    /// How `text` reads once it has been through a stream.
    pub(super) fn of(text: &str) -> String {
        let mut plain = Self::default();
        plain.feed(text.as_bytes());
        plain.out.text
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        let out = &mut self.out;
        let has = |byte| sys::find(bytes, &[byte]).is_some();
        let is_simple = !(out.is_parsing || out.after_return || has(ESCAPE) || has(b'\r'));
        if let Some(text) =
            str::from_utf8(bytes).ok().filter(|_| is_simple && out.echoes.is_empty())
        {
            return out.text.push_str(text);
        }
        let parser = self.parser.get_or_insert_default();
        for_parser(bytes).into_iter().for_each(|part| parser.advance(out, part));
        parser.advance(out, self.endless.after(bytes));
        out.is_parsing = !(bytes.ends_with(b"\n") && !has(ESCAPE) && !out.is_parsing);
    }

    /// Leaves out the kernel's echo of `typed`, which is no answer from the program.
    pub(super) fn leave_out_echo(&mut self, typed: &str) {
        let runs = typed.split(char::is_control).filter(|run| !run.is_empty());
        (self.out.echoes, self.out.echoed) = (runs.map(Into::into).collect(), 0);
    }

    /// The text that is held, short of what may be the beginning of an echo.
    fn text(&self) -> &str {
        let Text { text, echoes, echoed, .. } = &self.out;
        echoes.front().and_then(|echo| text.strip_suffix(&echo[..*echoed])).unwrap_or(text)
    }

    pub(super) fn start(&self) -> u64 {
        self.start
    }

    pub(super) fn end(&self) -> u64 {
        self.start + self.text().len() as u64
    }

    fn index(&self, offset: u64) -> usize {
        self.text().ceil_char_boundary(offset.saturating_sub(self.start) as usize)
    }

    pub(super) fn since(&self, offset: u64) -> &str {
        &self.text()[self.index(offset)..]
    }

    pub(super) fn find(&self, pattern: &Pattern, from: u64) -> Option<Range<u64>> {
        let found = pattern.find(self.text(), self.index(from))?;
        Some(self.start + found.start as u64..self.start + found.end as u64)
    }

    pub(super) fn captures(&self, pattern: &Pattern, from: u64, found: &Range<u64>) -> Captures {
        pattern.captures(
            self.text(),
            self.index(from),
            self.index(found.start)..self.index(found.end),
        )
    }

    /// Drops what is before `offset`, once that is worth moving the rest.
    pub(super) fn forget_before(&mut self, offset: u64) {
        let index = self.index(offset);
        if index > self.out.text.len() / 3 {
            self.out.text.drain(..index);
            self.start += index as u64;
        }
    }
}

impl vte::Perform for Text {
    fn print(&mut self, character: char) {
        (self.is_parsing, self.after_return) = (false, false);
        self.text.push(character);
        // The program's own output can come in the middle of an echo, which then has to stay.
        let Some(echo) = self.echoes.front().filter(|it| it[self.echoed..].starts_with(character))
        else {
            return;
        };
        self.echoed += character.len_utf8();
        if self.echoed == echo.len() {
            self.text.truncate(self.text.strip_suffix(echo).unwrap_or(&self.text).len());
            self.echoes.pop_front();
            self.echoed = 0;
        }
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\r' if self.text.is_empty() || self.text.ends_with('\n') => {}
            b'\n' if self.after_return => self.after_return = false,
            b'\r' | b'\n' => {
                self.text.push('\n');
                self.after_return = control == b'\r';
            }
            _ => self.text.push(control.into()),
        }
    }
}

/// The rest of a character that the last read began, and then all else. Given both at once, the
/// parser can drop the character that follows.
pub(super) fn for_parser(bytes: &[u8]) -> [&[u8]; 2] {
    bytes.split_at(bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count()).into()
}

/// A parser keeps all of a sequence such as a title until it ends, so one that does not is cut off.
#[derive(Default)]
pub(super) struct EndlessSequence {
    /// The last byte was an escape.
    has_escape: bool,
    length: Option<usize>,
}

impl EndlessSequence {
    /// What to give the parser after `bytes`.
    pub(super) fn after(&mut self, bytes: &[u8]) -> &'static [u8] {
        let mut rest = bytes;
        while let Some(escape) = sys::find(rest, &[ESCAPE]) {
            (rest, self.has_escape) = (&rest[escape + 1..], true);
        }
        if !rest.is_empty() && std::mem::take(&mut self.has_escape) {
            self.length = rest.starts_with(b"]").then_some(0);
        }
        let is_open = |_: &usize| sys::find(rest, b"\x07").is_none();
        self.length = self.length.filter(is_open).map(|length| length + rest.len());
        if self.length.take_if(|length| *length > LONGEST_SEQUENCE).is_some() {
            CANCEL
        } else {
            b""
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
        [&b"\x1b"[..], b"]0;", &[b'x'; LONGEST_SEQUENCE], b"seen"]
            .iter()
            .for_each(|it| plain.feed(it));
        assert!(plain.since(0).ends_with("seen"));
    }
}
