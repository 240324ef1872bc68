//! Writes that never wait for their reader.
//!
//! The thread that keeps the deadlines also writes to the warden and to the test's output, and
//! either reader can be busy or stopped. What does not fit at once waits here, in order, and a
//! thread exists only for as long as something waits.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::{Arc, Mutex};

use harness_sys::{self as sys, Channel};

use super::mutex::lock;
use super::runtime;

/// Past this, what may be dropped is dropped.
const MAX_WAITING: usize = 8 << 20;

/// Something that takes what it has room for, and otherwise fails with `WouldBlock`.
pub trait Sink: AsFd + Send + Sync + 'static {
    fn try_write(&self, bytes: &[u8], fds: &[RawFd]) -> io::Result<usize>;
}

impl Sink for Channel {
    fn try_write(&self, bytes: &[u8], fds: &[RawFd]) -> io::Result<usize> {
        self.try_write(bytes, fds)
    }
}

/// Past its lock, which the test may be holding.
impl Sink for io::Stderr {
    fn try_write(&self, bytes: &[u8], _: &[RawFd]) -> io::Result<usize> {
        if !sys::is_writable(self.as_fd(), false) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(nix::unistd::write(self, &bytes[..bytes.len().min(libc::PIPE_BUF)])?)
    }
}

pub struct Backlog<S> {
    sink: S,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    items: VecDeque<(Vec<u8>, Vec<OwnedFd>)>,
    /// How much of the first item has been written.
    written: usize,
    bytes: usize,
    has_thread: bool,
}

impl<S: Sink> Backlog<S> {
    pub fn new(sink: S) -> Arc<Self> {
        Arc::new(Self { sink, queue: Mutex::default() })
    }

    pub fn sink(&self) -> &S {
        &self.sink
    }

    /// Whether so much is waiting that only what is essential should be added.
    pub fn is_full(&self) -> bool {
        lock(&self.queue).bytes > MAX_WAITING
    }

    /// Writes `bytes`, with `fds`, now or later.
    pub fn push(self: &Arc<Self>, bytes: Vec<u8>, fds: Vec<OwnedFd>) {
        let mut queue = lock(&self.queue);
        queue.bytes += bytes.len();
        queue.items.push_back((bytes, fds));
        if !queue.has_thread && !self.write_what_fits(&mut queue) {
            let backlog = self.clone();
            let spawned = runtime::spawn_thread("backlog", move || {
                runtime::block_sigpipe();
                backlog.flush();
            });
            queue.has_thread = spawned.is_ok();
        }
    }

    /// Waits until nothing is waiting.
    pub fn flush(&self) {
        loop {
            let mut queue = lock(&self.queue);
            if self.write_what_fits(&mut queue) {
                queue.has_thread = false;
                return;
            }
            drop(queue);
            sys::is_writable(self.sink.as_fd(), true);
        }
    }

    /// True once nothing is waiting. What a reader that has gone would have had is dropped.
    fn write_what_fits(&self, queue: &mut Queue) -> bool {
        while let Some((bytes, fds)) = queue.items.front_mut() {
            let raw: Vec<RawFd> = fds.iter().map(AsRawFd::as_raw_fd).collect();
            match self.sink.try_write(&bytes[queue.written..], &raw) {
                Ok(count) => queue.written += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                Err(_) => queue.written = bytes.len(),
            }
            fds.clear();
            if queue.written == bytes.len() {
                queue.bytes -= std::mem::take(&mut queue.written);
                queue.items.pop_front();
            }
        }
        true
    }
}
