//! How one rule has been used, and how it ought to be.

use std::sync::{Arc, MutexGuard};

use super::action::{Action, ArmedFault, Stall};
use super::fault::FaultPlan;
use crate::base::{Caller, Error, Watched, text};
use crate::evidence::Event;
use crate::scenario::Reporter;

/// How many calls of a named rule are named events.
const MAX_NAMED: usize = 1000;

pub(crate) struct Usage {
    /// Where the test declared the rule.
    pub(crate) caller: Caller,
    reporter: Arc<Reporter>,
    pub(super) counts: Watched<Counts>,
}

#[derive(Default)]
pub(crate) struct Counts {
    /// The rule serves exactly this many calls.
    pub(crate) times: Option<usize>,
    /// The rule may serve fewer calls than expected, or none.
    pub(crate) optional: bool,
    /// The stable evidence leaves its calls out.
    pub(crate) unlisted: bool,
    pub(crate) name: Option<String>,
    /// How a call has come that was no use of it.
    pub(crate) near_miss: Option<&'static str>,
    /// How many calls it has taken, and for how many of them the work has been done.
    pub(crate) served: usize,
    pub(crate) runs: usize,
    faults: Vec<(FaultPlan, Arc<ArmedFault>)>,
}

impl Counts {
    /// Whether the rule can take another call.
    pub(crate) fn is_open(&self) -> bool {
        self.times.is_none_or(|times| self.served < times)
    }

    /// How many calls it must serve.
    pub(crate) fn required(&self) -> usize {
        if self.optional { 0 } else { self.times.unwrap_or(1) }
    }

    fn next_fault(&mut self) -> Option<(&FaultPlan, &Arc<ArmedFault>)> {
        let (plan, fault) = self.faults.iter_mut().find(|(plan, _)| plan.calls > 0)?;
        let is_due = plan.skip == 0;
        *if is_due { &mut plan.calls } else { &mut plan.skip } -= 1;
        is_due.then_some((plan, fault))
    }
}

impl Usage {
    pub(super) fn new(caller: Caller, reporter: Arc<Reporter>) -> Self {
        Self { caller, reporter, counts: Watched::default() }
    }

    pub(crate) fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock()
    }

    /// Queues a fault behind those already armed.
    pub(super) fn arm(&self, plan: FaultPlan, caller: Caller) {
        if let Some(mistake) = plan.mistake() {
            return self.reporter.scenario.fail(Error::unproven(mistake).at(caller));
        }
        let fault = ArmedFault::new(plan.fault.clone(), caller, self.reporter.clone());
        self.counts().faults.push((plan, fault));
    }

    /// Counts a call, unless the rule is used up. Returns what to do, and the name of its fault.
    pub(super) fn serve(&self) -> Option<(Option<Stall>, Action, Option<&'static str>)> {
        let mut counts = self.counts();
        counts.served += counts.is_open().then_some(1)?;
        self.log(&counts, counts.served, "request");
        let Some((plan, fault)) = counts.next_fault() else {
            return Some((None, Action::Work(None), None));
        };
        let (stall, action) = fault.fire(plan.before.clone());
        Some((stall, action, Some(plan.name())))
    }

    /// Counts a call whose work has been done. Do so before its caller can see that.
    pub(crate) fn count_run(&self) {
        self.counts.update(|counts| {
            counts.runs += 1;
            self.log(counts, counts.runs, "done");
        });
    }

    fn log(&self, counts: &Counts, number: usize, event: &str) {
        if let Some(name) = counts.name.as_ref().filter(|_| number <= MAX_NAMED) {
            self.reporter.scenario.log(Event::new(name, "").named(event));
        }
    }

    /// Reports too few calls, and faults that never fired. `rule` reads like `` `git push` ``.
    pub(super) fn judge(&self, rule: &str) {
        let counts = self.counts();
        let (served, required) = (counts.served, counts.required());
        if served < required {
            let message = match served {
                0 => format!("the rule for {rule} was never used"),
                _ => format!(
                    "the rule for {rule} served {}, not {required}",
                    text::count(served, "call")
                ),
            };
            let help =
                match self.reporter.findings().codes().any(|it| it.starts_with("unexpected-")) {
                    true => {
                        "an unexpected call may have been meant for this rule; see to that first"
                    }
                    false => counts.near_miss.unwrap_or_else(|| {
                        self.reporter
                            .help_unless_failed("if that is fine, mark the rule `.optional()`")
                    }),
                };
            self.reporter
                .add("unused-rule", Error::violated(message).note("help", help).at(self.caller));
        }
        counts.faults.iter().for_each(|(plan, fault)| fault.judge(rule, plan.before.is_some()));
    }
}
