//! The one trait through which fixtures join a scenario.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use harness_base::evidence::{Findings, Reason, Report, Span};
use harness_base::{BoxFuture, Caller, Error, runtime, sort};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Phase, Scenario};

/// Something that watches or serves the subject, and gives a verdict at the end.
///
/// Each of its futures must end in bounded time, and runs on whichever executor asks.
pub trait Fixture: Send + Sync + 'static {
    /// Its `"kind"` in the evidence, such as `"stub"`.
    fn kind(&self) -> &'static str;

    /// Ends the fixture's own processes. It runs after every `Process` has stopped and before the
    /// leak check, newest fixture first, and also when the test has taken the report.
    fn quiesce(&self) -> BoxFuture<'_> {
        Box::pin(async {})
    }

    /// The final report. It is asked for once: by the fixture's own `finish()`, or when no writer
    /// is left. Its two forms must be JSON objects, which get `kind`, `verdict` and `reasons` added.
    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async { self.so_far() })
    }

    /// What is known right now, for a test that has timed out: the findings that are already
    /// certain, and the details. It must not block.
    fn so_far(&self) -> Report;

    /// Whether the evidence leaves it out. That is for one which the test has not asked for, and
    /// which has nothing to report.
    fn is_unused(&self) -> bool {
        false
    }

    /// Lines to print if the test fails or times out. It must not block.
    fn diagnostics(&self) -> String {
        String::new()
    }

    /// What it adds to the page of a failure, such as clients' operations. It must not block.
    fn spans(&self) -> Vec<Span> {
        Vec::new()
    }
}

/// A fixture's place in the scenario.
#[derive(Clone)]
pub struct Slot(Arc<SlotState>);

struct SlotState {
    fixture: Arc<dyn Fixture>,
    caller: Caller,
    report: OnceCell<Report>,
    /// The test has taken the report, and it has read its verdict.
    is_taken: AtomicBool,
    read: Arc<AtomicBool>,
}

impl Scenario {
    /// Keeps `fixture` until the end of the test, and has it judged then.
    pub fn adopt(&self, fixture: Arc<dyn Fixture>, caller: Caller) -> Slot {
        self.ensure_unfinished(caller).unwrap_or_else(|failure| self.fail(failure));
        let slot = Slot::new(fixture, caller);
        self.state().fixtures.push(slot.clone());
        slot
    }

    /// Has a fixture judged when the test's function ends, since what the teardown does must not count.
    pub fn judge_before_teardown(&self, slot: Slot) {
        self.state().early_checks.push(slot);
    }

    /// The same for a check that is over. After [`Self::finish`] it is too late for the evidence,
    /// but still counts, through [`Self::judge_late_checks`].
    pub fn adopt_check(&self, check: Arc<dyn Fixture>, caller: Caller) -> Slot {
        let (slot, mut state) = (Slot::new(check, caller), self.state());
        match state.phase {
            Phase::Closed => state.late_checks.push(slot.clone()),
            _ => state.fixtures.push(slot.clone()),
        }
        slot
    }

    /// Judges what the teardown would disturb, such as invariants.
    pub(crate) async fn judge_early_checks(&self) {
        let checks = self.state().early_checks.clone();
        for check in checks {
            check.report().await;
        }
    }

    /// Oldest first.
    pub(crate) fn fixtures(&self) -> Vec<Slot> {
        self.state().fixtures.clone()
    }

    /// Whether a fixture has a finding by now that will fail the test.
    pub fn has_findings(&self) -> bool {
        self.fixtures().iter().any(|fixture| !fixture.failures(&fixture.latest()).is_empty())
    }

    /// Fails the test for the findings of each late check that it has not read.
    pub fn judge_late_checks(&self) {
        let checks = std::mem::take(&mut self.state().late_checks);
        let failures = checks.iter().flat_map(|check| check.failures(&check.latest()));
        failures.for_each(|failure| self.fail(failure));
    }
}

impl Slot {
    fn new(fixture: Arc<dyn Fixture>, caller: Caller) -> Self {
        let (report, is_taken, read) = Default::default();
        Self(Arc::new(SlotState { fixture, caller, report, is_taken, read }))
    }

    /// Hands the report to the test, which judges it if it reads it. It is the same each time.
    pub async fn finish(self) -> Report {
        self.0.is_taken.store(true, SeqCst);
        self.report().await.for_test(&self.0.read)
    }

    pub(crate) async fn quiesce(&self) {
        self.0.fixture.quiesce().await;
    }

    pub(super) fn is_unused(&self) -> bool {
        self.0.fixture.is_unused()
    }

    pub(crate) fn diagnostics(&self) -> String {
        self.0.fixture.diagnostics()
    }

    pub(super) fn spans(&self) -> Vec<Span> {
        self.0.fixture.spans()
    }

    pub(crate) async fn report(&self) -> &Report {
        let judge = || async {
            runtime::catch(self.0.fixture.judge()).await.unwrap_or_else(|panic| {
                let mut findings = Findings::default();
                findings.add(
                    Reason::HarnessFault,
                    Error::internal(format!("judging panicked: {panic}")),
                );
                findings.report(json!({}), json!({}))
            })
        };
        self.0.report.get_or_init(judge).await
    }

    /// The final report if there is one, and otherwise what is known so far.
    pub(super) fn latest(&self) -> Report {
        self.0.report.get().cloned().unwrap_or_else(|| self.0.fixture.so_far())
    }

    /// The findings that fail the test: none, if the test has read the report.
    pub(super) fn failures(&self, report: &Report) -> Vec<Error> {
        let errors = report.findings.errors().filter(|_| !self.0.read.load(SeqCst));
        let help = match self.0.is_taken.load(SeqCst) {
            true => "to expect that, check the report's `verdict()` or `reasons()`",
            false => "",
        };
        errors.map(|error| error.clone().note("help", help).at(self.0.caller)).collect()
    }

    /// The fixture's entries in the stable and the full evidence.
    pub(super) fn entries(&self, report: &Report) -> (Value, Value) {
        let mut reasons = report.reasons();
        sort::ascending(&mut reasons);
        let entry = |fields: &Value| {
            let mut entry = fields.clone();
            entry["kind"] = self.0.fixture.kind().into();
            entry["verdict"] = json!(report.verdict());
            if !reasons.is_empty() {
                entry["reasons"] = json!(reasons);
            }
            entry
        };
        let mut full = entry(report.details());
        full["findings"] =
            report.findings.errors().map(|error| Value::from(error.to_string())).collect();
        (entry(&report.stable), full)
    }
}
