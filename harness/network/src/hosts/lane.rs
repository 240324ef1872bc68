//! The faults that are in force from one host to another, and what they do to a packet.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use harness_checks::outage::Fired;
use harness_core::rng::SeededRng;

use super::packet::{Content, Packet};
use super::routes::Path;
use super::stake::Stakes;

pub(super) enum Change {
    Blackhole,
    Cut,
    Delay(Duration),
    Loss(Chance),
    Duplicate(Chance),
    /// Ends all of those, and no partition.
    Heal,
    Partition,
    /// Ends one fault or partition, and no other.
    End,
}

pub(super) struct Chance {
    pub(super) share: f64,
    pub(super) rng: SeededRng,
}

pub(super) struct Lane {
    stakes: Stakes,
    faults: Faults,
    partitions: Vec<Fired>,
    /// Each with when it came. Only the delay has been applied, so later faults meet them too.
    held: VecDeque<(Instant, Packet)>,
    /// As the gateway has it now.
    pub(super) path: Path,
}

#[derive(Default)]
struct Faults {
    silence: Option<Fired>,
    cut: Option<Fired>,
    delay: Option<(Duration, Fired)>,
    loss: Option<(Chance, Fired)>,
    duplicate: Option<(Chance, Fired)>,
}

pub(super) enum Fate {
    Passes,
    PassesTwice,
    Dropped,
    Refused,
}

impl Lane {
    pub(super) fn new(stakes: Stakes) -> Self {
        let (faults, partitions, held, path) = Default::default();
        Self { stakes, faults, partitions, held, path }
    }

    /// `fired` is that of the new fault, or of the one that ends.
    pub(super) fn change(&mut self, change: Change, fired: Fired) {
        self.review_silences();
        let faults = &mut self.faults;
        match change {
            Change::Blackhole => faults.silence = Some(fired),
            Change::Cut => faults.cut = Some(fired),
            Change::Delay(time) => faults.delay = Some((time, fired)),
            Change::Loss(chance) => faults.loss = Some((chance, fired)),
            Change::Duplicate(chance) => faults.duplicate = Some((chance, fired)),
            Change::Heal => {
                let Faults { silence, cut, delay, loss, duplicate } = std::mem::take(faults);
                let by_chance = [loss, duplicate].map(|fault| fault.map(|(_, fired)| fired));
                let others = [silence, cut, delay.map(|(_, fired)| fired)];
                by_chance.iter().chain(&others).flatten().for_each(Fired::heal);
            }
            Change::Partition => self.partitions.push(fired),
            Change::End => {
                fired.heal();
                self.partitions.retain(|known| !known.is(&fired));
                faults.cut.take_if(|known| known.is(&fired));
                faults.delay.take_if(|(_, known)| known.is(&fired));
                faults.loss.take_if(|(_, known)| known.is(&fired));
                faults.duplicate.take_if(|(_, known)| known.is(&fired));
            }
        }
        if !self.is_silent() {
            self.stakes.forget_quiet_connections();
        }
    }

    /// Credits the silences with what has come of the packets that they dropped earlier.
    pub(super) fn review_silences(&mut self) {
        let silences = || self.partitions.iter().chain(&self.faults.silence);
        if silences().any(|fired| !fired.get()) {
            let stake = self.stakes.of_quiet_connections();
            silences().for_each(|fired| stake.credit(fired));
        }
    }

    /// Whether it has something for a heal to end.
    pub(super) fn has_faults(&self) -> bool {
        let Faults { silence, cut, delay, loss, duplicate } = &self.faults;
        silence.is_some()
            || cut.is_some()
            || delay.is_some()
            || loss.is_some()
            || duplicate.is_some()
    }

    pub(super) fn is_silent(&self) -> bool {
        self.faults.silence.is_some() || !self.partitions.is_empty()
    }

    /// The path that its faults need.
    pub(super) fn needed_path(&self) -> Path {
        if self.is_silent() || self.faults.cut.is_some() {
            Path::Stopped
        } else if self.has_faults() {
            Path::Carried
        } else {
            Path::Direct
        }
    }

    fn delay(&self) -> Option<&(Duration, Fired)> {
        self.faults.delay.as_ref().filter(|_| !self.is_silent() && self.faults.cut.is_none())
    }

    /// Whether a packet that comes now has to be [held](Self::hold).
    pub(super) fn delays(&self) -> bool {
        self.delay().is_some()
    }

    pub(super) fn hold(&mut self, packet: Packet, now: Instant) {
        if let Some((_, fired)) = self.delay() {
            self.stakes.touch(&packet, fired);
        }
        self.held.push_back((now, packet));
    }

    /// When the oldest of the held packets is to go on.
    pub(super) fn due(&self) -> Option<Instant> {
        let (arrival, _) = self.held.front()?;
        Some(*arrival + self.delay().map_or(Duration::ZERO, |(time, _)| *time))
    }

    pub(super) fn release(&mut self, now: Instant) -> Option<Packet> {
        self.due().filter(|due| *due <= now)?;
        let (_, packet) = self.held.pop_front()?;
        if let Some((_, fired)) = self.delay() {
            self.stakes.touch(&packet, fired);
        }
        Some(packet)
    }

    /// Decides on a packet that has had its delay, and notes which faults have touched it.
    pub(super) fn fate(&mut self, packet: &Packet) -> Fate {
        let (faults, stakes) = (&mut self.faults, &mut self.stakes);
        let mut is_silent = false;
        for fired in self.partitions.iter().chain(&faults.silence) {
            stakes.silence(packet, fired);
            is_silent = true;
        }
        if let Some(fired) = &faults.cut {
            if !packet.is_reset() {
                match packet.content() {
                    // Even an acknowledgement that is refused ends its connection.
                    Content::Segment { .. } => fired.set(),
                    _ => stakes.touch(packet, fired),
                }
                return Fate::Refused;
            } else if !is_silent {
                // It is by resets that a cut takes effect.
                return Fate::Passes;
            }
        }
        let strikes = |fault: &mut Option<(Chance, Fired)>| {
            let Some((chance, fired)) = fault else { return false };
            let is_chosen = chance.rng.chance(chance.share);
            if is_chosen {
                stakes.touch(packet, fired);
            }
            is_chosen
        };
        if is_silent || strikes(&mut faults.loss) {
            Fate::Dropped
        } else if strikes(&mut faults.duplicate) {
            Fate::PassesTwice
        } else {
            Fate::Passes
        }
    }
}
