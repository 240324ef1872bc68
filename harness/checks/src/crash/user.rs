//! Calls the user's code: the workload, and the check on one state of the folder.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use harness_base::evidence::{Finding, Reason};
use harness_base::{Error, Result, text};
use harness_core::process::command::{Endings, stopping};
use harness_core::scenario::{Probe, Scenario, Terms};
use harness_sys as sys;

use super::folder::Folder;
use super::model::{Disk, Losses, Model, Promise};
use super::run::Run;
use super::state::{Interest, State};
use super::{Plan, Promises};
use crate::dialogue::Asker;

/// A check that is expected to fail has ten times as long as its slowest call so far, and at least this.
const SHORTEST_TRIAL: Duration = Duration::from_secs(2);

/// The user's code is to run as a round of `probe`, within the limit of `scenario`.
pub(super) struct Question {
    pub(super) task: Task,
    pub(super) probe: Arc<Probe>,
    pub(super) scenario: Scenario,
    /// What a timeout says that the test was waiting for.
    pub(super) what: String,
}

pub(super) enum Task {
    Workload(Promises),
    Check(State),
}

/// From the outside in: whether the code ran out of time, whether it panicked, and what it returned.
pub(super) type Answer = Result<Result<Result, Error>, Error>;

/// Why the check has failed.
#[derive(Clone)]
pub(super) struct Objection {
    pub(super) cause: Error,
    /// One of its programs has crashed.
    pub(super) is_crash: bool,
}

pub(super) struct User<'a> {
    pub(super) plan: &'a Plan,
    pub(super) folder: Folder,
    /// The links by which the test's name for the folder leads to it.
    pub(super) links: Vec<PathBuf>,
    pub(super) interest: Arc<Interest>,
    pub(super) probe: Arc<Probe>,
    asker: Asker<Question, Answer>,
    slowest_check: Duration,
}

fn cannot_restore(error: io::Error) -> Finding {
    (Reason::HarnessFault, Error::internal(format!("cannot put the folder into a state: {error}")))
}

impl<'a> User<'a> {
    pub(super) fn new(plan: &'a Plan, asker: Asker<Question, Answer>, place: sys::Place) -> Self {
        Self {
            plan,
            folder: Folder::new(place.path),
            links: place.via,
            interest: Arc::default(),
            probe: Arc::new(Probe::new(&plan.scenario)),
            asker,
            slowest_check: Duration::ZERO,
        }
    }

    pub(super) fn put(&mut self, disk: &Disk<'_>) -> Result<(), Finding> {
        self.folder.put(disk).map_err(cannot_restore)
    }

    /// The model at the end of `run`, which must be what the folder has. `help` is for where it is not.
    pub(super) fn confirm<'r>(
        &mut self,
        run: &'r Run,
        losses: Losses,
        help: &str,
    ) -> Result<Model<'r>, Finding> {
        let end = Model::new(&run.steps, losses).finished();
        let Some(path) = self.folder.first_difference(&end.intact()).map_err(cannot_restore)?
        else {
            return Ok(end);
        };
        let path = self.plan.shown(&text::lossless(path.as_os_str()));
        let failure = Error::unproven(format!(
            "{path} has changed in a way that the recording does not have"
        ));
        Err((Reason::BlindSpot, failure.note("help", help)))
    }

    pub(super) fn state(&self, run: &Run, promise: Promise, crash: &str) -> State {
        let (stdout, promises) = run.promised(promise);
        let (exited, interest) = (promise.exited, self.interest.clone());
        State { stdout, promises, exited, crash: crash.into(), interest }
    }

    /// Returns why the code has failed, or as an `Err` that it ran out of time. Its commands may live on.
    pub(super) async fn call(&self, question: Question) -> Result<Option<Error>, Error> {
        let probe = question.probe.clone();
        probe.forget_commands();
        let cause = match self.asker.ask(question).await {
            Ok(Ok(returned)) => returned.err().map(|failure| failure.0),
            Ok(Err(panic)) => Some(panic),
            Err(timeout) => return Err(probe.explain(timeout)),
        };
        Ok(cause.map(|cause| if cause.has_note("command") { cause } else { probe.explain(cause) }))
    }

    async fn call_check(
        &self,
        state: State,
        terms: Terms,
        scenario: Scenario,
    ) -> Result<Option<Error>, Error> {
        self.probe.set_terms(terms);
        let (what, probe) = (format!("the check, after {state}"), self.probe.clone());
        let ended = self.call(Question { task: Task::Check(state), probe, scenario, what }).await;
        stopping::end_commands_of(&self.probe, &self.plan.scenario).await;
        ended
    }

    /// Runs the check on the folder as it is, with these `terms` for its commands.
    pub(super) async fn check(
        &mut self,
        state: State,
        terms: Terms,
    ) -> Result<Option<Objection>, Finding> {
        let scenario = &self.plan.scenario;
        let (began, stopwatch) = (sys::now(), Instant::now());
        let ended = self.call_check(state, terms, scenario.clone()).await;
        self.slowest_check = self.slowest_check.max(stopwatch.elapsed());
        let cause = ended.map_err(|timeout| (Reason::CheckHung, timeout))?;
        if cause.is_some() {
            stopping::take_exits_of(&self.probe, scenario, began);
        }
        // A check that expects a refusal would take a crash for one.
        Ok(match Endings::of(scenario).crash_since(began) {
            Some(crash) => Some(Objection { cause: crash, is_crash: true }),
            None => cause.map(|cause| Objection { cause, is_crash: false }),
        })
    }

    /// Whether the check passes on the folder as it is, where that is no state of a crash. However it
    /// fails, even by hanging, nothing is held against the programs.
    pub(super) async fn passes_trial(&self, state: State) -> bool {
        self.passes_within(self.plan.scenario.clone(), state).await
    }

    /// The same where it is expected to fail, which a check that waits for its data is slow to do.
    pub(super) async fn passes_quickly(&self, state: State) -> bool {
        let scenario = &self.plan.scenario;
        let limit = (10 * self.slowest_check).max(SHORTEST_TRIAL).min(scenario.wait_limit());
        self.passes_within(scenario.within(limit), state).await
    }

    async fn passes_within(&self, scenario: Scenario, state: State) -> bool {
        let terms = Terms { recording: None, may_fail: true, may_crash: true };
        matches!(self.call_check(state, terms, scenario).await, Ok(None))
    }
}
