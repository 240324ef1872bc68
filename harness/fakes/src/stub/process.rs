//! A stub's running process, as its handler drives it, and what a fault does to its output.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use harness_base::{
    At, BoxFuture, Caller, Error, ErrorKind, Result, Signal, caller, debug, lock, runtime, text,
};
use harness_core::scenario::Scenario;

use super::call::{StubCall, words};
use super::journal::{Invocation, StubJournal};
use super::real::{self, Depths};
use crate::engine::{ArmedFault, Fault};
use crate::relay::{Broken, Child, Relay, Stream, Written};

/// The most that is gathered in memory: of stdin, of one line, or of output to be sent twice.
const MAX_GATHERED: usize = 64 << 20;
const PADDING: &[u8] = &[b' '; 16 << 10];

/// The process of one call to a stub, which its handler drives. Clones are the same process.
///
/// Reads and writes wait for the caller, as a real program's do, for as long as the process lives.
#[derive(Clone)]
pub struct StubProcess(Arc<StubCore>);

struct StubCore {
    scenario: Scenario,
    journal: Arc<StubJournal>,
    entry: Arc<Invocation>,
    relay: Relay,
    call: StubCall,
    state: Mutex<CallState>,
}

#[derive(Default)]
struct CallState {
    /// The raw wait status to end with.
    status: i32,
    /// What is to happen to the reply, until the call ends.
    fault: Option<Arc<ArmedFault>>,
    caught: Vec<Signal>,
    /// How many bytes of stdout the answer has had.
    written: usize,
    /// Those bytes, for [`Fault::Duplicate`].
    copy: Vec<u8>,
    /// Input that a read took before its future was dropped.
    gathered: Vec<u8>,
    /// Some input has come, and a read has come to its end.
    has_input: bool,
    has_read: bool,
}

/// A child of a stub. It lives on if the stub ends, and is a leak if nothing ends it.
#[derive(Clone, Debug)]
pub struct StubChild {
    parent: StubProcess,
    name: String,
    child: Child,
}

impl StubProcess {
    /// The call, as it arrived.
    pub fn call(&self) -> &StubCall {
        &self.0.call
    }

    /// Reads stdin to its end, which must come within 64 MiB.
    #[track_caller]
    pub fn read_stdin(&self) -> impl Future<Output = Result<Vec<u8>, Error>> + Send + use<> {
        let (process, caller) = (self.clone(), caller());
        runtime::boxed(async move { process.gather(false).await.at(caller) })
    }

    /// Reads one line, and nothing past it. It has no line ending, and is `None` at the end.
    #[track_caller]
    pub fn read_line(&self) -> impl Future<Output = Result<Option<String>, Error>> + Send + use<> {
        let (process, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let line = process.gather(true).await.at(caller)?;
            Ok(String::from_utf8_lossy(&line).lines().next().map(String::from))
        })
    }

    /// Writes at most 256 MiB to stdout with one `write`, and waits until that has returned.
    ///
    /// If the caller has closed its end, the stub dies by SIGPIPE, unless it catches that signal.
    #[track_caller]
    pub fn write_stdout<B: AsRef<[u8]>>(
        &self,
        bytes: B,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<B> {
        self.write(Stream::Stdout, bytes.as_ref(), caller())
    }

    /// Like [`write_stdout`](Self::write_stdout), for stderr.
    #[track_caller]
    pub fn write_stderr<B: AsRef<[u8]>>(
        &self,
        bytes: B,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<B> {
        self.write(Stream::Stderr, bytes.as_ref(), caller())
    }

    /// Closes stdin, so that the caller's writes to it fail.
    #[track_caller]
    pub fn close_stdin(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.close("close stdin", Relay::close_stdin)
    }

    /// Closes stdout, so that the caller reads its end while the stub runs on.
    #[track_caller]
    pub fn close_stdout(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.close("close stdout", |relay| relay.close(Stream::Stdout))
    }

    /// Closes stderr, so that the caller reads its end while the stub runs on.
    #[track_caller]
    pub fn close_stderr(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.close("close stderr", |relay| relay.close(Stream::Stderr))
    }

    /// Has `signal` do nothing from now on, but end a [`wait_for_signal`](Self::wait_for_signal).
    ///
    /// Until this returns the signal has its usual effect, so do it before saying "ready".
    #[track_caller]
    pub fn catch(&self, signal: Signal) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (process, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            lock(&process.0.state).caught.push(signal);
            let subscribed = process.0.relay.subscribe(signal.number()).await;
            process.check(&format!("catch {signal}"), subscribed).await.at(caller)
        })
    }

    /// Waits, for as long as the stub lives, for the next signal that it catches.
    #[track_caller]
    pub fn wait_for_signal(&self) -> impl Future<Output = Result<Signal, Error>> + Send + use<> {
        let (process, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let what = format!("a signal to `{}`", process.call().line());
            if lock(&process.0.state).caught.is_empty() {
                let failure = Error::unproven(format!("cannot wait for {what}: it catches none"));
                return Err(failure.note("help", "call `catch` first").at(caller));
            }
            let _waiting = process.0.scenario.waiting(&what, caller);
            let arrived = process.0.relay.next_signal().await;
            let number = process.check("wait for a signal", arrived).await.at(caller)?;
            let caught = &lock(&process.0.state).caught;
            let signal = caught.iter().copied().find(|signal| signal.number() == number);
            signal
                .ok_or_else(|| Error::internal("a stub passed on a signal that it does not catch"))
        })
    }

    /// Starts a child that shares the stub's streams, variables, directory and process group.
    ///
    /// `command` is the program and then its arguments.
    #[track_caller]
    pub fn spawn<C: IntoIterator<Item: AsRef<OsStr>>>(
        &self,
        command: C,
    ) -> impl Future<Output = Result<StubChild, Error>> + Send + use<C> {
        self.start_child(words(command), caller())
    }

    fn start_child(
        &self,
        words: Vec<OsString>,
        caller: Caller,
    ) -> BoxFuture<'static, Result<StubChild, Error>> {
        let parent = self.clone();
        runtime::boxed(async move {
            let name = text::command_line(&words);
            let spawned = parent.0.relay.spawn(&words).await;
            let child = parent.check(&format!("start `{name}`"), spawned).await;
            Ok(StubChild { child: child.at(caller)?, parent, name })
        })
    }

    /// Has the stub exit with `code` when its handler returns.
    pub fn set_exit_code(&self, code: u8) {
        lock(&self.0.state).status = exited(code);
    }

    /// Has the stub die by `signal` when its handler returns, even if it catches that signal.
    ///
    /// SIGKILL stands in for a signal that does not end a process.
    pub fn set_exit_signal(&self, signal: Signal) {
        let spares = matches!(signal, Signal::Stop | Signal::Tstp | Signal::Cont | Signal::Winch);
        lock(&self.0.state).status = if spares { libc::SIGKILL } else { signal.number() };
    }
}

impl StubProcess {
    pub(super) fn new(
        scenario: Scenario,
        journal: Arc<StubJournal>,
        entry: Arc<Invocation>,
        relay: Relay,
    ) -> Self {
        let call = entry.progress().call.clone();
        Self(Arc::new(StubCore { scenario, journal, entry, relay, call, state: Mutex::default() }))
    }

    /// Sets the fault that the reply will meet, and returns the one before.
    pub(super) fn swap_fault(&self, fault: Option<Arc<ArmedFault>>) -> Option<Arc<ArmedFault>> {
        std::mem::replace(&mut lock(&self.0.state).fault, fault)
    }

    /// Whether input has come, and the first read is still waiting for the end of it.
    pub(super) fn has_unseen_input(&self) -> bool {
        let state = lock(&self.0.state);
        state.has_input && !state.has_read
    }

    /// What one read gives; `None` at the end.
    pub(super) async fn read_chunk(&self) -> Result<Option<Vec<u8>>, Error> {
        self.take_input(self.0.relay.read().await).await
    }

    async fn take_input(&self, read: Result<Vec<u8>, Broken>) -> Result<Option<Vec<u8>>, Error> {
        let bytes = self.check("read stdin", read).await?;
        self.0.journal.add_stdin(&self.0.entry, &bytes);
        let mut state = lock(&self.0.state);
        state.has_input |= !bytes.is_empty();
        state.has_read |= bytes.is_empty();
        Ok(Some(bytes).filter(|bytes| !bytes.is_empty()))
    }

    async fn gather(&self, one_line: bool) -> Result<Vec<u8>, Error> {
        let relay = &self.0.relay;
        loop {
            {
                let CallState { gathered, has_read, .. } = &mut *lock(&self.0.state);
                if let Some(end) = one_line.then(|| harness_sys::find(gathered, b"\n")).flatten() {
                    *has_read = true;
                    return Ok(gathered.drain(..=end).collect());
                }
                if gathered.len() > MAX_GATHERED {
                    return Err(self.cannot("read stdin", &"there is more than 64 MiB of it"));
                }
            }
            let read = if one_line { relay.read_line().await } else { relay.read().await };
            match self.take_input(read).await? {
                Some(bytes) => lock(&self.0.state).gathered.extend_from_slice(&bytes),
                None => return Ok(std::mem::take(&mut lock(&self.0.state).gathered)),
            }
        }
    }

    fn write(
        &self,
        stream: Stream,
        bytes: &[u8],
        caller: Caller,
    ) -> BoxFuture<'static, Result<(), Error>> {
        let (process, bytes) = (self.clone(), bytes.to_vec());
        Box::pin(async move {
            // A flood that a fault swallows must still let its task see that the stub is gone.
            tokio::task::coop::consume_budget().await;
            match process.let_through(stream, &bytes).at(caller)? {
                [] => Ok(()),
                bytes => {
                    let written = process.0.relay.write(stream, bytes).await;
                    process.check("write", written).await.at(caller)
                }
            }
        })
    }

    /// Queues as much of the answer's `bytes` as the call's fault lets through.
    pub(super) async fn reply(&self, stream: Stream, bytes: &[u8]) -> Result<(), Error> {
        match self.let_through(stream, bytes)? {
            [] => Ok(()),
            bytes => self.queue(stream, bytes).await,
        }
    }

    fn let_through<'a>(&self, stream: Stream, bytes: &'a [u8]) -> Result<&'a [u8], Error> {
        let mut state = lock(&self.0.state);
        let before = state.written;
        state.written += if stream == Stream::Stdout { bytes.len() } else { 0 };
        let armed = state.fault.clone();
        let passed = match (armed.as_ref().map(|it| &it.fault), stream) {
            (Some(Fault::DropReply), _) | (Some(Fault::Garbage), Stream::Stdout) => &[],
            (Some(Fault::Truncate(limit)), Stream::Stdout) => {
                &bytes[..bytes.len().min(limit.saturating_sub(before))]
            }
            (Some(Fault::Duplicate), Stream::Stdout) if state.written > MAX_GATHERED => {
                return Err(self.cannot("duplicate its output", &"it is more than 64 MiB"));
            }
            (Some(Fault::Duplicate), Stream::Stdout) => {
                state.copy.extend_from_slice(bytes);
                bytes
            }
            _ => bytes,
        };
        armed.filter(|_| passed.len() < bytes.len()).inspect(|armed| armed.settle());
        Ok(passed)
    }

    /// Writes, and does not wait for that. A stub that loses some of its stdout will not exit with 0.
    pub(super) async fn queue(&self, stream: Stream, bytes: &[u8]) -> Result<(), Error> {
        let queued = match stream {
            Stream::Stdout => self.0.relay.queue_reply(bytes).await,
            Stream::Stderr => self.0.relay.queue(stream, bytes).await,
        };
        self.check("write", queued).await.map(drop)
    }

    /// Has the process become the real program. `count_run` is called before the caller can see that.
    pub(super) async fn pass_through(
        &self,
        depths: &Mutex<Depths>,
        count_run: &(dyn Fn() + Sync),
    ) -> Result<(), Error> {
        let StubCore { scenario, entry, relay, call, .. } = &*self.0;
        if let Some(fault) = self.swap_fault(None) {
            let why = "the call is passed through, and the real program's output cannot be changed";
            fault.report_no_effect(&call.line(), why);
        }
        let files = real::find(scenario, call)?;
        lock(depths).enter(scenario, relay.peer(), call)?;
        entry.pass_through();
        count_run();
        let Err(Broken::Failed(error)) = relay.execute(&files).done().await else { return Ok(()) };
        entry.resume();
        let failure = real::cannot(call, &format!("the real program cannot be executed: {error}"));
        Err(failure.note("found", text::command_line(&files)))
    }

    /// Adds what the call's fault puts after the answer, and ends the process.
    pub(super) async fn conclude(&self) {
        let (mut status, copy, written, armed) = {
            let mut state = lock(&self.0.state);
            (state.status, std::mem::take(&mut state.copy), state.written, state.fault.clone())
        };
        match armed.filter(|it| it.changes(written, &self.call().line())).map(|it| it.fault.clone())
        {
            Some(Fault::DropReply) => status = libc::SIGKILL,
            Some(Fault::Garbage) => drop(self.queue(Stream::Stdout, Fault::GARBAGE).await),
            Some(Fault::Duplicate) => drop(self.queue(Stream::Stdout, &copy).await),
            Some(Fault::Pad(bytes)) => {
                for done in (0..bytes).step_by(PADDING.len()) {
                    let part = &PADDING[..PADDING.len().min(bytes - done)];
                    let _ = self.queue(Stream::Stdout, part).await;
                }
            }
            _ => {}
        }
        self.end(status);
    }

    /// Ends the process with a raw wait status, after its writes so far.
    pub(super) fn end(&self, status: i32) {
        self.0.entry.end(Some(status));
        if libc::WIFEXITED(status) {
            self.0.relay.exit(libc::WEXITSTATUS(status));
        } else {
            self.0.relay.die(status);
        }
    }

    #[track_caller]
    fn close(
        &self,
        action: &'static str,
        close: fn(&Relay) -> Written,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (process, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let closed = close(&process.0.relay).done().await;
            process.check(action, closed).await.at(caller)
        })
    }

    /// Turns the relay's failure into an error; but a handler never sees that its process is gone.
    async fn check<T>(&self, action: &str, result: Result<T, Broken>) -> Result<T, Error> {
        match result {
            Ok(value) => Ok(value),
            Err(broken) => Err(Box::pin(self.explain(action, broken)).await),
        }
    }

    async fn explain(&self, action: &str, broken: Broken) -> Error {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        match broken {
            // The launcher ignores SIGPIPE, and has handed that down.
            Broken::Failed(error)
                if matches!(error.kind(), BrokenPipe | ConnectionReset)
                    && !lock(&self.0.state).caught.contains(&Signal::Pipe) =>
            {
                self.0.relay.die(libc::SIGPIPE);
            }
            Broken::Failed(error) => return self.cannot(action, &error),
            Broken::Gone => {}
        }
        self.0.relay.gone().await;
        // The call's task drops the handler here. Only a clone in another task goes on.
        tokio::task::yield_now().await;
        self.cannot(action, &Broken::Gone).of_kind(ErrorKind::Exited)
    }

    fn cannot(&self, action: &str, why: &dyn fmt::Display) -> Error {
        Error::unproven(format!("the stub `{}` cannot {action}: {why}", self.call().program()))
    }
}

impl StubChild {
    /// The child's PID.
    pub fn pid(&self) -> u32 {
        self.child.pid
    }

    /// Waits, for as long as the stub lives, until the child has exited.
    #[track_caller]
    pub fn wait(&self) -> impl Future<Output = Result<ExitStatus, Error>> + Send + use<> {
        let (Self { parent, name, child }, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            let action = format!("wait for `{name}`");
            let status = parent.check(&action, parent.0.relay.wait_for(child).await).await;
            status.map(ExitStatus::from_raw).at(caller)
        })
    }
}

debug!(StubProcess, |it| "StubProcess({})", it.call().line());

/// The raw wait status for an exit code.
pub(super) fn exited(code: u8) -> i32 {
    i32::from(code) << 8
}
