//! Draws a schedule. Users keep seeds, so no release may change how a schedule follows from one.
//!
//! A schedule is a row of rounds. Each has a calm, a leading fault, and perhaps further faults that
//! begin while another is in force. The leading faults take their kinds from a shuffled deck,
//! and the rounds of the first deck leave room for each other. A fault goes to the nodes that have had the fewest.

use std::ops::RangeInclusive;
use std::time::Duration;

use harness_base::{Error, Result, sort};
use harness_core::rng::SeededRng;

use super::fault::{Action, Fault, Kind, show_time};
use super::options::{MAX_FAULTS, Rules, refusal};

/// Every time is a multiple of this many milliseconds.
const TICK: u64 = 10;
const LASTING: Bounds = Bounds { least: 1000, most: 3000 };
const CALM: Bounds = Bounds { least: 500, most: 1500 };
/// With less time than this for each kind, the usual pace is quickened.
const ROUND: u64 = 3500;
const MAX_FOLLOWERS: usize = 3;
const CLOCK_STEPS: [u64; 5] = [200, 2000, 30_000, 600_000, 3_600_000];

#[derive(Clone, Copy)]
struct Bounds {
    least: u64,
    most: u64,
}

struct Drawing<'a> {
    rules: Rules<'a>,
    rng: SeededRng,
    faults: Vec<Fault>,
}

pub(super) fn draw(rules: Rules<'_>, rng: SeededRng, time: u64) -> Result<Vec<Fault>, Error> {
    let kinds = &rules.options.kinds;
    if kinds.is_empty() {
        let help = "choose some, as in `s.chaos(&nodes).pauses().kills()`";
        return Err(refusal("it has no kinds of fault", help));
    }
    kinds.iter().try_for_each(|kind| rules.check_kind(kind))?;
    let roomy = ROUND * kinds.len() as u64;
    let quickened = |usual: Bounds| usual.map(&|bound| bound * time.min(roomy) / roomy);
    let lasting = Bounds::of("lasting", &rules.options.lasting)?.unwrap_or(quickened(LASTING));
    let calm = Bounds::of("calm", &rules.options.calm)?.unwrap_or(quickened(CALM));
    let shortest_round = calm.least + lasting.least;
    let needed = shortest_round * kinds.len() as u64 + calm.least;
    if time < needed {
        let why = format!("{} is too short for a fault of each kind", show_time(time));
        let help = format!("give it {}, or shorten `lasting` and `calm`", show_time(needed));
        return Err(refusal(&why, &help));
    }

    let mut drawing = Drawing { rules, rng, faults: Vec::new() };
    let (mut deck, mut owed, mut now) = (Vec::new(), kinds.len() as u64, 0);
    while now + shortest_round + calm.least <= time {
        if deck.is_empty() {
            deck = drawing.shuffled(kinds.clone());
        }
        owed = owed.saturating_sub(1);
        let end = time - calm.least - owed * shortest_round;
        let at = now + drawing.within(calm, end - lasting.least - now);
        now = drawing.round(&deck.remove(0), at, end, lasting);
        if drawing.faults.len() > MAX_FAULTS {
            let why = format!("its schedule would have over {MAX_FAULTS} faults");
            return Err(refusal(&why, "give it less time, or lengthen `lasting` and `calm`"));
        }
    }
    Ok(drawing.faults)
}

impl Bounds {
    fn of(option: &str, range: &Option<RangeInclusive<Duration>>) -> Result<Option<Self>, Error> {
        let Some(range) = range else { return Ok(None) };
        if range.is_empty() {
            return Err(refusal(&format!("`{option}` has the empty range {range:?}"), ""));
        }
        let [least, most] =
            [range.start(), range.end()].map(|it| it.as_millis().min(u32::MAX.into()) as u64);
        Ok(Some(Self { least, most }.map(&|bound| bound)))
    }

    /// To whole ticks, and at least one.
    fn map(self, change: &dyn Fn(u64) -> u64) -> Self {
        let [least, most] = [self.least, self.most].map(|it| (change(it) / TICK).max(1) * TICK);
        Self { least, most }
    }
}

impl Drawing<'_> {
    /// Adds faults from `at` on, which are over by `end`. Returns when the last of them is.
    fn round(&mut self, leading: &Kind, mut at: u64, end: u64, lasting: Bounds) -> u64 {
        let (mut kind, mut over) = (leading, at);
        for _ in 0..=MAX_FOLLOWERS {
            let lasts = self.within(lasting, end - at);
            if let Some(fault) = self.fault(kind, at, lasts) {
                over = over.max(fault.end());
                self.faults.push(fault);
            }
            at += self.within(Bounds { least: 0, most: lasts - TICK }, u64::MAX);
            if at >= over || at + lasting.least > end || !self.rng.chance(0.5) {
                break;
            }
            kind = self.rng.pick(&self.rules.options.kinds);
        }
        over
    }

    /// `None` if the faults in force leave no room for it.
    fn fault(&mut self, kind: &Kind, at: u64, lasts: u64) -> Option<Fault> {
        let (nodes, most_down) = (self.rules.nodes, self.rules.most_down());
        // The first of a kind has a form that is sure to meet any traffic of its nodes.
        let is_first = !self.faults.iter().any(|fault| fault.kind() == *kind);
        let (action, groups, most) = match kind {
            Kind::Partitions => return Some(self.partition(at, lasts, is_first)),
            Kind::PacketFaults => (self.packet_fault(is_first), nodes.by_host(), 1),
            Kind::Pauses => (Action::Pause, nodes.each_alone(), most_down),
            Kind::Kills => (Action::Kill, nodes.each_alone(), most_down),
            Kind::PowerCuts => (Action::PowerCut, nodes.by_disk(), most_down),
            Kind::PartialPowerCuts => (Action::PartialPowerCut, nodes.by_disk(), most_down),
            Kind::ClockJumps => {
                let action = Action::Jump(*self.rng.pick(&CLOCK_STEPS));
                return Some(Fault { at, lasts: 0, action, nodes: Vec::new() });
            }
            Kind::ClockSkews => {
                let skew = *self.rng.pick(&CLOCK_STEPS) as i64 * self.rng.pick(&[1, -1]);
                (Action::Skew(skew), nodes.each_alone(), 1)
            }
            Kind::Own(name) => (Action::Own(name.clone()), nodes.each_alone(), 1),
        };
        let wanted = 1 + self.below(most);
        let mut fault = Fault { at, lasts, action, nodes: Vec::new() };
        for group in self.least_hit_first(kind, groups) {
            let mut larger = fault.clone();
            larger.nodes = joined(&[fault.nodes.clone(), group]);
            if fault.nodes.len() < wanted && self.rules.conflict(&larger, &self.faults).is_none() {
                fault = larger;
            }
        }
        (!fault.nodes.is_empty()).then_some(fault)
    }

    fn partition(&mut self, at: u64, lasts: u64, is_first: bool) -> Fault {
        let hosts = self.least_hit_first(&Kind::Partitions, self.rules.nodes.by_host());
        let (count, shapes) = (hosts.len(), if is_first { 2 } else { 4 });
        let (sides, is_one_way) = match self.below(shapes) {
            0 => (hosts.split_at(1), false),
            2 => (hosts.split_at(*self.rng.pick(&[1, count - 1])), true),
            // The host that is left out reaches both sides.
            3 if count > 2 => (hosts[..count - 1].split_at((count - 1) / 2), false),
            _ => (hosts.split_at(count / 2), false),
        };
        let action = Action::Partition { others: joined(sides.1), is_one_way };
        Fault { at, lasts, action, nodes: joined(sides.0) }
    }

    fn packet_fault(&mut self, is_first: bool) -> Action {
        match self.below(if is_first { 2 } else { 4 }) {
            0 => Action::Delay(*self.rng.pick(&[20, 50, 100, 250, 500])),
            1 => Action::Cut,
            2 => Action::Loss(*self.rng.pick(&[10, 25, 50])),
            _ => Action::Duplicate(*self.rng.pick(&[25, 50, 100])),
        }
    }

    /// A time within `bounds`, and at most `room`, which is no less than their least.
    fn within(&mut self, bounds: Bounds, room: u64) -> u64 {
        bounds.least + TICK * self.rng.below((bounds.most.min(room) - bounds.least) / TICK + 1)
    }

    fn below(&mut self, limit: usize) -> usize {
        self.rng.below(limit as u64) as usize
    }

    /// By how many faults of this `kind` they have had, then by how many of any, and then by chance.
    fn least_hit_first(&mut self, kind: &Kind, groups: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
        let mut groups = self.shuffled(groups);
        sort::by_key(&mut groups, &|group| {
            let hits = self.faults.iter().filter(|fault| fault.nodes.contains(&group[0]));
            (hits.clone().filter(|fault| fault.kind() == *kind).count(), hits.count())
        });
        groups
    }

    fn shuffled<T>(&mut self, mut items: Vec<T>) -> Vec<T> {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
        items
    }
}

fn joined(groups: &[Vec<usize>]) -> Vec<usize> {
    let mut nodes = groups.concat();
    sort::ascending(&mut nodes);
    nodes
}
