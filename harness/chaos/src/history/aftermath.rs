//! Whether a history that has no flaw says anything of the store after the faults.

use harness_base::Error;
use harness_base::evidence::Reason;
use harness_core::scenario::Scenario;

use super::record::{Checker, Flaw, Record};
use crate::recovery::{Pulse, Recovery};

/// How the spans of kills and power cuts begin.
const DEADLY: [&str; 3] = ["killed", "power cut", "SIGKILL"];

/// `records` is not empty.
pub(super) fn check(
    scenario: &Scenario,
    checker: &dyn Checker,
    records: &[Record],
    pulse: Pulse,
) -> Option<Flaw> {
    let (first, [read, write]) = (records[0].from, pulse.succeeded);
    let (healed, mut blackouts) = {
        let recovery = Recovery::of(scenario);
        (recovery.healed, recovery.blackouts.clone())
    };
    let lacks = |what: &str, when: &str| {
        let what = if checker.name() == "custom" { "operation" } else { what };
        let error = Error::unproven(format!("no {what} of the history succeeded after {when}"));
        let help = "the store may have stopped serving. If not, go on recording operations after the\n\
            faults, or `finish()` the history before a fault that does not concern it";
        Some(Flaw::new(Reason::NoFreshSuccess, error.note("help", help), &[]))
    };
    if first < healed && read.min(write) < healed {
        return lacks(if read < healed { "read" } else { "write" }, "the last fault of the chaos");
    }
    for fault in scenario.faults_between(first, pulse.closed).iter().rev() {
        // A kill is over when its process is started again, if it ever is.
        let over = if fault.to > pulse.closed { fault.from } else { fault.to };
        let is_deadly = DEADLY.iter().any(|text| fault.text.starts_with(text));
        if is_deadly && first < fault.from && read < over {
            return lacks("read", &format!("the fault `{fault}`"));
        }
    }
    blackouts.retain(|time| (first..pulse.closed).contains(time));
    (!blackouts.is_empty() && checker.could_hide_loss(records, &blackouts)).then(|| {
        Flaw::blind(
            "all nodes were down at once, and no read found a value from before that",
            "a write hides the loss of the value before it. After an error, read a key until that\n\
            succeeds before you write it again; or use `Set`",
        )
    })
}
