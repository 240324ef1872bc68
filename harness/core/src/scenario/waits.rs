//! Bounded waits, each known by name to a timeout's report.

use std::fmt::Display;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use serde_json::Value;

use super::{Probe, Scenario, files, rest};
use crate::base::runtime::Timer;
use crate::base::{
    At, BoxFuture, Caller, Error, OnDrop, Result, SLOW, caller, place, poll_until, scaled, text,
};

const WAIT_LIMIT: Duration = Duration::from_secs(30);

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

    /// Its result, if it has one. Otherwise what was seen goes into `last`.
    fn done(self, last: &mut String) -> Option<T> {
        match self {
            Self::Done(output) => return Some(output),
            Self::NotYet(seen) => *last = seen,
        }
        None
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

impl Scenario {
    #[track_caller]
    pub fn eventually<C, F, O>(
        &self,
        label: &str,
        mut check: C,
    ) -> impl Future<Output = Result<O::Output, Error>> + use<C, F, O>
    where
        C: FnMut() -> F,
        F: Future<Output = Result<O>>,
        O: Observation,
    {
        let (scenario, label, caller) = (self.clone(), format!("`{label}`"), caller());
        async move {
            let mut last = String::from("nothing: the first check never ended");
            let probe = Probe::of_wait(&scenario);
            let repeat = poll_until!(SLOW, {
                let attempt = probe.round(&mut check).await;
                attempt.map(|it| it.into_attempt().done(&mut last)).transpose()
            });
            let waited = scenario.bounded_local(&label, caller, repeat).await;
            waited
                .map_err(|timeout| probe.explain(timeout.note("last seen", &last)))?
                .map_err(|fatal| fatal.0.context(&format!("while waiting for {label}")))
        }
    }

    #[track_caller]
    pub fn wait_for_json<P: AsRef<Path>>(
        &self,
        path: P,
    ) -> impl Future<Output = Result<Value, Error>> + Send + use<P> {
        let (scenario, label, caller) =
            (self.clone(), format!("JSON in {}", path.as_ref().display()), caller());
        let path = self.dir().join(path);
        async move {
            let mut last = String::new();
            let mut read = || read_json(&path).map(|it| it.done(&mut last)).transpose();
            let repeat = async {
                let value = scenario.until_file(&path, &mut read).await?;
                if !value.is_number() {
                    return Ok(value);
                }
                // The start of a number is a number too.
                rest::after_brief_work(|| scenario.possible_writers(&path)).await;
                scenario.until_file(&path, read).await
            };
            let waited = scenario.bounded(&label, caller, repeat).await;
            waited.map_err(|timeout| timeout.note("last seen", &last))?.at(caller)
        }
    }

    /// The limit for one wait, already scaled.
    pub fn wait_limit(&self) -> Duration {
        scaled(self.limit.unwrap_or(WAIT_LIMIT))
    }

    /// Has a timeout's report list `what` among the test's waits, until the result is dropped.
    pub fn waiting(&self, what: &str, caller: Caller) -> OnDrop {
        let (scenario, key) = (self.clone(), self.next_number("wait"));
        self.state().waits.insert(key, format!("for {what} ({})", place(caller)));
        OnDrop::new(move || drop(scenario.state().waits.remove(&key)))
    }

    /// Waits for `future` within the limit. `what` completes the words "waiting for".
    pub fn bounded<'a, T>(
        &self,
        what: &str,
        caller: Caller,
        future: impl Future<Output = T> + Send + 'a,
    ) -> BoundedWait<BoxFuture<'a, T>> {
        BoundedWait { future: Box::pin(future), limit: WaitLimit::new(self, what, caller) }
    }

    /// The same for a future with the test's own code in it, which need not be `Send`.
    pub fn bounded_local<F: Future>(
        &self,
        what: &str,
        caller: Caller,
        future: F,
    ) -> BoundedWait<Pin<Box<F>>> {
        BoundedWait { future: Box::pin(future), limit: WaitLimit::new(self, what, caller) }
    }
}

#[must_use = "a future does nothing until it is awaited"]
pub struct BoundedWait<F> {
    future: F,
    limit: WaitLimit,
}

impl<F: Future + Unpin> Future for BoundedWait<F> {
    type Output = Result<F::Output, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = &mut *self;
        match Pin::new(&mut this.future).poll(context) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => Poll::Ready(Err(ready!(this.limit.poll(context)))),
        }
    }
}

struct WaitLimit {
    what: String,
    caller: Caller,
    limit: Duration,
    timer: Timer,
    _listed: OnDrop,
}

impl WaitLimit {
    fn new(scenario: &Scenario, what: &str, caller: Caller) -> Self {
        let (_listed, limit) = (scenario.waiting(what, caller), scenario.wait_limit());
        Self { what: what.into(), caller, limit, timer: Timer::new(limit), _listed }
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Error> {
        if !self.timer.has_run_out(context) {
            return Poll::Pending;
        }
        let (what, limit) = (&self.what, text::duration(self.limit));
        let timeout = Error::timed_out(format!("gave up waiting for {what} after {limit}"));
        Poll::Ready(timeout.at(self.caller))
    }
}

fn read_json(path: &Path) -> Result<Attempt<Value>, Error> {
    let bytes = match files::read_bytes(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            return Ok(Attempt::not_yet("no such file"));
        }
        read => read.map_err(|error| files::cannot("read", path, error))?,
    };
    // No JSON begins so, and waiting would not help.
    if let [0xff, 0xfe, ..]
    | [0xfe, 0xff, ..]
    | [1..=127, 0, 1..=127, 0, ..]
    | [0, 1..=127, 0, 1..=127, ..] = bytes[..]
    {
        return Err(files::cannot(
            "read",
            path,
            "it begins as UTF-16 does, and JSON must be UTF-8",
        ));
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    Ok(serde_json::from_slice(json).map_or_else(
        |error| {
            let start = String::from_utf8_lossy(&json[..json.len().min(400)]);
            Attempt::not_yet(format!("{error}, in {:?}", text::excerpt(&start, 100)))
        },
        Attempt::Done,
    ))
}
