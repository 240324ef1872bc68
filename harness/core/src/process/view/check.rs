//! A check of processes that is over, as an entry in the evidence.

use std::sync::Arc;

use harness_base::evidence::{Finding, Findings, Report};
use harness_base::{Caller, Error};

use crate::scenario::{Fixture, Scenario};

const MAX_CHECKS: usize = 10_000;

struct Check(&'static str, Report);

impl Fixture for Check {
    fn kind(&self) -> &'static str {
        self.0
    }

    fn so_far(&self) -> Report {
        self.1.clone()
    }
}

/// Keeps a check in the evidence, and returns its report for the test to judge.
pub(super) async fn keep(
    scenario: &Scenario,
    kind: &'static str,
    found: Vec<Finding>,
    [stable, details]: [serde_json::Value; 2],
    caller: Caller,
) -> Report {
    let mut findings = Findings::default();
    found.into_iter().for_each(|(code, failure)| findings.add(code, failure.at(caller)));
    let report = findings.report(stable, details);
    if scenario.probing().is_some() {
        return report;
    }
    let number = scenario.next_number("check");
    if number == MAX_CHECKS + 1 {
        let message = format!("a test may make at most {MAX_CHECKS} checks of processes");
        scenario.fail(Error::unproven(message).at(caller));
    }
    if number > MAX_CHECKS {
        return report;
    }
    let slot = scenario.adopt_check(Arc::new(Check(kind, report)), caller);
    slot.finish().await
}
