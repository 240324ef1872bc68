//! How one rule has been used, and how it ought to be.

use std::sync::{Arc, MutexGuard};

use harness_base::evidence::{Event, Reason};
use harness_base::{Caller, Error, Watched, text};
use harness_core::scenario::Reporter;

use super::action::{Action, QueuedFault, Stall};
use super::fault::FaultPlan;

/// How many calls of a named rule are named events.
const MAX_NAMED: usize = 1000;

pub struct Usage {
    /// Where the test declared the rule.
    #[doc(hidden)]
    pub caller: Caller,
    reporter: Arc<Reporter>,
    pub(super) counts: Watched<Counts>,
}

#[derive(Default)]
pub struct Counts {
    /// The rule serves exactly this many calls.
    pub times: Option<usize>,
    /// The rule may serve fewer calls than expected, or none.
    pub optional: bool,
    /// The stable evidence leaves its calls out.
    pub unlisted: bool,
    /// One of its answers runs the real program, so it takes no call that a used-up rule has left.
    pub(crate) passes_through: bool,
    pub name: Option<String>,
    /// How a call has come that was no use of it.
    pub near_miss: Option<&'static str>,
    /// What was wrong with the credentials of the first request that was refused for them.
    pub refused: Option<String>,
    /// A call has ended with input that its handler was still waiting to be given.
    pub(crate) has_unseen_input: bool,
    /// How many calls it has taken, and for how many of them the work has been done.
    pub served: usize,
    pub runs: usize,
    /// The earlier rule that has taken a call which fits this one, or for a closure may fit.
    pub(super) hidden_by: Option<usize>,
    faults: Vec<Arc<QueuedFault>>,
}

/// What is to be done for one call.
pub(super) struct Turn {
    pub(super) stall: Option<Stall>,
    pub(super) action: Action,
    /// The name of the fault that it met.
    pub(super) fault: Option<&'static str>,
}

impl Counts {
    /// Whether the rule can take another call.
    pub fn is_open(&self) -> bool {
        self.times.is_none_or(|times| self.served < times)
    }

    /// How many calls it must serve.
    pub(crate) fn required(&self) -> usize {
        if self.optional { 0 } else { self.times.unwrap_or(1) }
    }
}

impl Usage {
    pub(super) fn new(caller: Caller, reporter: Arc<Reporter>) -> Self {
        Self { caller, reporter, counts: Watched::default() }
    }

    #[doc(hidden)]
    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock()
    }

    /// Queues a fault behind those already armed.
    pub(super) fn arm(&self, plan: FaultPlan, caller: Caller) {
        if let Some(mistake) = plan.mistake() {
            return self.reporter.scenario.fail(Error::unproven(mistake).at(caller));
        }
        self.counts().faults.push(QueuedFault::new(plan, caller, self.reporter.clone()));
    }

    /// Counts a call, unless the rule is used up.
    pub(super) fn serve(&self) -> Option<Turn> {
        let mut counts = self.counts();
        counts.served += counts.is_open().then_some(1)?;
        self.log(&counts, counts.served, "request");
        if let Some(fault) = counts.faults.iter().find(|fault| !fault.is_spent())
            && let Some((stall, action)) = fault.meet()
        {
            return Some(Turn { stall, action, fault: Some(fault.plan.name()) });
        }
        Some(Turn { stall: None, action: Action::Work(None), fault: None })
    }

    /// Counts a call whose work has been done. Do so before its caller can see that.
    #[doc(hidden)]
    pub fn count_run(&self) {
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

    /// How its calls fall short of those that it must serve, if they do.
    pub(super) fn shortfall(&self) -> Option<String> {
        let counts = self.counts();
        match (counts.served, counts.required()) {
            (served, required) if served >= required => None,
            (0, _) if counts.refused.is_some() => {
                Some("served nothing, since what came had missing or wrong credentials".into())
            }
            (0, _) => Some("was never used".into()),
            (served, required) => {
                Some(format!("served {}, not {required}", text::count(served, "call")))
            }
        }
    }

    /// Reports a `failure` to use the rule as declared. `hint` names a rule that hides it.
    pub(super) fn report_unused(&self, failure: String, hint: Option<String>) {
        let (near_miss, refused) = {
            let counts = self.counts();
            (counts.near_miss, counts.refused.clone())
        };
        let help = if self
            .reporter
            .findings()
            .codes()
            .any(|code| matches!(code, Reason::UnexpectedCall | Reason::UnexpectedRequest))
        {
            "an unexpected call may have been meant for this rule; see to that first"
        } else if hint.is_some() {
            "the first rule that fits serves a call, so declare the narrower rule first"
        } else if refused.is_some() {
            "a request that is refused for its credentials is no use of a rule"
        } else {
            let optional = "if that is fine, mark the rule `.optional()`";
            near_miss.unwrap_or_else(|| self.reporter.help_unless_failed(optional))
        };
        let failure = Error::violated(failure).note("refused", refused.unwrap_or_default());
        let failure = failure.note("why", hint.unwrap_or_default());
        self.reporter.add(Reason::UnusedRule, failure.note("help", help).at(self.caller));
    }

    /// Reports a handler that has never come to see its input, so that nothing has checked that.
    pub(super) fn judge_handler(&self, rule: &str) {
        let counts = self.counts();
        if counts.has_unseen_input && counts.runs == 0 && !counts.optional {
            drop(counts);
            let failure = Error::unproven(format!("the handler for {rule} never got its input"))
                .note("why", "the stub was ended while it was reading stdin; the caller may not have closed that")
                .note("help", "if the call is meant to be cut short, mark the rule `.optional()`");
            self.reporter.add(Reason::HandlerHung, failure.at(self.caller));
        }
    }

    /// Reports the faults that fired less often than planned. `rule` reads like `` `git push` ``.
    pub(super) fn judge_faults(&self, rule: &str) {
        for fault in &self.counts().faults {
            fault.judge(rule);
        }
    }
}
