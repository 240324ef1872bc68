//! One start of a command, as the body sees it: the link to its warden, and its output.
//!
//! One task reads the warden's messages and both streams, so by the time an exit is known, everything
//! written before it has been read.

use std::collections::VecDeque;
use std::io;
use std::ops::ControlFlow::{Break, Continue};
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use harness_base::evidence::{Event, EventKind, Topic};
use harness_base::protocol::{FromCommand, ProcessLabel, ProgramSpec, Started, ToCommand};
use harness_base::{
    At, Caller, Error, ErrorKind, FAST, OnDrop, Reading, Result, Until, Watched, lock, runtime,
    text,
};
use harness_sys::{self as sys, Channel, Proc, Tree};
use tokio::io::unix::AsyncFd;
use tokio::net::unix::pipe;
use tokio::sync::oneshot;

use super::streams::{self, Readers, Streams};
use crate::process::command::endings::exits::Exits;
use crate::process::command::output::state::OutputState;
use crate::process::command::{Command, CommandEntry, Commands, Endings, Input, Stdout};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StartKind {
    /// The test waits for its exit, as with `run` and `output`.
    Run,
    /// The first start of a `Process`.
    First,
    /// A later one, with its number, from 2.
    Restart(usize),
}

impl StartKind {
    pub(crate) fn is_process(self) -> bool {
        self != Self::Run
    }

    /// The start that takes this one's place.
    pub(crate) fn next(self) -> Self {
        match self {
            Self::Restart(number) => Self::Restart(number + 1),
            Self::Run | Self::First => Self::Restart(2),
        }
    }
}

pub(crate) struct Launch {
    pub(crate) command: Arc<Command>,
    pub(crate) entry: CommandEntry,
    pub(crate) kind: StartKind,
    /// Which start of any command this is, from 1.
    pub(crate) serial: usize,
    pub(crate) caller: Caller,
    /// The test's own statement, if a helper has started this `Process`.
    pub(crate) started_from: Option<String>,
    pub(crate) reading: Reading,
    /// Its stdin is its terminal.
    pub(crate) is_typed_into: bool,
    pub(crate) is_paused: AtomicBool,
    pub(crate) state: Watched<LaunchState>,
    /// `None` once the tree is empty.
    control: Mutex<Option<Channel>>,
    pub(crate) stdin: Arc<tokio::sync::Mutex<Option<pipe::Sender>>>,
}

/// One lock covers it all, so that a wait sees the output and the ending of one moment.
#[derive(Default)]
pub(crate) struct LaunchState {
    pub(crate) output: OutputState,
    pub(crate) started: Option<Started>,
    pub(crate) exits: Exits,
    /// How many processes the warden had to end, or why the tree is not known to be empty.
    pub(crate) over: Option<Result<usize, Error>>,
    /// The test's warden is sweeping, and may kill this command's warden.
    pub(crate) is_being_swept: bool,
    /// How often the test has paused it, or sent it SIGSTOP.
    pub(crate) pauses: usize,
    /// A power cut has ended it, or is about to.
    pub(crate) has_lost_power: bool,
    signallers: VecDeque<oneshot::Sender<usize>>,
}

/// The test's hold on a start. Once that is dropped, nothing can ask for more output than a log has.
pub(crate) struct Hold(Arc<Launch>);

impl Deref for Hold {
    type Target = Arc<Launch>;

    fn deref(&self) -> &Arc<Launch> {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.shrink_logs();
    }
}

impl Launch {
    /// Starts the program, and returns once it has been executed.
    pub(crate) async fn start(
        command: &Arc<Command>,
        input: Input,
        entry: &CommandEntry,
        kind: StartKind,
        caller: Caller,
    ) -> Result<Hold, Error> {
        let started = Self::try_start(command, input, entry, kind, caller).await;
        started.inspect_err(|error| command.require_reading_of(error))
    }

    async fn try_start(
        command: &Arc<Command>,
        input: Input,
        entry: &CommandEntry,
        kind: StartKind,
        caller: Caller,
    ) -> Result<Hold, Error> {
        if command.is_listed() {
            command.scenario.ensure_unfinished(caller)?;
        }
        entry.list().at(caller)?;
        #[cfg(feature = "disk")]
        let _between_cuts = command.between_cuts(kind).await.at(caller)?;
        let program = command.resolve(kind.is_process()).await.at(caller)?;
        let streams =
            Streams::open(command, input, kind.is_process()).map_err(|it| it.blame(caller))?;
        let launch = Self::spawn(command, entry, streams, &program, kind, caller);
        let launch = launch.map_err(|error| command.cannot_start(&error).at(caller))?;
        command.probe.iter().for_each(|probe| probe.note_command(launch.clone()));
        let launch = Hold(launch);
        let guard = launch.sweep_on_drop();
        let started = launch
            .until(|state| state.started.map(Ok).or_else(|| state.over.clone()?.err().map(Err)))
            .await;
        guard.cancel();
        entry.set_pid(started.at(caller)?.program.pid);
        Ok(launch)
    }

    fn spawn(
        command: &Arc<Command>,
        entry: &CommandEntry,
        Streams {
            theirs: [their_stdin, their_stdout, their_stderr],
            stdin,
            readers,
            tty,
            is_given,
        }: Streams,
        program: &ProgramSpec,
        kind: StartKind,
        caller: Caller,
    ) -> io::Result<Arc<Self>> {
        let _core = runtime::core().enter();
        let is_typed_into = tty.is_some() && !is_given;
        let output = OutputState::new(command, readers.clone(), tty);
        let (control, their_control) = Channel::pair()?;
        let messages = sys::readable(control.share())?;
        let theirs = [their_control, their_stdin, their_stdout, their_stderr];
        let serial = command.scenario.next_number("start");
        if command.is_listed() {
            command.scenario.liveness().expect(serial);
        }
        command.scenario.request_launch(theirs, command.watch_for(entry.process, caller));
        // If this fails the warden has given up, and its next message says why.
        let _ = control.send(program);
        let mut state = LaunchState { output, ..LaunchState::default() };
        state.exits.input_closed = is_given && !command.is_server();
        if command.stdout == Stdout::BrokenPipe {
            state.exits.note_sent(libc::SIGPIPE);
        }
        let is_own = kind.is_process() && command.is_listed();
        if is_own && kind == StartKind::First {
            let host = command.host_name().map_or(String::new(), |host| format!("on {host}"));
            command.scenario.describe_process(
                &command.name,
                entry.process,
                &host,
                command.line(2000),
            );
        }
        let launch = Arc::new(Self {
            command: command.clone(),
            entry: entry.clone(),
            kind,
            serial,
            caller,
            started_from: if is_own {
                command.scenario.test().statement_beyond(caller)
            } else {
                None
            },
            reading: Reading::default(),
            is_typed_into,
            is_paused: AtomicBool::new(false),
            state: Watched::new(state),
            control: Mutex::new(Some(control)),
            stdin: Arc::new(stdin.into()),
        });
        Commands::of(&command.scenario).live.insert(launch.serial, launch.clone());
        #[cfg(feature = "clock")]
        launch.note_if_forgotten();
        runtime::spawn(launch.clone().pump(messages, readers));
        Ok(launch)
    }

    async fn pump(self: Arc<Self>, mut messages: AsyncFd<Channel>, readers: Readers) {
        let (has_logs, mut pause) = (!self.command.log_files.is_empty(), Duration::ZERO);
        let over = loop {
            let open = self.state().output.readers.each_ref().map(Option::is_some);
            let has_output = streams::until_readable(&readers, open, has_logs.then_some(pause));
            let (index, ready) = {
                let message = async { Break(runtime::receive(&mut messages).await) };
                match runtime::race(message, async { Continue(has_output.await) }).await {
                    Break(message) => {
                        #[cfg(feature = "disk")]
                        let message = self.heard_on_disk(message).await;
                        match self.handle_message(message) {
                            Some(over) => break over,
                            None => continue,
                        }
                    }
                    Continue(readable) => readable,
                }
            };
            let more = self.read(index, if has_logs { 16 } else { 4 });
            pause = if more { Duration::ZERO } else { FAST };
            if !more {
                ready.into_iter().for_each(|mut ready| ready.clear_ready());
            }
            // A flood must not keep the other commands, or the deadlines, from this thread.
            if more {
                tokio::task::yield_now().await;
            }
            tokio::task::coop::consume_budget().await;
        };
        self.drain();
        self.read_last();
        self.judge_panic();
        self.end_fault("pause");
        *lock(&self.control) = None;
        if self.kind.is_process() {
            self.record_output();
        }
        {
            let mut state = self.state();
            state.output.close();
            state.signallers.clear();
            state.over = Some(over);
        }
        self.command.scenario.liveness().forget(self.serial);
        Commands::of(&self.command.scenario).retire(self.serial);
        self.state.notify();
        *self.stdin.lock().await = None;
    }

    /// Takes all that was written before an exit, unfinished lines included.
    fn drain(&self) {
        self.read_now();
        self.state().output.streams.iter_mut().for_each(|stream| stream.echo(true));
    }

    /// Handles one message; `Some` when it was the last.
    fn handle_message(&self, message: Option<FromCommand>) -> Option<Result<usize, Error>> {
        let lost = |failure: Error| {
            if !self.state().is_being_swept {
                self.command.scenario.fail(failure.clone());
            }
            Some(Err(failure))
        };
        match message {
            Some(FromCommand::Started(started @ Started { program, at, .. })) => {
                if self.command.is_listed() {
                    let text = match self.kind {
                        StartKind::Restart(number) => format!("start {number}"),
                        _ => "start".into(),
                    };
                    self.end_fault("down");
                    let kind = EventKind::Start(self.command.line(100));
                    self.command.scenario.liveness().watch(self.serial, program, at);
                    // The instant before the fork, so that all that the program does comes after it.
                    self.log(&text, |it| {
                        it.of_kind(kind)
                            .about(Topic::Start)
                            .named("start")
                            .between(at, at)
                            .dated(at)
                    });
                }
                if self.command.may_crash && self.command.scenario.is_traced() {
                    Endings::of(&self.command.scenario).allow_crashes_under(program.pid);
                }
                self.state().started = Some(started);
            }
            Some(FromCommand::Exited(exit, orphans, peak_memory)) => {
                self.drain();
                self.state().output.end_frame();
                if self.kind == StartKind::Run {
                    self.record_output();
                }
                let alive_at = self.command.scenario.liveness().forget(self.serial);
                let status = text::status(exit.status).replace("SIG", "killed by SIG");
                let was_stopped = exit.stopped_with == Some(libc::WTERMSIG(exit.status));
                let topic =
                    if exit.status == 0 || was_stopped { Topic::Exit } else { Topic::Death };
                self.log(&status, |it| {
                    it.about(topic).named("exit").between(alive_at.unwrap_or(0), exit.at)
                });
                self.state().exits.add(exit, true);
                self.review_exits(None);
                let exits = &mut self.state().exits;
                exits.orphans = orphans;
                exits.peak_memory = peak_memory;
                exits.of_program = Some(exit);
            }
            Some(FromCommand::OrphanExited(exit)) => {
                self.drain();
                self.state().exits.add(exit, false);
                self.review_exits(None);
            }
            Some(FromCommand::ChildFailed(exit, name)) => {
                self.command.on_failed_child.iter().for_each(|tell| tell(exit, &name));
            }
            Some(FromCommand::Signalled(reached)) => {
                let signaller = self.state().signallers.pop_front();
                signaller.map(|signaller| signaller.send(reached));
            }
            Some(FromCommand::Abandoned(abandoned)) => {
                self.event(
                    Topic::Fault,
                    &format!("abandoned {}", text::count(abandoned.len(), "process")),
                );
                self.state().exits.abandoned = abandoned;
            }
            Some(FromCommand::Over(emptied)) => {
                self.drain();
                self.state().exits.peak_memory = emptied.peak_memory;
                self.review_exits(Some(emptied));
                self.judge_abandoned(emptied);
                return Some(Ok(emptied.ended));
            }
            Some(FromCommand::Survived(survivors)) => {
                let failure = Error::unproven(format!("part of {} survived SIGKILL", self.label()));
                return lost(failure.note("alive", ProcessLabel::list(&survivors)));
            }
            Some(FromCommand::Refused(errno, mut why)) => {
                // The file was there a moment ago, so what is missing is what it asks for.
                let mut kind = ErrorKind::Other;
                if errno == Some(libc::ENOENT) {
                    kind = ErrorKind::NoSuchProgram;
                    why = "its interpreter or loader does not exist".into();
                } else if self.command.user.is_some() {
                    why += ", as the user `nobody`";
                }
                let failure = Error::unproven(format!("cannot run `{}`: {why}", self.command.name));
                let help = if errno.is_none() { self.command.fence_help() } else { String::new() };
                return Some(Err(failure.note("help", help).of_kind(kind)));
            }
            None => {
                return lost(Error::unproven(format!("the warden of {} was killed", self.label())));
            }
        }
        self.state.notify();
        None
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, LaunchState> {
        self.state.lock()
    }

    /// Waits until `check` finds something.
    pub(crate) fn until<T, C>(&self, check: C) -> Until<'_, LaunchState, C>
    where
        C: FnMut(&mut LaunchState) -> Option<T>,
    {
        self.state.until(check)
    }

    /// Waits until the tree is empty, or lost. Returns how many processes the warden had to end.
    pub(crate) async fn until_over(&self) -> Result<usize, Error> {
        self.until(|state| state.over.clone()).await
    }

    pub(crate) fn request(&self, request: &ToCommand) {
        if let Some(control) = &*lock(&self.control) {
            let _ = control.send(request);
        }
    }

    /// How many processes the signal reached.
    pub(crate) async fn signal(&self, signal: i32, group: bool) -> usize {
        let (signaller, reached) = oneshot::channel();
        self.note_signal(signal);
        self.note_addressed(Some(signal));
        {
            let mut state = self.state();
            if state.over.is_some() {
                return 0;
            }
            state.exits.note_sent(signal);
            state.pauses += usize::from(signal == libc::SIGSTOP);
            state.signallers.push_back(signaller);
            self.request(&ToCommand::Signal { signal, group });
        }
        reached.await.unwrap_or(0)
    }

    pub(crate) fn note_signal(&self, signal: i32) {
        self.note_fault(signal);
        let program = self.state().started.map(|started| started.program.pid);
        program.inspect(|&program| {
            Endings::of(&self.command.scenario).note_signal_under(program, signal)
        });
    }

    /// Ends the tree if its starter stops waiting for it.
    pub(crate) fn sweep_on_drop(self: &Arc<Self>) -> OnDrop {
        let launch = self.clone();
        OnDrop::new(move || launch.give_up())
    }

    fn give_up(&self) {
        self.state().exits.given_up = true;
        self.request(&ToCommand::Sweep);
    }

    /// Ends the whole tree. The warden bounds the wait.
    pub(crate) async fn sweep(&self) {
        if self.state().exits.of_program.is_none() {
            self.event(Topic::Signal, &format!("given up, {}", self.command.signal_to_stop()));
        }
        self.give_up();
        let _ = self.until_over().await;
    }

    /// One scan of the live processes of the tree.
    pub(crate) fn members(&self) -> Vec<Proc> {
        let started = self.state().started;
        let members = started.map(|started| Tree::new(started.root).members()).unwrap_or_default();
        members.into_iter().filter(Proc::is_alive).collect()
    }

    pub(crate) fn list_alive(&self) -> String {
        ProcessLabel::list(&ProcessLabel::all(&self.members()))
    }

    /// Says that it did not do `what` in time.
    pub(crate) fn overdue(&self, what: &str, limit: Duration) -> Error {
        let message = format!("{} did not {what} within {}", self.label(), text::duration(limit));
        Error::timed_out(message).note("alive", self.list_alive())
    }

    /// `` `api` ``, or `` `api` (start 2) (paused) ``.
    pub(crate) fn label(&self) -> String {
        let start = match self.kind {
            StartKind::Restart(number) => format!(" (start {number})"),
            _ => String::new(),
        };
        format!("`{}`{start}{}", self.command.name, if self.is_paused() { " (paused)" } else { "" })
    }

    /// Each `Process` is a source of its own, and the commands that run to their end are one for each name.
    pub(crate) fn instance(&self) -> usize {
        if self.kind.is_process() { self.entry.process } else { 0 }
    }

    pub(crate) fn event(&self, topic: Topic, text: &str) {
        self.log(text, |event| event.about(topic));
    }

    /// Logs an event of this start, once `finish` has added what it knows.
    pub(crate) fn log(&self, text: &str, finish: impl FnOnce(Event) -> Event) {
        if self.command.is_listed() {
            let event = Event::new(&self.command.name, text).of_instance(self.instance());
            self.command.scenario.log(finish(event.of_start(self.serial)));
        }
    }
}
