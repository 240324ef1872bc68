//! The test's own cleanups, before its processes stop and after.

use std::time::Duration;

use harness_base::{BoxFuture, Caller, Error, Result, caller, runtime, scaled, text};

use super::Scenario;

/// How long a deferred cleanup may take, unless [`Scenario::within`] says otherwise.
const CLEANUP_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Cleanup {
    future: BoxFuture<'static, Result>,
    limit: Duration,
    caller: Caller,
}

enum Due {
    BeforeStop,
    AfterStop,
}

/// A cleanup that is being awaited. If that is cut short, it goes back on the list.
struct RunningCleanup<'a>(&'a Scenario, Option<Cleanup>);

impl Drop for RunningCleanup<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.cleaning -= 1;
        state.cleanups.extend(self.1.take());
    }
}

impl Scenario {
    #[track_caller]
    pub fn defer(&self, cleanup: impl Future<Output = Result> + Send + 'static) {
        self.add_cleanup(Box::pin(cleanup), Due::BeforeStop, caller());
    }

    #[track_caller]
    pub fn defer_after_stop(&self, cleanup: impl Future<Output = Result> + Send + 'static) {
        self.add_cleanup(Box::pin(cleanup), Due::AfterStop, caller());
    }

    fn add_cleanup(&self, future: BoxFuture<'static, Result>, due: Due, caller: Caller) {
        self.ensure_unfinished(caller).unwrap_or_else(|failure| self.fail(failure));
        let cleanup = Cleanup { future, limit: self.cleanup_limit(), caller };
        match due {
            Due::BeforeStop => self.state().cleanups.push(cleanup),
            Due::AfterStop => self.state().after_stop.push(cleanup),
        }
    }

    /// Already scaled.
    pub(crate) fn cleanup_limit(&self) -> Duration {
        scaled(self.limit.unwrap_or(CLEANUP_LIMIT))
    }

    pub fn has_cleanups(&self) -> bool {
        let state = self.state();
        !state.cleanups.is_empty() || !state.after_stop.is_empty() || state.cleaning > 0
    }

    pub(crate) fn has_cleanups_after_stop(&self) -> bool {
        !self.state().after_stop.is_empty()
    }

    /// The processes have stopped, so the cleanups that waited for that are due.
    pub(crate) fn release_cleanups_after_stop(&self) {
        let state = &mut *self.state();
        state.cleanups.append(&mut state.after_stop);
    }

    /// Runs the cleanups that are due, newest first.
    pub(crate) async fn run_cleanups(&self) {
        loop {
            let mut running = {
                let mut state = self.state();
                state.cleaning += 1;
                RunningCleanup(self, state.cleanups.pop())
            };
            let Some(Cleanup { future, limit, caller }) = &mut running.1 else {
                return;
            };
            let (limit, caller) = (*limit, *caller);
            self.extend_deadline(limit);
            let _waiting = self.waiting("a deferred cleanup", caller);
            let cleanup = runtime::run_user_code(|| "a deferred cleanup".into(), future);
            let ended = runtime::timeout(limit, cleanup).await;
            running.1 = None;
            let waited = text::duration(limit);
            let failure = match ended {
                Some(Ok(())) => continue,
                Some(Err(failure)) => failure,
                None => Error::unproven(format!("a deferred cleanup did not end within {waited}")),
            };
            self.fail(failure.at(caller));
        }
    }
}
