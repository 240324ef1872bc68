//! The faults that are in force in one direction, and whether each has touched any traffic.

use std::time::Duration;

use crate::outage::{Fired, milliseconds};

/// Directions are indices, and so are the ends that they lead away from.
pub(super) const TO_SERVER: usize = 0;
pub(super) const TO_CLIENT: usize = 1;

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
            Self::Delay(time) => format!(" {}", milliseconds(time)),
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
