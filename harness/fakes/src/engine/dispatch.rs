//! One fake's rules, handlers and findings.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::matching::edits;
use super::rule::{Matcher, Owner, Rule, Served};
use super::tasks::{FakeProcess, Tasks};
use crate::base::{Caller, Error, Result, Watched, lock, runtime, scaled, text};
use crate::evidence::{Findings, Reason};
use crate::scenario::{Probing, Reporter, Scenario};

/// How long a report waits for the handlers that are running.
pub const HANDLER_LIMIT: Duration = Duration::from_secs(5);

pub struct Engine<M: Matcher> {
    pub reporter: Arc<Reporter>,
    pub tasks: Tasks,
    /// How many calls have arrived and been given to the rules.
    pub calls: Watched<usize>,
    /// The order of its calls means nothing.
    pub unordered: Arc<AtomicBool>,
    owner: Arc<Owner>,
    rules: Mutex<Arc<Vec<Arc<Rule<M>>>>>,
}

/// What the rules make of a call.
pub enum Choice<M: Matcher> {
    Served(Served<M>),
    /// No rule takes it, though this one would have if it were not used up.
    Unexpected(Option<Arc<Rule<M>>>),
    /// A closure of the test's panicked, which has been reported.
    Failed,
}

impl<M: Matcher> Engine<M> {
    pub fn new(scenario: &Scenario, kind: &'static str, name: &str, caller: Caller) -> Self {
        let reporter = Arc::new(Reporter::new(scenario, caller));
        let owner =
            Arc::new(Owner { reporter: reporter.clone(), kind, name: Mutex::new(name.into()) });
        let (tasks, calls, unordered, rules) = Default::default();
        Self { reporter, tasks, calls, unordered, owner, rules }
    }

    pub fn scenario(&self) -> &Scenario {
        &self.reporter.scenario
    }

    pub(crate) fn rename(&self, name: &str) {
        *lock(&self.owner.name) = name.into();
    }

    pub fn is_unordered(&self) -> bool {
        self.unordered.load(SeqCst)
    }

    pub fn add(&self, matcher: M, scenario: &Scenario, caller: Caller) -> Arc<Rule<M>> {
        let mut rules = lock(&self.rules);
        let rule =
            Arc::new(Rule::new(self.owner.clone(), rules.len(), matcher, scenario.clone(), caller));
        Arc::make_mut(&mut rules).push(rule.clone());
        rule
    }

    pub fn rules(&self) -> Arc<Vec<Arc<Rule<M>>>> {
        lock(&self.rules).clone()
    }

    /// Gives a call to the first rule that `fits` it and is not used up, unless a narrower one forbids it.
    ///
    /// `may_fit` is the same without the test's closures, which see only the calls that come to them.
    pub fn choose(
        &self,
        call: &dyn Fn() -> String,
        fits: &mut dyn FnMut(&Arc<Rule<M>>, &M) -> bool,
        may_fit: &dyn Fn(&M) -> bool,
    ) -> Choice<M> {
        let (rules, mut used_up) = (self.rules(), None);
        let mut fits = |rule: &Arc<Rule<M>>| {
            let asked = runtime::catch_now(|| fits(rule, &rule.matcher()));
            asked.map_err(|panic| {
                let failure = format!("a rule's closure panicked on `{}`: {panic}", call());
                self.reporter
                    .add(Reason::HandlerFailed, Error::violated(failure).at(rule.usage.caller));
            })
        };
        for rule in rules.iter() {
            match fits(rule) {
                Ok(true) => {}
                Ok(false) => continue,
                Err(()) => return Choice::Failed,
            }
            for ban in rules.iter().filter(|ban| ban.forbids_part_of(rule)) {
                match fits(ban) {
                    Ok(true) => return Choice::Unexpected(Some(ban.clone())),
                    Ok(false) => {}
                    Err(()) => return Choice::Failed,
                }
            }
            let Some(served) = rule.serve() else {
                used_up = Some(rule.clone());
                continue;
            };
            for later in &rules[rule.index + 1..] {
                later.note_hidden(rule, may_fit);
            }
            return Choice::Served(served);
        }
        Choice::Unexpected(used_up)
    }

    /// Of the rules that have a `label`, the first of those with the fewest edits from `call`.
    pub fn nearest(
        &self,
        call: &str,
        label: impl Fn(&M) -> Option<String>,
    ) -> Option<Arc<Rule<M>>> {
        let rules = self.rules();
        let distances =
            rules.iter().filter_map(|rule| Some((edits(call, &label(&rule.matcher())?), rule)));
        distances.min_by_key(|(distance, _)| *distance).map(|(_, rule)| rule.clone())
    }

    /// Runs a rule's handler for `process`, if any, and as part of a repeated check, if any.
    ///
    /// An error or a panic comes back worded for `handler-failed`, with `name` as its subject.
    pub async fn run_handler<T>(
        &self,
        rule: &Arc<Rule<M>>,
        (process, probing): (Option<Arc<dyn FakeProcess>>, Option<Probing>),
        name: impl FnOnce() -> String,
        handler: impl Future<Output = Result<T>>,
    ) -> Result<T, Error> {
        let hung = rule.clone();
        let describe = move || {
            Error::unproven(format!("the handler for {} did not end", hung.describe()))
                .at(hung.usage.caller)
        };
        let _task = self.tasks.begin_handler(process, Some(Box::new(describe)));
        self.scenario().on_behalf_of(probing, runtime::run_user_code(name, handler)).await
    }

    /// Waits for running handlers, and reports those that hang. If other work hangs, the finding is
    /// `otherwise`, with `code`. Returns whether all has ended.
    pub async fn settle(&self, code: Reason, otherwise: &str) -> bool {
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
    }

    /// Judges the use of each rule, and returns the final findings.
    pub fn close(&self) -> Findings {
        self.judge_rules();
        self.reporter.close();
        self.reporter.findings()
    }

    pub(crate) fn judge_rules(&self) {
        let rules = self.rules();
        for rule in rules.iter() {
            if let Some(shortfall) = rule.shortfall() {
                let hidden_by = rule.usage.counts().hidden_by.map(|index| &rules[index]);
                let hint = hidden_by.map(|earlier| {
                    let fits = if rule.matcher().has_closure() { "may fit" } else { "fits" };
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
    pub async fn wait_for_calls(
        &self,
        scenario: &Scenario,
        count: usize,
        caller: Caller,
    ) -> Result<(), Error> {
        let what = format!("{} to {}", text::count(count, "call"), self.owner.title());
        let enough = self.calls.until(|calls| (*calls >= count).then_some(()));
        let waited = scenario.bounded(&what, caller, enough).await;
        waited.map_err(|timeout| timeout.note("seen", text::count(*self.calls.lock(), "call")))
    }
}
