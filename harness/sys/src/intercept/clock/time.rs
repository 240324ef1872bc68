//! The kernel's clocks, and times as calls pass them. Ours are nanoseconds, and saturate.

use libc::clockid_t;

use crate::Base;

pub(super) const SECOND: i64 = 1_000_000_000;

/// The clocks of each base, as one bit for each id. The others count CPU time, or are devices.
pub(super) const WALL_CLOCKS: u32 = 1 << libc::CLOCK_REALTIME
    | 1 << libc::CLOCK_REALTIME_COARSE
    | 1 << libc::CLOCK_REALTIME_ALARM
    | 1 << libc::CLOCK_TAI;
pub(super) const STEADY_CLOCKS: u32 = 1 << libc::CLOCK_MONOTONIC
    | 1 << libc::CLOCK_MONOTONIC_RAW
    | 1 << libc::CLOCK_MONOTONIC_COARSE
    | 1 << libc::CLOCK_BOOTTIME
    | 1 << libc::CLOCK_BOOTTIME_ALARM;

impl Base {
    pub(super) fn of(clock: clockid_t) -> Option<Self> {
        let bit = 1_u32.checked_shl(clock as u32)?;
        [Self::Wall, Self::Steady].into_iter().find(|base| base.clocks() & bit != 0)
    }

    pub(super) fn clocks(self) -> u32 {
        if self == Self::Wall { WALL_CLOCKS } else { STEADY_CLOCKS }
    }

    pub(super) fn clock(self) -> clockid_t {
        if self == Self::Wall { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC }
    }
}

/// What the machine's own clock reads.
pub(super) fn real(clock: clockid_t) -> Option<i64> {
    // These two cannot be read on a machine that has no hardware clock.
    let clock = match clock {
        libc::CLOCK_REALTIME_ALARM => libc::CLOCK_REALTIME,
        libc::CLOCK_BOOTTIME_ALARM => libc::CLOCK_BOOTTIME,
        clock => clock,
    };
    let time = nix::time::clock_gettime(nix::time::ClockId::from_raw(clock)).ok()?;
    Some(time.tv_sec() * SECOND + time.tv_nsec())
}

/// A time on a program's own clock.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub(super) base: Base,
    pub(super) at: i64,
}

/// What follows the seconds: nanoseconds in a `timespec`, and microseconds in a `timeval`.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Nano = 1,
    Micro = 1000,
}

impl Unit {
    /// `None` if the kernel would refuse it.
    pub(super) fn join(self, [seconds, part]: [i64; 2]) -> Option<i64> {
        let is_valid = seconds >= 0 && (0..SECOND / self as i64).contains(&part);
        is_valid.then(|| seconds.saturating_mul(SECOND).saturating_add(part * self as i64))
    }

    pub(super) fn split(self, time: i64) -> [i64; 2] {
        [time.div_euclid(SECOND), time.rem_euclid(SECOND) / self as i64]
    }
}
