//! One rule: which calls it is for, and its sequence of answers.

use std::any::Any;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use harness_base::{BoxFuture, Caller, Error, lock};

use super::action::{Action, Stall};
use super::any_rule::{AnyMatcher, AnyRule};
use super::usage::Turn;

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

impl<M: Matcher> AnyMatcher for M {
    fn words(&self, fake: &str) -> String {
        self.describe(fake)
    }

    fn asks_a_closure(&self) -> bool {
        self.has_closure()
    }

    fn includes(&self, other: &dyn AnyMatcher) -> bool {
        self.covers(as_type(other))
    }
}

fn as_type<M: Matcher>(matcher: &dyn AnyMatcher) -> &M {
    (matcher as &dyn Any).downcast_ref().expect("a fake has one type of matcher")
}

pub struct Rule<M: Matcher> {
    any: Arc<AnyRule>,
    /// One for each place in its sequence.
    answers: Mutex<Vec<M::Answer>>,
}

/// One call's use of a rule.
pub struct Served<M: Matcher> {
    pub rule: Arc<Rule<M>>,
    pub stall: Option<Stall>,
    pub action: Action,
    /// The name of the fault that it met.
    pub fault: Option<&'static str>,
}

impl<M: Matcher> Deref for Rule<M> {
    type Target = AnyRule;

    fn deref(&self) -> &AnyRule {
        &self.any
    }
}

impl<M: Matcher> Rule<M> {
    pub(super) fn new(any: Arc<AnyRule>) -> Self {
        Self { any, answers: Mutex::new(vec![M::Answer::default()]) }
    }

    pub fn matcher(&self) -> Arc<M> {
        let matcher: Arc<dyn Any + Send + Sync> = self.any_matcher();
        matcher.downcast().unwrap_or_else(|_| unreachable!("a fake has one type of matcher"))
    }

    pub fn edit_matcher(&self, change: &mut dyn FnMut(&mut M)) {
        let mut current = lock(&self.any.matcher);
        let mut matcher = as_type::<M>(&**current).clone();
        change(&mut matcher);
        *current = Arc::new(matcher);
    }

    /// Changes the answer that the test is describing, which is the last so far.
    pub fn edit_answer(&self, change: impl FnOnce(&mut M::Answer)) {
        change(lock(&self.answers).last_mut().expect("a rule has an answer"));
    }

    /// Counts a call, unless the rule is used up.
    pub fn serve(self: &Arc<Self>) -> Option<Served<M>> {
        Some(self.served(self.usage.serve()?))
    }

    pub(super) fn served(self: &Arc<Self>, Turn { stall, action, fault }: Turn) -> Served<M> {
        Served { rule: self.clone(), stall, action, fault }
    }

    /// Takes the next answer of the sequence. The last one repeats.
    pub fn next_answer(&self) -> M::Answer {
        lock(&self.answers)[self.take_place()].clone()
    }

    /// The same, and leaves it to be taken.
    pub fn peek_answer(&self) -> M::Answer {
        lock(&self.answers)[self.next_place()].clone()
    }

    pub fn then(&self, caller: Caller) {
        self.ensure_open("answer", caller);
        let mut answers = lock(&self.answers);
        answers.push(M::Answer::default());
        self.add_place();
    }

    pub fn wait_for_runs(
        &self,
        runs: usize,
        caller: Caller,
    ) -> BoxFuture<'static, Result<(), Error>> {
        self.any.clone().until_runs(runs, caller)
    }
}

/// The public methods that every kind of rule has, for a `Clone` type with a field `rule`.
#[macro_export]
macro_rules! exported_rule_methods {
    ($($generic:ident)?) => {
        /// Begins the next answer of a sequence. Each call takes the next, and the last one repeats.
        ///
        /// Unless the rule is [`optional`](Self::optional) or has [`times`](Self::times), fewer calls
        /// than the sequence is long fail the test (`unused-rule`).
        ///
        /// A call that meets `Fault::Refuse` or `Fault::Crash` does not advance the sequence.
        ///
        /// It fails the test to set a part of one answer twice, such as its reply or its handler, so put this
        /// between the two. That also works in the middle of a test, to change what later calls get. To replace
        /// an answer that no call has had, write `.repeat(0).then()`.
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
        /// Fewer fail the test (`unused-rule`). Later ones go to other rules, or are unexpected. With 0 it
        /// forbids its calls, and no wider rule serves them, whichever was declared first.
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
        /// For example, `Truncate` changes nothing if the whole reply fits, and neither does `Refuse` on a
        /// JSON-RPC notification whose rule only replies.
        ///
        /// A fault that is queued behind one with `always()` never fires.
        ///
        /// The fault meets the next call whoever makes it, even the check of a wait, since the program that a
        /// test polls may be the one under test. If that check only looks whether something is up, add the
        /// fault after the wait.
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
            self.rule.wait_for_runs(runs, harness_base::caller())
        }
    };
}
pub use exported_rule_methods as rule_methods;
