//! What the rules of every fake have in common: a count, a queue of faults, and the duty to be used.

use serde_json::Value;

use super::fault::{Fault, FaultPlan};
use crate::base::error::{Caller, Error};
use crate::base::text;
use crate::evidence::report::Findings;

/// How one rule has been used, and how it ought to be.
#[derive(Debug)]
pub(crate) struct Usage {
    caller: Caller,
    /// The rule serves exactly this many calls.
    pub(crate) times: Option<usize>,
    /// The rule may serve fewer calls than expected, or none.
    pub(crate) optional: bool,
    served: usize,
    faults: Vec<Armed>,
}

#[derive(Debug)]
struct Armed {
    plan: FaultPlan,
    caller: Caller,
    fired: bool,
}

impl Usage {
    pub(crate) fn new(caller: Caller) -> Self {
        Self { caller, times: None, optional: false, served: 0, faults: Vec::new() }
    }

    /// Where the test declared the rule.
    #[cfg(feature = "http")]
    pub(crate) fn caller(&self) -> Caller {
        self.caller
    }

    /// How many calls the rule has taken.
    pub(crate) fn served(&self) -> usize {
        self.served
    }

    /// Whether the rule can take another call.
    pub(crate) fn is_open(&self) -> bool {
        self.times.is_none_or(|times| self.served < times)
    }

    /// Queues a fault behind those already armed.
    pub(crate) fn arm(&mut self, plan: FaultPlan, caller: Caller) {
        self.faults.push(Armed { plan, caller, fired: false });
    }

    /// Counts a call, and returns the fault that it meets.
    pub(crate) fn serve(&mut self) -> Option<Fault> {
        self.served += 1;
        let armed = self.faults.iter_mut().find(|armed| armed.plan.calls > 0)?;
        if armed.plan.skip > 0 {
            armed.plan.skip -= 1;
            return None;
        }
        armed.plan.calls -= 1;
        armed.fired = true;
        Some(armed.plan.fault.clone())
    }

    /// Finds fault with a rule that was not used as declared. `rule` reads like `` `git push` ``.
    pub(crate) fn judge(&self, rule: &str, findings: &mut Findings) {
        let expected = if self.optional { 0 } else { self.times.unwrap_or(1) };
        if self.served < expected {
            let message = match self.served {
                0 => format!("the rule for {rule} was never used"),
                served => format!(
                    "the rule for {rule} served {}, not {expected}",
                    text::count(served, "call")
                ),
            };
            let help = match findings.codes().any(|code| code.starts_with("unexpected-")) {
                true => "an unexpected call may have been meant for this rule; see to that first",
                false => "if that is fine, mark the rule `.optional()`",
            };
            let failure = Error::violated(message).note("help", help);
            findings.add("unused-rule", failure.at(self.caller));
        }
        for armed in self.faults.iter().filter(|armed| !armed.fired) {
            let message = format!("the fault `{}` on {rule} never fired", armed.plan.fault.name());
            findings.add("unfired-fault", Error::unproven(message).at(armed.caller));
        }
    }
}

/// Whether `whole` equals `part`, but for fields of objects that `part` does not name.
pub(crate) fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(key, part)| whole.get(key).is_some_and(|whole| includes(whole, part)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len()
                && whole.iter().zip(part).all(|(whole, part)| includes(whole, part))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() != b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        _ => whole == part,
    }
}

/// Of `rules`, the one whose description is the fewest edits from `call`; the first on a tie.
pub(crate) fn nearest<T>(
    call: &str,
    rules: impl IntoIterator<Item = (String, T)>,
) -> Option<(String, T)> {
    rules.into_iter().min_by_key(|(description, _)| edits(call, description))
}

/// The edit distance between the first 200 characters of each.
fn edits(a: &str, b: &str) -> usize {
    let b: Vec<char> = b.chars().take(200).collect();
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (index, x) in a.chars().take(200).enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], index + 1);
        for (column, y) in b.iter().enumerate() {
            let best =
                (diagonal + usize::from(x != *y)).min(row[column] + 1).min(row[column + 1] + 1);
            diagonal = std::mem::replace(&mut row[column + 1], best);
        }
    }
    row[b.len()]
}
