//! What has been written in a log file, which may have been sized first and be filled later.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use harness_base::text;
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

use crate::process::command::output::guard::Guard;
use crate::process::command::output::whole_lines::WholeLines;

const CHUNK: usize = 64 << 10;
/// The most reads that one call makes, so that no size of a log can keep a timeout from firing.
pub(crate) const MAX_READS: usize = 16 << 10;
/// How many bytes a mark keeps.
const REMEMBERED: usize = 256;

/// A place in a log with the bytes before it, which tell a file that has been written anew.
#[derive(Clone, Default)]
pub(crate) struct Mark {
    pub(crate) offset: u64,
    before: Vec<u8>,
}

impl Mark {
    /// The end of what has been written.
    pub(crate) fn at_end(file: &File) -> io::Result<Self> {
        let mark = Self::at(file, file.metadata()?.len())?;
        if mark.before.last() != Some(&0) {
            return Ok(mark);
        }
        let mut end = 0;
        for_written(file, 0, u64::MAX, &mut |start, bytes| end = start + bytes.len() as u64)?;
        Self::at(file, end)
    }

    fn at(file: &File, offset: u64) -> io::Result<Self> {
        let mut before = vec![0; REMEMBERED.min(offset as usize)];
        let start = offset - before.len() as u64;
        file.read_exact_at(&mut before, start).map(|()| Self { offset, before })
    }

    /// Moves to the end of `bytes`, which have been read at `start`.
    pub(crate) fn pass(&mut self, start: u64, bytes: &[u8]) {
        self.before.truncate(if start == self.offset { REMEMBERED } else { 0 });
        self.before.extend_from_slice(&bytes[bytes.len().saturating_sub(REMEMBERED)..]);
        self.before.drain(..self.before.len().saturating_sub(REMEMBERED));
        self.offset = start + bytes.len() as u64;
    }

    pub(crate) fn is_in(&self, file: &File) -> bool {
        let (mut found, length) = (self.before.clone(), self.before.len() as u64);
        file.read_exact_at(&mut found, self.offset - length).is_ok() && found == self.before
    }
}

/// One read from `offset` on: where its bytes begin, those bytes, and where to read on, if anywhere.
/// NULs at either end have not been written, and are left out.
pub fn read(file: &File, offset: u64) -> io::Result<(u64, Vec<u8>, Option<u64>)> {
    let mut chunk = vec![0; CHUNK];
    let count = file.read_at(&mut chunk, offset)?;
    let from_first = text::after_nuls(&chunk[..count]);
    let (start, end) = (offset + (count - from_first.len()) as u64, offset + count as u64);
    let written = &from_first[..from_first.iter().rposition(|&it| it != 0).map_or(0, |it| it + 1)];
    let next = match written {
        _ if count == 0 => None,
        [] => match lseek(file, end as i64, Whence::SeekData) {
            Err(Errno::ENXIO) => None,
            data => Some(data.map_or(end, |data| data as u64)),
        },
        _ => Some(end),
    };
    Ok((start, written.into(), next))
}

fn for_written(
    file: &File,
    mut offset: u64,
    end: u64,
    take: &mut dyn FnMut(u64, &[u8]),
) -> io::Result<()> {
    for _ in 0..MAX_READS {
        let (start, mut bytes, next) = read(file, offset)?;
        bytes.truncate(end.saturating_sub(start).min(CHUNK as u64) as usize);
        if !bytes.is_empty() {
            take(start, &bytes);
        }
        match next {
            Some(next) if next < end => offset = next,
            _ => return Ok(()),
        }
    }
    Err(too_large())
}

pub(crate) fn too_large() -> io::Error {
    io::Error::other("too much of it was waiting to be read")
}

/// Shows the guard a file up to `end`, less the lines from before the start, if it has those.
pub fn judge(file: &File, older: &Mark, end: u64, guard: &mut Guard) -> io::Result<()> {
    let (start, mut lines) =
        (if older.is_in(file) { older.offset } else { 0 }, WholeLines::default());
    for_written(file, start, end, &mut |_, bytes| guard.judge(&lines.after(bytes, false)))?;
    guard.judge(&lines.after(&[], true));
    Ok(())
}
