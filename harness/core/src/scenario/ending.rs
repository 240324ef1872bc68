//! What a scenario has to show at its end: the evidence, and what a failure leaves behind.

use std::io;
use std::path::Path;

use harness_base::evidence::page::Exhibits;
use harness_base::evidence::{self, Evidence, stable};
use harness_base::protocol::{FromBody, Handover};
use harness_base::{Error, Result, text};
use serde_json::Value;

use super::Scenario;

const MAX_SHOWN_FINDINGS: usize = 200;

impl Scenario {
    /// The evidence as it stands. Findings that the test has not taken become its failures.
    /// `commands` gives those in the stable and the full form.
    pub(crate) fn gather(&self, commands: &dyn Fn() -> (Value, Value)) -> Evidence {
        let (mut stable_fixtures, mut full_fixtures) = (Vec::new(), Vec::new());
        let fixtures = self.state().fixtures.clone();
        // What a skipped test never got to, such as using a rule, is no fault.
        let until = self.skipped_at().unwrap_or(u64::MAX);
        for fixture in fixtures {
            let report = fixture.latest();
            if fixture.is_unused() && report.findings.is_empty() {
                continue;
            }
            let failures = fixture.failures(&report).into_iter();
            failures
                .filter(|failure| failure.time() < until)
                .for_each(|failure| self.fail(failure));
            let (stable, full) = fixture.entries(&report);
            stable_fixtures.push(stable);
            full_fixtures.push(full);
        }
        let (stable_commands, full_commands) = commands();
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
                state.records.sorted(|value| {
                    stable::sort_key(&stable::filtered(value.clone()), &placeholders)
                }),
                stable::unordered(stable_fixtures),
            ),
            false => (state.records.all(), stable_fixtures.into()),
        };
        drop(state);
        let records = stable::filtered(records);
        let parts = [("commands", stable_commands), ("fixtures", fixtures), ("records", records)];
        Evidence::new(parts, full, &placeholders, unordered)
    }

    pub(crate) fn has_fixtures_or_records(&self) -> bool {
        self.fixtures().iter().any(|fixture| !fixture.is_unused())
            || !self.state().records.is_empty()
    }

    /// Adds the exact journal of processes to the full form.
    pub(crate) async fn with_trace(&self, evidence: Evidence) -> Result<Evidence, Error> {
        let trace = self.trace_since(&mut Default::default()).await?;
        Ok(evidence.with_full("trace", trace.to_json(self.shared.setup.began)))
    }

    /// The folder for the files of a failure.
    pub(crate) fn failure_folder(&self) -> io::Result<&Path> {
        self.shared.setup.spec.artifacts.claim()
    }

    /// Gives the warden what a failed test leaves behind, with the findings among the `exhibits`.
    pub(crate) fn hand_over(&self, evidence: Value, mut exhibits: Exhibits) {
        let mut omitted = 0;
        for fixture in self.fixtures() {
            exhibits.spans.append(&mut fixture.spans());
            for (reason, failure) in fixture.latest().findings {
                if exhibits.findings.len() < MAX_SHOWN_FINDINGS {
                    exhibits.findings.push((reason.to_string(), failure));
                } else {
                    omitted += 1;
                }
            }
        }
        exhibits.omitted.push(("finding".into(), omitted));
        exhibits.lanes = self.lane_notes();
        let waits = self.state().waits.values().take(20).cloned().collect();
        let (place, timeline) = (self.shared.test.statement(), self.state().events.timeline());
        let handover = Handover { evidence, exhibits, waits, place };
        self.send(&FromBody::Handover(Box::new(handover), timeline));
    }
}
