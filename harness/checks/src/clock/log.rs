//! The body's side of the clock: asks the warden for changes, and judges what that has noted.

use std::fs::File;
use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use harness_base::evidence::stable::Steps;
use harness_base::evidence::{Reason, Report};
use harness_base::protocol::FromBody;
use harness_base::protocol::observe::ToObserver;
use harness_base::protocol::observe::clock::{
    Care, Change, ClockState, FirstDelay, Outcome, ToClock,
};
use harness_base::{BoxFuture, Caller, Error, Result, VecMap, lock, runtime, scaled, text};
use harness_core::scenario::{Calendar, Fixture, Reporter, Scenario};
use harness_sys::{self as sys, Channel};
use serde_json::json;

/// How long programs that have yet to read the clock may go on working when it is judged.
const LAST_CHANCE: Duration = Duration::from_secs(5);

/// After so many, the changes that have been seen are forgotten.
const KEPT_CHANGES: usize = 1000;

pub(super) struct ClockLog {
    pub(super) reporter: Reporter,
    /// Held throughout a change.
    pub(super) turn: tokio::sync::Mutex<()>,
    /// It holds the [`ClockState`].
    file: io::Result<File>,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    stable: Steps,
    full: Steps,
    /// How many changes the test has asked for.
    count: usize,
    /// The latest of them and those that are unseen, by their numbers.
    changes: VecMap<usize, (String, Caller)>,
    /// In seconds, by the number of the command.
    skews: VecMap<usize, f64>,
}

fn send(scenario: &Scenario, message: ToClock, file: std::os::fd::OwnedFd) {
    scenario.send_with(&FromBody::Observe(0, ToObserver::Clock(message)), vec![file]);
}

impl ClockLog {
    pub(super) fn begin(scenario: &Scenario, caller: Caller) -> Self {
        let file = tempfile::tempfile_in(scenario.scratch().root()).and_then(|file| {
            send(scenario, ToClock::Begin, file.try_clone()?.into());
            send(scenario, ToClock::Bell, super::delays::listen(scenario)?);
            Ok(file)
        });
        let (turn, record) = Default::default();
        Self { reporter: Reporter::new(scenario, caller), turn, file, record }
    }

    fn state(&self) -> ClockState {
        self.file.as_ref().map(ClockState::read_from).unwrap_or_default()
    }

    pub(super) fn skew_of(&self, command: usize) -> f64 {
        lock(&self.record).skews.get(&command).copied().unwrap_or(0.0)
    }

    /// Returns the change's number.
    pub(super) fn note_step(&self, [stable, full]: [String; 2], caller: Caller) -> usize {
        let (unseen, record) = (self.state().unseen, &mut *lock(&self.record));
        // How often a repeated check runs is not the test's behaviour.
        if self.reporter.scenario.probing().is_none() {
            record.stable.push(stable);
        }
        record.full.push(full.clone());
        record.count += 1;
        if record.changes.len() >= KEPT_CHANGES {
            record.changes.retain(&mut |number, _| unseen.contains(number));
        }
        record.changes.insert(record.count, (full, caller));
        record.count
    }

    /// The test has been told that this change has failed, so nothing need have seen it.
    pub(super) fn excuse(&self, number: usize) {
        lock(&self.record).changes.remove(&number);
    }

    pub(super) async fn ask(&self, change: Change, care: Option<Care>) -> Result<Outcome, Error> {
        let connect = || {
            let (_core, (ours, theirs)) = (runtime::core().enter(), Channel::pair()?);
            io::Result::Ok((sys::readable(ours)?, theirs))
        };
        let (mut reply, theirs) = connect()
            .map_err(|error| Error::internal(format!("cannot reach the clock: {error}")))?;
        send(&self.reporter.scenario, ToClock::Change(change, care), theirs);
        let outcome = runtime::receive(&mut reply).await;
        if let (Change::Skew(command, skew), Some(Outcome::Done)) = (change, &outcome) {
            lock(&self.record).skews.insert(command, skew as f64 / 1e9);
        }
        outcome.ok_or_else(|| Error::unproven("the test's warden is gone"))
    }

    fn judge_ending(&self, state: &ClockState) {
        let add = |reason, failure: Error, help| {
            self.reporter.add(reason, failure.note("help", self.reporter.help_unless_failed(help)));
        };
        if let Some(why) = sys::cannot_observe() {
            let failure = Error::unproven(format!("a clock cannot work here: {why}"));
            return self.reporter.add(Reason::Unsupported, failure);
        } else if let Err(error) = &self.file {
            let failure = Error::internal(format!("cannot make a file for the clock: {error}"));
            return self.reporter.add(Reason::HarnessFault, failure);
        } else if !state.was_used {
            let failure = Error::unproven("no command has run on the clock");
            return add(Reason::NothingObserved, failure, "give a command `.on_clock(&clock)`");
        }
        for name in self.reporter.scenario.forgotten_by_clock() {
            let failure = Error::unproven(format!("`{name}` kept real time while the clock moved"));
            let help = "give its command `.on_clock(&clock)`, or `.off_clock()` if that is meant";
            self.reporter.add(Reason::NotOnClock, failure.note("help", help));
        }
        for why in &state.blind_spots {
            let failure = Error::unproven(format!("the clock has a blind spot: {why}"));
            self.reporter.add(Reason::BlindSpot, failure);
        }
        if !state.blind_spots.is_empty() {
            return;
        } else if !state.was_consulted {
            let failure =
                Error::unproven("no program on the clock read it, or waited with a timeout");
            return add(Reason::NothingObserved, failure, "see that the right command is on it");
        }
        let record = lock(&self.record);
        for number in &state.unseen {
            let Some((words, caller)) = record.changes.get(number) else { continue };
            let (why, help) = match state.premature.contains(number) {
                true => (
                    "none had run on it yet",
                    "start the program first, or use `set` for a starting date",
                ),
                false => (
                    "it moved no deadline, and none read the time afterwards",
                    "change the clock once the program is waiting, or ask it something afterwards",
                ),
            };
            let failure = Error::unproven(format!("no program saw the clock's {words}: {why}"));
            add(Reason::UnseenJump, failure.at(*caller), help);
        }
    }
}

impl Calendar for ClockLog {
    fn now(&self) -> SystemTime {
        let ahead = self.state().wall;
        let (now, offset) = (SystemTime::now(), Duration::from_nanos(ahead.unsigned_abs()));
        if ahead < 0 { now - offset } else { now + offset }
    }

    fn skew(&self, command: usize) -> f64 {
        self.skew_of(command)
    }

    fn passed(&self) -> Duration {
        Duration::from_nanos(self.state().steady as u64)
    }

    fn file_date(&self, modified: SystemTime, is_chosen: bool) -> SystemTime {
        let ask = || {
            let time = modified.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok()?;
            let ((mut reply, theirs), scenario) = (Channel::pair().ok()?, &self.reporter.scenario);
            send(scenario, ToClock::FileTime(time, is_chosen), theirs);
            let date: i64 = reply.receive(Some(Instant::now() + scenario.wait_limit()))?;
            Some(UNIX_EPOCH + Duration::from_nanos(date.max(0) as u64))
        };
        ask().unwrap_or(modified)
    }

    fn stop_at(&self, due: Option<Instant>) {
        let Ok(file) = &self.file else { return };
        // In this order, the moment between the two reads makes it later, and not earlier.
        let ahead = due.map(|due| due.saturating_duration_since(Instant::now()).as_nanos());
        let end = ahead.map(|ahead| ahead + u128::from(sys::now()));
        FirstDelay::write_to(file, end.map(|end| end.try_into().unwrap_or(i64::MAX)));
    }
}

impl Fixture for ClockLog {
    fn kind(&self) -> &'static str {
        "clock"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            let scenario = &self.reporter.scenario;
            scenario.warden_is_done().await;
            let state = self.state();
            let lacks_proof = !state.was_consulted || !state.unseen.is_empty();
            if lacks_proof && !scenario.has_failed() {
                let body = std::process::id() as sys::Pid;
                let care = Care { number: 0, limit: scaled(LAST_CHANCE), body };
                let _ = self.ask(Change::Pass { time: 0, step: 0 }, Some(care)).await;
            }
            self.judge_ending(&self.state());
            self.reporter.close();
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let (record, mut stable, mut full) = (lock(&self.record), json!({}), json!({}));
        record.stable.write_to(&mut stable);
        record.full.write_to(&mut full);
        self.reporter.findings().report(stable, full)
    }

    fn diagnostics(&self) -> String {
        let (state, mut lines) = (self.state(), String::new());
        if (state.wall, state.steady) != (0, 0) {
            let (date, passed) = (text::date(self.now()), text::duration(self.passed()));
            lines += &format!("[clock] it is {date}, and jumps have added {passed}\n");
            lines.extend(state.real_waits.iter().map(|what| format!("[clock] {what}\n")));
        }
        if !self.reporter.is_closed() {
            let forgotten = self.reporter.scenario.forgotten_by_clock();
            lines.extend(forgotten.iter().map(|name| format!("[clock] `{name}` is not on it\n")));
            lines.extend(state.blind_spots.iter().map(|why| format!("[clock] {why}\n")));
        }
        lines
    }
}
