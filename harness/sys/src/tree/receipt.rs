//! Keeps descriptors open for as long as they are in flight.
//!
//! macOS shuts a socket whose only reference is a message that has not been read. So on the portable
//! back end a pipe's writing end goes first in each such message, and the receiver closes that at once.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use super::{Backend, wait_readable};

/// How long a receiver may take.
const LIMIT: Duration = Duration::from_secs(20);

pub(super) fn is_used() -> bool {
    Backend::get() == Backend::Portable
}

pub(super) struct Receipt {
    pipe: PipeReader,
    _held: Vec<OwnedFd>,
}

impl Receipt {
    /// With the descriptor that is to go before `fds`. `None` if there is no need.
    pub(super) fn for_sending(fds: &[RawFd]) -> io::Result<Option<(Self, PipeWriter)>> {
        if fds.is_empty() || !is_used() {
            return Ok(None);
        }
        // SAFETY: the sender has them open until its call returns.
        let copies =
            fds.iter().map(|&fd| unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned());
        let (_held, (pipe, writer)) = (copies.collect::<io::Result<_>>()?, io::pipe()?);
        Ok(Some((Self { pipe, _held }, writer)))
    }

    /// Returns once the message has been read, or has been dropped with its receiver.
    pub(super) fn wait(self) {
        let until = Instant::now() + LIMIT;
        while !super::is_readable(self.pipe.as_fd()) && Instant::now() < until {
            wait_readable(&[self.pipe.as_fd()], Some(until));
        }
    }
}
