//! Waiting until the programs on the clock have nothing left to do.
//!
//! One of them may be waiting for a fake or for another program, and its output must have reached the body.
//! So every other process of the test is waited for too, unless it goes on for long.

use std::time::{Duration, Instant};

use harness_base::VecMap;
use harness_sys::{Pid, Timekeeper, Tree};

use crate::observe::faults::Faults;
use crate::observe::members::Members;

/// The CPU time after which a process that is not on the clock is no longer waited for.
const ALLOWANCE: Duration = Duration::from_millis(500);
/// How long very short waits are left to end by themselves, before the first step and after the last.
const PATIENCE: Duration = Duration::from_millis(50);
/// The least and the most time between two looks, if no thread stops.
const LOOKS: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(5)];
/// The same for how long threads stay parked.
const PARKING: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(100)];

pub(super) struct Rest {
    body: Pid,
    began: Instant,
    last_look: Instant,
    parked_until: Instant,
    /// When all were first asleep, but for very short waits.
    napping_since: Option<Instant>,
    /// For each process that has been seen busy: its CPU time then, and how much it has used since.
    work: VecMap<Pid, (Duration, Duration)>,
    /// Those that have used up their allowance.
    ignored: Vec<Pid>,
}

impl Rest {
    pub(super) fn new(body: Pid) -> Self {
        let now = Instant::now();
        Self {
            body,
            began: now,
            last_look: now,
            parked_until: now,
            napping_since: None,
            work: VecMap::default(),
            ignored: Vec::new(),
        }
    }

    /// After a step.
    pub(super) fn begin_again(&mut self, keeper: &mut Timekeeper) {
        *self = Self { ignored: std::mem::take(&mut self.ignored), ..Self::new(self.body) };
        self.park_afresh(keeper);
    }

    pub(super) fn has_lasted(&self) -> Duration {
        self.began.elapsed()
    }

    pub(super) fn next_look(&self) -> Instant {
        self.last_look + (self.has_lasted() / 4).clamp(LOOKS[0], LOOKS[1])
    }

    /// The process that has kept us waiting most.
    pub(super) fn busiest(&self) -> Option<Pid> {
        let awaited = self.work.iter().filter(|(process, _)| !self.ignored.contains(process));
        awaited.max_by_key(|(_, (_, used))| *used).map(|(process, _)| *process)
    }

    /// A process that is still at work. `is_edge` is for the rests before the first step and after the last.
    pub(super) fn look(
        &mut self,
        keeper: &mut Timekeeper,
        members: &mut Members,
        faults: &Faults,
        is_edge: bool,
    ) -> Option<Pid> {
        // One that is at work may be waiting for a parked thread.
        if Instant::now() >= self.parked_until {
            self.park_afresh(keeper);
        }
        let slowed = faults.holds.passing().filter_map(|thread| members.of_thread(thread));
        let slowed = slowed.filter(|it| it.watch.clock.number().is_some()).last().map(|it| it.pid);
        let on_clock = members.all().filter(|member| member.watch.clock.number().is_some());
        let mut all = Vec::from_iter(on_clock.map(|member| member.pid));
        let on_clock = all.len();
        self.add_others(&mut all);
        let busy = slowed.or_else(|| keeper.first_busy(&all));
        self.last_look = Instant::now();
        if let Some(busy) = busy {
            let now = Timekeeper::cpu_time(busy).unwrap_or_default();
            let (first, used) = self.work.or_insert(busy, (now, Duration::ZERO));
            *used = now.saturating_sub(*first);
            if *used > ALLOWANCE && !all[..on_clock].contains(&busy) {
                self.ignored.push(busy);
            }
        } else if is_edge
            && keeper.has_naps()
            && self.napping_since.get_or_insert(self.last_look).elapsed() < PATIENCE
        {
            self.park_afresh(keeper);
            return all.first().copied();
        }
        busy
    }

    fn park_afresh(&mut self, keeper: &mut Timekeeper) {
        keeper.set_parking(true);
        self.parked_until = Instant::now() + self.has_lasted().clamp(PARKING[0], PARKING[1]);
    }

    /// Adds the body, and the commands that are not on the clock.
    fn add_others(&self, all: &mut Vec<Pid>) {
        let mut others = Tree::children(std::process::id() as Pid, 1);
        others.retain(|child| *child != self.body && !all.contains(child));
        let mut next = 0;
        while let Some(&parent) = others.get(next) {
            others.extend(Tree::children(parent, 0));
            next += 1;
        }
        others.push(self.body);
        all.extend(others.into_iter().filter(|other| !self.ignored.contains(other)));
    }
}
