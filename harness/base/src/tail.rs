//! The end of a byte stream, in bounded memory.

use std::io;
use std::os::fd::BorrowedFd;

use harness_sys as sys;

/// The most that one read takes: the capacity of a pipe.
const CHUNK: usize = 64 << 10;

/// The last `limit` bytes of a stream. It holds up to twice that, so that it seldom moves them.
#[derive(Debug, Default)]
pub struct Tail {
    buffer: Vec<u8>,
    limit: usize,
    total: u64,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Self { buffer: Vec::new(), limit, total: 0 }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    fn make_room(&mut self) {
        if self.buffer.len() / 2 >= self.limit {
            self.buffer.drain(..self.buffer.len() - self.limit);
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.make_room();
        self.buffer.extend_from_slice(bytes);
        self.total += bytes.len() as u64;
    }

    /// Reads once from `fd`, and returns how many bytes came.
    pub fn read(&mut self, fd: BorrowedFd<'_>) -> io::Result<usize> {
        self.make_room();
        let count = sys::read_into(fd, &mut self.buffer, CHUNK)?;
        self.total += count as u64;
        Ok(count)
    }

    /// Lowers the limit, and gives back the memory.
    pub fn shrink(&mut self, limit: usize) {
        self.limit = self.limit.min(limit);
        self.buffer.drain(..self.buffer.len().saturating_sub(self.limit));
        self.buffer.shrink_to_fit();
    }

    /// The kept bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.buffer.len().saturating_sub(self.limit)..]
    }

    /// What is still held from `offset` in the stream on, with the offset at which it begins.
    pub fn since(&self, offset: u64) -> (u64, &[u8]) {
        let first = self.total - self.buffer.len() as u64;
        let offset = offset.clamp(first, self.total);
        (offset, &self.buffer[(offset - first) as usize..])
    }

    /// The same, up to the offset `end`.
    pub fn between(&self, offset: u64, end: u64) -> (u64, &[u8]) {
        let (offset, bytes) = self.since(offset);
        (offset, &bytes[..bytes.len().min(end.saturating_sub(offset) as usize)])
    }

    /// How many bytes the stream has had.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn is_truncated(&self) -> bool {
        self.total > self.limit as u64
    }
}
