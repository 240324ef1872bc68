//! Typing so that the kernel's echo can be told from the program's output.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};

use super::Pty;
use crate::find;

/// How much [`Pty::write_apart`] types, and how much may be unread then. The kernel takes in and
/// echoes 4 KiB at once, and more only when the program reads.
pub const TYPED_AT_ONCE: usize = 1024;
const MAX_UNREAD: usize = 3000;
/// Controls that no terminal shows. There is far more of the filler than a terminal buffers.
const FILLER: u8 = 0x1e;
const FILLER_END: u8 = 0x1f;
const FILLER_LENGTH: usize = 64 << 10;
const FILLER_START: [u8; 32] = [FILLER; 32];
/// How much of it is passed over at once.
const FILLER_STRIDE: [u8; 1024] = [FILLER; 1024];

/// How many bytes were typed, their echo, and the program's output that was read on each side of it.
#[derive(Default)]
pub struct Typed {
    pub count: usize,
    pub before: Vec<u8>,
    pub echo: Vec<u8>,
    pub after: Vec<u8>,
}

impl Pty {
    /// Types the first of `bytes`, if there is room, and reads their echo. Nothing else may read meanwhile.
    ///
    /// The echo and the program's output come in one stream. But Linux lets one write to a terminal
    /// finish before the next begins, and the echo does not wait for that. So this types in the middle
    /// of a long write of its own, in which all that is not filler is the echo.
    pub fn write_apart(&self, bytes: &[u8], limit: Duration) -> io::Result<Typed> {
        if self.unread()? > MAX_UNREAD {
            return Ok(Typed::default());
        }
        let (mut slave, deadline) = (self.own_slave.try_clone()?, Instant::now() + limit);
        let mut filler = vec![FILLER; FILLER_LENGTH];
        filler.push(FILLER_END);
        std::thread::Builder::new().spawn(move || slave.write_all(&filler))?;
        let (before, mut rest) = self.read_up_to(&FILLER_START, Vec::new(), deadline)?;
        let is_between_characters =
            |end: &usize| bytes.get(*end).is_none_or(|it| it & 0xc0 != 0x80);
        let end = (TYPED_AT_ONCE - 3..TYPED_AT_ONCE).find(is_between_characters);
        let count = self.write(&bytes[..end.unwrap_or(TYPED_AT_ONCE).min(bytes.len())]);
        let during;
        (during, rest) = self.read_up_to(&[FILLER_END], rest, deadline)?;
        let (mut typed, mut during) =
            (Typed { count: count?, before, after: rest, echo: Vec::new() }, &during[..]);
        while let Some((&byte, later)) = during.split_first() {
            typed.echo.extend((byte != FILLER).then_some(byte));
            let rest = during.strip_prefix(&FILLER_STRIDE).or(during.strip_prefix(&FILLER_START));
            during = rest.unwrap_or(later);
        }
        // Elsewhere two writes can mix, and output must not be lost.
        if !cfg!(target_os = "linux") && typed.echo.len() > 3 * typed.count {
            typed.before.append(&mut typed.echo);
        }
        Ok(typed)
    }

    /// Adds to `read` until that has `mark`, and returns what is before and after it.
    fn read_up_to(
        &self,
        mark: &[u8],
        mut read: Vec<u8>,
        deadline: Instant,
    ) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let (mut searched, mut chunk) = (0, [0; 4096]);
        loop {
            if let Some(at) = find(&read[searched..], mark) {
                let after = read.split_off(searched + at + mark.len());
                read.truncate(searched + at);
                return Ok((read, after));
            } else if Instant::now() > deadline {
                return Err(io::Error::other("its output is stopped, or one write does not end"));
            }
            searched = read.len().saturating_sub(mark.len());
            let _ = poll(&mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)], 100_u8);
            match (&self.master).read(&mut chunk) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                count => read.extend_from_slice(&chunk[..count?]),
            }
        }
    }
}
