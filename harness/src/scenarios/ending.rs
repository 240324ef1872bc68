//! The end of a test: cleanups, stops, the leak check, verdicts, evidence. In that order, so that
//! no fixture is judged while anything could still write.

use std::future::Future;
use std::io::{self, Write};
use std::panic::Location;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Scenario, Slot};
use crate::error::{Caller, Error, Result};
use crate::evidence::{self, Evidence};
use crate::runtime::{self, BoxFuture};
use crate::settings::scaled;
use crate::warden::protocol::{FromBody, ToBody};
use crate::{command, text};

/// How long a deferred cleanup may take, unless [`Scenario::within`] says otherwise.
const CLEANUP_LIMIT: Duration = Duration::from_secs(10);
/// What the warden allows for a step of the teardown, beyond the step's own limit.
const STEP_LIMIT: Duration = Duration::from_secs(45);

pub(super) struct Cleanup {
    future: BoxFuture<'static, Result>,
    limit: Duration,
    caller: Caller,
}

impl Scenario {
    /// Runs `cleanup` when the test ends, whether it returned, erred or panicked.
    ///
    /// Cleanups run newest first, while every [`Process`](crate::Process) is still up, and each
    /// has 10 seconds. One that fails does not stop the rest, and fails the test. They do not run
    /// after a timeout or a crash.
    #[track_caller]
    pub fn defer(&self, cleanup: impl Future<Output = Result> + Send + 'static) {
        let caller = Location::caller();
        self.ensure_unfinished(caller).unwrap_or_else(|failure| self.fail(failure));
        let limit = scaled(self.limit.unwrap_or(CLEANUP_LIMIT));
        self.state().cleanups.push(Cleanup { future: Box::pin(cleanup), limit, caller });
    }

    /// Ends the test early, and returns its evidence: the same each time.
    ///
    /// Cleanups run, processes stop, leaks are looked for and fixtures are judged. The error is the
    /// first failure, which fails the test even if it is ignored. Nothing can be started afterwards.
    #[track_caller]
    pub fn finish(&self) -> impl Future<Output = Result<Evidence, Error>> + Send + use<> {
        let (scenario, caller) = (self.clone(), Location::caller());
        async move {
            let mut evidence = scenario.conclude().await;
            if scenario.is_traced() {
                let trace = scenario.trace_since(&mut Default::default()).await;
                let trace = trace.map_err(|failure| failure.at(caller))?;
                evidence =
                    evidence.with_full("trace", trace.to_json(scenario.shared.welcome.began));
            }
            let first =
                scenario.state().failures.iter().min_by_key(|failure| failure.time()).cloned();
            first.map_or(Ok(evidence), |failure| Err(failure.at(caller)))
        }
    }

    pub(crate) fn has_cleanups(&self) -> bool {
        !self.state().cleanups.is_empty()
    }

    /// Tells the warden that a step of the teardown, with this limit, is about to begin.
    pub(crate) fn allow(&self, limit: Duration) {
        self.tell(&FromBody::Allow(limit.saturating_add(scaled(STEP_LIMIT))));
    }

    /// Stops watching invariants, which the teardown would break, and runs the cleanups.
    pub(crate) async fn clean_up(&self) {
        let invariants = std::mem::take(&mut self.state().invariants);
        for invariant in invariants {
            let _ = invariant.report().await;
        }
        loop {
            let Some(Cleanup { future, limit, caller }) = self.state().cleanups.pop() else {
                return;
            };
            self.allow(limit);
            let _waiting = self.waiting("a deferred cleanup", caller);
            let failure = match runtime::timeout(limit, runtime::catch(future)).await {
                Some(Ok(Ok(()))) => continue,
                Some(Ok(Err(failure))) => failure.0.context("a deferred cleanup failed"),
                Some(Err(panic)) => {
                    Error::violated(format!("a deferred cleanup panicked: {panic}"))
                }
                None => Error::unproven(format!(
                    "a deferred cleanup did not end within {}",
                    text::duration(limit)
                )),
            };
            self.fail(failure.at(caller));
        }
    }

    /// Goes through the whole end of the test, once.
    pub(crate) async fn conclude(&self) -> Evidence {
        let conclude = || async {
            self.clean_up().await;
            self.state().closed = true;
            let stopped = command::stop_all(self).await;
            let fixtures = self.state().fixtures.clone();
            for fixture in fixtures.iter().rev() {
                self.allow(Duration::ZERO);
                fixture.quiesce().await;
            }
            self.allow(Duration::ZERO);
            self.commands().expect_sweep();
            match self
                .ask(&FromBody::Settle { allow_leaks: self.shared.test.allow_leaks, stopped })
                .await
            {
                Ok(ToBody::Settled { failures }) => {
                    failures.into_iter().for_each(|failure| self.fail(failure))
                }
                Ok(_) => self.fail(Error::fault("the warden answered another question")),
                Err(failure) => self.fail(failure),
            }
            for fixture in &fixtures {
                self.allow(Duration::ZERO);
                let _ = fixture.report().await;
            }
            self.gather()
        };
        self.shared.evidence.get_or_init(conclude).await.clone()
    }

    /// The evidence as it stands. Findings that the test has not taken become its failures.
    fn gather(&self) -> Evidence {
        let (mut stable_fixtures, mut full_fixtures) = (Vec::new(), Vec::new());
        let fixtures = self.state().fixtures.clone();
        for fixture in fixtures {
            let report = fixture.latest();
            fixture.failures(&report).into_iter().for_each(|failure| self.fail(failure));
            let (stable, full) = fixture.entries(&report);
            stable_fixtures.push(stable);
            full_fixtures.push(full);
        }
        let (stable_commands, full_commands) = self.commands().entries(self);
        let mut full = evidence::full_heading(self.is_traced());
        full["scratch"] = text::lossless(self.scratch().root().as_os_str()).into();
        full["commands"] = full_commands;
        full["fixtures"] = full_fixtures.into();
        let records = {
            let state = self.state();
            full["timeline"] = json!(state.timeline);
            full["timeline_dropped"] = state.events_dropped.into();
            Value::Object(state.records.clone())
        };
        full["records"] = records.clone();
        let parts = [
            ("commands", stable_commands),
            ("fixtures", stable_fixtures.into()),
            ("records", records),
        ];
        let placeholders = self.placeholders().clone();
        Evidence::new(parts, full, &placeholders)
    }

    /// Answers a warden whose deadline has passed.
    pub(super) fn say_last_words(&self) {
        let evidence = self.shared.evidence.get().cloned().unwrap_or_else(|| self.gather());
        self.show_scene();
        self.hand_over(evidence.full().clone());
    }

    /// Prints what the fixtures have to show of a failure.
    pub(crate) fn show_scene(&self) {
        let fixtures = self.state().fixtures.clone();
        // With nothing to show, do not wait for a lock that a hung test may hold.
        for scene in fixtures.iter().map(Slot::scene).filter(|scene| !scene.is_empty()) {
            let _ = io::stderr().write_all(scene.as_bytes());
        }
    }

    /// Writes the logs, and gives the warden the rest of what a failed test leaves behind.
    pub(crate) fn hand_over(&self, evidence: Value) {
        let folder = PathBuf::from(self.shared.welcome.artifacts.to_os());
        // If this fails, so will the warden's write to the same folder, which is reported.
        let _ = self.commands().write_logs(&folder.join("logs"));
        let waits = self.state().waits.values().take(20).cloned().collect();
        self.tell(&FromBody::Dossier { evidence, waits });
    }
}
