//! Tells the runner of a schedule of faults, so that it can shrink a failure by reruns with fewer.

use std::sync::Mutex;

use harness_base::protocol::{FromBody, Schedule};
use harness_base::{Caller, VecMap, lock, place};

use crate::scenario::Scenario;

/// How many schedules have been announced at each place. Tasks may begin theirs in any order.
#[derive(Default)]
struct Announced(Mutex<VecMap<String, usize>>);

/// Call this with all of a schedule's `faults`, before the first. Any subset of them must be a schedule too.
///
/// In a rerun that shrinks, it returns those to carry out instead. They need not touch anything, and there may be none.
pub fn announce(scenario: &Scenario, caller: Caller, faults: &[String]) -> Option<Vec<String>> {
    let place = place(caller);
    let Some(trial) = scenario.trial() else {
        scenario.send(&FromBody::Schedule(Schedule { place, faults: faults.into() }));
        return None;
    };
    let mut announced = lock(&scenario.extension::<Announced>().0);
    let earlier = announced.or_default(place.clone());
    let kept = trial.iter().filter(|schedule| schedule.place == place).nth(*earlier);
    *earlier += 1;
    // One that the failed run never reached had no part in the failure.
    Some(kept.map(|schedule| schedule.faults.clone()).unwrap_or_default())
}
