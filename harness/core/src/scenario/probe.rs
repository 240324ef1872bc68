//! Repeated checks. How often one repeats depends on the machine, so nothing that it does on the way
//! may show in the stable evidence.
//!
//! Work belongs to a check if the check's future does it, if it goes through a clone of the scenario
//! that the check made (as for a task or a thread), or if a process that the check started does it.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use harness_base::{Caller, Error, OnDrop, VecMap, lock};
use harness_sys::{self as sys, Id, Pid, Proc};
use serde_json::Value;

use super::Scenario;

thread_local!(static CURRENT: RefCell<Option<Probing>> = const { RefCell::new(None) });

/// One repeated check, for as long as it repeats.
pub struct Probe {
    scenario: Scenario,
    round: Arc<Mutex<Round>>,
    /// The numbers of the checks that it is inside, and its own last.
    numbers: Arc<[usize]>,
}

#[derive(Default)]
struct Round {
    /// Those of the last round alone become the test's.
    records: Vec<(String, Value, Caller)>,
    /// The latest two, since a wait that gives up usually cuts the last one short.
    commands: Vec<Arc<dyn ProbedCommand>>,
    /// If the check is a wait's: set once this round is known to have said "not yet".
    is_not_yet: Option<Arc<AtomicBool>>,
    terms: Terms,
}

/// What holds for every command of a round, and of the checks inside it.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// The crash test's recording that they are part of.
    pub recording: Option<usize>,
    /// The harness is doing them harm, so they may exit unasked, and the test need not read how.
    pub may_fail: bool,
    /// They are given what no crash can leave, so they may also crash and print what is denied.
    pub may_crash: bool,
}

impl Round {
    fn end_as_not_yet(&mut self) {
        if let Some(is_not_yet) = &mut self.is_not_yet {
            std::mem::take(is_not_yet).store(true, SeqCst);
        }
    }
}

/// A command that a check has run, for the report of a wait that gives up.
pub(crate) trait ProbedCommand: Send + Sync {
    /// Whether the program has exited before it was given up.
    fn has_exited(&self) -> bool;

    /// The command line, how it ended, and its last lines.
    fn outline(&self) -> String;
}

/// Says that some work belongs to a repeated check, which may be over by now.
#[derive(Clone, Default)]
pub struct Probing(Weak<Mutex<Round>>, Arc<[usize]>, Terms);

/// The children that checks have started behind the harness's back, as with `std::process`.
#[derive(Default)]
struct Spawned {
    /// Only a fake asks, so nothing is tracked before there is one.
    is_wanted: bool,
    /// For each thread that is inside a check, the children that it had before.
    polling: VecMap<Pid, (Vec<Pid>, Probing)>,
    known: VecMap<Id, Probing>,
}

/// How many waits' checks are in the middle of a round.
#[derive(Default)]
struct Rounds(Arc<AtomicUsize>);

/// One round of a check, until it is dropped.
pub(super) struct RoundUnderWay {
    scenario: Scenario,
    probing: Probing,
    _counted: Option<OnDrop>,
}

impl RoundUnderWay {
    /// What this thread does belongs to the check, until the result is dropped.
    pub(super) fn enter(&self) -> OnDrop {
        enter(&self.scenario, &self.probing)
    }
}

impl Probe {
    pub fn new(scenario: &Scenario) -> Self {
        let Probing(_, outer, terms) = scenario.probing().unwrap_or_default();
        let numbers = outer.iter().copied().chain([scenario.next_number("probe")]).collect();
        let round = Arc::new(Mutex::new(Round { terms, ..Round::default() }));
        Self { scenario: scenario.clone(), round, numbers }
    }

    /// For the rounds that begin from now on.
    pub fn set_terms(&self, terms: Terms) {
        lock(&self.round).terms = terms;
    }

    /// The check of a wait, whose commands may be unsuccessful in every round but the last.
    pub(crate) fn of_wait(scenario: &Scenario) -> Self {
        let probe = Self::new(scenario);
        lock(&probe.round).is_not_yet = Some(Arc::default());
        probe
    }

    /// Whether that work is this check's, or that of one inside it.
    pub(crate) fn owns(&self, work: &Probing) -> bool {
        work.1.starts_with(&self.numbers)
    }

    /// Runs the check once.
    pub async fn round<F: Future>(&self, check: impl FnOnce() -> F) -> F::Output {
        let round = self.begin_round();
        let mut work = pin!(async { check().await });
        poll_fn(|context| {
            let _inside = round.enter();
            work.as_mut().poll(context)
        })
        .await
    }

    pub(super) fn begin_round(&self) -> RoundUnderWay {
        lock(&self.round).records.clear();
        lock(&self.round).end_as_not_yet();
        let is_of_wait = lock(&self.round).is_not_yet.is_some();
        let _counted = is_of_wait.then(|| {
            let rounds = self.scenario.extension::<Rounds>().0.clone();
            rounds.fetch_add(1, SeqCst);
            OnDrop::new(move || _ = rounds.fetch_sub(1, SeqCst))
        });
        let terms = lock(&self.round).terms;
        let probing = Probing(Arc::downgrade(&self.round), self.numbers.clone(), terms);
        RoundUnderWay { scenario: self.scenario.clone(), probing, _counted }
    }

    /// For a check whose rounds say nothing of each other.
    pub fn forget_commands(&self) {
        lock(&self.round).commands.clear();
    }

    /// The check has failed, or was given up. Adds how its last command went, if it has run one.
    pub fn explain(&self, failure: Error) -> Error {
        lock(&self.round).end_as_not_yet();
        let commands = lock(&self.round).commands.clone();
        let last = commands.iter().rfind(|command| command.has_exited()).or(commands.last());
        failure.note("last ran", last.map(|command| command.outline()).unwrap_or_default())
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let records = std::mem::take(&mut lock(&self.round).records);
        for (key, value, caller) in records {
            self.scenario.keep_record(key, value, caller);
        }
    }
}

impl Probing {
    pub(super) fn current() -> Option<Self> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    pub(crate) fn terms(&self) -> Terms {
        self.2
    }

    /// For a wait's check: what will tell whether the round that is under way said "not yet".
    pub(crate) fn is_not_yet(&self) -> Option<Arc<AtomicBool>> {
        let round = self.0.upgrade()?;
        lock(&round).is_not_yet.clone()
    }

    pub(crate) fn note_command(&self, command: Arc<dyn ProbedCommand>) {
        if let Some(round) = self.0.upgrade() {
            let commands = &mut lock(&round).commands;
            commands.drain(..commands.len().saturating_sub(1));
            commands.push(command);
        }
    }

    /// Holds a record until the check is over, or gives it back if it is over already.
    pub(super) fn hold(&self, record: (String, Value, Caller)) -> Option<(String, Value, Caller)> {
        let Some(round) = self.0.upgrade() else { return Some(record) };
        let records = &mut lock(&round).records;
        // One too many is enough to fail the test.
        records.extend((records.len() <= super::records::MAX_RECORDS).then_some(record));
        None
    }
}

/// Marks this thread as inside a check, until the result is dropped.
fn enter(scenario: &Scenario, probing: &Probing) -> OnDrop {
    let (scenario, outer) = (scenario.clone(), CURRENT.replace(Some(probing.clone())));
    let mut spawned = lock(scenario.extension::<Mutex<Spawned>>());
    let thread = (spawned.is_wanted && outer.is_none()).then(sys::thread_id);
    if let Some(thread) = thread {
        spawned.polling.insert(thread, (children(thread), probing.clone()));
    }
    drop(spawned);
    OnDrop::new(move || {
        let Spawned { polling, known, .. } = &mut *lock(scenario.extension::<Mutex<Spawned>>());
        if let Some(thread) = thread
            && let Some((before, probing)) = polling.remove(&thread)
        {
            for child in children(thread).into_iter().filter(|child| !before.contains(child)) {
                if known.len().is_power_of_two() {
                    known.retain(&mut |id, _| id.is_alive());
                }
                known.insert(Id::of(child), probing.clone());
            }
        }
        CURRENT.set(outer);
    })
}

fn children(thread: Pid) -> Vec<Pid> {
    sys::thread_children(std::process::id() as Pid, thread)
}

impl Scenario {
    /// The repeated check that the caller's work belongs to.
    pub fn probing(&self) -> Option<Probing> {
        Probing::current().or_else(|| self.probe.clone().filter(|it| it.0.strong_count() > 0))
    }

    /// Whether a wait's check is in the middle of a round. An invariant's runs beside the test's own work.
    pub fn is_checking(&self) -> bool {
        self.extension::<Rounds>().0.load(SeqCst) > 0
    }

    /// Runs `work` as part of a repeated check, if there is one.
    pub async fn on_behalf_of<F: Future>(&self, probing: Option<Probing>, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|context| {
            let _inside = probing.as_ref().map(|probing| enter(self, probing));
            work.as_mut().poll(context)
        })
        .await
    }

    /// From now on, keeps track of the processes that checks start without a `Command`.
    pub fn track_spawns(&self) {
        lock(self.extension::<Mutex<Spawned>>()).is_wanted = true;
    }

    /// `process` and its ancestors, up to a child of the test's warden or of the body.
    ///
    /// `None` if it is gone, or descends from neither, as an orphan does on the portable back end.
    pub fn lineage(&self, process: Id) -> Option<Vec<Proc>> {
        // With `HARNESS_IN_PROCESS`, the body is not below the warden.
        let tops = [self.root().id.pid, std::process::id() as Pid];
        let parent = |row: &Proc| {
            let above = (!tops.contains(&row.parent)).then(|| sys::inspect(row.parent))?;
            above.filter(|above| above.id.start <= row.id.start)
        };
        // An ancestor that exits during a climb breaks it, and has handed its children on by the next.
        for _ in 0..8 {
            let (mut line, mut next) = (Vec::new(), process.row());
            while let Some(row) = next
                && line.len() < 4096
            {
                next = parent(&row);
                line.push(row);
            }
            if line.last().is_some_and(|top| tops.contains(&top.parent)) {
                return Some(line);
            }
        }
        None
    }

    /// The check that has started `process`, or an ancestor of it, without a `Command`.
    pub(crate) fn probe_that_spawned(&self, process: Id) -> Option<Probing> {
        let Spawned { polling, known, .. } = &*lock(self.extension::<Mutex<Spawned>>());
        if polling.is_empty() && known.is_empty() {
            return None;
        }
        let top = self.lineage(process)?.pop()?.id;
        let is_new = |(thread, (before, _)): &&(Pid, (Vec<Pid>, Probing))| {
            !before.contains(&top.pid) && children(*thread).contains(&top.pid)
        };
        known.get(&top).or_else(|| Some(&polling.iter().find(is_new)?.1.1)).cloned()
    }
}
