//! What the test has read of something that it was given: an output, or an error.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use harness_sys::Message;

/// One thing that the test can have asked.
#[derive(Clone, Copy)]
pub enum Read {
    /// How a program ended.
    Ending = 1,
    /// What outlived it.
    Abandoned = 2,
    /// A stream that had lost its start.
    CutText = 4,
    /// Whether a stream has.
    Truncated = 8,
    /// An error's kind.
    Kind = 16,
    /// An error's text.
    Message = 32,
    /// A program's exact exit code.
    Code = 64,
}

/// Shared by all the copies of what was given.
#[derive(Clone, Default)]
pub struct Reading(Arc<AtomicU8>);

impl Reading {
    pub fn note(&self, read: Read) {
        self.0.fetch_or(read as u8, SeqCst);
    }

    pub fn has(&self, read: Read) -> bool {
        self.0.load(SeqCst) & read as u8 != 0
    }
}

/// Another process has read nothing of its copy.
impl Message for Reading {
    fn put(&self, _: &mut Vec<u8>) {}

    fn take(_: &mut &[u8]) -> Option<Self> {
        Some(Self::default())
    }
}
