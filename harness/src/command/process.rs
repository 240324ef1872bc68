//! A started command: its whole tree, across restarts.

use std::collections::HashMap;
use std::future::Future;
use std::panic::Location;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use super::capture::Cursor;
use super::{Command, Entry, Launch, Output, ready};
use crate::error::{Caller, Error, Result};
use crate::runtime::{self, lock};
use crate::scenarios::Scenario;
use crate::settings::scaled;
use crate::signal::Signal;
use crate::sys::{Id, Root};
use crate::text;
use crate::warden::protocol::Request;

const STOP_GRACE: Duration = Duration::from_secs(5);

/// A started command, and every process that it starts in turn, daemons included.
///
/// It runs until it is stopped or the test ends, even if this handle is dropped.
pub struct Process {
    entry: Entry,
    current: Arc<Start>,
}

/// One start, with how far the test has got with it.
struct Start {
    launch: Arc<Launch>,
    /// For each text waited for, where its search stands in stdout and in stderr.
    cursors: Mutex<HashMap<String, [Cursor; 2]>>,
    /// Its end is in the evidence already.
    end_seen: Mutex<bool>,
}

impl Command {
    /// Starts the program, and returns once it is [ready](Self::ready).
    ///
    /// The wait fails at once if the program fails or its tree empties, and otherwise after 30
    /// seconds. A failed start leaves nothing running.
    #[track_caller]
    pub fn start(self) -> impl Future<Output = Result<Process, Error>> + Send {
        let ((command, entry), caller) = (Entry::open(self), Location::caller());
        async move {
            let _overlap = entry.overlap();
            let current = Start::begin(&command, &entry, 1, caller).await?;
            Ok(Process { entry, current })
        }
    }
}

impl Start {
    async fn begin(
        command: &Arc<Command>,
        entry: &Entry,
        number: usize,
        caller: Caller,
    ) -> Result<Arc<Self>, Error> {
        let baseline = ready::Baseline::take(command).await;
        let launch = Launch::start(command, entry, number, caller).await?;
        entry.step("start".into());
        if !command.ready.is_empty() {
            let guard = launch.sweep_on_drop();
            if let Err(failure) = ready::wait(&launch, baseline, caller).await {
                entry.step("not ready".into());
                launch.sweep().await;
                return Err(launch.explain(failure).at(caller));
            }
            guard.disarm();
            entry.step("ready".into());
        }
        Ok(Arc::new(Self { launch, cursors: Mutex::default(), end_seen: Mutex::new(false) }))
    }

    async fn end(&self, entry: &Entry, caller: Caller) -> Result<Output, Error> {
        let output = self.launch.output_at_end().await.map_err(|lost| lost.at(caller))?;
        if !std::mem::replace(&mut *lock(&self.end_seen), true) {
            entry.step(output.status_text());
        }
        Ok(output)
    }

    async fn stop(
        &self,
        entry: &Entry,
        verb: &str,
        signal: Signal,
        caller: Caller,
    ) -> Result<Output, Error> {
        let launch = &self.launch;
        let _waiting =
            launch.command.scenario.waiting(&format!("{} to stop", launch.label()), caller);
        if !*lock(&self.end_seen) {
            entry.step(format!("{verb} with {signal}"));
            launch.event(&signal.to_string());
        }
        let grace = scaled(launch.command.grace.unwrap_or(STOP_GRACE));
        launch.request(&Request::Stop { signal: signal.number(), grace });
        self.end(entry, caller).await
    }
}

impl Process {
    /// The PID of the program itself, in its latest start. A daemon's launcher may have exited.
    pub fn pid(&self) -> u32 {
        self.started().map_or(0, |(_, program)| program.pid as u32)
    }

    /// Whether any process of the tree is still there.
    pub fn is_running(&self) -> bool {
        self.current.launch.state().over.is_none()
    }

    /// What the latest start has written to stdout so far, as text.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(self.current.launch.state().streams[0].tail.bytes()).into()
    }

    /// What the latest start has written to stderr so far, as text.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(self.current.launch.state().streams[1].tail.bytes()).into()
    }

    /// Waits until the whole tree is gone. An unsuccessful exit is no error.
    ///
    /// Only [`Command::timeout`] and the test's timeout limit this wait.
    #[track_caller]
    pub fn wait(&self) -> impl Future<Output = Result<Output, Error>> + Send + use<> {
        let (start, entry, caller) = (self.current.clone(), self.entry.clone(), Location::caller());
        async move {
            let (launch, label) = (&start.launch, start.launch.label());
            let _waiting = launch.command.scenario.waiting(&format!("{label} to end"), caller);
            let limit = scaled(launch.command.timeout.unwrap_or(Duration::MAX));
            runtime::timeout(limit, start.end(&entry, caller)).await.unwrap_or_else(|| {
                let failure = Error::timed_out(format!(
                    "{label} did not end within {}",
                    text::duration(limit)
                ));
                Err(launch.explain(failure.note("alive", launch.list_alive())).at(caller))
            })
        }
    }

    /// Waits for a whole line that contains `text`, on stdout or stderr, and returns that line.
    ///
    /// The search covers the latest start from its beginning, so a line that has come already
    /// counts. Waiting for the same text again waits for the next such line.
    #[track_caller]
    pub fn wait_for_line(
        &self,
        text: &str,
    ) -> impl Future<Output = Result<String, Error>> + Send + use<> {
        let (start, text, caller) = (self.current.clone(), text.to_owned(), Location::caller());
        async move {
            let launch = &start.launch;
            let search = launch.until(|state| {
                let mut cursors = lock(&start.cursors);
                let mut streams =
                    state.streams.iter().zip(cursors.entry(text.clone()).or_default());
                let line = streams.find_map(|(stream, cursor)| stream.next_line(&text, cursor));
                (line.is_some() || state.over.is_some()).then_some(line)
            });
            let what = format!("{} to print {text:?}", launch.label());
            let found = launch.command.scenario.bounded(&what, caller, search).await;
            let ended = || launch.exit_failure(&format!(", before it printed {text:?}"));
            found
                .and_then(|line| line.ok_or_else(ended))
                .map_err(|failure| launch.explain(failure).at(caller))
        }
    }

    /// Writes to the program's stdin.
    #[track_caller]
    pub fn write_stdin<B: AsRef<[u8]>>(
        &self,
        input: B,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<B> {
        let (launch, input, caller) =
            (self.current.launch.clone(), input.as_ref().to_vec(), Location::caller());
        async move {
            let write = async {
                match &mut *launch.stdin.lock().await {
                    Some(pipe) => pipe.write_all(&input).await.map_err(|error| error.to_string()),
                    None => Err("its stdin is closed".into()),
                }
            };
            let what = format!("{} to read its stdin", launch.label());
            let written = launch.command.scenario.bounded(&what, caller, write).await;
            let refused =
                |why| Error::violated(format!("cannot write to {}: {why}", launch.label()));
            written
                .and_then(|written| written.map_err(refused))
                .map_err(|failure| launch.explain(failure).at(caller))
        }
    }

    /// Gives the program the end of its input, after any write that is under way.
    pub fn close_stdin(&self) {
        let launch = self.current.launch.clone();
        if launch.stdin.try_lock().map(|mut pipe| *pipe = None).is_err() {
            runtime::core().spawn(async move { *launch.stdin.lock().await = None });
        }
    }

    /// Sends a signal to the program if it lives, and otherwise to the orphans that it left.
    ///
    /// It is an error if there is no process to receive it.
    #[track_caller]
    pub fn signal(&self, signal: Signal) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.send(signal, false, Location::caller())
    }

    /// Sends a signal to the program's whole process group. With [`Signal::Int`], this is Ctrl-C.
    #[track_caller]
    pub fn signal_group(
        &self,
        signal: Signal,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.send(signal, true, Location::caller())
    }

    fn send(
        &self,
        signal: Signal,
        group: bool,
        caller: Caller,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (launch, entry) = (self.current.launch.clone(), self.entry.clone());
        async move {
            let what = format!("{signal}{}", if group { " to the group" } else { "" });
            launch.event(&what);
            if launch.signal(signal.number(), group).await == 0 {
                runtime::timeout(scaled(STOP_GRACE), launch.output_at_exit()).await;
                let failure = launch.exit_failure(&format!(", before it could be sent {signal}"));
                return Err(launch.explain(failure).at(caller));
            }
            entry.step(format!("signal {what}"));
            Ok(())
        }
    }

    /// Stops the whole tree, and returns once it is gone.
    ///
    /// The program gets its [stop signal](Command::stop_signal) first, and SIGKILL after its
    /// [grace period](Command::grace). Whatever outlives it is then ended too, and is listed in
    /// [`Output::abandoned`].
    #[track_caller]
    pub fn stop(&self) -> impl Future<Output = Result<Output, Error>> + Send + use<> {
        let (start, entry, caller) = (self.current.clone(), self.entry.clone(), Location::caller());
        async move { start.stop(&entry, "stop", start.launch.command.stop_signal, caller).await }
    }

    /// Stops the whole tree with `signal`, starts the command again and waits until it is ready.
    ///
    /// Returns the output of the start that it ended.
    #[track_caller]
    pub fn restart(
        &mut self,
        signal: Signal,
    ) -> impl Future<Output = Result<Output, Error>> + Send + use<'_> {
        let caller = Location::caller();
        async move {
            let output = self.current.stop(&self.entry, "restart", signal, caller).await?;
            let old = self.current.launch.clone();
            self.current = Start::begin(&old.command, &self.entry, old.number + 1, caller).await?;
            old.shrink_logs();
            Ok(output)
        }
    }

    /// The warden and the program of the latest start.
    pub(crate) fn started(&self) -> Option<(Root, Id)> {
        self.current.launch.state().started.map(|started| (started.root, started.program))
    }

    /// Asks whether the latest start's tree is over: proven empty, or lost for the reason given.
    pub(crate) fn tree_end(
        &self,
    ) -> impl Fn() -> Option<Result<usize, Error>> + Send + Sync + use<> {
        let launch = self.current.launch.clone();
        move || launch.state().over.clone()
    }

    pub(crate) fn scenario(&self) -> &Scenario {
        &self.current.launch.command.scenario
    }

    pub(crate) fn name(&self) -> &str {
        &self.current.launch.command.name
    }
}

impl std::fmt::Debug for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Process")
            .field("name", &self.name())
            .field("pid", &self.pid())
            .finish_non_exhaustive()
    }
}
