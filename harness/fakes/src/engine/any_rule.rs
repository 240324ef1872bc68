//! What a rule is and does in every kind of fake.

use std::any::Any;
use std::sync::{Arc, Mutex};

use harness_base::{BoxFuture, Caller, Error, lock, place, text};
use harness_core::scenario::{Reporter, Scenario};

use super::fault::FaultPlan;
use super::usage::Usage;

/// A [`Matcher`](super::Matcher) of any type.
pub(super) trait AnyMatcher: Any + Send + Sync {
    fn words(&self, fake: &str) -> String;
    fn asks_a_closure(&self) -> bool;
    fn includes(&self, other: &dyn AnyMatcher) -> bool;
}

/// What the rules of one fake share.
pub(super) struct Owner {
    pub(super) reporter: Arc<Reporter>,
    /// `stub`, and `git`. A service has no name.
    pub(super) kind: &'static str,
    pub(super) name: Mutex<String>,
}

impl Owner {
    /// ``the stub `git` ``, or `the service`.
    pub(super) fn title(&self) -> String {
        match lock(&self.name).as_str() {
            "" => format!("the {}", self.kind),
            name => format!("the {} `{name}`", self.kind),
        }
    }
}

pub struct AnyRule {
    /// Its place among the fake's rules.
    pub index: usize,
    pub usage: Arc<Usage>,
    /// The handle that it was declared through, which has the limit for its waits.
    scenario: Scenario,
    owner: Arc<Owner>,
    /// Shared, so that a closure of the test's is called with no lock held.
    pub(super) matcher: Mutex<Arc<dyn AnyMatcher>>,
    sequence: Mutex<Sequence>,
}

struct Sequence {
    /// How many calls each answer is for. It is never empty.
    calls: Vec<usize>,
    /// What the test has set of the last answer.
    parts: Vec<&'static str>,
    /// How many calls have taken an answer.
    answered: usize,
}

impl Sequence {
    /// The place of the answer that is due after so many `earlier` ones. The last one repeats.
    fn due(&self, mut earlier: usize) -> usize {
        for (place, &calls) in self.calls.iter().enumerate() {
            if earlier < calls {
                return place;
            }
            earlier -= calls;
        }
        self.calls.len() - 1
    }
}

impl AnyRule {
    pub(super) fn new(
        owner: Arc<Owner>,
        index: usize,
        matcher: Arc<dyn AnyMatcher>,
        scenario: Scenario,
        caller: Caller,
    ) -> Arc<Self> {
        let usage = Arc::new(Usage::new(caller, owner.reporter.clone()));
        let sequence = Mutex::new(Sequence { calls: vec![1], parts: Vec::new(), answered: 0 });
        let rule = Self { index, usage, scenario, owner, matcher: Mutex::new(matcher), sequence };
        rule.ensure_open("rule", caller);
        Arc::new(rule)
    }

    /// Fails the test if the report is final, since nothing would check what `caller` adds now.
    pub(super) fn ensure_open(&self, what: &str, caller: Caller) {
        if self.owner.reporter.is_closed() {
            let failure = format!("{} has finished, so it takes no new {what}", self.owner.title());
            self.owner.reporter.scenario.fail(Error::unproven(failure).at(caller));
        }
    }

    pub(super) fn any_matcher(&self) -> Arc<dyn AnyMatcher> {
        lock(&self.matcher).clone()
    }

    /// Completes the words "the rule for".
    pub fn describe(&self) -> String {
        self.any_matcher().words(&lock(&self.owner.name))
    }

    /// The same, with where the test has declared it.
    pub fn locate(&self) -> String {
        format!("{} ({})", self.describe(), place(self.usage.caller))
    }

    /// Notes that the test sets this `part` of the latest answer, such as "a reply". Doing so twice fails.
    pub fn set_once(&self, part: &'static str, caller: Caller) {
        let mut sequence = lock(&self.sequence);
        if !sequence.parts.contains(&part) {
            return sequence.parts.push(part);
        }
        drop(sequence);
        self.misuse(&format!("has {part} already; for a sequence, put `then` between"), caller);
    }

    /// Fails the test for a `mistake`, which completes a sentence about the rule.
    pub fn misuse(&self, mistake: &str, caller: Caller) {
        let failure = Error::unproven(format!("the rule for {} {mistake}", self.describe()));
        self.scenario.fail(failure.at(caller));
    }

    /// Whether it has `times(0)`.
    pub fn is_ban(&self) -> bool {
        self.usage.counts().times == Some(0)
    }

    /// Whether it is a ban, and `other` is not meant for its calls: that is wider, or later and no narrower.
    pub fn forbids_part_of(&self, other: &Self) -> bool {
        self.is_ban()
            && !self.any_matcher().includes(&*other.any_matcher())
            && (self.index < other.index || other.any_matcher().includes(&*self.any_matcher()))
    }

    /// Remembers the `earlier` rule, if that has taken a call which this one lacks. One that has a
    /// count and is no wider is meant to come first.
    pub(super) fn note_hidden(&self, earlier: &Self, may_fit: &dyn Fn(usize) -> bool) {
        let is_counted = earlier.usage.counts().times.is_some();
        let mut counts = self.usage.counts();
        if counts.served >= counts.required() || !may_fit(self.index) {
            return;
        }
        let (ours, theirs) = (self.any_matcher(), earlier.any_matcher());
        let is_meant = is_counted && ours.includes(&*theirs);
        if !is_meant && (counts.hidden_by.is_none() || theirs.includes(&*ours)) {
            counts.hidden_by = Some(earlier.index);
        }
    }

    /// The place in its sequence of the answer that is due.
    pub(super) fn next_place(&self) -> usize {
        let sequence = lock(&self.sequence);
        sequence.due(sequence.answered)
    }

    /// The same, and moves on.
    pub(super) fn take_place(&self) -> usize {
        let mut sequence = lock(&self.sequence);
        sequence.answered += 1;
        sequence.due(sequence.answered - 1)
    }

    pub(super) fn add_place(&self) {
        let mut sequence = lock(&self.sequence);
        sequence.calls.push(1);
        sequence.parts.clear();
    }

    pub fn repeat(&self, calls: usize, caller: Caller) {
        self.set_once("a `repeat`", caller);
        *lock(&self.sequence).calls.last_mut().expect("a rule has an answer") = calls;
    }

    pub fn times(&self, calls: usize, caller: Caller) {
        let mut counts = self.usage.counts();
        counts.times = Some(calls);
        let (served, required) = (counts.served, counts.required());
        drop(counts);
        if served > calls {
            let served = text::count(served, "call");
            self.misuse(
                &format!("has served {served} already, which is more than {calls}"),
                caller,
            );
        } else if served < required {
            self.ensure_open("count", caller);
        }
    }

    /// How it has been used less than the test has declared, if it has.
    pub(super) fn shortfall(&self) -> Option<String> {
        self.usage.shortfall().or_else(|| {
            let counts = self.usage.counts();
            let sequence = lock(&self.sequence);
            let (given, all) =
                (sequence.due(counts.served.checked_sub(1)?) + 1, sequence.calls.len());
            (given < all && !counts.optional && counts.times.is_none())
                .then(|| format!("came to only {given} of the {all} answers of its sequence"))
        })
    }

    pub fn fault(&self, plan: FaultPlan, caller: Caller) {
        self.ensure_open("fault", caller);
        self.usage.arm(plan, caller);
    }

    pub(super) fn until_runs(
        self: Arc<Self>,
        runs: usize,
        caller: Caller,
    ) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async move {
            let what = format!("{} of {}", text::count(runs, "run"), self.describe());
            let enough = self.usage.counts.until(|counts| (counts.runs >= runs).then_some(()));
            let waited = self.scenario.bounded(&what, caller, enough).await;
            waited.map_err(|timeout| timeout.note("runs", self.usage.counts().runs.to_string()))
        })
    }
}
