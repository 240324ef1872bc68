//! One rule: which calls it is for, and its sequence of answers.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::action::{Action, Stall};
use super::fault::FaultPlan;
use super::usage::Usage;
use crate::base::{Caller, Error, lock, text};
use crate::scenario::{Reporter, Scenario};

/// The part of a rule that differs from one kind of fake to the next.
pub(crate) trait Matcher: Clone + Send + Sync + 'static {
    type Answer: Clone + Default + Send;

    /// Completes the words "the rule for".
    fn describe(&self, fake: &str) -> String;
}

/// What the rules of one fake share.
pub(super) struct Owner {
    pub(super) reporter: Arc<Reporter>,
    /// `stub`, and `git`. A service has no name.
    pub(super) kind: &'static str,
    pub(super) name: Mutex<String>,
}

pub(crate) struct Rule<M: Matcher> {
    /// Its place among the fake's rules.
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    pub(crate) index: usize,
    pub(crate) usage: Arc<Usage>,
    /// The handle that it was declared through, which has the limit for its waits.
    scenario: Scenario,
    owner: Arc<Owner>,
    /// Shared, so that a closure of the test's is called with no lock held.
    matcher: Mutex<Arc<M>>,
    /// Never empty. Each answer has the number of calls that it is for.
    answers: Mutex<Vec<(M::Answer, usize)>>,
    answered: AtomicUsize,
}

/// One call's use of a rule.
pub(crate) struct Served<M: Matcher> {
    pub(crate) rule: Arc<Rule<M>>,
    pub(crate) stall: Option<Stall>,
    pub(crate) action: Action,
    /// The name of the fault that it met.
    pub(crate) fault: Option<&'static str>,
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
        let (usage, answered) = (Usage::new(at, owner.reporter.clone()).into(), 0.into());
        let (matcher, answers) = (Arc::new(matcher).into(), vec![(Default::default(), 1)].into());
        Self { index, usage, scenario: s, owner, matcher, answers, answered }
    }

    pub(crate) fn matcher(&self) -> Arc<M> {
        lock(&self.matcher).clone()
    }

    #[cfg(feature = "http")]
    pub(crate) fn edit_matcher(&self, change: impl FnOnce(&mut M)) {
        change(Arc::make_mut(&mut lock(&self.matcher)));
    }

    /// Completes the words "the rule for".
    pub(crate) fn describe(&self) -> String {
        self.matcher().describe(&lock(&self.owner.name))
    }

    /// Changes the answer that the test is describing, which is the last so far.
    pub(crate) fn edit_answer<T>(&self, change: impl FnOnce(&mut M::Answer) -> T) -> T {
        change(&mut lock(&self.answers).last_mut().expect("a rule has an answer").0)
    }

    /// Counts a call, unless the rule is used up.
    pub(crate) fn serve(self: &Arc<Self>) -> Option<Served<M>> {
        let (stall, action, fault) = self.usage.serve()?;
        Some(Served { rule: self.clone(), stall, action, fault })
    }

    /// Takes the next answer of the sequence. The last one repeats.
    pub(crate) fn next_answer(&self) -> M::Answer {
        self.answer_after(self.answered.fetch_add(1, SeqCst))
    }

    /// The same, and leaves it to be taken.
    #[cfg(feature = "http")]
    pub(crate) fn peek_answer(&self) -> M::Answer {
        self.answer_after(self.answered.load(SeqCst))
    }

    fn answer_after(&self, mut earlier: usize) -> M::Answer {
        let answers = lock(&self.answers);
        let due = answers.iter().position(|(_, calls)| {
            earlier.checked_sub(*calls).map(|rest| earlier = rest).is_none()
        });
        answers[due.unwrap_or(answers.len() - 1)].0.clone()
    }

    pub(crate) fn then(&self) {
        lock(&self.answers).push((M::Answer::default(), 1));
    }

    pub(crate) fn repeat(&self, calls: usize) {
        lock(&self.answers).last_mut().into_iter().for_each(|answer| answer.1 = calls);
    }

    pub(crate) fn times(&self, calls: usize, caller: Caller) {
        let mut counts = self.usage.counts();
        counts.times = Some(calls);
        if counts.served < counts.required() {
            self.owner.ensure_open("count", caller);
        }
    }

    pub(crate) fn fault(&self, plan: FaultPlan, caller: Caller) {
        self.owner.ensure_open("fault", caller);
        self.usage.arm(plan, caller);
    }

    pub(crate) async fn wait_for_runs(
        self: Arc<Self>,
        runs: usize,
        caller: Caller,
    ) -> Result<(), Error> {
        let what = format!("{} of {}", text::count(runs, "run"), self.describe());
        let enough = self.usage.counts.until(|counts| (counts.runs >= runs).then_some(()));
        let waited = self.scenario.bounded(&what, caller, enough).await;
        waited.map_err(|timeout| timeout.note("runs", self.usage.counts().runs.to_string()))
    }
}

/// The public methods that every kind of rule has, for a `Clone` type with a field `rule`.
macro_rules! rule_methods {
    ($($generic:ident)?) => {
        /// Begins the next answer of a sequence. Each call takes the next, and the last one repeats.
        pub fn then(&self) -> Self {
            self.rule.then();
            self.clone()
        }

        /// Gives the latest answer of a sequence to `calls` calls, before the next one's turn.
        pub fn repeat(&self, calls: usize) -> Self {
            self.rule.repeat(calls);
            self.clone()
        }

        /// Serves exactly `calls` calls, those that meet a fault included.
        ///
        /// Fewer fail the test (`unused-rule`). Later ones go to other rules, or are unexpected.
        #[track_caller]
        pub fn times(&self, calls: usize) -> Self {
            self.rule.times(calls, $crate::base::caller());
            self.clone()
        }

        /// Lets the rule go unused, or serve fewer calls than [`times`](Self::times) says.
        pub fn optional(&self) -> Self {
            self.rule.usage.counts().optional = true;
            self.clone()
        }

        /// Queues a [`Fault`](crate::Fault) for the next call, behind any that are queued already.
        ///
        /// One that never fires, or changes nothing, fails the test (`unfired-fault`).
        #[track_caller]
        pub fn fault(&self, plan: impl Into<$crate::FaultPlan>) -> Self {
            self.rule.fault(plan.into(), $crate::base::caller());
            self.clone()
        }

        /// Gives its first 1,000 calls the events `name.request` and `name.done`, for
        /// [`assert_order`](crate::Scenario::assert_order).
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
        ) -> impl Future<Output = Result<(), $crate::Error>> + Send + use<$($generic)?> {
            self.rule.clone().wait_for_runs(runs, $crate::base::caller())
        }
    };
}
pub(crate) use rule_methods;
