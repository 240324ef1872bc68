//! The attempts that have come, what the test has said of them, and the verdict.

use std::sync::Arc;

use harness_base::evidence::{Event, Findings, Reason, Report, Topic};
use harness_base::{Caller, Error, VecMap, Watched, sort};
use harness_core::scenario::Scenario;
use harness_sys as sys;
use serde_json::json;

use super::attempt::{Attempt, Way};
use crate::names::{Names, Owner, Target};

const MAX_ATTEMPTS: usize = 1000;
/// Finding the program behind a look-up means reading every process's descriptors.
const MAX_ASKERS: usize = 20;
const SHOWN: usize = 10;

pub(super) struct Log {
    pub(super) scenario: Scenario,
    names: Arc<Names>,
    state: Watched<State>,
}

#[derive(Default)]
struct State {
    attempts: VecMap<Attempt, First>,
    rules: Vec<Rule>,
    /// Why some attempts may be missing.
    doubts: Findings,
}

/// The first time that an attempt was made.
#[derive(Clone)]
struct First {
    time: u64,
    /// The program that made a look-up, or empty.
    asker: String,
}

pub(super) struct Rule {
    pub(super) target: Target,
    /// As the test wrote it.
    pub(super) text: String,
    pub(super) is_required: bool,
    pub(super) caller: Caller,
}

impl Log {
    pub(super) fn new(scenario: &Scenario, names: Arc<Names>) -> Self {
        Self { scenario: scenario.clone(), names, state: Watched::default() }
    }

    pub(super) fn add_rule(&self, rule: Rule) {
        self.state.lock().rules.push(rule);
    }

    /// Says whether the attempt is new. `find_asker` names the program that has made it, if it can.
    pub(super) fn add(&self, attempt: Attempt, find_asker: &dyn Fn() -> Option<String>) -> bool {
        let (time, state) = (sys::now(), self.state.lock());
        let (is_known, count) = (state.attempts.contains_key(&attempt), state.attempts.len());
        drop(state);
        if is_known {
            return false;
        } else if count >= MAX_ATTEMPTS {
            let message = format!(
                "there were more than {MAX_ATTEMPTS} different attempts to reach the outside"
            );
            self.doubt(Reason::JournalFull, Error::unproven(message));
            return true;
        }
        let asker = (count < MAX_ASKERS).then(find_asker).flatten().unwrap_or_default();
        self.scenario
            .log(Event::new("outside", &format!("attempt on {attempt}")).about(Topic::Fault));
        self.state.update(|state| state.attempts.insert(attempt, First { time, asker }));
        true
    }

    /// Only the first of each kind is kept.
    pub(super) fn doubt(&self, reason: Reason, why: Error) {
        let doubts = &mut self.state.lock().doubts;
        if !doubts.codes().any(|known| known == reason) {
            doubts.add(reason, why);
        }
    }

    pub(super) async fn wait_for(&self, target: &Target) {
        let has_come =
            |state: &mut State| state.attempts.keys().any(|it| it.is_on(target)).then_some(());
        self.state.until(has_come).await;
    }

    /// The attempts that count, in order. A name that the test has since made its own was never outside.
    fn counted(&self, state: &State) -> Vec<(Attempt, First)> {
        let mut counted = Vec::<(Attempt, First)>::new();
        for (attempt, first) in state.attempts.iter() {
            let is_inside = match self.names.owner(&attempt.host) {
                Some(Owner::Host) => true,
                Some(Owner::Fake) => attempt.is_look_up(),
                _ => false,
            };
            let mut is_implied = false;
            // The connections to a host sort just before its look-up.
            for (other, later) in counted.iter_mut().rev() {
                if attempt.way != Way::LookUp || !attempt.has_led_to(other) {
                    break;
                }
                (later.asker, is_implied) = (first.asker.clone(), true);
            }
            if !is_inside && !is_implied {
                counted.push((attempt.clone(), first.clone()));
            }
        }
        counted
    }

    /// The attempts, as the evidence has them.
    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (attempt, _) in self.counted(&self.state.lock()) {
            lines.push(attempt.to_string());
        }
        sort::ascending(&mut lines);
        lines
    }

    /// The first few of them, for a report.
    pub(super) fn outline(&self) -> String {
        match &self.lines()[..] {
            [] => "none".into(),
            lines if lines.len() <= SHOWN => lines.join("\n"),
            lines => format!("{}\nand {} more", lines[..SHOWN].join("\n"), lines.len() - SHOWN),
        }
    }

    pub(super) fn is_unused(&self) -> bool {
        let state = self.state.lock();
        state.doubts.is_empty()
            && !state.rules.iter().any(|it| it.is_required)
            && self.counted(&state).is_empty()
    }

    /// The attempts that no rule allows, of those that were first made at `since` or later.
    pub(super) fn unexpected(&self, since: u64) -> Findings {
        let (state, mut findings) = (self.state.lock(), Findings::default());
        let mut counted = self.counted(&state);
        sort::by(&mut counted, &|a, b| a.1.time.cmp(&b.1.time));
        for (attempt, First { time, asker }) in counted {
            if time >= since && !state.rules.iter().any(|rule| attempt.is_allowed_by(&rule.target))
            {
                findings.add(Reason::UnexpectedAttempt, attempt.failure(&asker).seen_at(time));
            }
        }
        findings
    }

    /// Once the test `is_over`, an attempt that has not come never will.
    pub(super) fn report(&self, is_over: bool) -> Report {
        let (mut findings, outline) = (self.unexpected(0), self.outline());
        let details = json!({ "attempts": self.lines() });
        let state = self.state.lock();
        for (reason, why) in state.doubts.clone() {
            findings.add(reason, why);
        }
        // With a doubt, it may have come unseen.
        if is_over && state.doubts.is_empty() {
            let counted = self.counted(&state);
            for rule in state.rules.iter().filter(|rule| rule.is_required) {
                if !counted.iter().any(|(attempt, _)| attempt.is_on(&rule.target)) {
                    let failure = Error::violated(format!("nothing tried to reach {}", rule.text));
                    findings.add(
                        Reason::UnusedRule,
                        failure.note("attempts", &outline).at(rule.caller),
                    );
                }
            }
        }
        // Which ones are missing depends on the load.
        let stable = if state.doubts.is_empty() { details.clone() } else { json!({}) };
        findings.report(stable, details)
    }
}
