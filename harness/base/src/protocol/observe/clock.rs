//! What the body asks of the clock, which the test's warden keeps, and what it is told.
//! Times are in nanoseconds.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use harness_sys::{self as sys, Pid, message};

/// More than a [`ClockState`] can take, since its lists are bounded.
const MAX_STATE: usize = 32 << 10;

#[derive(Debug)]
pub enum ToClock {
    /// The file for its [`ClockState`] comes with this.
    Begin,
    /// A socket comes with this, for a byte whenever time has passed while there is a [`FirstDelay`].
    Bell,
    /// A channel for the [`Outcome`] comes with this. Closing it calls off what is left.
    Change(Change, Option<Care>),
    /// A file's time of modification, and whether the test is about to set it. A channel comes with this,
    /// for the date that programs are shown.
    FileTime(i64, bool),
}

message! { enum ToClock { Begin, Bell, Change(change, care), FileTime(time, is_chosen) } }

#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// Since 1970.
    Set(i64),
    /// For the command with this number.
    Skew(usize, i64),
    /// In steps of at least `step`, each to the next deadline. The real time between them counts.
    Pass { time: i64, step: i64 },
}

message! { enum Change { Set(date), Skew(command, skew), Pass { time, step } } }

/// Asks for rest before and after each step, and for proof that the change was seen.
#[derive(Debug)]
pub struct Care {
    /// What [`ClockState::unseen`] calls the change.
    pub number: usize,
    pub limit: Duration,
    pub body: Pid,
}

message!(Care { number, limit, body });

#[derive(Debug)]
pub enum Outcome {
    Done,
    /// This program has not come to rest, after so much time has passed, if any step was made.
    Restless(String, Option<i64>),
    /// So many steps have let so much time pass. The latest were for the deadlines of this program,
    /// which has no name if they were the body's delays.
    Slow {
        program: String,
        steps: i64,
        passed: i64,
    },
}

message! { enum Outcome { Done, Restless(program, passed), Slow { program, steps, passed } } }

/// The warden rewrites this in a file, where the body can read it at any time.
#[derive(Debug, Default)]
pub struct ClockState {
    /// How far it is ahead of the machine's clock.
    pub wall: i64,
    pub steady: i64,
    /// A program has run on it, and one has read it or waited on it.
    pub was_used: bool,
    pub was_consulted: bool,
    /// The changes that no program has seen, from the moment that they are asked for.
    pub unseen: Vec<usize>,
    /// Those of them that let time pass before any program had run.
    pub premature: Vec<usize>,
    /// Sentences on the programs that it cannot serve.
    pub blind_spots: Vec<String>,
    /// The same on those that have waits which keep real time.
    pub real_waits: Vec<String>,
}

message!(ClockState {
    wall,
    steady,
    was_used,
    was_consulted,
    unseen,
    premature,
    blind_spots,
    real_waits
});

impl ClockState {
    pub fn write_to(&self, file: &File) {
        let _ = sys::frame(self).and_then(|frame| file.write_all_at(&frame, 0));
    }

    pub fn read_from(file: &File) -> Self {
        let read = || {
            let mut bytes = vec![0; MAX_STATE];
            let _ = file.read_at(&mut bytes, 0);
            bytes
        };
        // A read can overlap a write.
        let mut bytes = read();
        while std::mem::replace(&mut bytes, read()) != bytes {}
        sys::take_frame(&mut &bytes[..]).and_then(sys::decode).unwrap_or_default()
    }
}

/// When the first of the body's delays ends, by `sys::now` and the steady offset. The body writes it after
/// the [`ClockState`].
pub struct FirstDelay;

impl FirstDelay {
    pub fn write_to(file: &File, end: Option<i64>) {
        let _ = file.write_all_at(&end.unwrap_or(0).to_ne_bytes(), MAX_STATE as u64);
    }

    pub fn read_from(file: &File) -> Option<i64> {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes, MAX_STATE as u64).ok()?;
        Some(i64::from_ne_bytes(bytes)).filter(|end| *end > 0)
    }
}
