//! Makes one fault, keeps it in force for its time, and undoes it.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use harness_base::evidence::{Event, Reason, Span, SpanKind, Topic};
use harness_base::{BoxFuture, Caller, Error, ErrorKind, Result, lock, runtime};
use harness_checks::clock::clock_of;
use harness_checks::outage::Fired;
use harness_network::{Disturbance, Harm};
use harness_sys as sys;

use super::fault::{Action, Fault, Kind};
use super::nodes::Node;
use super::record::{Phase, Record};

type Step<'a> = BoxFuture<'a, Result<(), Error>>;

struct Act<'a> {
    record: &'a Record,
    index: usize,
    fault: Fault,
    line: String,
    fired: Fired,
    /// How much longer than usual a node may take to be ready, since other faults can keep it from that.
    patience: Duration,
}

/// For an entry that has just been marked as begun. It leaves the last mark to its caller.
pub(super) async fn carry_out(record: &Record, index: usize, patience: Duration) {
    let act = {
        let entry = &record.progress.lock().entries[index];
        let (fault, line, fired) = (entry.fault.clone(), entry.line.clone(), entry.fired.clone());
        Act { record, index, fault, line, fired, patience }
    };
    let (scenario, kind, what) =
        (record.scenario(), act.fault.kind(), act.fault.what(&record.nodes));
    let key = format!("{}/{index}", record.name);
    let lane = format!("{}: {}", record.name, kind.name());
    scenario.note_action();
    scenario.log(Event::new(&record.name, &what).about(Topic::Fault));
    scenario.begin_span(&key, Span::new(span_kind(&kind), &lane, &what));

    let made = act.check(act.make().await, false);
    if made && !kind.is_of_network() {
        act.fired.set();
    }
    act.mark();
    if made {
        let lasts = Duration::from_millis(act.fault.lasts);
        runtime::timeout(lasts, record.until(Phase::Healing)).await;
    }
    act.mark();
    // A fault that failed may have been made for some of its nodes.
    let undone = act.undo().await;
    if made && act.check(undone, true) && act.fault.lasts > 0 {
        scenario.log(Event::new(&record.name, &format!("end of {what}")));
    }
    scenario.end_span(&key);
}

/// Processes and disks draw their own faults.
fn span_kind(kind: &Kind) -> SpanKind {
    match kind {
        Kind::Partitions => SpanKind::Partition,
        Kind::Pauses | Kind::Kills | Kind::PowerCuts | Kind::PartialPowerCuts => SpanKind::Outline,
        _ => SpanKind::Fault,
    }
}

impl Act<'_> {
    fn mark(&self) {
        self.record.progress.update(|progress| progress.entries[self.index].times.push(sys::now()));
    }

    /// Whether it went well. If not, that is reported.
    fn check(&self, outcome: Result<(), Error>, is_undo: bool) -> bool {
        let Err(mut failure) = outcome else { return true };
        let (kind, verb) = (self.fault.kind(), if is_undo { "undo" } else { "make" });
        // Asking for the kind also says that the error has not been dropped unread.
        let has_exited = failure.kind() == ErrorKind::Exited;
        let (mut reason, mut context) = (Reason::FaultFailed, format!("cannot {verb} a fault"));
        if !matches!(kind, Kind::Own(_)) {
            failure = failure.blame(self.caller());
            if is_undo && kind.ends_nodes() {
                (reason, context) = (Reason::RestartFailed, "a node did not come back".into());
            } else if has_exited {
                (reason, context) = (Reason::Crashed, "a node ended by itself".into());
            }
        }
        let failure = failure.context(&context).note("fault", &self.line);
        let failure = self.record.progress.lock().explain(failure, Some(self.index));
        self.record.fail(reason, failure);
        false
    }

    fn caller(&self) -> Caller {
        self.record.reporter.caller
    }

    async fn make(&self) -> Result<(), Error> {
        let nodes = &self.record.nodes;
        match &self.fault.action {
            Action::Pause => self.for_each(&|node| node.process.pause_for(self.caller())).await,
            Action::Kill => self.for_each(&|node| node.process.kill_for(self.caller())).await,
            Action::PowerCut | Action::PartialPowerCut => {
                let mut cuts: Vec<Step<'_>> = Vec::new();
                for disk in nodes.disks(&self.fault.nodes) {
                    let mut cut = disk.power_cut();
                    if let Action::PartialPowerCut = self.fault.action {
                        cut = cut.keep_some_for(&self.line);
                    }
                    cuts.push(Box::pin(async { cut.await.map(drop) }));
                }
                all(cuts).await
            }
            Action::Jump(time) => match clock_of(&nodes.0[0].process) {
                Some(clock) => clock.jolt(Duration::from_millis(*time)).await,
                None => Err(has_left_clock(&nodes.0[0])),
            },
            Action::Skew(time) => self.for_each(&|node| add_skew(node, *time)).await,
            Action::Own(name) => self.for_each(&|node| self.call(name, node, true)).await,
            _ => self.disturbance().begin().await,
        }
    }

    async fn undo(&self) -> Result<(), Error> {
        match &self.fault.action {
            Action::Pause => self.for_each(&|node| Box::pin(node.process.resume())).await,
            Action::Kill | Action::PowerCut | Action::PartialPowerCut => {
                self.for_each(&|node| node.process.revive(self.patience, self.caller())).await
            }
            Action::Jump(_) => Ok(()),
            Action::Skew(time) => self.for_each(&|node| add_skew(node, -*time)).await,
            Action::Own(name) => self.for_each(&|node| self.call(name, node, false)).await,
            _ => {
                let disturbance = self.disturbance();
                for bypass in disturbance.bypasses() {
                    self.record.reporter.add(Reason::Bypassed, bypass);
                }
                disturbance.end().await
            }
        }
    }

    /// Runs the start or the undo of a user's fault.
    fn call<'a>(&'a self, name: &str, node: &'a Node, is_start: bool) -> Step<'a> {
        let own = lock(&self.record.options).own(name).cloned().expect("the schedule was checked");
        let (hook, part) = if is_start { (own.start, "start") } else { (own.undo, "undo") };
        let what = format!("the {part} of `{name}` on `{}`", node.name);
        Box::pin(async move {
            let code = async { hook(node.process.clone()).await };
            let code = runtime::run_user_code(|| what.clone(), code);
            let scenario = self.record.scenario().with_more_time(self.patience);
            let outcome = scenario.bounded(&what, self.caller(), code).await;
            let was_paused = !is_start && node.process.wake().await;
            outcome??;
            if was_paused {
                return Err(Error::unproven(format!("{what} has left it paused")));
            }
            let ending = if is_start { None } else { node.process.ending() };
            ending.map_or(Ok(()), |it| Err(it.context(&format!("{what} has not brought it back"))))
        })
    }

    fn disturbance(&self) -> Disturbance {
        let nodes = &self.record.nodes;
        let share = |percent: &u64| *percent as f64 / 100.0;
        let (harm, others) = match &self.fault.action {
            Action::Partition { others, is_one_way: true } => (Harm::OneWay, others.clone()),
            Action::Partition { others, .. } => (Harm::Partition, others.clone()),
            Action::Delay(time) => (Harm::Delay(Duration::from_millis(*time)), nodes.all()),
            Action::Loss(percent) => (Harm::Loss(share(percent)), nodes.all()),
            Action::Duplicate(percent) => (Harm::Duplicate(share(percent)), nodes.all()),
            _ => (Harm::Cut, nodes.all()),
        };
        Disturbance {
            scenario: self.record.scenario().clone(),
            name: self.line.clone(),
            sides: [nodes.hosts(&self.fault.nodes), nodes.hosts(&others)],
            harm,
            fired: self.fired.clone(),
        }
    }

    /// For all its nodes side by side, since one may need another to be ready.
    fn for_each<'a>(&'a self, step: &dyn Fn(&'a Node) -> Step<'a>) -> Step<'a> {
        all(self.fault.nodes.iter().map(|&node| step(&self.record.nodes.0[node])).collect())
    }
}

/// On top of any skew that the test has set.
fn add_skew(node: &Node, time: i64) -> Step<'_> {
    Box::pin(async move {
        let clock = clock_of(&node.process).ok_or_else(|| has_left_clock(node))?;
        clock.jolt_skew(&node.process, clock.skew_of(&node.process) + time as f64 / 1000.0).await
    })
}

fn has_left_clock(node: &Node) -> Error {
    Error::refused(format!("`{}` is no longer on the clock", node.name))
}

/// Runs each to its end, and gives the first error.
fn all(mut steps: Vec<Step<'_>>) -> Step<'_> {
    let mut failure = None;
    Box::pin(poll_fn(move |context| {
        steps.retain_mut(|step| match step.as_mut().poll(context) {
            Poll::Ready(outcome) => {
                failure = failure.take().or(outcome.err());
                false
            }
            Poll::Pending => true,
        });
        if steps.is_empty() {
            Poll::Ready(failure.take().map_or(Ok(()), Err))
        } else {
            Poll::Pending
        }
    }))
}
