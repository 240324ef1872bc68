//! The faults that are in force in one direction, and whether each has touched any traffic.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::time::Duration;

/// Directions are indices, and so are the ends that they lead away from.
pub(super) const TO_SERVER: usize = 0;
pub(super) const TO_CLIENT: usize = 1;

#[derive(Clone, Default)]
pub(super) struct Fired(Arc<AtomicU8>);

const MET_AN_END: u8 = 1;
const FIRED: u8 = 2;

impl Fired {
    pub(super) fn set(&self) {
        self.0.store(FIRED, SeqCst);
    }

    /// It has held up bytes, or only the end of a stream. That may be no more than the test's function
    /// dropping its sockets, so it counts once the test has gone on to [heal](Self::heal) the fault.
    pub(super) fn hold(&self, has_bytes: bool) {
        self.0.fetch_max(if has_bytes { FIRED } else { MET_AN_END }, SeqCst);
    }

    pub(super) fn heal(&self) {
        let _ = self.0.compare_exchange(MET_AN_END, FIRED, SeqCst, SeqCst);
    }

    pub(super) fn get(&self) -> bool {
        self.0.load(SeqCst) == FIRED
    }
}

#[derive(Default)]
pub(super) struct Faults {
    pub(super) cut: Option<Fired>,
    pub(super) silence: Option<Fired>,
    pub(super) delay: Option<(Duration, Fired)>,
    /// In bytes a second.
    pub(super) rate: Option<(u64, Fired)>,
    pub(super) cut_after: Option<(u64, Fired)>,
}

#[derive(Clone, Copy)]
pub(super) enum Change {
    Cut,
    Blackhole,
    Delay(Duration),
    Throttle(u64),
    CutAfter(u64),
    Heal,
}

impl Change {
    /// The method's name, which is also that of its event.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Cut => "cut",
            Self::Blackhole => "blackhole",
            Self::Delay(_) => "delay",
            Self::Throttle(_) => "throttle",
            Self::CutAfter(_) => "cut_after",
            Self::Heal => "heal",
        }
    }

    /// How the stable evidence has it.
    pub(super) fn step(self, only: Option<usize>) -> String {
        let amount = match self {
            Self::Delay(time) => format!(" {}ms", time.as_micros() as f64 / 1000.0),
            Self::Throttle(rate) => format!(" {rate}B/s"),
            Self::CutAfter(bytes) => format!(" {bytes}B"),
            Self::Cut | Self::Blackhole | Self::Heal => String::new(),
        };
        let direction = only.map_or("", |only| [" to server", " to client"][only]);
        format!("{}{amount}{direction}", self.name())
    }

    pub(super) fn apply(self, faults: &mut Faults, fired: Fired) {
        match self {
            Self::Cut => faults.cut = Some(fired),
            Self::Blackhole => faults.silence = Some(fired),
            Self::Delay(time) => faults.delay = Some((time, fired)),
            Self::Throttle(rate) => faults.rate = Some((rate, fired)),
            Self::CutAfter(bytes) => faults.cut_after = Some((bytes, fired)),
            Self::Heal => {
                let Faults { silence, delay, .. } = std::mem::take(faults);
                silence.into_iter().chain(delay.map(|it| it.1)).for_each(|fired| fired.heal());
            }
        }
    }
}
