//! Tells runnable processes, which may only be waiting for a core, from sleeping or spinning ones.

use std::collections::HashMap;

use super::{Id, Proc, with_preempted, with_threads};

/// How many new processes show that something keeps forking, though no scan may catch it alive.
const FORKS: usize = 5;
/// How often to look again at once, for two scans in a row that agree.
const MAX_SCANS: usize = 8;

/// The rows that `members` gives, of which one is busy unless all their threads are really asleep.
pub fn scan_for_work(mut members: impl FnMut() -> Vec<Proc>) -> Vec<Proc> {
    let mut scan = || Vec::from_iter(members().into_iter().map(with_threads).map(with_preempted));
    let mut rows = scan();
    // A parent can be seen asleep, waiting for a child that the same scan has missed.
    for _ in 0..MAX_SCANS {
        if rows.iter().any(|row| row.busy.is_some()) {
            break;
        }
        let before = std::mem::replace(&mut rows, scan());
        if before
            .iter()
            .map(|row| (row.id, row.state))
            .eq(rows.iter().map(|row| (row.id, row.state)))
        {
            break;
        }
    }
    rows
}

/// Follows a set of processes over several scans.
#[derive(Default)]
pub struct Activity {
    /// For each process, how long it had run when it was first seen runnable.
    seen: HashMap<Id, Option<u64>>,
    at_first: Option<usize>,
}

impl Activity {
    /// Whether one of `members` is runnable, and has used less than `ticks` of CPU time (10 ms each)
    /// since it was first seen to be.
    pub fn goes_on(&mut self, members: &[Proc], ticks: u64) -> bool {
        let mut goes_on = false;
        for row in members {
            let first = self.seen.entry(row.id).or_default();
            goes_on |= row.busy.is_some_and(|now| now < *first.get_or_insert(now) + ticks);
        }
        self.at_first.get_or_insert(self.seen.len());
        goes_on
    }

    /// How much CPU time those of `members` that are runnable have used since each was first seen to be.
    pub fn used(&self, members: &[Proc]) -> u64 {
        members.iter().filter_map(|row| row.busy?.checked_sub((*self.seen.get(&row.id)?)?)).sum()
    }

    /// Whether new processes keep appearing.
    pub fn keeps_forking(&self) -> bool {
        self.at_first.is_some_and(|at_first| self.seen.len() >= at_first + FORKS)
    }
}
