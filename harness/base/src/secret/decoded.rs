//! A text without what disguises a value in it, and the way back to the text as it was.

use std::borrow::Cow;
use std::ops::Range;

use harness_sys as sys;

use crate::sort;
use crate::text::sequence_length;

const ESCAPE: u8 = 0x1b;
/// How long the `[name] ` before an echoed line may be.
const LONGEST_LABEL: usize = 80;
const LONGEST_COLOUR: usize = 48;

pub struct Decoded<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// What was replaced or left out: where it is in `bytes`, and where it was.
    pieces: Vec<(Range<usize>, Range<usize>)>,
}

impl<'a> Decoded<'a> {
    /// Without escape sequences and line breaks, and with `%2F`, `\/` and `\u002f` read as `/`.
    pub fn new(text: &'a [u8]) -> Self {
        Self::at_each(&[ESCAPE, b'\n', b'\r', b'%', b'\\'], text)
    }

    pub(super) fn without_sequences(text: &'a [u8]) -> Self {
        Self::at_each(&[ESCAPE], text)
    }

    pub(super) fn as_it_is(text: &'a [u8]) -> Self {
        Self { bytes: text.into(), pieces: Vec::new() }
    }

    fn at_each(marks: &[u8], text: &'a [u8]) -> Self {
        let mut places = Vec::new();
        for &mark in marks {
            places.append(&mut occurrences(text, &[mark]));
        }
        if places.is_empty() {
            return Self::as_it_is(text);
        }
        sort::ascending(&mut places);
        let (mut bytes, mut pieces, mut done) = (Vec::new(), Vec::new(), 0);
        for at in places {
            if at >= done {
                bytes.extend_from_slice(&text[done..at]);
                let start = bytes.len();
                done = at + decode(&text[at..], &mut bytes);
                pieces.push((start..bytes.len(), at..done));
            }
        }
        bytes.extend_from_slice(&text[done..]);
        Self { bytes: bytes.into(), pieces }
    }

    pub(crate) fn differs(&self) -> bool {
        !self.pieces.is_empty()
    }

    /// Where some of `bytes`, at least one, were in the text.
    pub fn origin(&self, part: Range<usize>) -> Range<usize> {
        let of_byte = |at: usize| {
            let next = self.pieces.partition_point(|(is, _)| is.end <= at);
            match (self.pieces.get(next), self.pieces[..next].last()) {
                (Some((is, was)), _) if is.start <= at => was.clone(),
                (_, Some((is, was))) => was.end + at - is.end..was.end + at - is.end + 1,
                _ => at..at + 1,
            }
        };
        of_byte(part.start).start..of_byte(part.end - 1).end
    }

    /// Where the plain text before `at` begins. The `m` of a colour and the `n` of `\n` are no part of a word.
    pub(crate) fn plain_from(&self, at: usize) -> usize {
        let before = self.pieces.partition_point(|(_, was)| was.end <= at);
        self.pieces[..before].last().map_or(0, |(_, was)| was.end)
    }
}

/// Each place where `part` begins in `text`.
pub(super) fn occurrences(text: &[u8], part: &[u8]) -> Vec<usize> {
    let (mut places, mut from) = (Vec::new(), 0);
    while from < text.len()
        && let Some(found) = sys::find(&text[from..], part)
    {
        places.push(from + found);
        from += found + 1;
    }
    places
}

/// How many of the first bytes `fit`.
pub(super) fn run(bytes: &[u8], fit: &dyn Fn(u8) -> bool) -> usize {
    let mut count = 0;
    while count < bytes.len() && fit(bytes[count]) {
        count += 1;
    }
    count
}

/// How many of the last bytes `fit`.
pub(super) fn run_back(bytes: &[u8], fit: &dyn Fn(u8) -> bool) -> usize {
    let mut start = bytes.len();
    while start > 0 && fit(bytes[start - 1]) {
        start -= 1;
    }
    bytes.len() - start
}

/// Appends what the start of `rest` stands for, and returns its length.
fn decode(rest: &[u8], out: &mut Vec<u8>) -> usize {
    match rest[0] {
        ESCAPE => sequence_length(rest),
        b'%' => {
            // A URL in a URL is encoded twice.
            let mut at = 1;
            while rest[at..].starts_with(b"25") {
                at += 2;
            }
            let byte = hex(rest.get(at..at + 2));
            out.push(byte.map_or(b'%', |byte| byte as u8));
            at + if byte.is_some() { 2 } else { 0 }
        }
        b'\\' => {
            let slashes = run(rest, &|byte| byte == b'\\');
            slashes + unescape(&rest[slashes..], out)
        }
        _ => {
            let blank = run(rest, &|byte| matches!(byte, b'\r' | b'\n' | b' '));
            let label = &rest[blank..rest.len().min(blank + LONGEST_LABEL)];
            let end = label.starts_with(b"[").then(|| sys::find(label, b"] ")).flatten();
            blank + end.filter(|&end| !label[..end].contains(&b'\n')).map_or(0, |end| end + 2)
        }
    }
}

/// The same for what follows a backslash.
fn unescape(rest: &[u8], out: &mut Vec<u8>) -> usize {
    let (code, length) = match rest {
        [b'n' | b'r', ..] => return 1,
        [b't', ..] => (Some(9), 1),
        [mark @ (b'/' | b'"' | b'\''), ..] => (Some((*mark).into()), 1),
        [b'x', ..] => (hex(rest.get(1..3)), 3),
        [b'u', b'{', digits @ ..] => {
            let count = run(&digits[..digits.len().min(6)], &|byte| byte.is_ascii_hexdigit());
            (hex(Some(&digits[..count])).filter(|_| digits.get(count) == Some(&b'}')), count + 3)
        }
        [b'u', ..] => (hex(rest.get(1..5)), 5),
        _ => (None, 0),
    };
    match code.and_then(char::from_u32) {
        None => return 0,
        Some('\x1b') => {
            let after = &rest[length..rest.len().min(length + LONGEST_COLOUR)];
            return length + sequence_length(&[&[ESCAPE], after].concat()) - 1;
        }
        Some(byte) if rest[0] == b'x' => out.push(byte as u8),
        Some(other) => out.extend_from_slice(other.encode_utf8(&mut [0; 4]).as_bytes()),
    }
    length
}

fn hex(digits: Option<&[u8]>) -> Option<u32> {
    let digits = digits.filter(|digits| digits.iter().all(u8::is_ascii_hexdigit))?;
    u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
