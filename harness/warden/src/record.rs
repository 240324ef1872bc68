//! What the body sends its warden as the test runs, kept so that a report survives the body's death.

use std::fs::File;
use std::io;

use harness_base::evidence::page::{self, Page};
use harness_base::evidence::{self, EventKind, EventLog, SpanLog};
use harness_base::protocol::trace::Trace;
use harness_base::protocol::{DeferredCommand, EndingKey, Handover, Outcome, TestSpec};
use harness_base::{Error, Scratch, VecMap, Verdict, secret, sort};
use harness_sys::OsText;
use serde_json::{Value, json};

const MAX_FAILURES: usize = 50;
const MAX_PANICS: usize = 20;
/// How many endings are kept that the test has seen for itself, and may have expected.
const MAX_TAKEN: usize = 3;
/// How many events a report can draw on.
const RECENT_EVENTS: usize = 40;

#[derive(Default)]
pub(super) struct TestRecord {
    pub(super) outcome: Outcome,
    pub(super) events: EventLog,
    pub(super) spans: SpanLog,
    /// The body has reached the test, and its end.
    pub(super) entered: bool,
    pub(super) done: bool,
    /// How many processes the body's own teardown has ended.
    pub(super) stopped: usize,
    pub(super) deferred: Vec<DeferredCommand>,
    pub(super) handover: Option<Box<Handover>>,
    pub(super) spare_logs: Option<File>,
    pub(super) endings: VecMap<EndingKey, Error>,
    taken: Vec<Error>,
}

impl TestRecord {
    pub(super) fn fail(&mut self, failure: Error) {
        if self.outcome.failures.len() < MAX_FAILURES {
            self.outcome.failures.push(failure);
        }
    }

    pub(super) fn add_panic(&mut self, panic: String) {
        if self.outcome.panics.len() < MAX_PANICS {
            self.outcome.panics.push(panic);
        }
    }

    /// Shrinking takes a schedule that is past the limit for an empty one.
    #[cfg(feature = "chaos")]
    pub(super) fn add_schedule(&mut self, schedule: harness_base::protocol::Schedule) {
        const MAX_SCHEDULES: usize = 1000;
        if self.outcome.schedules.len() < MAX_SCHEDULES {
            self.outcome.schedules.push(schedule);
        }
    }

    pub(super) fn take_ending(&mut self, key: EndingKey, was_success: bool) {
        let ending = self.endings.remove(&key).filter(|_| !was_success);
        let seen = "by the test, which may have expected it";
        self.taken.extend(ending.map(|it| it.note("seen", seen).into_aside()));
        self.taken.drain(..self.taken.len().saturating_sub(MAX_TAKEN));
    }

    /// Puts the failures in order, and adds what explains them. The test began at `began`.
    pub(super) fn sum_up(&mut self, began: u64) {
        let outcome = &mut self.outcome;
        sort::by_key(&mut outcome.failures, &Error::time);
        let Some(first) = outcome.failures.first() else { return };
        outcome.endings = self.endings.values().cloned().collect();
        sort::by_key(&mut outcome.endings, &Error::time);
        outcome.endings.extend(self.taken.iter().cloned());
        // A teardown that follows the first failure says nothing of its cause.
        let mut events = self.events.timeline().events;
        let teardown = events
            .iter()
            .position(|it| it.logged >= first.time() && it.kind == EventKind::Teardown);
        events.truncate(teardown.unwrap_or(usize::MAX));
        outcome.timeline = events.split_off(events.len().saturating_sub(RECENT_EVENTS));
        outcome.began = began;
    }

    /// Writes the evidence, a copy of the test's files and the page, and returns their folder.
    pub(super) fn write_files(
        &mut self,
        spec: &TestSpec,
        scratch: &Scratch,
        began: u64,
        trace: Option<&Trace>,
    ) -> io::Result<OsText> {
        let (body, exhibits) = self.handover.take().map(|it| (it.evidence, it.exhibits)).unzip();
        let mut evidence = self.document(body, &spec.test, trace.map(|trace| (trace, began)));
        let has_logs = exhibits.is_some();
        let (timeline, exhibits) = (&self.events.timeline(), &mut exhibits.unwrap_or_default());
        timeline.write_to(&mut evidence, began);
        secret::hide_in(&mut evidence);
        let folder = spec.artifacts.write(&evidence, scratch)?;
        if !has_logs && let Some(spare) = &self.spare_logs {
            exhibits.logs = page::restore(spare, &folder.join("logs"));
        }
        let [mut causes, mut failures, asides] = self.outcome.causes(MAX_FAILURES);
        causes.append(&mut failures);
        let last_lines = self.outcome.last_lines.iter().map(|(_, lines)| &**lines).collect();
        let (test, spans, evidence) = (&spec.test, &self.spans, &evidence);
        Page { test, began, causes, asides, last_lines, timeline, spans, exhibits, evidence }
            .write(folder)?;
        Ok(folder.into())
    }

    /// The `body`'s evidence, if it lived to send any, with what only the warden knows.
    fn document(&self, body: Option<Value>, test: &str, trace: Option<(&Trace, u64)>) -> Value {
        let outcome = &self.outcome;
        let mut document = body.unwrap_or_else(|| evidence::full_heading(trace.is_some()));
        document["test"] = test.into();
        document["verdict"] = json!(outcome.failures.first().map_or(Verdict::Held, Error::verdict));
        document["failures"] =
            outcome.failures.iter().map(|failure| Value::from(failure.to_string())).collect();
        document["panics"] = json!(outcome.panics);
        document["cleanup"] = json!(outcome.cleanup);
        document["endings"] =
            outcome.endings.iter().map(|it| Value::from(it.to_string())).collect();
        if let Some((trace, began)) = trace {
            document["trace"] = trace.to_json(began);
        }
        document
    }
}
