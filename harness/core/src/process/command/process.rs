//! A started command: its whole tree, across restarts.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness_base::evidence::Topic;
use harness_base::protocol::ProcessLabel;
use harness_base::{
    At, Caller, Error, ErrorKind, Read, Result, Signal, caller, debug, lock, runtime, scaled,
};
use harness_sys::{Id, Root};

use super::start::input::Input;
use super::start::launch::{Hold, StartKind};
use super::{Command, CommandEntry, Launch, Output, ready};
use crate::scenario::Scenario;

pub(super) const STOP_GRACE: Duration = Duration::from_secs(5);

/// A started command, and every process that it starts in turn, daemons included.
///
/// It runs until it is stopped or the test ends, even if this handle is dropped. The test fails
/// if it [crashes](Command#crashes), [exits unasked](Command#exits) with an error, or does not
/// [stop](Command#stopping) cleanly. Its methods fail
/// with the [same kinds of error](Command#errors) as a command's.
///
/// All clones are the same process, and follow it through restarts.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// let echo = s.command("cat").start().await?;
/// echo.write_stdin("ping\n").await?;
/// echo.wait_for_line("ping").await?;
/// assert_eq!(echo.stop().await?.stdout(), "ping\n");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Process(Arc<Starts>);

struct Starts {
    /// With the input for the next.
    latest: Mutex<(Arc<Start>, Input)>,
    /// Held throughout a restart.
    turn: tokio::sync::Mutex<()>,
}

/// What a wait for a start's end waits for.
#[derive(Clone, Copy)]
pub enum Until {
    TreeIsGone,
    ProgramExits,
}

/// One start, with how far the test has got with it.
pub(super) struct Start {
    pub(super) launch: Hold,
    /// Its end is in the evidence already.
    end_seen: Mutex<bool>,
}

impl Command {
    /// Starts the program, and returns once it is [ready](Self::ready).
    ///
    /// The wait fails at once if the program fails or all its processes exit, and otherwise after 30
    /// seconds. A failed start leaves nothing running. [Errors](Command#errors) has the kinds.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let server = s.command("cat").name("server").start().await?;
    /// assert!(server.is_running());
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn start(self) -> impl Future<Output = Result<Process, Error>> + Send {
        self.start_for(caller())
    }

    /// The same for a fixture's own tool, on behalf of this line of the test.
    #[doc(hidden)]
    pub fn start_for(self, caller: Caller) -> impl Future<Output = Result<Process, Error>> + Send {
        let (command, input, entry) = CommandEntry::open(self);
        runtime::boxed(async move {
            let _overlap = entry.overlap();
            let current =
                Start::begin(&command, &input, &entry, StartKind::First, Duration::ZERO, caller)
                    .await?;
            let latest = Mutex::new((current, input));
            Ok(Process(Arc::new(Starts { latest, turn: Default::default() })))
        })
    }
}

impl Start {
    async fn begin(
        command: &Arc<Command>,
        input: &Input,
        entry: &CommandEntry,
        kind: StartKind,
        patience: Duration,
        caller: Caller,
    ) -> Result<Arc<Self>, Error> {
        let baseline = ready::Baseline::take(command).await;
        let launch = Launch::start(command, input.clone(), entry, kind, caller).await?;
        entry.step("start".into());
        if !command.ready.is_empty() {
            let guard = launch.sweep_on_drop();
            if let Err(failure) = ready::wait(&launch, baseline, patience, caller).await {
                entry.step("not ready".into());
                launch.sweep().await;
                let failure = launch.explain(failure).at(caller);
                if failure.is(ErrorKind::TimedOut) {
                    command.require_reading_of(&failure);
                }
                return Err(failure);
            }
            guard.cancel();
            entry.step("ready".into());
        }
        Ok(Arc::new(Self { launch, end_seen: Mutex::new(false) }))
    }

    async fn end(&self, until: Until, caller: Caller) -> Result<Output, Error> {
        let output = match until {
            Until::TreeIsGone => self.launch.output_at_end().await,
            Until::ProgramExits => self.launch.output_at_exit().await,
        };
        let output = output.at(caller)?;
        if !std::mem::replace(&mut *lock(&self.end_seen), true)
            && !self.launch.state().has_lost_power
        {
            self.launch.entry.step(output.status_text());
        }
        Ok(output)
    }

    pub(super) async fn stop(
        &self,
        verb: &str,
        signal: Signal,
        caller: Caller,
    ) -> Result<Output, Error> {
        let launch = &self.launch;
        let _waiting =
            launch.command.scenario.waiting(&format!("{} to stop", launch.label()), caller);
        // Or the signal would race with a crash that the test's last step has caused.
        if signal != Signal::Kill && !launch.command.is_tool {
            ready::until_tree_rests(launch).await;
        }
        if !*lock(&self.end_seen) && !launch.state().has_lost_power {
            launch.entry.step(format!("{verb} with {signal}"));
            launch.event(Topic::Signal, &signal.to_string());
        }
        let grace = scaled(launch.command.grace.unwrap_or(STOP_GRACE));
        launch.stop(signal, grace);
        let output = self.end(Until::TreeIsGone, caller).await?;
        launch.hand_out(&output, true, caller);
        Ok(output)
    }
}

impl Process {
    /// The PID of the program itself, in its latest start.
    ///
    /// For a program that daemonises, this is the launcher, which may have exited. Find the daemon through
    /// [`processes`](Self::processes).
    pub fn pid(&self) -> u32 {
        self.started().map_or(0, |(_, program)| program.pid as u32)
    }

    /// Whether any process of the tree is still there.
    pub fn is_running(&self) -> bool {
        self.launch().state().over.is_none()
    }

    /// What the latest start has written to stdout so far, as text.
    ///
    /// It keeps the last 8 MiB, or the command's [limit](Command::output_limit). It panics if stdout was
    /// [sent elsewhere](Command::stdout_to).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let job = s.command("sh").args(["-c", "echo one; echo two; exec cat"]).start().await?;
    /// job.wait_for_line("two").await?;
    /// assert_eq!(job.stdout(), "one\ntwo\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.stdout_bytes()).into()
    }

    /// What the latest start has written to stderr so far, as text.
    #[track_caller]
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr_bytes()).into()
    }

    /// What the latest start has written to stdout so far, exactly.
    #[track_caller]
    pub fn stdout_bytes(&self) -> Vec<u8> {
        self.bytes(0, caller())
    }

    /// What the latest start has written to stderr so far, exactly.
    #[track_caller]
    pub fn stderr_bytes(&self) -> Vec<u8> {
        self.bytes(1, caller())
    }

    /// Whether either stream has passed its [limit](Command::output_limit), so that only its end is kept.
    pub fn truncated(&self) -> bool {
        let launch = self.launch();
        launch.reading.note(Read::Truncated);
        launch.state().output.streams.iter().any(|stream| stream.tail.is_truncated())
    }

    #[track_caller]
    fn bytes(&self, stream: usize, caller: Caller) -> Vec<u8> {
        let launch = self.launch();
        if let Some(remark) = launch.command.stdout_remark().filter(|_| stream == 0) {
            panic!("the stdout of {} was {remark}", launch.label());
        }
        let (bytes, is_cut) = {
            let tail = &launch.state().output.streams[stream].tail;
            (tail.bytes().to_vec(), tail.is_truncated())
        };
        if is_cut && !launch.reading.has(Read::CutText) {
            launch.reading.note(Read::CutText);
            launch.require_truncated(caller);
        }
        bytes
    }

    /// Waits until the whole tree is gone. An unsuccessful exit is no error, but the test must then
    /// check the [`status`](Output::status).
    ///
    /// Only [`Command::timeout`] and the test's timeout limit this wait.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let job = s.command("sh").args(["-c", "exit 3"]).start().await?;
    /// assert_eq!(job.wait().await?.status().code(), Some(3));
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn wait(&self) -> impl Future<Output = Result<Output, Error>> + Send + use<> {
        self.wait_for(Until::TreeIsGone, caller())
    }

    pub(crate) fn wait_for(
        &self,
        until: Until,
        caller: Caller,
    ) -> impl Future<Output = Result<Output, Error>> + Send + use<> {
        let start = self.current();
        runtime::boxed(async move {
            let (launch, label) = (&start.launch, start.launch.label());
            let _waiting = launch.command.scenario.waiting(&format!("{label} to end"), caller);
            let limit = scaled(launch.command.timeout.unwrap_or(Duration::MAX));
            let Some(ended) = runtime::timeout(limit, start.end(until, caller)).await else {
                return Err(launch.explain(launch.overdue("end", limit)).at(caller));
            };
            ended.inspect(|output| launch.hand_out(output, false, caller))
        })
    }

    /// Stops the whole tree, and returns once it is gone.
    ///
    /// The program gets its [stop signal](Command::stop_signal) first, and SIGKILL after its
    /// [grace period](Command::grace). Whatever outlives it is then ended too, and is listed in
    /// [`Output::abandoned`]. A program that needs SIGKILL or fails, or leaves anything behind, fails
    /// the test, unless the test checks that in the output.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let server = s.command("cat").start().await?;
    /// assert!(server.stop().await?.abandoned().is_empty());
    /// assert!(!server.is_running());
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn stop(&self) -> impl Future<Output = Result<Output, Error>> + Send + use<> {
        let (start, caller) = (self.current(), caller());
        runtime::boxed(async move {
            start.stop("stop", start.launch.command.signal_to_stop(), caller).await
        })
    }

    /// Stops the whole tree with `signal`, starts the command again and waits until it is ready.
    ///
    /// Returns the output of the start that it ended. That is judged as the output of [`stop`](Self::stop) is.
    ///
    /// The new start can fail as [`Command::start`] can.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let server = s.command("sh").args(["-c", "echo >> starts; echo up $(wc -l < starts); exec cat"]);
    /// let mut server = server.ready(harness::Ready::line("up")).start().await?;
    /// server.restart(harness::Signal::Kill).await?;
    /// assert_eq!(server.stdout(), "up 2\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn restart(
        &mut self,
        signal: Signal,
    ) -> impl Future<Output = Result<Output, Error>> + Send + use<'_> {
        runtime::boxed(self.replace(signal, None, Duration::ZERO, caller()))
    }

    /// Like [`restart`](Self::restart), but from now on the process is `command`, as in an upgrade.
    ///
    /// `command` has its own arguments, readiness and other settings. What the old one
    /// [denied](Command::deny_output) stays denied, and its [log files](Command::log_file) are
    /// followed on unless the new one names any. So it is with [`observed_by`](Command::observed_by),
    /// and with `on_disk` and `on_clock`.
    /// A terminal's program cannot be replaced.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let version = |number| s.command("sh").args(["-c", "echo version $0; exec cat", number]);
    /// let mut server = version("1").start().await?;
    /// server.restart_with(harness::Signal::Term, version("2")).await?;
    /// server.expect("version 2").await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn restart_with(
        &mut self,
        signal: Signal,
        command: Command,
    ) -> impl Future<Output = Result<Output, Error>> + Send + use<'_> {
        runtime::boxed(self.replace(signal, Some(command), Duration::ZERO, caller()))
    }

    /// `patience` is added to the time for each condition of readiness.
    pub(super) async fn replace(
        &self,
        signal: Signal,
        new: Option<Command>,
        patience: Duration,
        caller: Caller,
    ) -> Result<Output, Error> {
        let _turn = self.0.turn.lock().await;
        let (start, input) = lock(&self.0.latest).clone();
        let old = &start.launch;
        if old.command.terminal.is_some() {
            return Err(Error::refused(
                "a terminal's program cannot be restarted; start another terminal",
            )
            .at(caller));
        }
        let output = start.stop("restart", signal, caller).await?;
        let (command, input, entry) = match new {
            None => (old.command.clone(), input, old.entry.clone()),
            Some(mut new) => {
                old.command.output_rules.pass_to(&mut new.output_rules);
                if new.log_files.is_empty() {
                    new.log_files.clone_from(&old.command.log_files);
                }
                new.watch.inherit(&old.command.watch);
                #[cfg(feature = "isolated")]
                if new.host.is_none() {
                    new.host.clone_from(&old.command.host);
                }
                old.entry.succeed_with(new)
            }
        };
        let _overlap = (!Arc::ptr_eq(&command, &old.command)).then(|| entry.overlap());
        let next =
            Start::begin(&command, &input, &entry, old.kind.next(), patience, caller).await?;
        *lock(&self.0.latest) = (next, input);
        Ok(output)
    }

    pub(super) fn current(&self) -> Arc<Start> {
        lock(&self.0.latest).0.clone()
    }

    /// The latest start.
    pub(super) fn launch(&self) -> Arc<Launch> {
        self.current().launch.clone()
    }

    /// Waits for the end of any restart, and keeps the next one waiting until the result is dropped.
    pub(super) async fn between_restarts(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.0.turn.lock().await
    }

    /// The same with no wait.
    #[cfg(feature = "chaos")]
    pub(super) fn unless_restarting(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        self.0.turn.try_lock().ok()
    }

    /// The warden and the program of the latest start.
    #[doc(hidden)]
    pub fn started(&self) -> Option<(Root, Id)> {
        self.launch().state().started.map(|started| (started.root, started.program))
    }

    /// Asks whether the latest start's tree is over: proven empty, or lost for the reason given.
    pub(crate) fn tree_end(
        &self,
    ) -> impl Fn() -> Option<Result<usize, Error>> + Send + Sync + use<> {
        let launch = self.launch();
        move || launch.state().over.clone()
    }

    /// Lets its tree finish what it is in the middle of.
    #[doc(hidden)]
    pub async fn until_at_rest(&self) {
        ready::until_tree_rests(&self.launch()).await;
    }

    /// What outlived the program when it was stopped.
    #[doc(hidden)]
    pub fn abandoned(&self) -> Vec<ProcessLabel> {
        self.launch().state().exits.abandoned.clone()
    }

    pub(crate) fn scenario(&self) -> Scenario {
        self.launch().command.scenario.clone()
    }

    #[doc(hidden)]
    pub fn name(&self) -> String {
        self.launch().command.name.clone()
    }
}

debug!(Process, |it| [("name", it.name()), ("pid", it.pid())]);
