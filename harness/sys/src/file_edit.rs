//! What a call does to the contents of a file.

use std::ops::Range;

#[derive(Clone, Debug)]
pub enum FileEdit {
    /// It may write fewer. If it `is_synced`, they are on the disk when it returns.
    Write {
        bytes: Range<u64>,
        is_synced: bool,
    },
    Resize(u64),
    /// These bytes get space, and keep their data.
    Allocate(Range<u64>),
    /// These get space, and become zeros.
    Zero(Range<u64>),
    /// These become a hole.
    Punch(Range<u64>),
    /// Any of these may change, move or go.
    Shift(Range<u64>),
}

impl FileEdit {
    /// The bytes that may change, in a file of that `size`.
    pub fn changed(&self, size: u64) -> Range<u64> {
        match self {
            Self::Write { bytes, .. }
            | Self::Zero(bytes)
            | Self::Punch(bytes)
            | Self::Shift(bytes) => bytes.clone(),
            Self::Resize(length) => *length..size.max(*length),
            Self::Allocate(_) => 0..0,
        }
    }

    /// Has a write take no more than `count` bytes.
    pub fn limit(&mut self, count: u64) {
        if let Self::Write { bytes, .. } = self {
            bytes.end = bytes.end.min(bytes.start.saturating_add(count));
        }
    }
}
