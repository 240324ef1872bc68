//! Views of the processes that a test owns: listing, selecting, and waiting for them.

mod check;
mod claim;
mod crashes;
mod image;
mod journal;
mod never;
mod owned;
mod retired;
mod select;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use harness_base::{
    At, Caller, Error, ErrorKind, FAST, Result, caller, debug, poll_until, runtime, scaled, text,
};
use harness_sys::{Id, Root};

use crate::process::command::Process;
use crate::scenario::Scenario;
use journal::{ProcessJournal, journal};

pub use claim::Claim;
pub use crashes::judge_traced_crashes;
pub use owned::{OwnedProcess, ProcessState, Receipt};
pub use retired::Remains;
pub use select::Select;

/// How long a child may look like its parent, between its `fork` and its `exec`.
const FORK_TO_EXEC: Duration = Duration::from_secs(1);
/// At most this many processes are named in one report.
const LISTED: usize = 50;

/// A view of processes that the test owns. It is cheap to clone.
///
/// [Processes](manual/processes/index.html) is the guide.
///
/// No view has the test's own process or the harness's, so those cannot be selected or signalled.
/// On Linux a query follows the kernel's lists of children, so its cost depends only on the size of
/// the tree. The portable back end reads the whole process table.
///
/// A view keeps a journal of up to 250,000 processes or 128 MiB of arguments. Past that, its
/// methods fail with `journal-full`. Sampling takes at most a tenth of a core, so a tree of
/// thousands is sampled less often. A test may make 10,000 checks.
///
/// # Under `trace`
///
/// With `#[harness::e2e(trace)]`, the journal is exact from the start of the test. So is a
/// process's family, which otherwise lacks a daemon whose parent was never seen. Threads, `vfork`,
/// an exec from a thread and job control all work, and a thread is not listed.
///
/// The test fails before it starts where ptrace is refused. The usual causes are a debugger, strace
/// or another traced test above it, `kernel.yama.ptrace_scope` above 1, a container's seccomp
/// profile, and the portable back end. `HARNESS_IN_PROCESS` turns tracing off, so that a debugger
/// can attach.
///
/// ## Side effects
///
/// - strace, gdb and other tracers fail inside the test.
/// - LeakSanitizer needs ptrace too, and turns a clean exit into code 1. Set
///   `ASAN_OPTIONS=detect_leaks=0`.
/// - A setuid program runs without its new user, unless the test runs as root.
/// - Signals that are normally ignored interrupt system calls, so `epoll_wait` can return `EINTR`
///   when a child exits.
/// - `ps` shows a stopped process as `t` in place of `T`. It also shows a running one so, while
///   that pauses at a fork, an exec or a signal.
/// - If the harness's process that watches over the test is killed, the kernel kills every traced
///   process.
///
/// ## Limits of a trace
///
/// A trace holds 200,000 events or 32 MiB of arguments, and past that it keeps its beginning. Then
/// [`journal`](Self::journal) is an error, while `live`, `find` and the waits go on by sampling. A
/// later crash that a parent collects still fails the test. That failure is `Unproven` if the
/// process was born after the trace filled, since it is not known whether its command has
/// `may_crash()`. After 500 later crashes of any kind, the test is `Unproven` too.
///
/// A child that is made with `CLONE_UNTRACED` is not followed. One that is made with `CLONE_PARENT`
/// belongs to the family of the parent that the kernel gives it.
///
/// # Evidence
///
/// A query adds nothing to the evidence. Each check and each signal is one entry under `fixtures`,
/// unless it was made inside `eventually` or `always`.
///
/// | `kind` | Stable fields | Full fields |
/// |---|---|---|
/// | `claim` | `claimed` (which parts), `select`, `process` as `[pid-1]` | `claim`, `process` |
/// | `signal` | `signal`, `select`, `process` | `signal`, `process` |
/// | `all_retired` | none | `of`, `root_captured`, `alive`, `lost` |
/// | `never_ran` | `select` | `of`, `select`, `matches` |
///
/// A full `process` has `pid`, `start`, `boot_id`, `command` and `command_sha256`. The last is the
/// digest of its arguments, each followed by a zero byte.
///
/// Only the full evidence has a trace. Its `trace.events` each have `at`, `pid`, `start` and
/// `event`, and `trace.dropped` counts those that did not fit. A `fork` adds `parent`. An `exec`
/// adds `executable` and `arguments`, which for a script begin with its interpreter. An `exit` adds
/// a `status` such as `exit 0` or `SIGKILL`.
#[derive(Clone)]
pub struct Processes {
    scenario: Scenario,
    /// The warden above all that is in view.
    root: Root,
    scope: Scope,
    /// Completes the words "no process in".
    label: Arc<str>,
}

#[derive(Clone)]
enum Scope {
    Test,
    /// One start of a command, with its warden's last message once there is one.
    Command(Arc<dyn Fn() -> Option<Result<usize, Error>> + Send + Sync>),
    Family(Id),
}

impl Scenario {
    pub fn processes(&self) -> Processes {
        Processes::new(self, self.root(), Scope::Test, "the test".into())
    }
}

impl Process {
    /// A view of the latest start's tree. It stays with that start through a restart.
    pub fn processes(&self) -> Processes {
        let (root, _) = self.started().expect("a `Process` exists only once it has started");
        let scope = Scope::Command(Arc::new(self.tree_end()));
        Processes::new(&self.scenario(), root, scope, format!("the tree of `{}`", self.name()))
    }
}

impl Processes {
    fn new(scenario: &Scenario, root: Root, scope: Scope, label: String) -> Self {
        journal(scenario).scan(root);
        Self { scenario: scenario.clone(), root, scope, label: label.into() }
    }

    /// The processes that are running or stopped now, in the order they were first seen.
    #[track_caller]
    pub fn live(&self) -> impl Future<Output = Result<Vec<OwnedProcess>, Error>> + Send + use<> {
        let (view, caller) = (self.clone(), caller());
        runtime::boxed(async move { view.living().await.at(caller) })
    }

    /// Every process seen so far, dead ones included, in the order they were first seen.
    ///
    /// Under [`trace`](Self#under-trace) it is exact, and an overflow is an error. Otherwise it is
    /// sampled every 25 ms from the test's first view on. Then it misses most short processes, so
    /// it never shows that something did not run.
    #[track_caller]
    pub fn journal(&self) -> impl Future<Output = Result<Vec<OwnedProcess>, Error>> + Send + use<> {
        let (view, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            view.refresh().await.at(caller)?;
            let journal = journal(&view.scenario);
            if journal.trace_overflowed {
                return Err(harness_base::protocol::trace::overflow().at(caller));
            }
            let records = view.members(&journal).into_iter().map(|index| &journal.records[index]);
            Ok(records.map(|record| OwnedProcess::new(&view, record)).collect())
        })
    }

    /// The processes that are there now, zombies included, one a line and each under its parent.
    ///
    /// Zombies and stopped processes are marked.
    #[track_caller]
    pub fn tree(&self) -> impl Future<Output = Result<String, Error>> + Send + use<> {
        let (view, caller) = (self.clone(), caller());
        runtime::boxed(async move { Ok(draw(&view.present().await.at(caller)?)) })
    }

    /// The one live process that `select` describes, at any depth.
    ///
    /// No match is [`ErrorKind::NoSuchProcess`], and several are [`ErrorKind::Ambiguous`]. Both errors
    /// list the candidates.
    ///
    /// A child looks like its parent until it executes a program, so this waits up to a second
    /// before it calls such a pair ambiguous.
    #[track_caller]
    pub fn find<S: Into<Select>>(
        &self,
        select: S,
    ) -> impl Future<Output = Result<OwnedProcess, Error>> + Send + use<S> {
        self.find_at(select.into(), caller())
    }

    fn find_at(
        &self,
        select: Select,
        caller: Caller,
    ) -> impl Future<Output = Result<OwnedProcess, Error>> + Send + use<> {
        let view = self.clone();
        runtime::boxed(async move {
            let mut seen = Vec::new();
            // One scan can miss a process whose siblings are being reaped.
            let found = view.search(&select, Some(3), &mut seen).await;
            found.at(caller)
        })
    }

    /// Every live process that `select` describes, which may be none.
    #[track_caller]
    pub fn find_all<S: Into<Select>>(
        &self,
        select: S,
    ) -> impl Future<Output = Result<Vec<OwnedProcess>, Error>> + Send + use<S> {
        self.find_all_at(select.into(), caller())
    }

    fn find_all_at(
        &self,
        select: Select,
        caller: Caller,
    ) -> impl Future<Output = Result<Vec<OwnedProcess>, Error>> + Send + use<> {
        let view = self.clone();
        runtime::boxed(async move { view.matching(&select).await.at(caller) })
    }

    #[doc(hidden)]
    pub async fn matching(&self, select: &Select) -> Result<Vec<OwnedProcess>, Error> {
        let matcher = select.resolve(&self.scenario)?;
        let mut all = self.living().await?;
        all.retain(|process| matcher.test(&process.program) == Some(true));
        Ok(all)
    }

    /// Like [`find`](Self::find), but waits for a match, for at most 30 seconds.
    ///
    /// It fails at once when a command's tree has emptied.
    #[track_caller]
    pub fn wait_for<S: Into<Select>>(
        &self,
        select: S,
    ) -> impl Future<Output = Result<OwnedProcess, Error>> + Send + use<S> {
        self.clone().wait_for_at(select.into(), caller())
    }

    #[doc(hidden)]
    pub fn wait_for_at(
        self,
        select: Select,
        caller: Caller,
    ) -> impl Future<Output = Result<OwnedProcess, Error>> + Send {
        runtime::boxed(async move {
            let (what, mut seen) = (format!("a process with {select} in {}", self.label), vec![]);
            let search = self.search(&select, None, &mut seen);
            let found = self.scenario.bounded(&what, caller, search).await;
            found.map_err(|timeout| timeout.note("alive", list(&seen)))?.at(caller)
        })
    }

    /// Searches for one match, `scans` times or without end, and leaves the last scan in `seen`.
    async fn search(
        &self,
        select: &Select,
        mut scans: Option<usize>,
        seen: &mut Vec<OwnedProcess>,
    ) -> Result<OwnedProcess, Error> {
        let matcher = select.resolve(&self.scenario)?;
        let mut twins_since = None;
        poll_until!(FAST, {
            let scan = async {
                let ended = matches!(&self.scope, Scope::Command(end) if end().is_some());
                *seen = self.living().await?;
                let described = |one: &&OwnedProcess| matcher.test(&one.program) == Some(true);
                let found: Vec<OwnedProcess> = seen.iter().filter(described).cloned().collect();
                match &found[..] {
                    [only] => return Ok(Some(only.clone().selected(select))),
                    [] if ended || scans == Some(1) => {
                        let message = format!("no process in {} has {select}", self.label);
                        let failure = Error::violated(message).note("alive", list(seen));
                        return Err(failure.of_kind(ErrorKind::NoSuchProcess));
                    }
                    [] => (scans, twins_since) = (scans.map(|left| left - 1), None),
                    _ if may_be_forks(&found)
                        && twins_since.get_or_insert_with(Instant::now).elapsed()
                            < scaled(FORK_TO_EXEC) => {}
                    _ => {
                        let count = text::count(found.len(), "process");
                        let failure =
                            Error::unproven(format!("{count} in {} have {select}", self.label))
                                .note("matches", list(&found))
                                .note("help", "narrow the selector with `and`, or use `find_all`");
                        return Err(failure.of_kind(ErrorKind::Ambiguous));
                    }
                }
                Ok(None)
            };
            scan.await.transpose()
        })
        .await
    }

    /// Whether a warden is above all that belongs in view, which none is for an in-process body.
    fn is_covered(&self) -> bool {
        !(matches!(self.scope, Scope::Test) && harness_base::settings::in_process())
    }

    async fn refresh(&self) -> Result<(), Error> {
        journal::refresh(&self.scenario, self.root).await
    }

    /// The places in the journal of all that is in view.
    fn members(&self, journal: &ProcessJournal) -> Vec<usize> {
        let all = 0..journal.records.len();
        match self.scope {
            Scope::Test => all.collect(),
            Scope::Command(_) => {
                all.filter(|&index| journal.records[index].warden == self.root.id).collect()
            }
            Scope::Family(top) => journal.family(top),
        }
    }

    /// The members that are in the process table, each with its state.
    async fn present(&self) -> Result<Vec<(OwnedProcess, ProcessState)>, Error> {
        self.refresh().await?;
        let mut journal = journal(&self.scenario);
        let mut present = Vec::new();
        for index in self.members(&journal) {
            let record = &mut journal.records[index];
            if !record.gone {
                match owned::state_of(record.id) {
                    ProcessState::Gone => record.gone = true,
                    state => present.push((OwnedProcess::new(self, record), state)),
                }
            }
        }
        Ok(present)
    }

    #[doc(hidden)]
    pub async fn living(&self) -> Result<Vec<OwnedProcess>, Error> {
        let present = self.present().await?.into_iter();
        Ok(present.filter(|(_, state)| state.is_alive()).map(|(process, _)| process).collect())
    }
}

/// Whether all but one of `found` could be forks of another that have yet to execute a program.
fn may_be_forks(found: &[OwnedProcess]) -> bool {
    let mut places: HashMap<Id, usize> = HashMap::new();
    for (place, process) in found.iter().enumerate() {
        places.insert(process.id, place);
    }
    let is_fork = |one: &&OwnedProcess| {
        let parent = one.parent.and_then(|parent| places.get(&parent));
        parent.is_some_and(|&parent| found[parent].program == one.program)
    };
    found.iter().filter(is_fork).count() + 1 == found.len()
}

/// One process a line.
fn list(all: &[OwnedProcess]) -> String {
    let mut lines: Vec<String> = all.iter().take(LISTED).map(ToString::to_string).collect();
    match all.len() {
        0 => lines.push("no process".into()),
        1..=LISTED => {}
        count => lines.push(format!("and {} more", count - LISTED)),
    }
    lines.join("\n")
}

fn draw(present: &[(OwnedProcess, ProcessState)]) -> String {
    let mut places: HashMap<Id, usize> = HashMap::new();
    for (place, (process, _)) in present.iter().enumerate() {
        places.insert(process.id, place);
    }
    // Each list is newest first, so that the stack gives the oldest first.
    let (mut children, mut stack) = (vec![Vec::new(); present.len()], Vec::new());
    for (place, (process, _)) in present.iter().enumerate().rev() {
        match process.parent.and_then(|parent| places.get(&parent)) {
            Some(&parent) => children[parent].push(place),
            None => stack.push((place, 0)),
        }
    }
    let mut out = String::new();
    while let Some((place, depth)) = stack.pop() {
        let (process, state) = &present[place];
        let state = match state {
            ProcessState::Stopped => " stopped",
            ProcessState::Zombie => " zombie",
            _ => "",
        };
        out += &format!("{}{process}{state}\n", "  ".repeat(depth));
        for &child in &children[place] {
            stack.push((child, depth + 1));
        }
    }
    out
}

debug!(Processes, |it| "Processes({})", it.label);
