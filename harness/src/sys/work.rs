//! Tells processes that are at work, or waiting for a core, from ones that are asleep or never rest.

use std::collections::HashMap;

use super::{Id, Proc};

/// How many new processes show that something keeps forking, though no look may catch it alive.
const FORKS: usize = 5;

/// Follows a set of processes over several looks.
#[derive(Default)]
pub(crate) struct Work {
    /// For each process, how long it had run when it was first seen at work.
    seen: HashMap<Id, Option<u64>>,
    at_first: Option<usize>,
}

impl Work {
    /// Whether one of `members` is at work, and has had fewer than `ticks` hundredths of a second
    /// on a core since it was first seen to be.
    pub(crate) fn goes_on(&mut self, members: &[Proc], ticks: u64) -> bool {
        let mut goes_on = false;
        for row in members {
            let first = self.seen.entry(row.id).or_default();
            goes_on |= row.busy.is_some_and(|now| now < *first.get_or_insert(now) + ticks);
        }
        self.at_first.get_or_insert(self.seen.len());
        goes_on
    }

    /// Whether new processes keep appearing.
    pub(crate) fn keeps_forking(&self) -> bool {
        self.at_first.is_some_and(|at_first| self.seen.len() >= at_first + FORKS)
    }
}
