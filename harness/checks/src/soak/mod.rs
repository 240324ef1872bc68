//! Restarting a program over and over, to prove that an old handle never reaches the new process.

mod case;
mod round;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use harness_base::evidence::Report;
use harness_base::{BoxFuture, Caller, Result, Signal, caller, debug, lock, runtime};
use harness_core::process::command::Process;
use harness_core::process::view::Select;
use harness_core::scenario::{Fixture, Scenario, Slot};
use serde_json::Value;

use case::SoakLog;
use round::{Method, Reply};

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
///
/// The *host* is the program's main process. *Helpers* are other processes that a restart must
/// replace, and *bystanders* are processes that it must leave alone.
///
/// # A round
///
/// 1. `observe` gives a handle, and the host and its helpers are identified.
/// 2. The program is restarted. Its old tree, host and helpers must be dead.
/// 3. `observe` gives a fresh handle, and the host and helpers must be new processes.
/// 4. `act` must refuse the stale handle, and `state` must be the same before and after.
/// 5. `act` gets the fresh handle. The state must change if that is done, and only then.
/// 6. Each bystander must be alive, and the same process.
///
/// The fresh handle is taken before the stale one is tried, which catches a program that numbers
/// its handles anew in each start. In at least one round, the fresh action must be done and change
/// the state. One that is done and changes nothing is judged after the last round.
///
/// # Limits
///
/// Each call of the driver and each wait has 30 seconds, or the limit of `Scenario::within`. An old
/// host or helper outside the command's tree has 5 seconds to exit.
///
/// The state is read once `act` has returned and the program has come to rest. If the program acts
/// later still, on a timer, have `act` or `state` wait for that.
///
/// The portable back end cannot prove that the old tree is dead, so a soak there is at best
/// `Unproven`, with the reason `sampled`. It still finds every other fault.
///
/// # Evidence
///
/// The entry has `"kind": "soak"`, the command's `name`, `rounds`, and one of `cases` for each
/// round that began. A round that failed or was cut short keeps what it had observed. Handles are
/// never recorded.
///
/// | Field of a case | Stable | The full evidence adds |
/// |---|---|---|
/// | `round`, `reasons` | its number and codes | |
/// | `from`, `to` | `host` and `helpers` as `[pid-1]`, before and after the restart | PID, start time and command |
/// | `stale`, `fresh` | `action` (`done`, `refused`) and `state` (`changed`, `unchanged`) | the refusal's `reason`, and the `change` of state |
/// | `bystanders` | each name with its process | PID, start time and command |
///
/// The named events are the command's own, such as `app.start#2`, `app.ready#2` and `app.exit#2`.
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
    ///
    /// By default the host is the program itself, or else the first process that it has left.
    pub fn host(mut self, select: impl Into<Select>) -> Self {
        self.host = Some(select.into());
        self
    }

    /// Each start has at least `count` processes like this besides the host, and each restart must
    /// replace them all.
    ///
    /// The soak waits for them among all the test's processes, and not only in the command's tree.
    /// Give the exact count if you take a snapshot.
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
        let (scenario, caller) = (self.scenario.clone(), self.caller);
        let (mut rounds, mut handles) = (self.begin(), VecDeque::new());
        while let Some((method, app)) = rounds.question().await {
            let call = runtime::catch(async {
                Ok(match method {
                    Method::Observe => {
                        handles.push_back(driver.observe(&app).await?);
                        Reply::Observed
                    }
                    Method::Act => {
                        let handle = handles.pop_front().expect("each handle is observed first");
                        Reply::Acted(driver.act(&app, handle).await?)
                    }
                    Method::State => Reply::State(driver.state(&app).await?),
                })
            });
            let ended = scenario.bounded_local(method.words(), caller, call).await;
            rounds.answer(ended);
        }
        drop((rounds, handles));
        self.finish().await
    }

    fn finish(&self) -> BoxFuture<'static, Report> {
        runtime::boxed(self.slot.clone().finish())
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
