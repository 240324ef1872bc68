//! What one process uses.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Resources {
    /// Resident, in bytes.
    pub(crate) memory: u64,
    pub(crate) descriptors: usize,
    pub(crate) threads: usize,
    pub(crate) cpu: Duration,
    /// That of the children which it has reaped, and of theirs.
    pub(crate) reaped_cpu: Duration,
}
