//! What the chaos and the histories of a test know of each other.
//!
//! Times are on the clock of `sys::now`, and 0 is never.

use std::sync::{Arc, Mutex, MutexGuard};

use harness_base::lock;
use harness_core::scenario::Scenario;

/// Whether a history that is being read could hide, so far, the loss of all data at each of these times.
pub(crate) type LossCheck = Arc<dyn Fn(&[u64]) -> bool + Send + Sync>;

#[derive(Default)]
pub(crate) struct Recovery {
    /// Each history has one of each.
    pub(crate) pulses: Vec<Arc<Mutex<Pulse>>>,
    pub(crate) loss_checks: Vec<LossCheck>,
    /// When the last fault of the last schedule was over.
    pub(crate) healed: u64,
    /// Moments at which kills and power cuts had all the nodes of a schedule down.
    pub(crate) blackouts: Vec<u64>,
}

/// When the latest operations of a history began. Each pair is of a read and a write.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pulse {
    pub(crate) tried: [u64; 2],
    pub(crate) succeeded: [u64; 2],
    /// Since when it takes no more.
    pub(crate) closed: u64,
}

impl Recovery {
    pub(crate) fn of(scenario: &Scenario) -> MutexGuard<'_, Self> {
        lock(scenario.extension::<Mutex<Self>>())
    }

    /// For the reads and the writes of each history that has been used since a schedule `began`, whether
    /// one has succeeded since it was `healed`. `None` if none has been tried.
    #[cfg(feature = "chaos")]
    pub(crate) fn successes(&self, began: u64, healed: u64) -> Vec<Option<bool>> {
        let mut successes = Vec::new();
        for Pulse { tried, succeeded, closed } in self.pulses.iter().map(|pulse| *lock(pulse)) {
            if tried.iter().any(|time| *time > began) && !(1..healed).contains(&closed) {
                let success = |sort: usize| (tried[sort] > began).then(|| succeeded[sort] > healed);
                successes.extend([0, 1].map(success));
            }
        }
        successes
    }
}
