//! Repeating a test's own check until it says that the wait is over.
//!
//! The wait is `Send` only if the check is, so it cannot be a boxed future. It is polled by hand
//! instead: `Repeats` is compiled once, and a user's crate compiles only `UsersCheck`.

use std::fmt::Display;
use std::future;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use harness_base::{Caller, Error, Pauses, Result, SLOW, caller};
use tokio::time::Sleep;

use super::probe::RoundUnderWay;
use super::waits::WaitLimit;
use super::{Probe, Scenario};

/// One round of a check of [`Scenario::eventually`](struct.Scenario.html#method.eventually) that can say what it saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attempt<T = ()> {
    /// The wait is over, with this result.
    Done(T),
    /// Not yet. The last such text is shown if the wait times out.
    NotYet(String),
}

impl<T> Attempt<T> {
    /// Not yet, because of what was `seen`.
    pub fn not_yet(seen: impl Display) -> Self {
        Self::NotYet(seen.to_string())
    }
}

/// What a check of [`Scenario::eventually`](struct.Scenario.html#method.eventually) may return: `bool`, `Option<T>` or [`Attempt<T>`].
pub trait Observation {
    /// What the wait gives when it is over.
    type Output;

    /// Whether the wait is over.
    fn into_attempt(self) -> Attempt<Self::Output>;
}

impl<T> Observation for Attempt<T> {
    type Output = T;

    fn into_attempt(self) -> Self {
        self
    }
}

impl Observation for bool {
    type Output = ();

    fn into_attempt(self) -> Attempt {
        if self { Attempt::Done(()) } else { Attempt::not_yet("false") }
    }
}

impl<T> Observation for Option<T> {
    type Output = T;

    fn into_attempt(self) -> Attempt<T> {
        self.map_or_else(|| Attempt::not_yet("None"), Attempt::Done)
    }
}

/// What the closure of a repeated check may return: an [`Observation`] such as `bool`, a
/// `harness::Result` of one, or a future of such a `Result`, as an `async` block is.
///
/// The compiler infers `Form`, which only tells those three apart.
#[diagnostic::on_unimplemented(
    message = "a check cannot return `{Self}`",
    note = "return `bool`, `Option` or `Attempt`, or a `harness::Result` of one; an `async` block must end in `Ok(..)`"
)]
pub trait Checked<Form> {
    /// What the check has seen.
    type Seen: Observation;
    /// The check as a future.
    type Round: Future<Output = Result<Self::Seen>>;

    /// Makes that future.
    fn into_round(self) -> Self::Round;
}

/// The forms of [`Checked`].
#[doc(hidden)]
pub mod form {
    pub enum Plain {}
    pub enum Fallible {}
    pub enum Async {}
}

impl<O: Observation> Checked<form::Plain> for O {
    type Seen = O;
    type Round = future::Ready<Result<O>>;

    fn into_round(self) -> Self::Round {
        future::ready(Ok(self))
    }
}

impl<O: Observation> Checked<form::Fallible> for Result<O> {
    type Seen = O;
    type Round = future::Ready<Self>;

    fn into_round(self) -> Self::Round {
        future::ready(self)
    }
}

impl<F: Future<Output = Result<O>>, O: Observation> Checked<form::Async> for F {
    type Seen = O;
    type Round = F;

    fn into_round(self) -> F {
        self
    }
}

impl Scenario {
    #[track_caller]
    pub fn eventually<C, F>(&self, label: &str, check: C) -> Eventually<C, F> {
        Eventually { round: None, begin: check, wait: Wait::new(self, label, caller()) }
    }
}

#[must_use = "a future does nothing until it is awaited"]
pub struct Eventually<C, F> {
    /// First, so that a round which is cut short is dropped while its wait lasts.
    round: Option<Pin<Box<F>>>,
    begin: C,
    wait: Box<Wait>,
}

impl<C, F> Unpin for Eventually<C, F> {}

impl<C, F, O> Future for Eventually<C, F>
where
    C: FnMut() -> F,
    F: Future<Output = Result<O>>,
    O: Observation,
{
    type Output = Result<O::Output, Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { round, begin, wait } = self.get_mut();
        let mut check = UsersCheck { begin, round, output: None };
        Poll::Ready(match ready!(wait.poll(&mut check, context)) {
            Ok(()) => Ok(check.output.expect("a check that is done has an output")),
            Err(failure) => Err(failure),
        })
    }
}

trait Check {
    /// Polls the round that is under way, or else a new one.
    fn poll_round(&mut self, context: &mut Context<'_>) -> Poll<Result<Attempt>>;

    fn drop_round(&mut self);
}

/// It lasts for one poll, so the wait is `Send` even if its output is not.
struct UsersCheck<'a, C, F, O: Observation> {
    begin: &'a mut C,
    round: &'a mut Option<Pin<Box<F>>>,
    output: Option<O::Output>,
}

impl<C, F, O> Check for UsersCheck<'_, C, F, O>
where
    C: FnMut() -> F,
    F: Future<Output = Result<O>>,
    O: Observation,
{
    fn poll_round(&mut self, context: &mut Context<'_>) -> Poll<Result<Attempt>> {
        let round = match &mut *self.round {
            Some(round) => round,
            none => none.insert(Box::pin((self.begin)())),
        };
        let observed = ready!(round.as_mut().poll(context));
        self.drop_round();
        Poll::Ready(match observed.map(O::into_attempt) {
            Ok(Attempt::Done(output)) => {
                self.output = Some(output);
                Ok(Attempt::Done(()))
            }
            Ok(Attempt::NotYet(seen)) => Ok(Attempt::NotYet(seen)),
            Err(fatal) => Err(fatal),
        })
    }

    fn drop_round(&mut self) {
        *self.round = None;
    }
}

struct Wait {
    scenario: Scenario,
    label: String,
    caller: Caller,
    /// From the first poll to the last.
    repeats: Option<Repeats>,
}

struct Repeats {
    step: Step,
    limit: WaitLimit,
    probe: Probe,
    pauses: Pauses,
    last_seen: String,
}

enum Step {
    Round(RoundUnderWay),
    Pause(Pin<Box<Sleep>>),
}

impl Wait {
    fn new(scenario: &Scenario, label: &str, caller: Caller) -> Box<Self> {
        let (scenario, label) = (scenario.clone(), format!("`{label}`"));
        Box::new(Self { scenario, label, caller, repeats: None })
    }

    fn poll(
        &mut self,
        check: &mut dyn Check,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let Self { scenario, label, caller, repeats } = self;
        let under_way = repeats.get_or_insert_with(|| Repeats::begin(scenario, label, *caller));
        let outcome = match under_way.poll(check, context) {
            Poll::Ready(Ok(())) => Ok(()),
            Poll::Ready(Err(fatal)) => Err(fatal.0.context(&format!("while waiting for {label}"))),
            Poll::Pending => {
                let timeout = ready!(under_way.limit.poll(context));
                check.drop_round();
                Err(under_way.probe.explain(timeout.note("last seen", &under_way.last_seen)))
            }
        };
        *repeats = None;
        Poll::Ready(outcome)
    }
}

impl Repeats {
    fn begin(scenario: &Scenario, label: &str, caller: Caller) -> Self {
        let probe = Probe::of_wait(scenario);
        Self {
            step: Step::Round(probe.begin_round()),
            limit: WaitLimit::new(scenario, label, caller),
            probe,
            pauses: Pauses::up_to(SLOW),
            last_seen: "nothing: the first check never ended".into(),
        }
    }

    /// Ready once the check is done, or has failed.
    fn poll(&mut self, check: &mut dyn Check, context: &mut Context<'_>) -> Poll<Result> {
        loop {
            self.step = match &mut self.step {
                Step::Round(round) => {
                    let _inside = round.enter();
                    match ready!(check.poll_round(context))? {
                        Attempt::Done(()) => return Poll::Ready(Ok(())),
                        Attempt::NotYet(seen) => self.last_seen = seen,
                    }
                    Step::Pause(Box::pin(self.pauses.pause()))
                }
                Step::Pause(pause) => {
                    ready!(pause.as_mut().poll(context));
                    Step::Round(self.probe.begin_round())
                }
            };
        }
    }
}
