//! One process that the test owns, known by its identity, and the faults that can be dealt to it.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, LazyLock};

use harness_base::evidence::{Event, Span, SpanKind, Topic, object, stable};
use harness_base::protocol::ProcessLabel;
use harness_base::{
    Caller, Error, ErrorKind, FAST, Result, Signal, caller, debug, poll_until, runtime, text,
};
use harness_sys::{self as sys, Id, RunState, identity};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::image::Image;
use super::journal::Record;
use super::{Processes, Scope, Select, check};
use crate::process::command::Endings;

/// One process that the test owns: a PID, a start time and a boot, never a PID alone.
///
/// Two values are equal when they are the same process. Its name, executable and arguments are
/// those it had when this value was made; [`state`](Self::state) asks the kernel each time.
///
/// On Linux a value from `find`, `wait_for` or `verify` also holds a pidfd, unless 32 are open
/// already or the back end is the portable one. Without a pidfd, two processes that get one PID
/// within one 10 ms tick cannot be told apart.
#[derive(Clone)]
pub struct OwnedProcess {
    view: Processes,
    pub(super) id: Id,
    pub(super) parent: Option<Id>,
    pub(super) program: Arc<Image>,
    status: Option<i32>,
    select: Option<Select>,
    pin: Option<Arc<Pin>>,
}

/// A pidfd, of which there are few at a time, so that a test keeps its descriptors.
struct Pin {
    fd: OwnedFd,
    _permit: SemaphorePermit<'static>,
}

impl Pin {
    fn open(id: Id) -> Option<Self> {
        static BUDGET: Semaphore = Semaphore::const_new(32);
        Some(Self { _permit: BUDGET.try_acquire().ok()?, fd: identity::pidfd(id)? })
    }
}

/// What has become of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProcessState {
    /// At work or asleep.
    Running,
    /// Paused by a signal.
    Stopped,
    /// It has exited, and its parent has yet to collect the status.
    Zombie,
    /// It has left the process table. Its PID may be another's by now.
    Gone,
}

impl ProcessState {
    /// Whether it is running or stopped.
    pub fn is_alive(self) -> bool {
        matches!(self, Self::Running | Self::Stopped)
    }
}

pub(super) fn state_of(id: Id) -> ProcessState {
    match sys::inspect(id.pid).map(|row| (row.id == id, row.state)) {
        Some((true, RunState::Running)) => ProcessState::Running,
        Some((true, RunState::Stopped)) => ProcessState::Stopped,
        Some((true, RunState::Zombie)) => ProcessState::Zombie,
        Some((false, _)) => ProcessState::Gone,
        // A row can be unreadable, as when `/proc` hides other users or descriptors run out.
        None if !sys::pid_exists(id.pid) => ProcessState::Gone,
        None if sys::inspect(id.pid).is_some_and(|row| row.id != id) => ProcessState::Gone,
        None => ProcessState::Running,
    }
}

/// Proof that one signal was sent to one process.
#[derive(Clone, Debug)]
pub struct Receipt {
    process: OwnedProcess,
    signal: Signal,
}

impl Receipt {
    /// The process that got the signal.
    pub fn process(&self) -> &OwnedProcess {
        &self.process
    }

    /// The signal that it got.
    pub fn signal(&self) -> Signal {
        self.signal
    }
}

impl OwnedProcess {
    pub(super) fn new(view: &Processes, record: &Record) -> Self {
        let Record { id, parent, status, .. } = *record;
        let program = record.program.clone();
        Self { view: view.clone(), id, parent, program, status, select: None, pin: None }
    }

    #[doc(hidden)]
    pub fn pinned(self) -> Self {
        Self { pin: Pin::open(self.id).map(Arc::new), ..self }
    }

    pub(super) fn selected(self, select: &Select) -> Self {
        Self { select: Some(select.clone()), ..self.pinned() }
    }

    #[doc(hidden)]
    pub fn seen(&self) -> ProcessLabel {
        ProcessLabel { id: self.id, command: self.program.line(), is_paused: false }
    }

    /// Its PID, which another process may have once it is gone.
    pub fn pid(&self) -> u32 {
        self.id.pid as u32
    }

    /// When it started: clock ticks since boot on Linux, microseconds since 1970 on macOS.
    pub fn started(&self) -> u64 {
        self.id.start
    }

    /// When it started by the wall clock, as `ps` has it. It is the same each time.
    ///
    /// On Linux that is the time of the boot, in whole seconds, plus [`started`](Self::started). So it
    /// is early by up to a second.
    pub fn started_at(&self) -> std::time::SystemTime {
        sys::identity::listed_start_time(self.id)
    }

    /// The kernel's name for this boot of the machine, if it gives one.
    pub fn boot_id(&self) -> Option<&str> {
        static BOOT: LazyLock<Option<String>> = LazyLock::new(identity::boot_id);
        BOOT.as_deref()
    }

    /// The PID of the nearest process of the test's that it is known to descend from.
    pub fn parent_pid(&self) -> Option<u32> {
        self.parent.map(|parent| parent.pid as u32)
    }

    /// The kernel's name for it, made whole again if the kernel cut it short.
    pub fn name(&self) -> &OsStr {
        &self.program.name
    }

    /// The file that it runs, unless it hides that.
    pub fn executable(&self) -> Option<&Path> {
        self.program.executable.as_ref().map(|(path, _)| path.as_path())
    }

    /// Its arguments after the program's own name.
    pub fn args(&self) -> &[OsString] {
        self.program.args()
    }

    /// How it ended, in an entry of a traced journal that was taken after its end.
    pub fn status(&self) -> Option<ExitStatus> {
        self.status.map(ExitStatus::from_raw)
    }

    /// What has become of it by now.
    ///
    /// A process that the test may not signal is alive, and so is one whose first thread alone has
    /// exited.
    pub fn state(&self) -> ProcessState {
        let exited = self.pin.as_ref().is_some_and(|pin| sys::is_readable(pin.fd.as_fd()));
        match state_of(self.id) {
            // Its PID was reused within one tick of the clock.
            state if exited && state.is_alive() => ProcessState::Gone,
            state => state,
        }
    }

    /// A view of this process and all that is known to descend from it, which is its *family*.
    pub fn processes(&self) -> Processes {
        let label = format!("the family of {self}").into();
        Processes { scope: Scope::Family(self.id), label, ..self.view.clone() }
    }

    /// Waits until it has exited, for at most 30 seconds. A zombie has exited.
    ///
    /// That exit is then expected. A crash still fails the test, unless its command has `may_crash()`.
    #[track_caller]
    pub fn wait_for_exit(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (process, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let what = format!("{process} to exit");
            let scenario = &process.view.scenario;
            scenario.bounded(&what, caller, process.exit()).await?;
            Endings::of(scenario)
                .note_awaited(process.id.pid, process.parent.map(|parent| parent.pid));
            Ok(())
        })
    }

    #[doc(hidden)]
    pub async fn exit(&self) {
        let temporary = if self.pin.is_none() { Pin::open(self.id) } else { None };
        let watched = self.pin.as_deref().or(temporary.as_ref()).and_then(|pin| {
            let _core = runtime::core().enter();
            sys::readable(pin.fd.try_clone().ok()?).ok()
        });
        if let Some(pidfd) = watched {
            let _ = pidfd.readable().await;
        }
        self.reach(|state| !state.is_alive()).await;
    }

    async fn reach(&self, wanted: fn(ProcessState) -> bool) {
        poll_until!(FAST, wanted(self.state()).then_some(())).await;
    }

    /// Sends one signal, once, to this process alone, and keeps a receipt in the evidence.
    ///
    /// Nothing is sent if it has exited, or if its arguments are no longer those it was selected
    /// with; the error is then [`ErrorKind::NoSuchProcess`]. After [`Signal::Kill`], [`Signal::Stop`]
    /// and [`Signal::Cont`], this returns once the signal has had its effect.
    ///
    /// Each signal is a named event, such as `agent.SIGKILL`.
    #[track_caller]
    pub fn signal(
        &self,
        signal: Signal,
    ) -> impl Future<Output = Result<Receipt, Error>> + Send + use<> {
        let (process, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let before = sys::now();
            let context = format!("cannot send {signal} to {process}");
            process.send(signal).map_err(|failure| failure.context(&context).at(caller))?;
            process.note(signal, before, caller).await;
            let effect = async {
                match signal {
                    Signal::Kill => process.exit().await,
                    Signal::Stop => process.reach(|state| state != ProcessState::Running).await,
                    Signal::Cont => process.reach(|state| state != ProcessState::Stopped).await,
                    _ => {}
                }
            };
            let what = format!("{signal} to take effect on {process}");
            process.view.scenario.bounded(&what, caller, effect).await?;
            Ok(Receipt { process, signal })
        })
    }

    fn send(&self, signal: Signal) -> Result<(), Error> {
        let exited = || Error::violated("it has exited").of_kind(ErrorKind::NoSuchProcess);
        let now = self.id.row().and_then(|row| Image::of(&row));
        if !self.state().is_alive() {
            return Err(exited());
        }
        let now = now.ok_or_else(|| Error::unproven("it is alive, but cannot be inspected"))?;
        if now.arguments != self.program.arguments {
            let failure = Error::violated("its arguments have changed since it was selected")
                .note("now", now.line())
                .note("help", "select it again");
            return Err(failure.of_kind(ErrorKind::NoSuchProcess));
        }
        self.view.scenario.scratch().adopt_segments(|| vec![self.id]);
        Endings::of(&self.view.scenario).note_signal(self.id, signal.number());
        match sys::signal(self.id, &[signal.number()]) {
            Ok(true) => Ok(()),
            Ok(false) => Err(exited()),
            Err(error) => {
                Err(Error::unproven(format!("it is alive, but the kernel says: {error}")))
            }
        }
    }

    async fn note(&self, signal: Signal, before: u64, caller: Caller) {
        let (scenario, name) = (&self.view.scenario, text::lossless(self.name()));
        let text = format!("{signal} to pid {}", self.id.pid);
        let event = Event::new(&name, &text);
        scenario.log(event.about(Topic::Signal).named(&signal.to_string()).since(before));
        let key = format!("pid/{}", self.id.pid);
        let span = Span::new(SpanKind::Fault, &name, &text);
        match signal {
            Signal::Stop => scenario.begin_span(&key, span.since(before)),
            Signal::Kill => scenario.begin_span(&key, span.since(before).until(sys::now())),
            Signal::Cont => scenario.end_span(&key),
            _ => {}
        }
        let entry =
            |process| object(&mut [("signal", signal.to_string().into()), ("process", process)]);
        let mut stable = entry(stable::pid(self.id));
        if let Some(select) = &self.select {
            stable["select"] = select.stable();
        }
        let details = entry(self.details());
        let _ = check::keep(scenario, "signal", Vec::new(), [stable, details], caller).await;
    }

    /// Its entry in the full evidence.
    pub(super) fn details(&self) -> Value {
        object(&mut [
            ("pid", self.id.pid.into()),
            ("start", self.id.start.into()),
            ("boot_id", self.boot_id().into()),
            ("command", self.program.line().into()),
            ("command_sha256", self.program.digest().into()),
        ])
    }
}

impl PartialEq for OwnedProcess {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for OwnedProcess {}

impl Hash for OwnedProcess {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl fmt::Display for OwnedProcess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {})", self.program.line(), self.id.pid)
    }
}

debug!(OwnedProcess, |it| "{}", it);
