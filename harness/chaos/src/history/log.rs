//! Keeps a history's records, has them checked at the end, and reports.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness_base::evidence::{Reason, Report, Span, SpanKind};
use harness_base::{BoxFuture, Caller, Error, lock, runtime, scaled, sort};
use harness_core::scenario::{Fixture, Reporter, Scenario};
use serde_json::{Value, json};

use super::aftermath;
use super::item::Item;
use super::record::{AnyOperation, Checker, Flaw, Outcome, Record, shown};
use crate::recovery::{Pulse, Recovery};

const MAX_RECORDS: usize = 500_000;
const MAX_BYTES: usize = 128 << 20;
const BUDGET: u64 = 500_000_000;
/// The budget ends a search. This is for a model that never returns.
const CHECK_LIMIT: Duration = Duration::from_secs(600);
const SHOWN_RECORDS: usize = 16;
const SHOWN_FAULTS: usize = 8;

pub(super) struct Log {
    reporter: Reporter,
    checker: Arc<dyn Checker>,
    number: usize,
    state: Mutex<State>,
    pulse: Arc<Mutex<Pulse>>,
}

#[derive(Default)]
struct State {
    /// Nothing changes them once the log is closed, so the check can share them.
    records: Arc<Vec<Record>>,
    /// Gives each beginning and each end its place.
    counter: u32,
    bytes: usize,
    budget: u64,
    succeeded: usize,
    failed: usize,
    /// Ends are ignored too from then on, since a result may stem from an operation that is not kept.
    is_closed: bool,
    is_full: bool,
    offenders: Vec<usize>,
}

impl State {
    fn open_records(&mut self, more_bytes: usize) -> Option<&mut Vec<Record>> {
        self.bytes += more_bytes;
        if !self.is_closed && (self.bytes > MAX_BYTES || self.records.len() > MAX_RECORDS) {
            (self.is_closed, self.is_full) = (true, true);
        }
        if self.is_closed { None } else { Arc::get_mut(&mut self.records) }
    }
}

fn size(value: &Value) -> usize {
    let elements = value.as_array().map_or(0, |elements| size_of_val(&elements[..]));
    elements + <dyn Item>::size(value)
}

impl Log {
    pub(super) fn new(scenario: &Scenario, checker: Box<dyn Checker>, caller: Caller) -> Self {
        let pulse = Arc::default();
        Recovery::of(scenario).pulses.push(Arc::clone(&pulse));
        Self {
            pulse,
            reporter: Reporter::new(scenario, caller),
            checker: checker.into(),
            number: scenario.next_number("history"),
            state: Mutex::new(State { budget: BUDGET, ..State::default() }),
        }
    }

    pub(super) fn could_hide_loss(&self, times: &[u64]) -> bool {
        let (state, [read, _]) = (lock(&self.state), lock(&self.pulse).tried);
        !state.is_closed
            && times.iter().any(|time| *time < read)
            && self.checker.could_hide_loss(&state.records, times)
    }

    pub(super) fn set_budget(&self, steps: u64) {
        lock(&self.state).budget = steps;
    }

    /// The record's position, if it is kept.
    pub(super) fn begin(
        &self,
        client: String,
        operation: Box<dyn AnyOperation>,
        caller: Caller,
    ) -> Option<usize> {
        let bytes = client.len() + <dyn Item>::size(&*operation);
        let mut state = lock(&self.state);
        let began = state.counter;
        let Some(records) = state.open_records(bytes) else {
            let is_late = !state.is_full;
            self.close_pulse();
            drop(state);
            // A client may outlive the test's function.
            if is_late && !self.reporter.scenario.is_closing() {
                let failure = Error::refused("an operation began after the history's `finish()`");
                self.reporter.add(Reason::Invalid, failure.at(caller));
            }
            return None;
        };
        records.push(Record::new(client, operation, began));
        self.beat(&records[records.len() - 1]);
        state.counter += 1;
        Some(state.records.len() - 1)
    }

    pub(super) fn end(&self, position: usize, outcome: Outcome) {
        let bytes = if let Outcome::Ok(result) = &outcome { size(result) } else { 0 };
        let mut state = lock(&self.state);
        let ended = state.counter;
        let Some(records) = state.open_records(bytes) else { return };
        let record = &mut records[position];
        (record.outcome, record.to) = (outcome, harness_sys::now());
        match record.outcome {
            Outcome::Ok(_) => {
                self.beat(record);
                record.ended = ended;
                state.counter += 1;
                state.succeeded += 1;
            }
            Outcome::Failed => state.failed += 1,
            Outcome::Unknown => {}
        }
    }

    /// For an operation that has just begun or succeeded.
    fn beat(&self, record: &Record) {
        let pulse = &mut *lock(&self.pulse);
        let times = if record.result().is_some() { &mut pulse.succeeded } else { &mut pulse.tried };
        for (time, is_of_sort) in times.iter_mut().zip(self.checker.access(record)) {
            if is_of_sort {
                *time = record.from.max(*time);
            }
        }
    }

    fn close_pulse(&self) -> Pulse {
        let mut pulse = lock(&self.pulse);
        if pulse.closed == 0 {
            pulse.closed = harness_sys::now();
        }
        *pulse
    }

    async fn check(&self) {
        let (records, budget, succeeded, failed, is_full) = {
            let mut state = lock(&self.state);
            state.is_closed = true;
            (state.records.clone(), state.budget, state.succeeded, state.failed, state.is_full)
        };
        let pulse = self.close_pulse();
        if is_full {
            let limits = format!("{MAX_RECORDS} operations or {} MiB", MAX_BYTES >> 20);
            let failure =
                Error::unproven(format!("the history passed {limits}, and lacks the rest"));
            let help = "slow the clients down, or use smaller values; read a set less often";
            self.reporter.add(Reason::JournalFull, failure.note("help", help));
        }
        if succeeded == 0 {
            let unknown = records.len() - failed;
            let help = "see that the clients reach the store, and call `ok` with each result";
            let failure = Error::unproven("no operation of the history succeeded")
                .note("outcomes", format!("{failed} failed, {unknown} unknown"))
                .note("help", self.reporter.help_unless_failed(help));
            return self.reporter.add(Reason::NothingSucceeded, failure);
        }
        self.reporter.scenario.extend_deadline(scaled(CHECK_LIMIT));
        let (checker, shared) = (self.checker.clone(), records.clone());
        let scenario = self.reporter.scenario.clone();
        let check = move || {
            let mut flaws = checker.check(&shared, budget);
            if flaws.is_empty() && !is_full {
                flaws.extend(aftermath::check(&scenario, &*checker, &shared, pulse));
            }
            flaws
        };
        let check = move || runtime::catch_now(check);
        match runtime::fakes().run_blocking(check).await {
            Ok(Ok(flaws)) => flaws.into_iter().for_each(|flaw| self.report(&records, flaw)),
            Ok(Err(panic)) => {
                let failure = Error::unproven(format!("the history's model panicked: {panic}"));
                let help = "`step` must take any operation in any state, since the search tries \
                    orders that never happened";
                self.reporter.add(Reason::Invalid, failure.note("help", help));
            }
            Err(error) => {
                self.reporter.add(Reason::HarnessFault, Error::internal(error.to_string()))
            }
        }
    }

    fn report(&self, records: &[Record], Flaw { reason, mut error, mut shown }: Flaw) {
        let others = shown.split_off(shown.len().min(SHOWN_RECORDS)).len();
        sort::ascending(&mut shown);
        shown.dedup();
        let rows = Vec::from_iter(shown.iter().map(|position| &records[*position]));
        if let Some(first) = rows.first() {
            let mut lines = self.table(&rows);
            if others > 0 {
                lines.push(format!("and {others} more that may matter"));
            }
            let ends = rows.iter().filter(|record| record.result().is_some());
            let end = ends.fold(first.from, |end, record| end.max(record.to));
            error = error.note("history", lines.join("\n")).seen_at(end);
            if reason != Reason::Invalid {
                error = error.note("faults", self.faults(first.from, end));
            }
        }
        lock(&self.state).offenders.extend(shown);
        self.reporter.add(reason, error);
    }

    /// `  1.2003s to   1.2118s`.
    fn period(&self, from: u64, to: u64) -> String {
        let time = |time| format!("{:.4}s", self.reporter.scenario.seconds(time));
        let to = if to == u64::MAX { "the end".into() } else { time(to) };
        format!("{:>8} to {to:>8}", time(from))
    }

    fn table(&self, records: &[&Record]) -> Vec<String> {
        let width = |text: fn(&Record) -> String| {
            records.iter().map(|record| text(record).chars().count()).max().unwrap_or(0)
        };
        let (clients, texts) = (width(Record::client), width(Record::text));
        let line = |record: &&Record| {
            let (client, text, outcome) = (record.client(), record.text(), self.outcome(record));
            let period = self.period(record.from, record.to);
            format!("{period}  {client:clients$}  {text:texts$}  {outcome}")
        };
        records.iter().map(line).collect()
    }

    fn faults(&self, from: u64, to: u64) -> String {
        let (faults, mut lines) = (self.reporter.scenario.faults_between(from, to), Vec::new());
        for fault in faults.iter().take(SHOWN_FAULTS) {
            // A lane of chaos only repeats the kind of its faults.
            let is_drawn = fault.lane.starts_with("chaos") && fault.lane.contains(": ");
            let text = if is_drawn { fault.text.clone() } else { fault.to_string() };
            lines.push(format!("{}  {text}", self.period(fault.from, fault.to)));
        }
        if faults.len() > SHOWN_FAULTS {
            lines.push(format!("and {} more", faults.len() - SHOWN_FAULTS));
        }
        lines.join("\n")
    }

    fn result(&self, record: &Record) -> Option<String> {
        match record.result()? {
            Value::Null if !self.checker.shows_null(record) => None,
            Value::Array(items) if items.len() > 10 => Some(format!("a list of {}", items.len())),
            result => Some(shown(result)),
        }
    }

    fn outcome(&self, record: &Record) -> String {
        match record.outcome {
            Outcome::Unknown => "unknown".into(),
            Outcome::Failed => "failed".into(),
            Outcome::Ok(_) => self.result(record).map_or("ok".into(), |it| format!("ok: {it}")),
        }
    }
}

impl Fixture for Log {
    fn kind(&self) -> &'static str {
        "history"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            self.check().await;
            self.reporter.close();
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let (state, model) = (lock(&self.state), self.checker.name());
        let details = json!({
            "model": model,
            "succeeded": state.succeeded,
            "failed": state.failed,
            "unknown": state.records.len() - state.succeeded - state.failed,
            "offenders": state.offenders,
        });
        self.reporter.findings().report(json!({ "model": model }), details)
    }

    fn spans(&self) -> Vec<Span> {
        let state = lock(&self.state);
        crate::lanes::abridge(state.records.len(), &state.offenders, &|position| {
            let record = &state.records[position];
            let kind = match record.outcome {
                Outcome::Ok(_) => SpanKind::Ok,
                Outcome::Failed => SpanKind::Failed,
                Outcome::Unknown => SpanKind::Unknown,
            };
            let span = Span::new(kind, &record.client(), &record.text()).of_instance(self.number);
            let result = self.result(record).unwrap_or_default();
            span.since(record.from).until(record.to).with_result(&result)
        })
    }
}
