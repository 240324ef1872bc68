//! Frames: a kind, a number, a length, and that many bytes. Relays and the observer send them.
//!
//! The relay compiles this file too, so it uses `std` alone.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

const HEADER: usize = 9;
/// In each folder from which fakes may run: the body's socket, or a link to it.
pub const RELAY_SOCKET: &str = ".relay";

pub struct Frame {
    pub kind: u8,
    pub number: u32,
    pub payload: Vec<u8>,
}

impl Frame {
    /// The payload as one number.
    pub fn value(&self) -> i32 {
        self.payload.first_chunk().map_or(0, |bytes| i32::from_le_bytes(*bytes))
    }
}

pub fn encode(out: &mut Vec<u8>, kind: u8, number: u32, payload: &[u8]) {
    let ([a, b, c, d], [e, f, g, h]) = (number.to_le_bytes(), (payload.len() as u32).to_le_bytes());
    out.extend_from_slice(&[kind, a, b, c, d, e, f, g, h]);
    out.extend_from_slice(payload);
}

/// Bytes that have arrived, and have not yet been taken as frames.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    taken: usize,
}

impl Inbox {
    /// Where to append what arrives.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        &mut self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.taken == self.bytes.len()
    }

    pub fn next_frame(&mut self) -> Option<Frame> {
        let (&[kind, a, b, c, d, e, f, g, h], rest) =
            self.bytes[self.taken..].split_first_chunk::<HEADER>()?;
        let payload = rest.get(..u32::from_le_bytes([e, f, g, h]) as usize)?.to_vec();
        self.taken += HEADER + payload.len();
        Some(Frame { kind, number: u32::from_le_bytes([a, b, c, d]), payload })
    }
}

/// Words that hold no NUL, each followed by one.
pub fn join(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for word in words {
        bytes.extend_from_slice(word.as_ref().as_bytes());
        bytes.push(0);
    }
    bytes
}

pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = &OsStr> {
    std::iter::from_fn(move || {
        let word = CStr::from_bytes_until_nul(bytes).ok()?.to_bytes();
        bytes = &bytes[word.len() + 1..];
        Some(OsStr::from_bytes(word))
    })
}
