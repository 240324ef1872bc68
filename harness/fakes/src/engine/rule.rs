//! One rule: which calls it is for, and its sequence of answers.

use std::sync::{Arc, Mutex};

use super::action::{Action, Stall};
use super::fault::FaultPlan;
use super::usage::Usage;
use crate::base::{Caller, Error, lock, place, text};
use crate::scenario::{Reporter, Scenario};

/// The part of a rule that differs from one kind of fake to the next.
pub trait Matcher: Clone + Send + Sync + 'static {
    type Answer: Clone + Default + Send;

    /// Completes the words "the rule for".
    fn describe(&self, fake: &str) -> String;

    /// Whether it asks a closure of the test's.
    fn has_closure(&self) -> bool;

    /// Whether it is sure to fit every call that `other` fits.
    fn covers(&self, other: &Self) -> bool;
}

/// What the rules of one fake share.
pub(super) struct Owner {
    pub(super) reporter: Arc<Reporter>,
    /// `stub`, and `git`. A service has no name.
    pub(super) kind: &'static str,
    pub(super) name: Mutex<String>,
}

pub struct Rule<M: Matcher> {
    /// Its place among the fake's rules.
    pub index: usize,
    pub usage: Arc<Usage>,
    /// The handle that it was declared through, which has the limit for its waits.
    scenario: Scenario,
    owner: Arc<Owner>,
    /// Shared, so that a closure of the test's is called with no lock held.
    matcher: Mutex<Arc<M>>,
    sequence: Mutex<Sequence<M::Answer>>,
}

struct Sequence<A> {
    /// Never empty. Each answer has the number of calls that it is for.
    answers: Vec<(A, usize)>,
    /// What the test has set of the last of them.
    parts: Vec<&'static str>,
    /// How many calls have taken an answer.
    answered: usize,
}

impl<A> Sequence<A> {
    /// The index of the answer that is due after so many `earlier` ones. The last one repeats.
    fn due(&self, mut earlier: usize) -> usize {
        let due = self.answers.iter().position(|(_, calls)| {
            earlier.checked_sub(*calls).map(|rest| earlier = rest).is_none()
        });
        due.unwrap_or(self.answers.len() - 1)
    }

    fn last(&mut self) -> &mut (A, usize) {
        self.answers.last_mut().expect("a rule has an answer")
    }
}

/// One call's use of a rule.
pub struct Served<M: Matcher> {
    pub rule: Arc<Rule<M>>,
    pub stall: Option<Stall>,
    pub action: Action,
    /// The name of the fault that it met.
    pub fault: Option<&'static str>,
}

impl Owner {
    /// ``the stub `git` ``, or `the service`.
    pub(super) fn title(&self) -> String {
        match lock(&self.name).as_str() {
            "" => format!("the {}", self.kind),
            name => format!("the {} `{name}`", self.kind),
        }
    }

    /// Fails the test if the report is final, since nothing would check what `caller` adds now.
    fn ensure_open(&self, what: &str, caller: Caller) {
        if self.reporter.is_closed() {
            let failure = format!("{} has finished, so it takes no new {what}", self.title());
            self.reporter.scenario.fail(Error::unproven(failure).at(caller));
        }
    }
}

impl<M: Matcher> Rule<M> {
    pub(super) fn new(
        owner: Arc<Owner>,
        index: usize,
        matcher: M,
        s: Scenario,
        at: Caller,
    ) -> Self {
        owner.ensure_open("rule", at);
        let usage = Usage::new(at, owner.reporter.clone()).into();
        let answers = vec![(Default::default(), 1)];
        let sequence = Sequence { answers, parts: Vec::new(), answered: 0 }.into();
        Self { index, usage, scenario: s, owner, matcher: Arc::new(matcher).into(), sequence }
    }

    pub fn matcher(&self) -> Arc<M> {
        lock(&self.matcher).clone()
    }

    pub fn edit_matcher(&self, change: impl FnOnce(&mut M)) {
        change(Arc::make_mut(&mut lock(&self.matcher)));
    }

    /// Completes the words "the rule for".
    pub(crate) fn describe(&self) -> String {
        self.matcher().describe(&lock(&self.owner.name))
    }

    /// The same, with where the test has declared it.
    pub fn locate(&self) -> String {
        format!("{} ({})", self.describe(), place(self.usage.caller))
    }

    /// Changes the answer that the test is describing, which is the last so far.
    pub fn edit_answer(&self, change: impl FnOnce(&mut M::Answer)) {
        change(&mut lock(&self.sequence).last().0);
    }

    /// Notes that the test sets this `part` of that answer, such as "a reply". Doing so twice fails.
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

    /// Counts a call, unless the rule is used up.
    pub fn serve(self: &Arc<Self>) -> Option<Served<M>> {
        let (stall, action, fault) = self.usage.serve()?;
        Some(Served { rule: self.clone(), stall, action, fault })
    }

    /// Whether it has `times(0)`.
    pub fn is_ban(&self) -> bool {
        self.usage.counts().times == Some(0)
    }

    /// Whether it is a ban, and `other` is not meant for its calls: that is wider, or later and no narrower.
    pub fn forbids_part_of(&self, other: &Self) -> bool {
        self.is_ban()
            && !self.matcher().covers(&other.matcher())
            && (self.index < other.index || other.matcher().covers(&self.matcher()))
    }

    /// Remembers the `earlier` rule, if that has taken a call which this one lacks. One that has a
    /// count and is no wider is meant to come first.
    pub(super) fn note_hidden(&self, earlier: &Self, may_fit: &dyn Fn(&M) -> bool) {
        let is_counted = earlier.usage.counts().times.is_some();
        let mut counts = self.usage.counts();
        if counts.served >= counts.required() || !may_fit(&self.matcher()) {
            return;
        }
        let (ours, theirs) = (self.matcher(), earlier.matcher());
        let is_meant = is_counted && ours.covers(&theirs);
        if !is_meant && (counts.hidden_by.is_none() || theirs.covers(&ours)) {
            counts.hidden_by = Some(earlier.index);
        }
    }

    /// Takes the next answer of the sequence. The last one repeats.
    pub fn next_answer(&self) -> M::Answer {
        let mut sequence = lock(&self.sequence);
        sequence.answered += 1;
        sequence.answers[sequence.due(sequence.answered - 1)].0.clone()
    }

    /// The same, and leaves it to be taken.
    pub fn peek_answer(&self) -> M::Answer {
        let sequence = lock(&self.sequence);
        sequence.answers[sequence.due(sequence.answered)].0.clone()
    }

    pub fn then(&self, caller: Caller) {
        self.owner.ensure_open("answer", caller);
        let mut sequence = lock(&self.sequence);
        sequence.answers.push((M::Answer::default(), 1));
        sequence.parts.clear();
    }

    pub fn repeat(&self, calls: usize, caller: Caller) {
        self.set_once("a `repeat`", caller);
        lock(&self.sequence).last().1 = calls;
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
            self.owner.ensure_open("count", caller);
        }
    }

    /// How it has been used less than the test has declared, if it has.
    pub(super) fn shortfall(&self) -> Option<String> {
        self.usage.shortfall().or_else(|| {
            let counts = self.usage.counts();
            let sequence = lock(&self.sequence);
            let (given, all) =
                (sequence.due(counts.served.checked_sub(1)?) + 1, sequence.answers.len());
            (given < all && !counts.optional && counts.times.is_none())
                .then(|| format!("came to only {given} of the {all} answers of its sequence"))
        })
    }

    pub fn fault(&self, plan: FaultPlan, caller: Caller) {
        self.owner.ensure_open("fault", caller);
        self.usage.arm(plan, caller);
    }

    pub async fn wait_for_runs(self: Arc<Self>, runs: usize, caller: Caller) -> Result<(), Error> {
        let what = format!("{} of {}", text::count(runs, "run"), self.describe());
        let enough = self.usage.counts.until(|counts| (counts.runs >= runs).then_some(()));
        let waited = self.scenario.bounded(&what, caller, enough).await;
        waited.map_err(|timeout| timeout.note("runs", self.usage.counts().runs.to_string()))
    }
}

/// The public methods that every kind of rule has, for a `Clone` type with a field `rule`.
#[macro_export]
macro_rules! rule_methods {
    ($($generic:ident)?) => {
        /// Begins the next answer of a sequence. Each call takes the next, and the last one repeats.
        ///
        /// Unless the rule is [`optional`](Self::optional) or has [`times`](Self::times), fewer calls
        /// than the sequence is long fail the test (`unused-rule`).
        #[track_caller]
        pub fn then(&self) -> Self {
            self.rule.then(harness_base::caller());
            self.clone()
        }

        /// Gives the latest answer of a sequence to `calls` calls, before the next one's turn.
        #[track_caller]
        pub fn repeat(&self, calls: usize) -> Self {
            self.rule.repeat(calls, harness_base::caller());
            self.clone()
        }

        /// Serves exactly `calls` calls, those that meet a fault included.
        ///
        /// Fewer fail the test (`unused-rule`). Later ones go to other rules, or are unexpected.
        /// With 0 it forbids its calls, and no wider rule serves them.
        #[track_caller]
        pub fn times(&self, calls: usize) -> Self {
            self.rule.times(calls, harness_base::caller());
            self.clone()
        }

        /// Lets the rule go unused, or serve fewer calls than its [`times`](Self::times) or its sequence say.
        pub fn optional(&self) -> Self {
            self.rule.usage.counts().optional = true;
            self.clone()
        }

        /// Queues a [`Fault`](crate::engine::Fault) for the next call, behind any that are queued already.
        ///
        /// One that fires less often than planned, or changes nothing, fails the test (`unfired-fault`).
        #[track_caller]
        pub fn fault(&self, plan: impl Into<$crate::engine::FaultPlan>) -> Self {
            self.rule.fault(plan.into(), harness_base::caller());
            self.clone()
        }

        /// Gives its first 1,000 calls the events `name.request` and `name.done`, for
        /// [`assert_order`](struct.Scenario.html#method.assert_order).
        pub fn name(&self, name: &str) -> Self {
            self.rule.usage.counts().name = Some(name.into());
            self.clone()
        }

        /// Keeps its calls out of the stable evidence: for heartbeats, and for a subject that polls.
        pub fn unlisted(&self) -> Self {
            self.rule.usage.counts().unlisted = true;
            self.clone()
        }

        /// How often its work has been done, whether or not the reply reached the caller.
        pub fn runs(&self) -> usize {
            self.rule.usage.counts().runs
        }

        /// Waits until its work has been done at least `runs` times, for at most 30 seconds.
        #[track_caller]
        pub fn wait_for_runs(
            &self,
            runs: usize,
        ) -> impl Future<Output = Result<(), harness_base::Error>> + Send + use<$($generic)?> {
            self.rule.clone().wait_for_runs(runs, harness_base::caller())
        }
    };
}
