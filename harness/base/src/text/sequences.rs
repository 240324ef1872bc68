//! A terminal's escape sequences: finding them in text, and leaving them out.

use std::borrow::Cow;

use harness_sys as sys;

use super::printable;

const ESCAPE: u8 = 0x1b;
/// A sequence that has not ended after this many bytes, such as a title, never will.
const LONGEST_SEQUENCE: usize = 1 << 20;
/// The same for one that has only numbers.
const LONGEST_CONTROL: usize = 256;

/// The length of the sequence that `bytes` begin with; 0 if none. Of a sequence that does not end,
/// only the escape counts, so that no text is lost.
pub(crate) fn sequence_length(bytes: &[u8]) -> usize {
    if bytes.first() == Some(&ESCAPE) { sequence_end(bytes).unwrap_or(1) } else { 0 }
}

/// For bytes that begin with an escape; `None` if they end inside its sequence.
fn sequence_end(bytes: &[u8]) -> Option<usize> {
    let up_to_last = |start: usize, first_last: u8| {
        let is_last =
            |&at: &usize| at == LONGEST_CONTROL || !(b' '..first_last).contains(&bytes[at]);
        let last = (start..bytes.len()).find(is_last)?;
        Some(last + usize::from((first_last..=b'~').contains(&bytes[last])))
    };
    match bytes.get(1)? {
        b'[' => up_to_last(2, b'@'),
        // A string ends with a bell, a cancellation or the next sequence, which is most often `ESC \`.
        b']' | b'P' | b'X' | b'^' | b'_' => {
            let next = sys::find(&bytes[2..], &[ESCAPE]).map(|at| at + 2);
            let string = &bytes[..next.unwrap_or(bytes.len())];
            let ends = [0x07, 0x18, 0x1a].into_iter().filter_map(|end| sys::find(string, &[end]));
            ends.min().map(|end| end + 1).or(next)
        }
        _ => up_to_last(1, b'0'),
    }
}

/// The pieces of `bytes` in order, each with whether it is an escape sequence. No piece divides a
/// character.
pub fn pieces(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], bool)> {
    std::iter::from_fn(move || {
        let is_sequence = *bytes.first()? == ESCAPE;
        let length = match is_sequence {
            true => sequence_length(bytes),
            false => sys::find(bytes, &[ESCAPE]).unwrap_or(bytes.len()),
        };
        Some((bytes.split_off(..length)?, is_sequence))
    })
}

/// The same for text.
pub fn text_pieces(mut text: &str) -> impl Iterator<Item = (&str, bool)> {
    pieces(text.as_bytes()).map(move |(piece, is_sequence)| {
        let first;
        (first, text) = text.split_at(piece.len());
        (first, is_sequence)
    })
}

/// Holds back the end of a stream while that is a part of a sequence or of a character.
#[derive(Default)]
pub struct WholePieces(Vec<u8>);

impl WholePieces {
    /// What is whole once `bytes` have come; at the stream's end, all that is left.
    pub fn after<'a>(&mut self, bytes: &'a [u8], is_last: bool) -> Cow<'a, [u8]> {
        let mut all = Cow::from(bytes);
        if !self.0.is_empty() {
            self.0.extend_from_slice(bytes);
            all = std::mem::take(&mut self.0).into();
        }
        let whole = all.len() - if is_last { 0 } else { unfinished(&all) };
        if whole < all.len() {
            self.0 = all.to_mut().split_off(whole);
        }
        all
    }

    /// Whether the stream so far ends inside a sequence.
    pub fn is_in_sequence(&self) -> bool {
        self.0.first() == Some(&ESCAPE)
    }
}

/// How many of the last bytes are the beginning of a sequence or of a character.
fn unfinished(bytes: &[u8]) -> usize {
    let (mut escapes, mut from) = (Vec::new(), 0);
    while let Some(escape) = sys::find(&bytes[from..], &[ESCAPE]) {
        escapes.push(from + escape);
        from += escape + 1;
    }
    // A string that only the next sequence ends has to wait for that one.
    let mut whole = bytes.len();
    while let Some(start) = escapes.pop_if(|start| sequence_end(&bytes[*start..whole]).is_none()) {
        whole = start;
    }
    let is_part = |&length: &usize| {
        let error = str::from_utf8(&bytes[bytes.len() - length..]).err();
        error.is_some_and(|it| it.valid_up_to() == 0 && it.error_len().is_none())
    };
    match bytes.len() - whole {
        open @ 1..=LONGEST_SEQUENCE => open,
        _ => (1..=bytes.len().min(3)).find(is_part).unwrap_or(0),
    }
}

/// Whether a piece is a sequence that only sets colour or weight.
pub fn is_colour(piece: &[u8]) -> bool {
    let numbers = piece.strip_prefix(b"\x1b[").and_then(|rest| rest.strip_suffix(b"m"));
    numbers.is_some_and(|it| it.iter().all(|byte| (b'0'..=b';').contains(byte)))
}

/// `text` without the sequences that only colour it.
pub fn without_colour(text: &str) -> String {
    let mut shown = String::new();
    for (piece, _) in text_pieces(text) {
        if !is_colour(piece.as_bytes()) {
            shown += piece;
        }
    }
    shown
}

/// `text` without the sequences that do more than colour it. An escape that begins none is shown.
pub fn only_colours(text: &str) -> String {
    let mut shown = String::new();
    for (piece, is_sequence) in text_pieces(text) {
        if piece == "\x1b" {
            shown += "␛";
        } else if !is_sequence || is_colour(piece.as_bytes()) {
            shown += piece;
        }
    }
    shown
}

/// As [`printable`], but colours stay, and so does the carriage return of a line's ending.
pub fn printable_in_colour(text: &str) -> String {
    let mut shown = String::new();
    for (piece, _) in text_pieces(text) {
        if is_colour(piece.as_bytes()) {
            shown += piece;
            continue;
        }
        for (index, line) in piece.split("\r\n").enumerate() {
            if index > 0 {
                shown += "\r\n";
            }
            shown += &printable(line);
        }
    }
    shown
}
