//! What the engine is and does in every kind of fake. It knows rules by their indices.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness_base::evidence::{Findings, Reason};
use harness_base::{BoxFuture, Caller, Error, Result, Watched, lock, runtime, scaled, text};
use harness_core::scenario::{Probing, Reporter, Scenario};

use super::any_rule::{AnyMatcher, AnyRule, Owner};
use super::matching::edits;
use super::tasks::{IsGone, Tasks};
use super::usage::Turn;

/// How long a report waits for the handlers that are running.
pub const HANDLER_LIMIT: Duration = Duration::from_secs(5);

pub struct AnyEngine {
    pub reporter: Arc<Reporter>,
    pub tasks: Tasks,
    /// How many calls have arrived and been given to the rules.
    pub calls: Watched<usize>,
    /// The order of its calls means nothing.
    pub unordered: Arc<AtomicBool>,
    owner: Arc<Owner>,
    rules: Mutex<Arc<Vec<Arc<AnyRule>>>>,
}

/// A [`Choice`](super::Choice), by index.
pub(super) enum Pick {
    Served(usize, Turn),
    Unexpected(Option<usize>),
    Failed,
}

impl AnyEngine {
    pub(super) fn new(scenario: &Scenario, kind: &'static str, name: &str, caller: Caller) -> Self {
        let reporter = Arc::new(Reporter::new(scenario, caller));
        let owner =
            Arc::new(Owner { reporter: reporter.clone(), kind, name: Mutex::new(name.into()) });
        let (tasks, calls, unordered, rules) = Default::default();
        Self { reporter, tasks, calls, unordered, owner, rules }
    }

    pub fn scenario(&self) -> &Scenario {
        &self.reporter.scenario
    }

    pub fn rename(&self, name: &str) {
        *lock(&self.owner.name) = name.into();
    }

    pub fn is_unordered(&self) -> bool {
        self.unordered.load(SeqCst)
    }

    pub(super) fn add_rule(
        &self,
        matcher: Arc<dyn AnyMatcher>,
        scenario: &Scenario,
        caller: Caller,
    ) -> Arc<AnyRule> {
        let mut rules = lock(&self.rules);
        let rule = AnyRule::new(self.owner.clone(), rules.len(), matcher, scenario.clone(), caller);
        Arc::make_mut(&mut rules).push(rule.clone());
        rule
    }

    /// Chooses among the first `count` rules, as [`Engine::choose`](super::Engine::choose) says.
    pub(super) fn pick(
        &self,
        count: usize,
        call: &dyn Fn() -> String,
        fits: &mut dyn FnMut(usize) -> bool,
        may_fit: &dyn Fn(usize) -> bool,
    ) -> Pick {
        let (all, mut used_up) = (lock(&self.rules).clone(), None);
        let rules = &all[..count];
        let mut fits = |rule: &AnyRule| match runtime::catch_now(|| fits(rule.index)) {
            Ok(fits) => Some(fits),
            Err(panic) => {
                let failure = format!("a rule's closure panicked on `{}`: {panic}", call());
                let failure = Error::violated(failure).at(rule.usage.caller);
                self.reporter.add(Reason::HandlerFailed, failure);
                None
            }
        };
        for rule in rules {
            match fits(rule) {
                Some(true) => {}
                Some(false) => continue,
                None => return Pick::Failed,
            }
            for ban in rules {
                if ban.forbids_part_of(rule) {
                    match fits(ban) {
                        Some(true) => return Pick::Unexpected(Some(ban.index)),
                        Some(false) => {}
                        None => return Pick::Failed,
                    }
                }
            }
            if used_up.is_some() && rule.usage.counts().passes_through {
                break;
            }
            let Some(turn) = rule.usage.serve() else {
                used_up = Some(rule.index);
                continue;
            };
            for later in &rules[rule.index + 1..] {
                later.note_hidden(rule, may_fit);
            }
            return Pick::Served(rule.index, turn);
        }
        Pick::Unexpected(used_up)
    }

    /// Runs a handler of `rule`: for a process, if any, and as part of a repeated check, if any.
    ///
    /// An error or a panic comes back worded for `handler-failed`, with `name` as its subject.
    pub fn run_handler<'a>(
        &'a self,
        rule: &AnyRule,
        (is_gone, probing): (Option<IsGone>, Option<Probing>),
        name: &'a (dyn Fn() -> String + Sync),
        handler: BoxFuture<'a, Result>,
    ) -> BoxFuture<'a, Result<(), Error>> {
        let hung = lock(&self.rules)[rule.index].clone();
        let describe = move || {
            Error::unproven(format!("the handler for {} did not end", hung.describe()))
                .at(hung.usage.caller)
        };
        Box::pin(async move {
            let _task = self.tasks.begin_handler(is_gone, Some(Box::new(describe)));
            self.scenario().on_behalf_of(probing, runtime::run_user_code(name, handler)).await
        })
    }

    /// Waits for running handlers, and reports those that hang. If other work hangs, the finding is
    /// `otherwise`, with `code`. Returns whether all has ended.
    pub fn settle<'a>(&'a self, code: Reason, otherwise: &'a str) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            let limit = scaled(HANDLER_LIMIT);
            self.scenario().extend_deadline(limit);
            let Err(hung) = self.tasks.settle(limit).await else { return true };
            let waited = text::duration(limit);
            if hung.is_empty() {
                self.reporter.add(code, Error::unproven(otherwise).note("waited", &waited));
            }
            for handler in hung {
                let help = "for a call that is never answered, use `Fault::Hold`";
                self.reporter
                    .add(Reason::HandlerHung, handler.note("waited", &waited).note("help", help));
            }
            false
        })
    }

    /// Judges the use of each rule, and returns the final findings.
    pub fn close(&self) -> Findings {
        self.judge_rules();
        self.reporter.close();
        self.reporter.findings()
    }

    pub fn judge_rules(&self) {
        let rules = lock(&self.rules).clone();
        for rule in rules.iter() {
            if let Some(shortfall) = rule.shortfall() {
                let hidden_by = rule.usage.counts().hidden_by.map(|index| &rules[index]);
                let hint = hidden_by.map(|earlier| {
                    let fits = if rule.any_matcher().asks_a_closure() { "may fit" } else { "fits" };
                    format!("the earlier rule for {} took a call that {fits} it", earlier.locate())
                });
                let failure = format!("the rule for {} {shortfall}", rule.describe());
                rule.usage.report_unused(failure, hint);
            }
            rule.usage.judge_handler(&rule.describe());
            rule.usage.judge_faults(&rule.describe());
        }
    }

    /// Waits until `count` calls have arrived, within the limit of `scenario`.
    pub fn wait_for_calls<'a>(
        &'a self,
        scenario: &'a Scenario,
        count: usize,
        caller: Caller,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let what = format!("{} to {}", text::count(count, "call"), self.owner.title());
            let enough = self.calls.until(|calls| (*calls >= count).then_some(()));
            let waited = scenario.bounded(&what, caller, enough).await;
            waited.map_err(|timeout| timeout.note("seen", text::count(*self.calls.lock(), "call")))
        })
    }
}

/// The place of the first of the `labels` with the fewest edits from `call`.
pub(super) fn nearest(call: &str, labels: &[Option<String>]) -> Option<usize> {
    let (mut fewest, mut nearest) = (usize::MAX, None);
    for (index, label) in labels.iter().enumerate() {
        if let Some(label) = label
            && let distance = edits(call, label)
            && distance < fewest
        {
            (fewest, nearest) = (distance, Some(index));
        }
    }
    nearest
}
