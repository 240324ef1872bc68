//! The faults that a test has set on one proxy or link, and which of them have touched nothing.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness_base::evidence::stable::Steps;
use harness_base::evidence::{Event, Reason, Span, SpanKind, Topic};
use harness_base::{Caller, Error, Result, lock};
use harness_core::scenario::Reporter;
use serde_json::Value;

use super::Fired;

const LONGEST_DELAY: Duration = Duration::from_secs(24 * 3600);
/// How many faults that have touched nothing are kept for the report.
const MAX_UNFIRED: usize = 100;

pub struct FaultSteps {
    /// The fixture's kind, and its name.
    kind: &'static str,
    pub name: String,
    pub reporter: Arc<Reporter>,
    steps: Mutex<Steps>,
    /// The faults that had not fired when they were last looked at.
    unfired: Mutex<Vec<(String, Fired, Caller)>>,
}

pub fn delay_within_limits(time: Duration) -> Duration {
    time.min(LONGEST_DELAY)
}

/// A time as a step has it.
pub fn milliseconds(time: Duration) -> String {
    format!("{}ms", time.as_micros() as f64 / 1000.0)
}

impl FaultSteps {
    pub fn new(kind: &'static str, name: String, reporter: Arc<Reporter>) -> Self {
        Self { kind, name, reporter, steps: Mutex::default(), unfired: Mutex::default() }
    }

    pub fn refusal(step: &str, why: &str, caller: Caller) -> Error {
        Error::refused(format!("cannot set `{step}`: {why}")).at(caller)
    }

    /// Notes a fault that is about to be set, and that must fire.
    pub fn expect(&self, step: &str, fired: &Fired, caller: Caller) -> Result<(), Error> {
        if self.reporter.is_closed() {
            let why = format!("the {} has been judged already", self.kind);
            return Err(Self::refusal(step, &why, caller));
        }
        let unfired = &mut *lock(&self.unfired);
        unfired.retain(|(_, fired, _)| !fired.get());
        if unfired.len() < MAX_UNFIRED {
            unfired.push((step.into(), fired.clone(), caller));
        }
        Ok(())
    }

    /// Records a step of the method `method`, which is in force now and was not at `began`.
    pub fn record(&self, method: &str, step: String, began: u64) {
        let scenario = &self.reporter.scenario;
        let topic = if method == "heal" { Topic::Recovery } else { Topic::Outage };
        scenario.log(Event::new(&self.name, &step).about(topic).named(method).since(began));
        if scenario.probing().is_none() {
            lock(&self.steps).push(step);
        }
    }

    /// Begins the span of a step in one `direction` of a `lane`. A heal ends all of that direction's.
    pub fn draw(&self, lane: &str, direction: usize, method: &str, text: &str, began: u64) {
        let (scenario, key) =
            (&self.reporter.scenario, format!("{}/{lane}/{direction}", self.kind));
        if method == "heal" {
            return scenario.end_span(&key);
        }
        let span = Span::new(SpanKind::Fault, lane, text).since(began);
        scenario.begin_span(&format!("{key}/{method}"), span);
    }

    /// Reports each fault that has not fired, with the `help` for its step, and makes the findings final.
    pub fn judge(&self, help: &dyn Fn(&str) -> &'static str) {
        for (step, _, caller) in lock(&self.unfired).iter().filter(|(_, fired, _)| !fired.get()) {
            let message = format!("the fault `{step}` on `{}` touched no traffic", self.name);
            let failure = Error::unproven(message).note("help", help(step));
            self.reporter.add(Reason::UnfiredFault, failure.at(*caller));
        }
        self.reporter.close();
    }

    pub fn write_to(&self, entry: &mut Value) {
        lock(&self.steps).write_to(entry);
    }
}
