//! Plays a schedule beside the workload, and watches the nodes meanwhile.
//!
//! A fault begins only once all those are over that the schedule ends before it. So a slow restart
//! puts off the rest, and the limit of nodes down holds. Nothing puts off the end of a fault, so a node
//! that cannot be ready under the others is soon free of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use harness_base::evidence::{Reason, Report};
use harness_base::{BoxFuture, Error, OnDrop, Result, SLOW, lock, runtime, text};
use harness_core::scenario::{Fixture, Probe};
use harness_core::schedule;
use harness_sys as sys;

use super::act::carry_out;
use super::draw::draw;
use super::fault::Fault;
use super::options::{Options, Rules, refusal};
use super::proof;
use super::record::{Entry, Phase, Progress, Record};

const NANOS_PER_MILLI: u64 = 1_000_000;
/// How often all nodes are taken down again for the sake of a history, and for how many milliseconds.
const MAX_REPEATS: usize = 30;
const REPEAT_LASTS: u64 = 10;

fn millis(time: Duration) -> u64 {
    time.as_millis().min(u32::MAX.into()) as u64
}

/// The faults for that time, as they are drawn or replayed.
pub(super) fn plan(
    record: &Record,
    options: &Options,
    time: Duration,
) -> Result<Vec<Fault>, Error> {
    let rules = Rules { options, nodes: &record.nodes };
    rules.check()?;
    match &options.replay {
        Some(lines) => rules.read(lines, millis(time)),
        None => draw(rules, record.rng.clone(), millis(time)),
    }
}

/// Starts the schedule, which is abandoned when the result is dropped.
pub(super) fn begin(record: &Arc<Record>, time: Duration) -> Result<OnDrop, Error> {
    let is_new = |progress: &mut Progress| {
        let is_new = progress.phase == Phase::New && !record.reporter.is_closed();
        progress.phase = progress.phase.max(if is_new { Phase::Running } else { Phase::New });
        is_new
    };
    if !record.progress.update(is_new) {
        let refusal = refusal("it has been run or judged already", "make another with `s.chaos`");
        record.reporter.add(Reason::Invalid, refusal.clone().at(record.reporter.caller));
        return Err(refusal.at(record.reporter.caller));
    }
    let owner = record.clone();
    let done = OnDrop::new(move || owner.progress.update(|it| it.phase = Phase::Done));
    if let Err(refusal) = prepare(record, time) {
        record.fail(Reason::Invalid, refusal.clone());
        return Err(refusal.at(record.reporter.caller));
    }
    let owner = record.clone();
    // There, since a user's fault and a check of readiness are the test's own code.
    runtime::fakes().spawn(async move {
        let _done = done;
        runtime::race(
            play(&owner, millis(time)),
            runtime::race(watch_nodes(&owner), proof::watch(&owner)),
        )
        .await;
    });
    let owner = record.clone();
    Ok(OnDrop::new(move || match std::thread::panicking() {
        true => owner.abandon("a panic stopped the schedule", ""),
        false => owner.abandon("`during` was dropped", "await it to its end"),
    }))
}

fn prepare(record: &Record, time: Duration) -> Result<(), Error> {
    let (scenario, options) = (record.scenario(), lock(&record.options).clone());
    if time >= scenario.timeout() {
        let (time, timeout) = (text::duration(time), text::duration(scenario.timeout()));
        let why = format!("it is to last {time}, and the test's timeout is {timeout}");
        return Err(refusal(&why, "raise that, as in `#[harness::e2e(timeout = \"10m\")]`"));
    }
    let mut faults = plan(record, &options, time)?;
    if let Some(node) = record.nodes.0.iter().find(|node| !node.process.is_running()) {
        return Err(refusal(&format!("`{}` is not running", node.name), ""));
    }
    let lines = Vec::from_iter(faults.iter().map(|fault| fault.line(&record.nodes)));
    let kept = schedule::announce(scenario, record.reporter.caller, &lines);
    if let Some(kept) = &kept {
        faults = Rules { options: &options, nodes: &record.nodes }.read(kept, millis(time))?;
    }
    let mut progress = record.progress.lock();
    for fault in faults {
        let line = fault.line(&record.nodes);
        progress.entries.push(Entry::new(fault, line));
    }
    progress.owed = if options.replay.is_some() { Vec::new() } else { options.kinds };
    if progress.noted.is_none() {
        progress.unused = record.nodes.all();
    }
    (progress.is_shrunk, progress.began) = (kept.is_some(), sys::now());
    Ok(())
}

/// Takes the outcome of the workload, if it has ended by itself, and waits until all is healed.
pub(super) async fn end(record: &Record, outcome: Option<Result>) -> Result<(), Error> {
    match outcome {
        Some(Err(failure)) => {
            // The end of a node is the likelier cause.
            check_nodes(record);
            let failure = record.progress.lock().explain(failure.0, None);
            record.fail(Reason::DriverFailed, failure);
        }
        Some(Ok(())) if is_early(&record.progress.lock()) => {
            let help = "have it loop for ever, or until `is_over()`; `during` ends it";
            record.abandon("the workload ended", help);
        }
        _ => {}
    }
    record.progress.update(Progress::stop);
    let _waiting = record.scenario().waiting("the chaos to be healed", record.reporter.caller);
    record.until(Phase::Done).await;
    record.progress.lock().failure.clone().map_or(Ok(()), Err)
}

/// Whether the last fault is not due yet. A workload that keeps its own time cannot know of slow restarts.
fn is_early(progress: &Progress) -> bool {
    let is_ahead = |last: &Entry| sys::now() < progress.began + last.fault.at * NANOS_PER_MILLI;
    !progress.is_shrunk && progress.entries.last().is_some_and(is_ahead)
}

async fn play(record: &Arc<Record>, time: u64) {
    let is_complete = runtime::ends_first(begin_faults(record, time), record.until(Phase::Healing));
    if is_complete.await {
        proof::linger(record).await;
        repeat_blackout(record).await;
    }
    record.progress.update(|progress| progress.phase = Phase::Healing);
    let is_healed = |progress: &mut Progress| !progress.entries.iter().any(Entry::is_under_way);
    record.progress.until(|progress| is_healed(progress).then_some(())).await;
    check_nodes(record);
    // So that an answer after `during` can be told from an earlier one.
    proof::look(record, false).await;
    proof::tell_histories(record);
}

async fn begin_faults(record: &Arc<Record>, time: u64) {
    let (mut origin, faults) = {
        let progress = record.progress.lock();
        (progress.began, Vec::from_iter(progress.entries.iter().map(|it| it.fault.clone())))
    };
    let longest = faults.iter().map(|fault| fault.lasts).max().unwrap_or(0);
    let patience = Duration::from_millis(longest);
    for (index, fault) in faults.iter().enumerate() {
        reach(record, &mut origin, index, fault.at).await;
        if !begin_fault(record, index, patience) {
            return;
        }
    }
    reach(record, &mut origin, faults.len(), time).await;
}

/// False if the schedule has stopped.
fn begin_fault(record: &Arc<Record>, index: usize, patience: Duration) -> bool {
    let begin = |progress: &mut Progress| {
        let is_running = progress.phase == Phase::Running;
        progress.entries[index].times.extend(is_running.then(sys::now));
        is_running
    };
    // Or a fault that ends the node would hide that it has ended by itself.
    check_nodes(record);
    if !record.progress.update(begin) {
        return false;
    }
    let (record, owner) = (record.clone(), record.clone());
    let over = OnDrop::new(move || {
        owner.progress.update(|it| it.entries[index].times.resize(4, sys::now()));
    });
    runtime::spawn(async move {
        let _over = over;
        // As a repeated check, it adds no steps to the stable evidence, which then holds for every seed.
        Probe::new(record.scenario()).round(|| carry_out(&record, index, patience)).await;
    });
    true
}

/// Takes all nodes down again, until a read has shown what survives that.
async fn repeat_blackout(record: &Arc<Record>) {
    let began = Instant::now();
    for _ in 0..MAX_REPEATS {
        let has_time = began.elapsed() < record.scenario().wait_limit();
        let Some(like) = proof::unproven_blackout(record).filter(|_| has_time) else { return };
        let fault = Fault { lasts: REPEAT_LASTS, nodes: record.nodes.all(), ..like };
        // A replay makes it by itself, so its line is only a comment.
        let line = format!("# again: {}", fault.what(&record.nodes));
        let index = record.progress.update(|progress| {
            progress.entries.push(Entry::new(fault, line));
            progress.entries.len() - 1
        });
        if !begin_fault(record, index, Duration::ZERO) {
            return;
        }
        record.progress.until(|progress| progress.entries[index].over()).await;
        proof::linger(record).await;
    }
}

/// Waits until it is `time` in the schedule, after its first `count` faults. `origin` is when its
/// time began, and is moved by as much as one of them has been late.
async fn reach(record: &Record, origin: &mut u64, count: usize, time: u64) {
    let latest_origin = |progress: &mut Progress| {
        let mut due = progress.entries[..count].iter().filter(|entry| entry.fault.end() <= time);
        due.try_fold(*origin, |origin, entry| {
            Some(origin.max(entry.over()?.saturating_sub(entry.fault.end() * NANOS_PER_MILLI)))
        })
    };
    *origin = record.progress.until(latest_origin).await;
    let rest = (*origin + time * NANOS_PER_MILLI).saturating_sub(sys::now());
    runtime::sleep(Duration::from_nanos(rest)).await;
}

/// It never ends.
async fn watch_nodes(record: &Record) {
    loop {
        runtime::sleep(SLOW).await;
        check_nodes(record);
    }
}

/// Fails if a node has ended that no fault has in hand.
fn check_nodes(record: &Record) {
    let failure = {
        let progress = record.progress.lock();
        let held = progress.held();
        let mut free = record.nodes.0.iter().enumerate().filter(|(node, _)| !held.contains(node));
        if progress.failure.is_some() {
            return;
        }
        let Some(ending) = free.find_map(|(_, node)| node.process.ending()) else { return };
        progress.explain(ending.context("a node ended by itself"), None)
    };
    record.fail(Reason::Crashed, failure);
}

/// The chaos as a fixture of the test.
pub(super) struct Judge(pub(super) Arc<Record>);

impl Fixture for Judge {
    fn kind(&self) -> &'static str {
        "chaos"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            let record = &self.0;
            if record.progress.lock().phase == Phase::New {
                let help =
                    record.reporter.help_unless_failed("add `.during(time, workload).await?`");
                let failure = Error::unproven("the chaos never ran").note("help", help);
                record.reporter.add(Reason::NeverRun, failure);
            } else {
                record.abandon("the chaos was judged", "wait for `during` to return");
                // An undo, and a restart's conditions, have a limit each.
                record.scenario().extend_deadline(record.scenario().wait_limit());
                record.until(Phase::Done).await;
                proof::look(record, true).await;
                proof::judge(record);
            }
            record.reporter.close();
            record.so_far()
        })
    }

    fn so_far(&self) -> Report {
        self.0.so_far()
    }

    fn diagnostics(&self) -> String {
        self.0.diagnostics()
    }
}
