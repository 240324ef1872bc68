//! One start of a command, as the body sees it: the link to its warden, and its output.
//!
//! One task reads the warden's news and both streams, so by the time an exit is known, everything
//! written before it has been read.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::io::AsyncWriteExt;
use tokio::io::unix::AsyncFd;
use tokio::net::unix::pipe;
use tokio::sync::{oneshot, watch};

use super::capture::Capture;
use super::{Command, Entry, Output};
use crate::error::{Caller, Error, ErrorKind, Result};
use crate::runtime::{self, lock};
use crate::sys::{self, Channel, Id, Proc, Root, Tree};
use crate::text;
use crate::warden::protocol::{News, Program, Request, Seen};

/// How much of a finished run's output stays in memory for the logs of a failure.
const LOG_LIMIT: usize = 1 << 20;

pub(crate) struct Launch {
    pub(super) command: Arc<Command>,
    /// Which start of a `Process` this is, from 1; 0 for `run` and `output`.
    pub(super) number: usize,
    state: Mutex<State>,
    changed: watch::Sender<()>,
    /// `None` once the tree is empty.
    control: Mutex<Option<Channel>>,
    pub(super) stdin: tokio::sync::Mutex<Option<pipe::Sender>>,
}

pub(super) struct State {
    /// Stdout, then stderr.
    pub(super) streams: [Capture; 2],
    pub(super) started: Option<Started>,
    /// The last time at which the program was known to be alive.
    pub(super) alive_at: u64,
    /// The wait status, and when it was collected.
    pub(super) exit: Option<(i32, u64)>,
    /// The orphans that the warden had by then, each with a time when it had them.
    pub(super) orphans: Vec<(sys::Pid, u64)>,
    pub(super) abandoned: Vec<Seen>,
    /// How many processes the warden had to end, or why the tree is not known to be empty.
    pub(super) over: Option<Result<usize, Error>>,
    /// The test's warden is sweeping, and may kill this command's warden.
    pub(super) doomed: bool,
    signallers: VecDeque<oneshot::Sender<usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct Started {
    pub(super) root: Root,
    pub(super) program: Id,
    pub(super) at: u64,
}

/// Ends a tree whose starter has stopped waiting for it.
pub(super) struct SweepOnDrop<'a>(Option<&'a Launch>);

impl SweepOnDrop<'_> {
    pub(super) fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for SweepOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(launch) = self.0 {
            launch.request(&Request::Sweep);
        }
    }
}

impl Launch {
    /// Starts the program, and returns once it has been executed.
    pub(super) async fn start(
        command: &Arc<Command>,
        entry: &Entry,
        number: usize,
        caller: Caller,
    ) -> Result<Arc<Self>, Error> {
        if !command.unlisted {
            command.scenario.ensure_unfinished(caller)?;
        }
        entry.list().map_err(|full| full.at(caller))?;
        let program = command.resolve().await.map_err(|refusal| refusal.at(caller))?;
        let launch = Self::spawn(command, &program, number).map_err(|error| {
            Error::fault(format!("cannot start `{}`: {error}", command.name)).at(caller)
        })?;
        command.scenario.commands().add(&launch);
        let guard = launch.sweep_on_drop();
        let started = launch
            .until(|state| state.started.map(Ok).or_else(|| state.over.clone()?.err().map(Err)))
            .await;
        guard.disarm();
        entry.set_pid(started.map_err(|refusal| refusal.at(caller))?.program.pid);
        Ok(launch)
    }

    fn spawn(command: &Arc<Command>, program: &Program, number: usize) -> io::Result<Arc<Self>> {
        let _core = runtime::core().enter();
        let (control, their_control) = Channel::pair()?;
        let (mut stdin, their_stdin) = if number == 0 && command.stdin.is_none() {
            (None, OwnedFd::from(File::open("/dev/null")?))
        } else {
            let (reader, writer) = io::pipe()?;
            (Some(pipe::Sender::from_owned_fd(writer.into())?), reader.into())
        };
        let ((stdout, their_stdout), (stderr, their_stderr)) = (output_pipe()?, output_pipe()?);
        let news = sys::readable(control.try_clone()?)?;
        let theirs = [their_control, their_stdin, their_stdout, their_stderr];
        command.scenario.request_launch(theirs.each_ref().map(AsRawFd::as_raw_fd))?;
        drop(theirs);
        // If this fails the warden has given up, and its news says why.
        let _ = control.send(program);
        if let Some((input, mut pipe)) =
            command.stdin.clone().and_then(|input| Some((input, stdin.take()?)))
        {
            // A program is free to leave its input unread.
            tokio::spawn(async move { pipe.write_all(&input).await });
        }
        let echo = (!command.unlisted).then_some(command.name.as_str());
        let state = State {
            streams: [(); 2].map(|()| Capture::new(command.output_limit, echo)),
            started: None,
            alive_at: 0,
            exit: None,
            orphans: Vec::new(),
            abandoned: Vec::new(),
            over: None,
            doomed: false,
            signallers: VecDeque::new(),
        };
        let launch = Arc::new(Self {
            command: command.clone(),
            number,
            state: Mutex::new(state),
            changed: watch::Sender::new(()),
            control: Mutex::new(Some(control)),
            stdin: tokio::sync::Mutex::new(stdin),
        });
        tokio::spawn(launch.clone().pump(news, [stdout, stderr]));
        Ok(launch)
    }

    async fn pump(self: Arc<Self>, mut news: AsyncFd<Channel>, pipes: [AsyncFd<OwnedFd>; 2]) {
        let over = loop {
            let open = self.state().streams.each_ref().map(|stream| !stream.closed);
            let (index, ready) = tokio::select! {
                message = runtime::receive(&mut news) => match self.hear(message, &pipes) {
                    Some(over) => break over,
                    None => continue,
                },
                ready = pipes[0].readable(), if open[0] => (0, ready),
                ready = pipes[1].readable(), if open[1] => (1, ready),
            };
            if !self.read(index, &pipes[index], 4) {
                ready.into_iter().for_each(|mut ready| ready.clear_ready());
            }
            self.changed.send_replace(());
            // A flood must not keep the other commands, or the deadlines, from this thread.
            tokio::task::coop::consume_budget().await;
        };
        self.drain(&pipes);
        *lock(&self.control) = None;
        {
            let mut state = self.state();
            state.streams.iter_mut().for_each(|stream| stream.closed = true);
            state.signallers.clear();
            state.over = Some(over);
        }
        self.changed.send_replace(());
        *self.stdin.lock().await = None;
    }

    /// Reads up to `rounds` times; true if there may be more.
    fn read(&self, index: usize, pipe: &AsyncFd<OwnedFd>, rounds: usize) -> bool {
        let stream = &mut self.state().streams[index];
        (0..rounds).all(|_| !stream.closed && stream.read(pipe.as_fd()))
    }

    /// Takes what the pipes hold now. It is bounded, since a grandchild may be writing still.
    fn drain(&self, pipes: &[AsyncFd<OwnedFd>; 2]) {
        for (index, pipe) in pipes.iter().enumerate() {
            self.read(index, pipe, 17);
            self.state().streams[index].echo(true);
        }
    }

    /// Digests one message; `Some` when it was the last.
    fn hear(
        &self,
        message: Option<News>,
        pipes: &[AsyncFd<OwnedFd>; 2],
    ) -> Option<Result<usize, Error>> {
        let lost = |failure: Error| {
            if !self.state().doomed {
                self.command.scenario.fail(failure.clone());
            }
            Some(Err(failure))
        };
        match message {
            Some(News::Started { root, program, at }) => {
                self.moment("start", at, sys::now());
                self.event(&if self.number > 1 {
                    format!("start {}", self.number)
                } else {
                    "start".into()
                });
                let mut state = self.state();
                (state.started, state.alive_at) = (Some(Started { root, program, at }), at);
            }
            Some(News::Exited { status, at, orphans }) => {
                self.state().orphans = orphans;
                self.drain(pipes);
                let alive_at = self.state().alive_at;
                self.moment("exit", alive_at, at);
                self.event(&text::status(status).replace("SIG", "killed by SIG"));
                self.state().exit = Some((status, at));
            }
            Some(News::Signalled { reached }) => {
                let signaller = self.state().signallers.pop_front();
                signaller.map(|signaller| signaller.send(reached));
            }
            Some(News::Abandoned(abandoned)) => {
                self.event(&format!("abandoned {}", text::count(abandoned.len(), "process")));
                self.state().abandoned = abandoned;
            }
            Some(News::Over { ended, survivors }) if survivors.is_empty() => {
                return Some(Ok(ended));
            }
            Some(News::Over { survivors, .. }) => {
                let failure = Error::unproven(format!("part of {} survived SIGKILL", self.label()));
                return lost(failure.note("alive", Seen::list(&survivors)));
            }
            Some(News::Refused { errno, message }) => {
                // The file was there a moment ago, so what is missing is what it asks for.
                let why = if errno == Some(libc::ENOENT) {
                    "its interpreter or loader does not exist"
                } else {
                    &message
                };
                return Some(Err(Error::unproven(format!(
                    "cannot run `{}`: {why}",
                    self.command.name
                ))));
            }
            None => {
                return lost(Error::unproven(format!("the warden of {} was killed", self.label())));
            }
        }
        self.changed.send_replace(());
        None
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Changes whenever the state may have.
    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Waits until `look` finds something.
    pub(super) async fn until<T>(&self, mut look: impl FnMut(&State) -> Option<T>) -> T {
        let mut changes = self.changes();
        loop {
            if let Some(found) = look(&self.state()) {
                return found;
            }
            let _ = changes.changed().await;
        }
    }

    pub(super) fn request(&self, request: &Request) {
        if let Some(control) = &*lock(&self.control) {
            let _ = control.send(request);
        }
    }

    /// How many processes the signal reached.
    pub(super) async fn signal(&self, signal: i32, group: bool) -> usize {
        let (signaller, reached) = oneshot::channel();
        {
            let mut state = self.state();
            if state.over.is_some() {
                return 0;
            }
            state.signallers.push_back(signaller);
            self.request(&Request::Signal { signal, group });
        }
        reached.await.unwrap_or(0)
    }

    pub(super) fn sweep_on_drop(&self) -> SweepOnDrop<'_> {
        SweepOnDrop(Some(self))
    }

    /// Ends the whole tree. The warden bounds the wait.
    pub(super) async fn sweep(&self) {
        if self.state().exit.is_none() {
            self.event(&format!("given up, {}", self.command.stop_signal));
        }
        self.request(&Request::Sweep);
        let _ = self.until(|state| state.over.clone()).await;
    }

    /// The output when the program itself has exited.
    pub(super) async fn output_at_exit(&self) -> Result<Output, Error> {
        self.until(|state| state.output().map(Ok).or_else(|| state.over.clone()?.err().map(Err)))
            .await
    }

    /// The output when the whole tree is gone.
    pub(super) async fn output_at_end(&self) -> Result<Output, Error> {
        self.until(|state| state.over.clone()).await?;
        self.state().output().ok_or_else(|| Error::fault("a warden ended with no status"))
    }

    pub(super) fn shrink_logs(&self) {
        self.state().streams.iter_mut().for_each(|stream| stream.tail.shrink(LOG_LIMIT));
    }

    /// One look at the live processes of the tree.
    pub(super) fn members(&self) -> Vec<Proc> {
        let started = self.state().started;
        let members = started.map(|started| Tree::new(started.root).members()).unwrap_or_default();
        members.into_iter().filter(Proc::is_alive).collect()
    }

    pub(super) fn list_alive(&self) -> String {
        Seen::list(&Seen::all(&self.members()))
    }

    /// `` `api` ``, or `` `api` (start 2) ``.
    pub(super) fn label(&self) -> String {
        let start =
            if self.number > 1 { format!(" (start {})", self.number) } else { String::new() };
        format!("`{}`{start}", self.command.name)
    }

    pub(super) fn event(&self, what: &str) {
        if !self.command.unlisted {
            self.command.scenario.event(&self.command.name, what);
        }
    }

    pub(super) fn moment(&self, what: &str, earliest: u64, latest: u64) {
        if !self.command.unlisted {
            self.command.scenario.moment(
                &format!("{}.{what}", self.command.name),
                earliest,
                latest,
            );
        }
    }

    /// Says how and when the program ended, followed by `context`.
    pub(super) fn exit_failure(&self, context: &str) -> Error {
        let state = self.state();
        let Some((started, (status, at))) = state.started.zip(state.exit) else {
            return Error::unproven(format!("{} was lost{context}", self.label()));
        };
        let after = text::duration(Duration::from_nanos(at.saturating_sub(started.at)));
        Error::violated(format!("{} {} after {after}{context}", self.label(), text::ending(status)))
            .of_kind(ErrorKind::Exited)
    }

    /// Adds the command line and the end of each stream.
    pub(super) fn explain(&self, failure: Error) -> Error {
        let [stdout, stderr] = self.state().streams.each_ref().map(Capture::summary);
        let line = text::excerpt(&text::command_line(&self.command.words()), 500);
        failure.note("command", line).note("stdout", stdout).note("stderr", stderr)
    }
}

impl State {
    fn output(&self) -> Option<Output> {
        let abandoned = self.abandoned.iter().map(|seen| seen.command.clone()).collect();
        Some(Output::new(
            self.exit?.0,
            self.streams.each_ref().map(|stream| &stream.tail),
            abandoned,
        ))
    }
}

/// Our end, which never blocks, and the program's.
fn output_pipe() -> io::Result<(AsyncFd<OwnedFd>, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok((sys::readable(reader.into())?, writer.into()))
}
