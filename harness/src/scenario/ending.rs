//! The end of a test: cleanups, stops, the leak check, verdicts, evidence. In that order, so that
//! no fixture is judged while anything could still write.

use std::time::Duration;

use serde_json::Value;

use super::Scenario;
use crate::base::{
    At, BoxFuture, Caller, Error, FAST, OnDrop, Result, caller, echo, poll_until, runtime, scaled,
    text,
};
use crate::evidence::{self, Evidence, stable};
use crate::protocol::{FromBody, Handover, ToBody};

/// How long a deferred cleanup may take, unless [`Scenario::within`] says otherwise.
const CLEANUP_LIMIT: Duration = Duration::from_secs(10);
/// What the warden allows for a step of the teardown, beyond the step's own limit.
const STEP_LIMIT: Duration = Duration::from_secs(45);

pub(super) struct Cleanup {
    future: BoxFuture<'static, Result>,
    limit: Duration,
    caller: Caller,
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
    /// Runs `cleanup` when the test ends, whether it returned, erred or panicked.
    ///
    /// Cleanups run newest first, while every [`Process`](crate::Process) is still up, and each
    /// has 10 seconds. One that fails does not stop the rest, and fails the test. They do not run
    /// after a timeout or a crash.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let server = s.command("cat").start().await?;
    /// s.defer(async move {
    ///     server.write_stdin("goodbye\n").await?;
    ///     server.wait_for_line("goodbye").await?;
    ///     Ok(())
    /// });
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn defer(&self, cleanup: impl Future<Output = Result> + Send + 'static) {
        let caller = caller();
        self.ensure_unfinished(caller).unwrap_or_else(|failure| self.fail(failure));
        let limit = scaled(self.limit.unwrap_or(CLEANUP_LIMIT));
        self.state().cleanups.push(Cleanup { future: Box::pin(cleanup), limit, caller });
    }

    /// Ends the test early, and returns its evidence: the same each time.
    ///
    /// Cleanups run, processes stop, leaks are looked for and fixtures are judged. The error is the
    /// first failure, which fails the test even if it is ignored. Nothing can be started afterwards.
    /// If this future is dropped, the rest of that still happens before the test ends.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("true").run().await?;
    /// let evidence = s.finish().await?;
    /// assert_eq!(evidence.stable()["commands"][0]["status"], "exit 0");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn finish(&self) -> impl Future<Output = Result<Evidence, Error>> + Send + use<> {
        let (scenario, caller) = (self.clone(), caller());
        async move {
            let teardown = scenario.begin_teardown();
            scenario.clean_up().await;
            // In a task, so that no step is cut short if the test drops this future.
            let concluding = scenario.clone();
            let concluded = runtime::core().spawn(async move {
                let _teardown = teardown;
                concluding.conclude().await
            });
            let mut evidence =
                concluded.await.map_err(|error| Error::internal(error.to_string()))?;
            if scenario.is_traced() {
                let trace = scenario.trace_since(&mut Default::default()).await;
                let trace = trace.at(caller)?;
                evidence = evidence.with_full("trace", trace.to_json(scenario.shared.setup.began));
            }
            let first =
                scenario.state().failures.iter().min_by_key(|failure| failure.time()).cloned();
            first.map_or(Ok(evidence), |failure| Err(failure.at(caller)))
        }
    }

    pub(crate) fn has_cleanups(&self) -> bool {
        let state = self.state();
        !state.cleanups.is_empty() || state.cleaning > 0
    }

    /// Until the result is dropped, each step of the teardown has its own limit, in place of the test's.
    pub(crate) fn begin_teardown(&self) -> OnDrop {
        if self.has_failed() {
            self.quote_programs();
        }
        self.pause_deadline()
    }

    /// Until the result is dropped, the test's deadline stands still, and [`Self::extend_deadline`] applies.
    pub(crate) fn pause_deadline(&self) -> OnDrop {
        self.state().teardowns += 1;
        let scenario = self.clone();
        OnDrop::new(move || {
            let mut state = scenario.state();
            state.teardowns -= 1;
            if state.teardowns == 0 {
                scenario.send(&FromBody::Resume);
            }
        })
    }

    /// Gives the warden the programs' last lines, once: later ones would be those of their shutdown.
    fn quote_programs(&self) {
        if !std::mem::replace(&mut self.state().has_quoted, true) {
            let lines = self.shared.commands.last_lines(self);
            self.send(&FromBody::LastLines(lines));
        }
    }

    /// Tells the warden that a step of the teardown, with this limit, is about to begin. Outside the
    /// teardown, as in a fixture's own `finish()`, the test's deadline stands.
    pub(crate) fn extend_deadline(&self, limit: Duration) {
        let state = self.state();
        if state.teardowns > 0 {
            self.send(&FromBody::ExtendDeadline(limit.saturating_add(scaled(STEP_LIMIT))));
        }
    }

    /// Runs the cleanups, and waits for any that a `finish()` in another task is running.
    pub(crate) async fn clean_up_wholly(&self) {
        poll_until!(FAST, {
            self.clean_up().await;
            (!self.has_cleanups()).then_some(())
        })
        .await;
    }

    /// Stops watching invariants, which the teardown would break, and runs the cleanups.
    async fn clean_up(&self) {
        let invariants = self.state().invariants.clone();
        for invariant in invariants {
            let _ = invariant.report().await;
        }
        loop {
            let mut running = {
                let mut state = self.state();
                state.cleaning += 1;
                RunningCleanup(self, state.cleanups.pop())
            };
            let Some(Cleanup { future, limit, caller }) = &mut running.1 else { return };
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

    /// Goes through the whole end of the test, once.
    pub(crate) async fn conclude(&self) -> Evidence {
        let conclude = || async {
            self.clean_up().await;
            self.state().closed = true;
            let stopped = self.shared.commands.stop_all(self).await;
            let fixtures = self.state().fixtures.clone();
            for fixture in fixtures.iter().rev() {
                self.extend_deadline(Duration::ZERO);
                fixture.quiesce().await;
            }
            self.extend_deadline(Duration::ZERO);
            let (allow_leaks, commands) =
                (self.allows_leaks(), self.shared.commands.before_sweep(self));
            match self.ask(&FromBody::Settle { allow_leaks, stopped, commands }).await {
                Ok(ToBody::Settled(failures)) => {
                    failures.into_iter().for_each(|failure| self.fail(failure))
                }
                Ok(_) => self.fail(Error::internal("the warden answered another question")),
                Err(failure) => self.fail(failure),
            }
            self.shared.commands.after_sweep(self).await;
            for fixture in &fixtures {
                self.extend_deadline(Duration::ZERO);
                let _ = fixture.report().await;
            }
            self.shared.commands.judge_endings(self);
            self.gather()
        };
        self.shared.evidence.get_or_init(conclude).await.clone()
    }

    /// The evidence as it stands. Findings that the test has not taken become its failures.
    fn gather(&self) -> Evidence {
        let (mut stable_fixtures, mut full_fixtures) = (Vec::new(), Vec::new());
        let fixtures = self.state().fixtures.clone();
        // What a skipped test never got to, such as using a rule, is no fault.
        let until = self.skipped_at().unwrap_or(u64::MAX);
        for fixture in fixtures {
            let report = fixture.latest();
            let failures = fixture.failures(&report).into_iter();
            failures
                .filter(|failure| failure.time() < until)
                .for_each(|failure| self.fail(failure));
            let (stable, full) = fixture.entries(&report);
            stable_fixtures.push(stable);
            full_fixtures.push(full);
        }
        let (stable_commands, full_commands) = self.shared.commands.entries(self);
        let mut full = evidence::full_heading(self.is_traced());
        full["scratch"] = text::lossless(self.scratch().root().as_os_str()).into();
        full["commands"] = full_commands;
        full["fixtures"] = full_fixtures.into();
        let placeholders = self.placeholders().clone();
        let state = self.state();
        let unordered = state.unordered;
        state.events.timeline().write_to(&mut full, self.shared.setup.began);
        full["records"] = state.records.all();
        let (records, fixtures) = match unordered {
            true => (
                state.records.sorted(|value| stable::sort_key(value, &placeholders)),
                stable::unordered(stable_fixtures),
            ),
            false => (state.records.all(), stable_fixtures.into()),
        };
        drop(state);
        let parts = [("commands", stable_commands), ("fixtures", fixtures), ("records", records)];
        Evidence::new(parts, full, &placeholders, unordered)
    }

    /// Answers a warden whose deadline has passed.
    pub(super) fn hand_over_late(&self) {
        let evidence = self.shared.evidence.get().cloned().unwrap_or_else(|| self.gather());
        self.print_diagnostics();
        self.hand_over(evidence.full().clone());
    }

    /// Prints what the terminals and the fixtures have to show of a failure.
    pub(crate) fn print_diagnostics(&self) {
        echo::write(&self.shared.commands.screens(self));
        let fixtures = self.state().fixtures.clone();
        fixtures.iter().for_each(|fixture| echo::write(&fixture.diagnostics()));
    }

    /// Writes the logs, and gives the warden the rest of what a failed test leaves behind.
    pub(crate) fn hand_over(&self, evidence: Value) {
        // If this fails, so will the warden's write to the same folder, which is reported.
        let folder = self.shared.setup.spec.artifacts.claim();
        let _ =
            folder.and_then(|folder| self.shared.commands.write_logs(self, &folder.join("logs")));
        let waits = self.state().waits.values().take(20).cloned().collect();
        self.quote_programs();
        let (place, timeline) = (self.shared.test.statement(), self.state().events.timeline());
        self.send(&FromBody::Handover(Box::new(Handover { evidence, waits, place }), timeline));
    }
}
