//! Where a fixture reports what it finds wrong.

use std::sync::Mutex;

use harness_base::evidence::{Findings, Reason};
use harness_base::{Caller, Error, lock};

use super::Scenario;

/// It gathers findings for the fixture's report. Once that is final, a finding fails the test.
pub struct Reporter {
    pub scenario: Scenario,
    /// Where the test made the fixture.
    pub caller: Caller,
    /// The findings, and whether they are final.
    state: Mutex<(Findings, bool)>,
}

impl Reporter {
    pub fn new(scenario: &Scenario, caller: Caller) -> Self {
        Self { scenario: scenario.clone(), caller, state: Mutex::default() }
    }

    pub fn add(&self, code: Reason, failure: Error) {
        match &mut *lock(&self.state) {
            (findings, false) => findings.add(code, failure.at(self.caller)),
            (_, true) => self.scenario.fail(failure.at(self.caller)),
        }
    }

    /// `help` for something that has not happened, unless an earlier failure is the likelier reason.
    pub fn help_unless_failed(&self, help: &'static str) -> &'static str {
        if self.scenario.has_failed() { "see to the earlier failure first" } else { help }
    }

    pub fn findings(&self) -> Findings {
        lock(&self.state).0.clone()
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).1
    }

    pub fn close(&self) {
        lock(&self.state).1 = true;
    }
}
