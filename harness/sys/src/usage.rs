//! What one process or thread uses.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Resources {
    /// Resident, in bytes.
    pub memory: u64,
    pub descriptors: usize,
    pub threads: usize,
    pub cpu: Duration,
    /// That of the children which it has reaped, and of theirs.
    pub reaped_cpu: Duration,
}

/// The CPU time that the calling thread has used.
pub fn thread_time() -> Duration {
    let time = nix::time::clock_gettime(nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID);
    time.map_or(Duration::ZERO, Duration::from)
}
