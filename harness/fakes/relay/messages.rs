//! How a relay finds the body, and what their frames mean. Both sides compile this file.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::wire::{Frame, RELAY_SOCKET, encode, join, split};

/// The file name by which a relay knows that it is an attached command's client.
pub(crate) const CLIENT: &str = "harness-client";

/// The most bytes in one frame, and so in one write.
pub(crate) const MAX_PAYLOAD: usize = 256 << 20;
/// The most bytes that one read of stdin takes.
pub(crate) const MAX_READ: usize = 64 << 10;

// From the body. The number names the request, for the `DONE` or `FAILED` that answers it.
pub(crate) const WRITE_STDOUT: u8 = 1;
pub(crate) const WRITE_STDERR: u8 = 2;
pub(crate) const CLOSE_STDOUT: u8 = 3;
pub(crate) const CLOSE_STDERR: u8 = 4;
pub(crate) const CLOSE_STDIN: u8 = 5;
/// The payload is a signal's number.
pub(crate) const SUBSCRIBE: u8 = 6;
/// The payload is the number of SIGCHLD, then a program and its arguments as [`join`] has them.
/// It is answered with the PID.
pub(crate) const SPAWN: u8 = 7;
/// It is answered with one byte: whether stdin has something that no `INPUT` has brought.
pub(crate) const HAS_INPUT: u8 = 12;
/// A write to stdout whose answer nobody awaits. If it fails, a later `EXIT` with 0 exits with 1.
pub(crate) const WRITE_REPLY: u8 = 13;
/// The payload is the files to try, as [`join`] has them. It is answered only if none can be executed.
pub(crate) const EXECUTE: u8 = 14;

// From the body, with a value for the number. `INPUT` answers a read.
pub(crate) const READ: u8 = 8;
pub(crate) const READ_LINE: u8 = 9;
pub(crate) const EXIT: u8 = 10;
pub(crate) const DIE: u8 = 11;

// From the relay.
pub(crate) const HELLO: u8 = 0x80;
pub(crate) const DONE: u8 = 0x81;
/// The payload is an `errno`.
pub(crate) const FAILED: u8 = 0x82;
/// An empty payload is the end of stdin.
pub(crate) const INPUT: u8 = 0x83;
pub(crate) const SIGNAL: u8 = 0x84;
/// The number is that of the `SPAWN`, and the payload is a wait status.
pub(crate) const REAPED: u8 = 0x85;

/// Where the body listens for the relays below `folder`.
pub(crate) fn socket(folder: &Path) -> PathBuf {
    let socket = folder.join(RELAY_SOCKET);
    socket.read_link().unwrap_or(socket)
}

/// A socket in any other folder, such as `/tmp`, could be a stranger's.
pub(crate) fn may_be_scratch(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"harness."))
}

/// The socket of the test in whose folders `path` lies, and the way to `path` from there.
pub(crate) fn test_above(path: &Path) -> Option<(PathBuf, &Path)> {
    for folder in path.ancestors() {
        if may_be_scratch(folder) && folder.join(RELAY_SOCKET).exists() {
            return Some((socket(folder), path.strip_prefix(folder).ok()?));
        }
    }
    None
}

/// What a relay says of itself.
#[derive(Default)]
pub(crate) struct Hello {
    /// The path of its executable, below the scratch folder. A copy from elsewhere has only its name.
    pub(crate) fake: PathBuf,
    pub(crate) dir: PathBuf,
    /// Without the program's name.
    pub(crate) arguments: Vec<OsString>,
    pub(crate) env: Variables,
}

/// A launch's environment: names and values by turns, left joined since few are ever asked for.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Variables(Arc<[u8]>);

impl Variables {
    pub(crate) fn of_this_process() -> Self {
        let mut bytes = Vec::new();
        for (name, value) in std::env::vars_os() {
            bytes.append(&mut join([name, value]));
        }
        Self(bytes.into())
    }

    pub(crate) fn get(&self, name: &OsStr) -> Option<&OsStr> {
        let mut words = split(&self.0);
        loop {
            let (known, value) = (words.next()?, words.next()?);
            if known == name {
                return Some(value);
            }
        }
    }

    /// How many bytes it holds.
    pub(crate) fn size(&self) -> usize {
        self.0.len()
    }
}

impl Hello {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut payload = join([&self.fake, &self.dir]);
        payload.append(&mut join(&self.arguments));
        payload.extend_from_slice(&self.env.0);
        let mut frame = Vec::new();
        encode(&mut frame, HELLO, self.arguments.len() as u32, &payload);
        frame
    }

    pub(crate) fn decode(frame: &Frame) -> Option<Self> {
        let (mut words, mut taken) = (split(&frame.payload), 0);
        let mut next = || words.next().inspect(|word| taken += word.len() + 1);
        let (fake, dir, mut arguments) = (next()?.into(), next()?.into(), Vec::new());
        for _ in 0..frame.number {
            arguments.push(next()?.into());
        }
        let env = Variables(frame.payload[taken..].into());
        (frame.kind == HELLO).then_some(Self { fake, dir, arguments, env })
    }
}
