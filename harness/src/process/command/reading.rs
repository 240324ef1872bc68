//! What the test has read of a command's output, and what `strict` requires it to.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use crate::base::Error;
use crate::scenario::Scenario;

const MAX_DUTIES: usize = 10_000;

/// One thing that the test can have done with the output of a start.
#[derive(Clone, Copy)]
pub(super) enum Read {
    /// Used any method of its `Output`.
    Anything = 1,
    /// Asked how it ended, or what it abandoned.
    Ending = 2,
    /// Read a stream that had lost its start.
    CutText = 4,
    /// Asked `truncated()`.
    Truncated = 8,
}

/// Shared by all the `Output`s of one start, and its `Process`.
#[derive(Clone, Default)]
pub(super) struct Reading(Arc<AtomicU8>);

impl Reading {
    pub(super) fn note(&self, read: Read) {
        self.0.fetch_or(read as u8 | Read::Anything as u8, SeqCst);
    }

    pub(super) fn has(&self, read: Read) -> bool {
        self.0.load(SeqCst) & read as u8 != 0
    }
}

/// Something that the test must have read by its end.
pub(super) struct Duty {
    reading: Reading,
    wanted: Read,
    failure: Error,
}

impl Scenario {
    /// Under `strict`, fails the test at its end unless it has done what is `wanted`.
    pub(super) fn require(&self, reading: &Reading, wanted: Read, failure: impl FnOnce() -> Error) {
        if !self.is_strict() || reading.has(wanted) {
            return;
        }
        let duty = Duty { reading: reading.clone(), wanted, failure: failure() };
        let duties = &mut self.commands().duties;
        while duties.pop_if(|last| last.reading.has(last.wanted)).is_some() {}
        if duties.len() >= MAX_DUTIES {
            duties.retain(|duty| !duty.reading.has(duty.wanted));
        }
        match duties.len() {
            ..MAX_DUTIES => duties.push(duty),
            _ => self.fail(duty.failure.note("limit", format!("{MAX_DUTIES} outputs are unread"))),
        }
    }

    /// Fails the test for what it had to read, and has not.
    pub(crate) fn judge_reading(&self) {
        let duties = std::mem::take(&mut self.commands().duties);
        for Duty { reading, wanted, failure } in duties {
            let is_due = !matches!(wanted, Read::Truncated) || reading.has(Read::CutText);
            if is_due && !reading.has(wanted) {
                self.fail(failure);
            }
        }
    }
}
