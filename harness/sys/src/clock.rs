//! What a [`Timekeeper`](crate::Timekeeper) is told, and what it tells. Times are in nanoseconds.

use std::collections::BTreeMap;

use crate::Pid;

/// The two kinds of time that a program has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The date.
    Wall,
    /// Monotonic time and boot time, in which lengths of time are measured too.
    Steady,
}

/// How far a test's clock is ahead of the machine's.
#[derive(Clone, Default)]
pub struct Offsets {
    pub wall: i64,
    pub steady: i64,
    /// For a command, by its number, how far its date is ahead of that again.
    pub skews: BTreeMap<usize, i64>,
}

/// The deadline of a wait or a timer.
pub struct Due {
    pub process: Pid,
    pub base: Base,
    pub left: i64,
    /// For a wait that has begun during an advance: how much sooner it might have been due, had the steps
    /// before it taken no real time. It is at most a tenth of the wait.
    pub leeway: i64,
}

/// Something that a process has done.
pub enum ClockNews {
    /// It has read this time, or has named a deadline in it. Only the first is told after each change.
    Read(Base),
    /// It has waited with a timeout, or has set a timer.
    Waited,
    /// It uses this, whose timeouts keep real time.
    Uses(&'static str),
    /// The words say why the clock cannot serve it.
    Blind(String),
}
