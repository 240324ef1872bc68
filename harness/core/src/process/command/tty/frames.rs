//! Holding back a synchronised frame until the program has ended it, so that no screen is half drawn.
//!
//! A window also gives up after a time. A screen must not depend on timers, so here the waits for rest
//! and for silence give up.

use std::borrow::Cow;

use harness_base::text;
use harness_sys as sys;

const BEGIN: &[u8] = b"\x1b[?2026h";
/// A frame of more bytes than this is drawn in parts.
const MAX_HELD: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Frames {
    is_open: bool,
    held: Vec<u8>,
}

impl Frames {
    /// What is to be drawn once `output` has come, which has only whole [`text::pieces`].
    pub(super) fn after<'a>(&mut self, output: &'a [u8]) -> Cow<'a, [u8]> {
        if !self.is_open && sys::find(output, BEGIN).is_none() {
            return output.into();
        }
        let mut due = Vec::new();
        for (piece, is_sequence) in text::pieces(output) {
            // The end of a string has to follow its start.
            let is_rest = self.held.is_empty() && piece == b"\x1b\\";
            self.held.extend_from_slice(piece);
            self.is_open &= !(is_sequence && ends_frame(piece));
            let is_awaited = is_sequence && is_query(piece);
            if !self.is_open || is_awaited || is_rest || self.held.len() > MAX_HELD {
                due.append(&mut self.held);
            }
            self.is_open |= piece == BEGIN;
        }
        due.into()
    }

    pub(super) fn holds_output(&self) -> bool {
        !self.held.is_empty()
    }

    /// Gives up on the frame, and returns what it has so far.
    pub(super) fn end(&mut self) -> Vec<u8> {
        std::mem::take(self).held
    }
}

fn ends_frame(sequence: &[u8]) -> bool {
    match sequence {
        [_, b'[', b'?', modes @ .., b'l'] => sys::find(modes, b"2026").is_some(),
        _ => sequence == b"\x1bc",
    }
}

fn is_query(sequence: &[u8]) -> bool {
    match sequence {
        [_, b'[', .., b'c' | b'n' | b'p' | b't'] | [_, b'[', b'?', .., b'm'] => true,
        [_, b']', string @ ..] => sys::find(string, b";?").is_some(),
        _ => false,
    }
}
