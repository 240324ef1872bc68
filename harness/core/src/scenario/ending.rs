//! The end of a test: cleanups, stops, the leak check, verdicts, evidence. In that order, so that
//! no fixture is judged while anything could still write.

use std::time::Duration;

use serde_json::Value;

use super::Scenario;
use crate::base::{At, Error, OnDrop, Result, caller, echo, runtime, scaled, text};
use crate::evidence::page::Exhibits;
use crate::evidence::{self, Evidence, stable};
use crate::protocol::{FromBody, Handover, ToBody};

/// What the warden allows for a step of the teardown, beyond the step's own limit.
const STEP_LIMIT: Duration = Duration::from_secs(45);
const MAX_SHOWN_FINDINGS: usize = 200;

impl Scenario {
    #[track_caller]
    pub fn finish(&self) -> impl Future<Output = Result<Evidence, Error>> + Send + use<> {
        let (scenario, caller) = (self.clone(), caller());
        async move {
            let teardown = scenario.begin_teardown();
            scenario.clean_up().await;
            // In a task, so that no step is cut short if the test drops this future.
            let concluding = scenario.clone();
            let concluded = runtime::core().run(async move {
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

    /// Until the result is dropped, each step of the teardown has its own limit, in place of the test's.
    pub fn begin_teardown(&self) -> OnDrop {
        if self.has_failed() {
            self.quote_programs();
        }
        self.pause_deadline()
    }

    /// Until the result is dropped, the test's deadline stands still, and [`Self::extend_deadline`] applies.
    pub fn pause_deadline(&self) -> OnDrop {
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
    pub fn extend_deadline(&self, limit: Duration) {
        let state = self.state();
        if state.teardowns > 0 {
            self.send(&FromBody::ExtendDeadline(limit.saturating_add(scaled(STEP_LIMIT))));
        }
    }

    /// Goes through the whole end of the test, once.
    pub async fn conclude(&self) -> Evidence {
        let conclude = || async {
            self.clean_up().await;
            self.state().closed = true;
            self.stop_processes().await;
            let stopped = self.state().stopped;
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
    pub fn print_diagnostics(&self) {
        echo::write(&self.shared.commands.screens(self));
        let fixtures = self.state().fixtures.clone();
        fixtures.iter().for_each(|fixture| echo::write(&fixture.diagnostics()));
    }

    /// Writes the logs, and gives the warden the rest of what a failed test leaves behind.
    pub fn hand_over(&self, evidence: Value) {
        let fixtures = self.state().fixtures.clone();
        let findings = fixtures.iter().flat_map(|fixture| fixture.latest().findings);
        let findings =
            findings.take(MAX_SHOWN_FINDINGS).map(|(code, it)| (code.to_string(), it)).collect();
        let mut exhibits = Exhibits { findings, ..Exhibits::default() };
        // If this fails, so will the warden's write to the same folder, which is reported.
        let folder = self.shared.setup.spec.artifacts.claim();
        let _ = folder.and_then(|folder| {
            self.shared.commands.exhibit(self, &folder.join("logs"), &mut exhibits)
        });
        let waits = self.state().waits.values().take(20).cloned().collect();
        self.quote_programs();
        let (place, timeline) = (self.shared.test.statement(), self.state().events.timeline());
        let handover = Handover { evidence, exhibits, waits, place };
        self.send(&FromBody::Handover(Box::new(handover), timeline));
    }
}
