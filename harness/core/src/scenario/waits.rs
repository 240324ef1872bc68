//! Bounded waits, each known by name to a timeout's report.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use harness_base::runtime::Timer;
use harness_base::{BoxFuture, Caller, Error, OnDrop, Result, place, scaled, text};

use super::Scenario;

const WAIT_LIMIT: Duration = Duration::from_secs(30);

impl Scenario {
    /// The limit for one wait, already scaled.
    pub fn wait_limit(&self) -> Duration {
        scaled(self.limit.unwrap_or(WAIT_LIMIT))
    }

    /// A clone whose waits may take that much longer.
    pub fn with_more_time(&self, time: Duration) -> Self {
        self.within(self.limit.unwrap_or(WAIT_LIMIT).saturating_add(time))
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

pub(super) struct WaitLimit {
    what: String,
    caller: Caller,
    limit: Duration,
    timer: Timer,
    _listed: OnDrop,
}

impl WaitLimit {
    pub(super) fn new(scenario: &Scenario, what: &str, caller: Caller) -> Self {
        let (_listed, limit) = (scenario.waiting(what, caller), scenario.wait_limit());
        Self { what: what.into(), caller, limit, timer: Timer::new(limit), _listed }
    }

    /// Ready with the failure once the limit has passed.
    pub(super) fn poll(&mut self, context: &mut Context<'_>) -> Poll<Error> {
        if !self.timer.has_run_out(context) {
            return Poll::Pending;
        }
        let (what, limit) = (&self.what, text::duration(self.limit));
        let timeout = Error::timed_out(format!("gave up waiting for {what} after {limit}"));
        Poll::Ready(timeout.at(self.caller))
    }
}
