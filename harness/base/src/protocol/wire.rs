//! The frames between a relay and the body: a kind, a number, a length, and that many bytes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

const HEADER: usize = 9;
/// The most bytes in one frame, and so in one write.
pub const MAX_PAYLOAD: usize = 256 << 20;
/// The most bytes that one read of stdin takes.
pub const MAX_READ: usize = 64 << 10;

// From the body. The number names the request, for the `DONE` or `FAILED` that answers it.
pub const WRITE_STDOUT: u8 = 1;
pub const WRITE_STDERR: u8 = 2;
pub const CLOSE_STDOUT: u8 = 3;
pub const CLOSE_STDERR: u8 = 4;
pub const CLOSE_STDIN: u8 = 5;
/// The payload is a signal's number.
pub const SUBSCRIBE: u8 = 6;
/// The payload is a program and its arguments, as [`join`] has them.
pub const SPAWN: u8 = 7;
/// It is answered with one byte: whether stdin has something that no `INPUT` has brought.
pub const HAS_INPUT: u8 = 12;

// From the body, with a value for the number. `INPUT` answers a read.
pub const READ: u8 = 8;
pub const READ_LINE: u8 = 9;
pub const EXIT: u8 = 10;
pub const DIE: u8 = 11;

// From the relay.
pub(crate) const HELLO: u8 = 0x80;
pub const DONE: u8 = 0x81;
/// The payload is an `errno`.
pub const FAILED: u8 = 0x82;
/// An empty payload is the end of stdin.
pub const INPUT: u8 = 0x83;
pub const SIGNAL: u8 = 0x84;
/// The number is that of the `SPAWN`, and the payload is a wait status.
pub const REAPED: u8 = 0x85;

pub struct Frame {
    #[doc(hidden)]
    pub kind: u8,
    #[doc(hidden)]
    pub number: u32,
    #[doc(hidden)]
    pub payload: Vec<u8>,
}

impl Frame {
    /// The payload as one number.
    #[doc(hidden)]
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

    pub fn next(&mut self) -> Option<Frame> {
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
        let (word, rest) = bytes.split_at(crate::sys::find(bytes, b"\0")?);
        bytes = &rest[1..];
        Some(OsStr::from_bytes(word))
    })
}

/// What a relay says of itself.
#[derive(Default)]
pub struct Hello {
    /// The path of its executable, below the scratch folder.
    pub fake: PathBuf,
    pub dir: PathBuf,
    /// Without the program's name.
    pub arguments: Vec<OsString>,
    pub env: Variables,
}

/// A launch's environment: names and values by turns, left joined since few are ever asked for.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Variables(Arc<[u8]>);

impl Variables {
    pub fn of_this_process() -> Self {
        Self(join(std::env::vars_os().flat_map(|(name, value)| [name, value])).into())
    }

    pub fn get(&self, name: &OsStr) -> Option<&OsStr> {
        let mut words = split(&self.0);
        let mut pairs = std::iter::from_fn(|| words.next().zip(words.next()));
        pairs.find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// How many bytes it holds.
    pub fn size(&self) -> usize {
        self.0.len()
    }
}

impl Hello {
    pub fn encode(&self) -> Vec<u8> {
        let arguments = self.arguments.iter().map(OsString::as_os_str);
        let mut payload =
            join([self.fake.as_os_str(), self.dir.as_os_str()].into_iter().chain(arguments));
        payload.extend_from_slice(&self.env.0);
        let mut frame = Vec::new();
        encode(&mut frame, HELLO, self.arguments.len() as u32, &payload);
        frame
    }

    pub fn decode(frame: &Frame) -> Option<Self> {
        let count = frame.number as usize + 2;
        let words: Vec<&OsStr> = split(&frame.payload).take(count).collect();
        (frame.kind == HELLO && words.len() == count).then(|| Self {
            fake: words[0].into(),
            dir: words[1].into(),
            arguments: words[2..].iter().map(OsString::from).collect(),
            env: Variables(frame.payload[words.iter().map(|word| word.len() + 1).sum()..].into()),
        })
    }
}
