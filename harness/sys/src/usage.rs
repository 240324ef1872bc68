//! What one process or thread uses.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Resources {
    /// Resident, in bytes.
    pub memory: u64,
    pub peak_memory: u64,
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

/// The most resident memory, in bytes, that any one process had which we have reaped, or they have.
///
/// The kernel counts what a process had before it executed its program, which was our memory. So this is
/// `None` if it may be ours, unless that is too little to matter.
pub fn reaped_peak_memory() -> Option<u64> {
    const LITTLE: u64 = 16 << 20;
    let peak = |whose| {
        // SAFETY: a `rusage` is plain numbers. The call writes one, and `usage` outlives it.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(whose, &mut usage);
            usage
        };
        usage.ru_maxrss as u64 * crate::platform::PEAK_UNIT
    };
    let theirs = peak(libc::RUSAGE_CHILDREN);
    // The kernel's counts are rough, so theirs must be well above ours.
    if theirs <= LITTLE || theirs > peak(libc::RUSAGE_SELF) + LITTLE / 4 {
        Some(theirs)
    } else {
        None
    }
}
