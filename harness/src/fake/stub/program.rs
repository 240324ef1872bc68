//! One stub's rules and findings, and its verdict.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::json;
use tokio::sync::watch;

use super::StubCall;
use super::journal::Journal;
use super::rule::{Rule, Turn};
use crate::base::error::{Caller, Error, place};
use crate::base::runtime::{self, BoxFuture, lock};
use crate::base::text;
use crate::evidence::report::{Findings, Report};
use crate::fake::relay;
use crate::scenario::Fixture;
use crate::sys;

pub(super) struct Program {
    pub(super) name: String,
    caller: Caller,
    /// When it was made.
    made: u64,
    pub(super) journal: Arc<Journal>,
    /// How many calls have arrived.
    pub(super) calls: watch::Sender<usize>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) rules: Vec<Arc<Rule>>,
    /// The variables that the evidence shows.
    pub(super) recorded: BTreeSet<String>,
    pub(super) unordered: bool,
    findings: Findings,
    judged: bool,
}

impl Program {
    pub(super) fn new(name: &str, caller: Caller, journal: Arc<Journal>) -> Arc<Self> {
        let (calls, state) = (watch::Sender::new(0), Mutex::default());
        Arc::new(Self { name: name.into(), caller, made: sys::now(), journal, calls, state })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Adds a finding; or, once the report is final, fails the test.
    pub(super) fn find(&self, code: &'static str, failure: Error) {
        let (mut state, failure) = (self.state(), failure.at(self.caller));
        if state.judged {
            drop(state);
            self.journal.scenario.fail(failure);
        } else {
            state.findings.add(code, failure);
        }
    }

    /// Fails the test if the report is final, since nothing would check what `caller` adds now.
    pub(super) fn ensure_unjudged(&self, caller: Caller) {
        if self.state().judged {
            let message =
                format!("the stub `{}` has finished, so nothing can be added to it", self.name);
            self.journal.scenario.fail(Error::unproven(message).at(caller));
        }
    }

    /// The turn of the rule that serves `call`. With none, the call has been found fault with.
    pub(super) async fn choose(&self, call: &StubCall) -> Option<Turn> {
        let rules = self.state().rules.clone();
        let mut used_up = None;
        for rule in &rules {
            match runtime::catch(async { rule.matches(call) }).await {
                Ok(false) => {}
                Ok(true) => match rule.take_turn() {
                    Some(turn) => return Some(turn),
                    None => used_up = Some(rule),
                },
                Err(panic) => {
                    let message = format!("a matcher panicked on `{}`: {panic}", call.line());
                    self.find("handler-failed", Error::violated(message).at(rule.caller));
                    return None;
                }
            }
        }
        self.find("unexpected-call", self.unexpected(call, &rules, used_up));
        None
    }

    fn unexpected(
        &self,
        call: &StubCall,
        rules: &[Arc<Rule>],
        used_up: Option<&Arc<Rule>>,
    ) -> Error {
        let line = call.line();
        let shown = |rule: &Rule| format!("{} ({})", rule.describe(&self.name), place(rule.caller));
        let described = rules.iter().map(|rule| (rule.describe(&self.name), rule));
        let joined = rules.iter().find(|rule| used_up.is_none() && rule.matches_once_split(call));
        let alike = || Some(crate::fake::rule::nearest(&format!("`{line}`"), described)?.1);
        let help = match joined {
            Some(_) => {
                "that rule matches once its words are split on spaces; give each argument as a string of its own"
            }
            None => "if the call is right, add a rule for it",
        };
        let nearest = match (used_up, joined.or_else(alike)) {
            (Some(rule), _) => {
                format!("{}, used up after {}", shown(rule), text::count(rule.served(), "call"))
            }
            (None, Some(rule)) => shown(rule),
            (None, None) => format!("none: the stub `{}` has no rules", self.name),
        };
        Error::violated(format!("unexpected call `{line}`"))
            .note("nearest", nearest)
            .note("dir", text::lossless(call.dir().as_os_str()))
            .note("help", help)
    }

    /// Why a call may not have reached it. A `PATH` of the test's own matters only if it `forbids` one.
    fn blind_spot(&self, forbids: bool) -> Option<Error> {
        let (scenario, name) = (&self.journal.scenario, &self.name);
        let path = scenario.scratch().bin().join(name);
        if let Some(why) = relay::obstruction(scenario, &path) {
            return Some(Error::unproven(format!(
                "the stub `{name}` may have missed calls: {why}"
            )));
        }
        let commands = scenario.commands();
        let command = commands.blind_to(&path, self.made).filter(|_| forbids)?;
        let failure = format!(
            "the stub `{name}` may have missed calls: `{command}` was given a PATH that does not lead to it"
        );
        let help = "begin that PATH with the folder of `stub.path()`, or with the test's own PATH";
        Some(Error::unproven(failure).note("help", help))
    }

    fn report(&self, findings: Findings, rules: &[Arc<Rule>]) -> Report {
        let rule = |rule: &Arc<Rule>| json!({ "rule": rule.describe(&self.name), "served": rule.served() });
        let rules: Vec<_> = rules.iter().map(rule).collect();
        let details = json!({ "name": self.name, "calls": *self.calls.borrow(), "rules": rules });
        findings.report(json!({ "name": self.name }), details)
    }
}

impl Fixture for Program {
    fn kind(&self) -> &'static str {
        "stub"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            if !self.journal.settle(|entry| entry.program.name == self.name).await {
                let message = format!("a handler of `{}` blocks, and has not returned", self.name);
                self.find("handler-hung", Error::unproven(message));
            }
            let mut state = self.state();
            state.judged = true;
            let State { rules, findings, .. } = &mut *state;
            if *self.calls.borrow() == 0 && rules.iter().any(|rule| rule.is_required()) {
                let failure = Error::violated(format!("the stub `{}` was never called", self.name));
                let help = "a login shell, a new PATH or an absolute path gets past a stub";
                findings.add("never-called", failure.note("help", help).at(self.caller));
            }
            let is_called = *self.calls.borrow() > 0;
            let claims_silence =
                !is_called && !rules.iter().any(|it| it.is_required() || it.serves_all());
            if let Some(blind_spot) =
                self.blind_spot(claims_silence || rules.iter().any(|it| it.forbids()))
            {
                findings.add("bypassed", blind_spot.at(self.caller));
            }
            rules.iter().for_each(|rule| rule.judge(&self.name, findings));
            self.report(findings.clone(), rules)
        })
    }

    fn so_far(&self) -> Report {
        let state = self.state();
        self.report(state.findings.clone(), &state.rules)
    }
}
