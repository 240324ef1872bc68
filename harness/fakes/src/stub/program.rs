//! One stub's rules and findings, and its verdict.

use std::sync::{Arc, Mutex};

use harness_base::evidence::{Findings, Reason, Report};
use harness_base::{BoxFuture, Caller, Error, text};
use harness_core::process::command::Commands;
use harness_core::scenario::{Fixture, Scenario};
use harness_sys as sys;
use serde_json::json;

use super::bypass::Bypasses;
use super::call::StubCall;
use super::journal::{Appearance, StubJournal};
use super::real::{self, Depths};
use super::rule::ArgsPattern;
use crate::engine::{Choice, Engine, Matcher, Rule, Served};
use crate::relay;

pub(super) struct StubProgram {
    pub(super) name: String,
    pub(super) engine: Engine<ArgsPattern>,
    pub(super) journal: Arc<StubJournal>,
    pub(super) appearance: Arc<Appearance>,
    pub(super) depths: Mutex<Depths>,
    /// When it was made.
    made: u64,
    bypasses: tokio::sync::Mutex<Bypasses>,
}

impl StubProgram {
    pub(super) fn new(
        scenario: &Scenario,
        name: &str,
        caller: Caller,
        journal: Arc<StubJournal>,
    ) -> Arc<Self> {
        let engine = Engine::new(scenario, "stub", name, caller);
        let (recorded, unordered) = (Default::default(), engine.unordered.clone());
        let appearance = Arc::new(Appearance { recorded, unordered });
        let (depths, made, bypasses) = (Mutex::default(), sys::now(), Bypasses::new().into());
        Arc::new(Self { name: name.into(), engine, journal, appearance, depths, made, bypasses })
    }

    /// The rule that serves `call`. If there is none, that has been reported.
    pub(super) fn choose(&self, call: &StubCall) -> Option<Served<ArgsPattern>> {
        let may_fit = |pattern: &ArgsPattern| pattern.has_closure() || pattern.matches(call);
        match self.engine.choose(&|| call.line(), &mut |_, it| it.matches(call), &may_fit) {
            Choice::Served(served) => return Some(served),
            Choice::Unexpected(used_up) => {
                self.engine.reporter.add(Reason::UnexpectedCall, self.unexpected(call, used_up))
            }
            Choice::Failed => {}
        }
        None
    }

    fn unexpected(&self, call: &StubCall, used_up: Option<Arc<Rule<ArgsPattern>>>) -> Error {
        let (line, rules) = (call.line(), self.engine.rules());
        let joined =
            rules.iter().find(|rule| used_up.is_none() && rule.matcher().matches_once_split(call));
        let alike =
            || self.engine.nearest(&format!("`{line}`"), &|it| Some(it.describe(&self.name)));
        let is_kept_from = |rule: &Arc<Rule<ArgsPattern>>| {
            let pattern = rule.matcher();
            used_up.as_ref().is_some_and(|earlier| earlier.index < rule.index)
                && rule.usage.counts().passes_through
                && (pattern.has_closure() || pattern.matches(call))
        };
        let help = match joined {
            Some(_) => {
                "that rule matches once its words are split on spaces; give each argument as a string of its own"
            }
            None if rules.iter().any(is_kept_from) => {
                "a call that fits a used-up rule is never passed through; if it is meant to be real,\n\
                 write `.repeat(n).then().pass_through()` in place of that rule's `.times(n)`"
            }
            None => "if the call is right, add a rule for it",
        };
        let nearest = match (used_up, joined.cloned().or_else(alike)) {
            (Some(rule), _) => {
                let served = text::count(rule.usage.counts().served, "call");
                format!("{}, used up after {served}", rule.locate())
            }
            (None, Some(rule)) => rule.locate(),
            (None, None) => format!("none: the stub `{}` has no rules", self.name),
        };
        Error::violated(format!("unexpected call `{line}`"))
            .note("nearest", nearest)
            .note("dir", text::lossless(call.dir().as_os_str()))
            .note("help", help)
    }

    /// Why a call may not have reached it. A `PATH` of the test's own matters only if it `forbids` one.
    fn blind_spot(&self, forbids: bool) -> Option<Error> {
        let (scenario, name) = (self.engine.scenario(), &self.name);
        let path = scenario.scratch().bin().join(name);
        if let Some(why) = relay::obstruction(scenario, &path) {
            return Some(Error::unproven(format!(
                "the stub `{name}` may have missed calls: {why}"
            )));
        }
        // A trace would have shown a run of the real program.
        if !scenario.is_traced()
            && relay::was_put_back(scenario, &path)
            && real::exists(scenario, name)
        {
            let failure = format!(
                "the stub `{name}` may have missed calls: its executable was moved or had its mode set, and is now as before"
            );
            let help = "the real program runs while a stub is disabled; give the test `trace` to see whether it did";
            return Some(Error::unproven(failure).note("help", help));
        }
        let commands = Commands::of(scenario);
        let command = commands.blind_to(&path, self.made).filter(|_| forbids)?;
        let failure = format!(
            "the stub `{name}` may have missed calls: `{command}` was given a PATH that does not lead to it"
        );
        let help = "begin that PATH with the folder of `stub.path()`, or with the test's own PATH";
        Some(Error::unproven(failure).note("help", help))
    }

    /// Under `trace`, reports a run of the real program since it last looked.
    async fn look_for_bypasses(&self) {
        let scenario = self.engine.scenario();
        if scenario.is_traced()
            && let Some(bypass) = self.bypasses.lock().await.find(scenario, &self.name).await
        {
            self.engine.reporter.add(Reason::Bypassed, bypass);
        }
    }

    fn report(&self, findings: Findings) -> Report {
        let mut rules = Vec::new();
        for rule in self.engine.rules().iter() {
            rules.push(json!({ "rule": rule.describe(), "served": rule.usage.counts().served }));
        }
        let details =
            json!({ "name": self.name, "calls": *self.engine.calls.lock(), "rules": rules });
        findings.report(json!({ "name": self.name }), details)
    }
}

impl Fixture for StubProgram {
    fn kind(&self) -> &'static str {
        "stub"
    }

    fn quiesce(&self) -> BoxFuture<'_> {
        Box::pin(self.look_for_bypasses())
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            let (engine, name) = (&self.engine, &self.name);
            if !engine.scenario().is_closing() {
                relay::await_arrivals(engine.scenario()).await;
            }
            let blocks = format!("a rule's closure for `{name}` has not returned");
            engine.settle(Reason::HandlerHung, &blocks).await;
            self.look_for_bypasses().await;
            let (mut is_required, mut serves_all, mut forbids) = (false, false, false);
            for rule in engine.rules().iter() {
                let counts = rule.usage.counts();
                is_required |= counts.required() > 0;
                forbids |= counts.times == Some(0);
                serves_all |= counts.times.is_none()
                    && matches!(&*rule.matcher(), ArgsPattern::Prefix(words) if words.is_empty());
            }
            let is_called = *engine.calls.lock() > 0;
            if is_required && !is_called {
                let failure = Error::violated(format!("the stub `{name}` was never called"));
                let help = "a login shell, a new PATH or an absolute path gets past a stub";
                let help = engine.reporter.help_unless_failed(help);
                engine.reporter.add(Reason::NeverCalled, failure.note("help", help));
            }
            if let Some(doubt) =
                self.blind_spot(forbids || !(is_called || is_required || serves_all))
            {
                engine.reporter.add(Reason::Bypassed, doubt);
            }
            self.report(engine.close())
        })
    }

    fn so_far(&self) -> Report {
        self.report(self.engine.reporter.findings())
    }
}
