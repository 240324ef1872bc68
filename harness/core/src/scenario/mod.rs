//! A test's handle on everything that it owns.

mod cleanups;
mod date;
mod deadline;
#[cfg_attr(not(feature = "clock"), path = "no_delays.rs")]
mod delays;
mod ending;
pub mod eventually;
mod extensions;
pub mod files;
mod fixture;
mod link;
mod liveness;
mod order;
pub mod port;
mod probe;
mod records;
mod redactions;
mod reporter;
pub mod rest;
mod secrets;
mod skip;
mod spans;
pub mod waits;
mod watcher;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use harness_base::evidence::page::LaneNote;
use harness_base::evidence::{self, EventLog, Placeholders, SpanLog};
use harness_base::protocol::{FromBody, Setup};
use harness_base::{Caller, Error, Result, Scratch, Test, VecMap, debug, lock, runtime};
use harness_sys::{Channel, Root};

pub use date::Calendar;
pub use delays::Alarm;
pub use fixture::{Fixture, Slot};
pub(crate) use probe::ProbedCommand;
pub use probe::{Probe, Probing, Terms};
pub use reporter::Reporter;

const MAX_FAILURES: usize = 50;
/// The longest socket path that every supported system accepts.
const MAX_SOCKET_PATH: usize = 103;

static CURRENT: OnceLock<Scenario> = OnceLock::new();

/// Everything that one test owns. Users have it as `harness::Scenario`, which documents its methods.
pub struct Scenario {
    shared: Arc<ScenarioCore>,
    /// Set by [`Self::within`].
    limit: Option<Duration>,
    /// The repeated check that made this clone.
    probe: Option<Probing>,
}

impl Clone for Scenario {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), limit: self.limit, probe: self.probing() }
    }
}

struct ScenarioCore {
    test: &'static Test,
    setup: Setup,
    dir: PathBuf,
    home: PathBuf,
    link: link::Link,
    state: Mutex<ScenarioState>,
    /// Made when they are first needed.
    placeholders: OnceLock<Mutex<Placeholders>>,
    extensions: extensions::Extensions,
    actions: AtomicU64,
}

#[derive(Default)]
struct ScenarioState {
    events: EventLog,
    spans: SpanLog,
    lanes: Vec<LaneNote>,
    records: records::Records,
    unordered: bool,
    failures: Vec<Error>,
    fixtures: Vec<Slot>,
    late_checks: Vec<Slot>,
    early_checks: Vec<Slot>,
    cleanups: Vec<cleanups::Cleanup>,
    after_stop: Vec<cleanups::Cleanup>,
    phase: Phase,
    /// How many cleanups are being awaited.
    cleaning: usize,
    /// How many pauses of the test's deadline are in force.
    pauses: usize,
    /// When the test called `skip`.
    skipped: Option<u64>,
    waits: VecMap<usize, String>,
}

/// How far the test has got towards its end.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Running,
    /// The teardown has begun to end processes. Cleanups may still run.
    Stopping,
    /// The cleanups are over too, so nothing new may start.
    Closed,
}

impl Scenario {
    pub fn dir(&self) -> &Path {
        &self.shared.dir
    }

    pub fn home(&self) -> &Path {
        &self.shared.home
    }

    #[track_caller]
    pub fn socket_path(&self, name: &str) -> PathBuf {
        let path = self.scratch().run().join(name);
        let (is_plain, length) = (path.file_name() == Some(name.as_ref()), path.as_os_str().len());
        assert!(is_plain, "{name:?} is not a plain file name");
        assert!(
            length <= MAX_SOCKET_PATH,
            "{name:?} is too long for a socket; 40 bytes always fit"
        );
        path
    }

    pub fn unordered(&self) {
        self.state().unordered = true;
    }

    pub fn within(&self, limit: Duration) -> Self {
        Self { limit: Some(limit), ..self.clone() }
    }
}

/// What the rest of the harness needs from the scenario.
impl Scenario {
    /// `on_timeout` answers a warden whose deadline has passed.
    pub fn begin(test: &'static Test, link: Channel, setup: Setup, on_timeout: fn(&Self)) -> Self {
        let scratch = &setup.scratch;
        let shared = ScenarioCore {
            test,
            dir: scratch.work(),
            home: scratch.home(),
            link: link::Link::new(link),
            state: Mutex::default(),
            placeholders: OnceLock::new(),
            extensions: Default::default(),
            actions: AtomicU64::new(0),
            setup,
        };
        let scenario =
            CURRENT.get_or_init(|| Self { shared: Arc::new(shared), limit: None, probe: None });
        scenario.send(&FromBody::Entered);
        runtime::core().spawn(scenario.clone().listen_to_warden(on_timeout));
        scenario.clone()
    }

    /// The scenario of the test that this process is running.
    pub fn current() -> Option<Self> {
        CURRENT.get().cloned()
    }

    fn state(&self) -> MutexGuard<'_, ScenarioState> {
        lock(&self.shared.state)
    }

    pub fn placeholders(&self) -> MutexGuard<'_, Placeholders> {
        let usual = || Mutex::new(Placeholders::of(self.shared.test, self.scratch()));
        lock(self.shared.placeholders.get_or_init(usual))
    }

    pub fn scratch(&self) -> &Scratch {
        &self.shared.setup.scratch
    }

    /// Has `write` make a folder among the files of a failure, and returns how a report names it.
    pub fn keep_for_report(
        &self,
        name: &str,
        write: impl FnOnce(&Path) -> std::io::Result<()>,
    ) -> std::io::Result<String> {
        let folder = self.failure_folder()?.join(name);
        write(&folder).map(|()| self.shared.test.shown_folder(&folder))
    }

    /// The test's warden, above every process that the test owns.
    pub fn root(&self) -> Root {
        self.shared.setup.root
    }

    /// Whether it is a shared set-up's, and not a test's.
    pub fn is_shared(&self) -> bool {
        self.shared.setup.spec.set_up.is_some()
    }

    /// The test's own, already scaled.
    pub fn timeout(&self) -> Duration {
        self.shared.setup.spec.timeout
    }

    /// Whether the test has a network, mounts, IPC and a process table of its own.
    pub fn is_isolated(&self) -> bool {
        self.shared.setup.spec.isolated
    }

    pub fn is_in_process(&self) -> bool {
        self.shared.setup.spec.in_process
    }

    /// In a rerun that shrinks a failure: the faults to carry out.
    #[cfg(feature = "chaos")]
    pub(crate) fn trial(&self) -> Option<&[harness_base::protocol::Schedule]> {
        self.shared.setup.spec.trial.as_deref()
    }

    pub fn test(&self) -> &'static Test {
        self.shared.test
    }

    pub(crate) fn records_output(&self) -> bool {
        self.shared.test.record_output
    }

    /// Whether the stable evidence is compared with a snapshot.
    pub(crate) fn has_snapshot(&self) -> bool {
        self.shared.test.snapshot.is_some()
    }

    /// The test is doing something that a running program may answer.
    pub fn note_action(&self) {
        self.shared.actions.fetch_add(1, SeqCst);
    }

    /// How often it has.
    pub(crate) fn actions(&self) -> u64 {
        self.shared.actions.load(SeqCst)
    }

    /// The folder of the test's package.
    pub fn package_dir(&self) -> PathBuf {
        self.shared.test.manifest_dir().unwrap_or_default()
    }

    pub fn allows_leaks(&self) -> bool {
        self.shared.test.allow_leaks
    }

    pub fn is_traced(&self) -> bool {
        self.shared.setup.spec.trace
    }

    /// `PATH` without the stubs, for the harness's own tools.
    pub fn original_path(&self) -> OsString {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let bin = self.scratch().bin();
        let folders = std::env::split_paths(&path).filter(|folder| !folder.starts_with(&bin));
        std::env::join_paths(folders).unwrap_or(path)
    }

    /// A time on the clock of [`harness_sys::now`], as seconds since the test began.
    pub fn seconds(&self, time: u64) -> f64 {
        evidence::seconds(self.shared.setup.began, time)
    }

    /// Fails the test, whatever its body returns. The same failure counts once.
    pub fn fail(&self, failure: Error) {
        let failures = &mut self.state().failures;
        if failures.len() < MAX_FAILURES && !failures.iter().any(|known| known.is_same(&failure)) {
            failures.push(failure.clone());
            self.send(&FromBody::Failure(failure));
        }
    }

    /// The same, unless the test has passed on an error that tells of it, as with `?` or `unwrap()`.
    pub(crate) fn fail_unless_told(&self, failure: Error) {
        let tells = |known: &Error| known.message().contains(failure.message());
        if !self.state().failures.iter().any(tells) {
            self.fail(failure);
        }
    }

    /// The failure that happened first.
    pub(crate) fn first_failure(&self) -> Option<Error> {
        self.state().failures.iter().min_by_key(|failure| failure.time()).cloned()
    }

    pub fn has_failed(&self) -> bool {
        !self.state().failures.is_empty()
    }

    /// Whether the teardown has begun to end processes.
    pub fn is_closing(&self) -> bool {
        self.state().phase != Phase::Running
    }

    /// It never goes back.
    pub(crate) fn advance_to(&self, phase: Phase) {
        let mut state = self.state();
        state.phase = state.phase.max(phase);
    }

    /// Refuses to start anything that the end of the test would miss.
    pub fn ensure_unfinished(&self, caller: Caller) -> Result<(), Error> {
        let refusal =
            || Error::unproven("the scenario has finished, so nothing can be added to it");
        if self.state().phase == Phase::Closed { Err(refusal().at(caller)) } else { Ok(()) }
    }
}

debug!(Scenario, |it| [("dir", it.dir())]);

/// The running test's scenario.
#[track_caller]
pub fn default() -> Scenario {
    Scenario::current().expect("there is a scenario only inside a `#[harness::e2e]` test")
}
