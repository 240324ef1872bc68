//! Restarting a program over and over, to prove that an old handle never reaches the new process.

mod case;
mod round;

use std::sync::{Arc, Mutex};

use harness_base::evidence::Report;
use harness_base::{Caller, Result, Signal, caller, debug, lock};
use harness_core::process::command::Process;
use harness_core::process::view::Select;
use harness_core::scenario::{Fixture, Scenario, Slot};
use serde_json::Value;

use case::SoakLog;

/// How a [`Soak`] gets handles from the subject and uses them. Write its methods as `async fn`.
///
/// Each call has 30 seconds. An `Err` is never taken for a refusal: it leaves the soak `Unproven`.
pub trait SoakDriver {
    /// What stands for something in one start of the program: a token, a session, a connection.
    type Handle;

    /// Gets a handle from the program as it runs now.
    fn observe(&mut self, app: &Process) -> impl Future<Output = Result<Self::Handle>>;

    /// Tries to act through a handle. It is not told whether the handle is stale or fresh.
    fn act(
        &mut self,
        app: &Process,
        handle: Self::Handle,
    ) -> impl Future<Output = Result<SoakAction>>;

    /// Reads something that an action changes and nothing else does, such as a count of dispatches.
    fn state(&mut self, app: &Process) -> impl Future<Output = Result<Value>>;
}

/// What came of [`SoakDriver::act`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SoakAction {
    /// The subject carried it out.
    Done,
    /// The subject turned it down, for this reason.
    Refused(String),
}

/// A series of restarts, as `Scenario::soak` describes it.
///
/// [Processes](manual/processes/index.html) is the guide.
#[must_use = "a soak that is never run fails the test"]
pub struct Soak<'a> {
    scenario: Scenario,
    app: &'a mut Process,
    signal: Signal,
    host: Option<Select>,
    helpers: Vec<(Select, usize)>,
    bystanders: Vec<(String, Select)>,
    log: Arc<Mutex<SoakLog>>,
    slot: Slot,
    caller: Caller,
}

#[track_caller]
pub fn soak<'a>(scenario: &Scenario, app: &'a mut Process, rounds: usize) -> Soak<'a> {
    let (log, caller) = (Arc::new(Mutex::new(SoakLog::new(&app.name(), rounds))), caller());
    Soak {
        scenario: scenario.clone(),
        app,
        signal: Signal::Term,
        host: None,
        helpers: Vec::new(),
        bystanders: Vec::new(),
        slot: scenario.adopt(Arc::new(SoakFixture(log.clone(), caller)), caller),
        log,
        caller,
    }
}

impl Soak<'_> {
    /// Restarts with this signal, in place of [`Signal::Term`].
    ///
    /// With any but [`Signal::Kill`], the program must end its own children.
    pub fn signal(mut self, signal: Signal) -> Self {
        self.signal = signal;
        self
    }

    /// Names the host among all the test's processes, where the command only launches it.
    pub fn host(mut self, select: impl Into<Select>) -> Self {
        self.host = Some(select.into());
        self
    }

    /// Each start has at least `count` processes like this, and each restart must replace them all.
    ///
    /// They are looked for among all the test's processes, not only in the command's tree.
    pub fn helpers(mut self, count: usize, select: impl Into<Select>) -> Self {
        self.helpers.push((select.into(), count));
        self
    }

    /// The one process like this must stay alive, and the same process, through every round.
    pub fn bystander(mut self, name: &str, select: impl Into<Select>) -> Self {
        self.bystanders.push((name.into(), select.into()));
        self
    }

    /// Runs the rounds, up to the first that goes wrong, and hands the report to the test to judge.
    pub async fn run(mut self, mut driver: impl SoakDriver) -> Report {
        self.play(&mut driver).await;
        self.slot.finish().await
    }
}

debug!(Soak<'a>, |it| [("app", it.app)]);

struct SoakFixture(Arc<Mutex<SoakLog>>, Caller);

impl Fixture for SoakFixture {
    fn kind(&self) -> &'static str {
        "soak"
    }

    fn so_far(&self) -> Report {
        lock(&self.0).report(self.1)
    }
}
