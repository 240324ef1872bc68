//! One launch of a fake, as the body sees it.
//!
//! Requests are appended whole to one buffer, which a task of its own sends, so dropping any future
//! here loses nothing and garbles nothing. No wait here has a limit but the relay's life.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::sync::{Arc, MutexGuard};
use std::{fmt, io};

use harness_base::protocol::KILL_LIMIT;
use harness_base::protocol::wire::{self, Frame, Inbox};
use harness_base::{BoxFuture, FAST, VecMap, Watched, poll_until, runtime, scaled};
use harness_sys::{self as sys, Id};
use nix::sys::socket::{self, Shutdown, shutdown};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};

use super::messages::{self as kind, Hello, MAX_PAYLOAD, MAX_READ};

/// How many bytes may be on their way to the relay's streams. One larger write goes alone.
const WINDOW: usize = 256 << 10;
/// What a write counts for, beyond its bytes.
const OVERHEAD: usize = 128;
/// Signals past this many untaken ones merge, as they may in the kernel.
const MAX_SIGNALS: usize = 1024;

/// One of the relay's output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// Why the relay did not do what was asked.
#[derive(Debug)]
pub(crate) enum Broken {
    /// It has ended. Writing to a pipe that nobody reads ends it, unless it subscribes to SIGPIPE.
    Gone,
    /// Its system call failed.
    Failed(io::Error),
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gone => f.write_str("its process has ended"),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

/// A running fake. Clones are the same launch, and may read and write at the same time.
#[derive(Clone)]
pub struct Relay(Arc<Handle>);

struct Handle {
    connection: Arc<Connection>,
    peer: Id,
    hello: Arc<Hello>,
    arrived: u64,
}

struct Connection {
    socket: UnixStream,
    state: Watched<ConnectionState>,
    window: Arc<Semaphore>,
    unsent: Notify,
    /// It is apart from the state, so that those who wait for it are not woken by each read.
    gone: Watched<bool>,
}

type Reply = Result<Vec<u8>, Broken>;

#[derive(Default)]
struct ConnectionState {
    outbox: Vec<u8>,
    requests: u32,
    askers: VecMap<u32, (oneshot::Sender<Reply>, Option<OwnedSemaphorePermit>)>,
    /// The wait status of each child that has ended, by the request that started it.
    reaped: VecMap<u32, i32>,
    /// What a read has brought, until it is taken; and whether one is under way.
    input: Option<Vec<u8>>,
    reading: bool,
    /// How many reads have brought something.
    reads: usize,
    signals: VecDeque<i32>,
    asked_to_end: bool,
    gone: bool,
}

/// A request that is on its way. It is carried out even if this is dropped.
pub(crate) struct Written(oneshot::Receiver<Reply>);

impl Written {
    /// Waits until the relay's system call has returned.
    pub(crate) async fn done(self) -> Result<(), Broken> {
        self.answer().await.map(drop)
    }

    async fn answer(self) -> Reply {
        self.0.await.unwrap_or(Err(Broken::Gone))
    }
}

/// A child of the relay. It lives on if the relay ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Child {
    pub(crate) pid: u32,
    request: u32,
}

impl Relay {
    /// With the future that carries its frames. That must be run to its end on [`runtime::fakes`].
    pub(super) fn new(
        socket: UnixStream,
        peer: Id,
        hello: Hello,
        arrived: u64,
    ) -> (Self, BoxFuture<'static>) {
        let connection = Arc::new(Connection {
            socket,
            state: Watched::default(),
            window: Arc::new(Semaphore::new(WINDOW)),
            unsent: Notify::new(),
            gone: Watched::default(),
        });
        let pump = Box::pin(connection.clone().pump());
        (Self(Arc::new(Handle { connection, peer, hello: hello.into(), arrived })), pump)
    }

    /// The relay's process, as the kernel names it.
    pub(crate) fn peer(&self) -> Id {
        self.0.peer
    }

    /// When it connected, on the clock of [`sys::now`].
    pub(crate) fn arrived(&self) -> u64 {
        self.0.arrived
    }

    /// What it has said of itself.
    pub(crate) fn hello(&self) -> &Arc<Hello> {
        &self.0.hello
    }

    /// What one read of stdin gives, at most 64 KiB. It is empty at the end of stdin, or if stdin
    /// cannot be read. If the future is dropped, the next read gets its bytes.
    pub(crate) async fn read(&self) -> Result<Vec<u8>, Broken> {
        self.input(kind::READ).await
    }

    /// Like [`read`](Self::read), but takes nothing past the first line feed from stdin.
    pub(crate) async fn read_line(&self) -> Result<Vec<u8>, Broken> {
        self.input(kind::READ_LINE).await
    }

    async fn input(&self, kind: u8) -> Result<Vec<u8>, Broken> {
        let connection = &self.0.connection;
        connection
            .until(|state| {
                let input = state.input.take();
                if input.is_none() && !std::mem::replace(&mut state.reading, true) {
                    connection.send(state, kind, MAX_READ as u32, &[]);
                }
                input
            })
            .await
    }

    /// How many reads have been made.
    pub(crate) fn reads(&self) -> usize {
        self.state().reads
    }

    /// Whether a read is waiting, and stdin has nothing for it.
    pub(crate) async fn is_starved(&self) -> bool {
        let (asked, reads) = {
            let mut state = self.state();
            if !state.reading {
                return false;
            }
            (self.ask(&mut state, kind::HAS_INPUT, &[], None), state.reads)
        };
        asked.answer().await.is_ok_and(|has_input| has_input == [0]) && self.reads() == reads
    }

    /// Writes `bytes` with one `write`, and waits until that has returned.
    pub(crate) async fn write(&self, stream: Stream, bytes: &[u8]) -> Result<(), Broken> {
        self.queue(stream, bytes).await?.done().await
    }

    /// Like [`write`](Self::write), but waits only while 256 KiB are already on their way, so many
    /// small writes are much quicker. Writes, closes and the exit all happen in the order asked.
    pub(crate) async fn queue(&self, stream: Stream, bytes: &[u8]) -> Result<Written, Broken> {
        let kind = if stream == Stream::Stdout { kind::WRITE_STDOUT } else { kind::WRITE_STDERR };
        self.queue_as(kind, bytes).await
    }

    /// Queues a write to stdout that nobody will wait for. If it fails, an exit with 0 becomes one with 1.
    pub(crate) async fn queue_reply(&self, bytes: &[u8]) -> Result<Written, Broken> {
        self.queue_as(kind::WRITE_REPLY, bytes).await
    }

    async fn queue_as(&self, kind: u8, bytes: &[u8]) -> Result<Written, Broken> {
        if bytes.len() > MAX_PAYLOAD {
            return Err(Broken::Failed(io::Error::other("one write holds at most 256 MiB")));
        }
        let cost = (bytes.len() + OVERHEAD).min(WINDOW) as u32;
        let room = self.0.connection.window.clone().acquire_many_owned(cost).await;
        let room = room.map_err(|_| Broken::Gone)?;
        Ok(self.ask(&mut self.state(), kind, bytes, Some(room)))
    }

    /// Closes an output stream, after the writes so far. Later writes to it fail.
    pub(crate) fn close(&self, stream: Stream) -> Written {
        let kind = if stream == Stream::Stdout { kind::CLOSE_STDOUT } else { kind::CLOSE_STDERR };
        self.ask(&mut self.state(), kind, &[], None)
    }

    /// Closes stdin. A read that is under way, and every later one, meets the end.
    pub(crate) fn close_stdin(&self) -> Written {
        self.ask(&mut self.state(), kind::CLOSE_STDIN, &[], None)
    }

    /// Has `signal` come to [`next_signal`](Self::next_signal) in place of its usual action.
    pub(crate) async fn subscribe(&self, signal: i32) -> Result<(), Broken> {
        let asked = self.ask(&mut self.state(), kind::SUBSCRIBE, &signal.to_le_bytes(), None);
        asked.done().await
    }

    /// The oldest subscribed signal that has arrived and has not been taken.
    pub(crate) async fn next_signal(&self) -> Result<i32, Broken> {
        self.0.connection.until(|state| state.signals.pop_front()).await
    }

    /// Starts `words[0]` as a child of the relay, with its streams, variables, directory and group.
    pub(crate) async fn spawn(&self, words: &[OsString]) -> Result<Child, Broken> {
        if words.iter().any(|word| word.as_encoded_bytes().contains(&0)) {
            return Err(Broken::Failed(io::Error::other("an argument holds a NUL byte")));
        }
        let payload = [&libc::SIGCHLD.to_le_bytes()[..], &wire::join(words)].concat();
        let (request, asked) = {
            let mut state = self.state();
            (state.requests, self.ask(&mut state, kind::SPAWN, &payload, None))
        };
        let pid = *asked.answer().await?.first_chunk().ok_or(Broken::Gone)?;
        Ok(Child { pid: u32::from_le_bytes(pid), request })
    }

    /// The raw wait status of a child, once the relay has reaped it.
    pub(crate) async fn wait_for(&self, child: Child) -> Result<i32, Broken> {
        self.0.connection.until(|state| state.reaped.get(&child.request).copied()).await
    }

    /// Has the relay become the first of `files` that it may run, with its own arguments. If that
    /// works, the relay is [`Broken::Gone`], though its process lives on.
    pub(crate) fn execute(&self, files: &[PathBuf]) -> Written {
        self.ask(&mut self.state(), kind::EXECUTE, &wire::join(files), None)
    }

    /// Exits with `code`, after the writes so far.
    pub(crate) fn exit(&self, code: i32) {
        self.end(kind::EXIT, code);
    }

    /// Dies by `signal`, after the writes so far, even if it has subscribed to that signal.
    pub(crate) fn die(&self, signal: i32) {
        self.end(kind::DIE, signal);
    }

    fn end(&self, kind: u8, number: i32) {
        let mut state = self.state();
        state.asked_to_end = true;
        self.0.connection.send(&mut state, kind, number as u32, &[]);
    }

    /// Sends SIGKILL now, which also ends a relay that is stopped or blocked. The future waits, for
    /// a few seconds at most, until the process is dead.
    pub(crate) fn kill(&self) -> impl Future<Output = ()> + Send + use<> {
        let peer = self.peer();
        let _ = sys::signal(peer, &[libc::SIGKILL]);
        async move {
            let dead = poll_until!(FAST, (!peer.is_alive()).then_some(()));
            runtime::timeout(scaled(KILL_LIMIT), dead).await;
        }
    }

    /// Waits until the relay has ended, for whatever reason. Only its parent learns the status.
    pub(crate) async fn gone(&self) {
        self.0.connection.gone.until_it_is(true).await;
    }

    /// Asks the kernel, so it is true by the time that the relay's parent has seen it end.
    pub(crate) fn is_gone(&self) -> bool {
        sys::has_hung_up(&self.0.connection.socket)
    }

    /// What asks [`is_gone`](Self::is_gone) later.
    pub(crate) fn watch(&self) -> Box<dyn Fn() -> bool + Send + Sync> {
        let relay = self.clone();
        Box::new(move || relay.is_gone())
    }

    fn state(&self) -> MutexGuard<'_, ConnectionState> {
        self.0.connection.state.lock()
    }

    fn ask(
        &self,
        state: &mut ConnectionState,
        kind: u8,
        payload: &[u8],
        room: Option<OwnedSemaphorePermit>,
    ) -> Written {
        let (asker, answer) = oneshot::channel();
        let request = state.requests;
        state.requests = request.wrapping_add(1);
        if !state.gone {
            state.askers.insert(request, (asker, room));
            self.0.connection.send(state, kind, request, payload);
        }
        Written(answer)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if !self.connection.state.lock().asked_to_end {
            let _ = shutdown(self.connection.socket.as_raw_fd(), Shutdown::Both);
        }
    }
}

impl Connection {
    fn send(&self, state: &mut ConnectionState, kind: u8, number: u32, payload: &[u8]) {
        if !state.gone {
            wire::encode(&mut state.outbox, kind, number, payload);
            self.unsent.notify_one();
        }
    }

    async fn until<T>(
        &self,
        mut check: impl FnMut(&mut ConnectionState) -> Option<T>,
    ) -> Result<T, Broken> {
        self.state
            .until(|state| check(state).map(Ok).or(state.gone.then_some(Err(Broken::Gone))))
            .await
    }

    async fn pump(self: Arc<Self>) {
        runtime::race(self.send_all(), self.listen()).await;
        self.state.update(|state| {
            (state.gone, state.outbox) = (true, Vec::new());
            state.askers.clear();
        });
        self.window.close();
        self.gone.set(true);
    }

    /// Never ends, so that all that the relay said before it went is read.
    async fn send_all(&self) {
        loop {
            self.unsent.notified().await;
            let bytes = std::mem::take(&mut self.state.lock().outbox);
            if bytes.is_empty() {
                continue;
            }
            let send = |rest| socket::send(self.socket.as_raw_fd(), rest, sys::NO_SIGPIPE);
            // There is nearly always room, which the runtime would take a turn to find out.
            let mut rest = &bytes[send(&bytes).unwrap_or(0)..];
            while !rest.is_empty() && self.socket.writable().await.is_ok() {
                match self.socket.try_io(Interest::WRITABLE, || Ok(send(rest)?)) {
                    Ok(count) => rest = &rest[count..],
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    Err(_) => break,
                }
            }
        }
    }

    async fn listen(&self) {
        let mut inbox = Inbox::default();
        while self.socket.readable().await.is_ok() {
            let buffer = inbox.buffer();
            let room = (buffer.capacity() - buffer.len()).max(MAX_READ / 4);
            let read = || sys::read_into(self.socket.as_fd(), buffer, room);
            match self.socket.try_io(Interest::READABLE, read) {
                Ok(1..) if buffer.len() <= MAX_PAYLOAD => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => return,
            }
            while let Some(frame) = inbox.next_frame() {
                self.handle_frame(frame);
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn handle_frame(&self, frame: Frame) {
        let mut state = self.state.lock();
        match frame.kind {
            kind::INPUT => {
                (state.input, state.reading) = (Some(frame.payload), false);
                state.reads += 1;
            }
            kind::SIGNAL if state.signals.len() < MAX_SIGNALS => {
                state.signals.push_back(frame.number as i32);
            }
            kind::REAPED => drop(state.reaped.insert(frame.number, frame.value())),
            kind::DONE | kind::FAILED => {
                let Some((asker, _room)) = state.askers.remove(&frame.number) else { return };
                let _ = asker.send(if frame.kind == kind::DONE {
                    Ok(frame.payload)
                } else {
                    Err(Broken::Failed(io::Error::from_raw_os_error(frame.value())))
                });
                return;
            }
            _ => return,
        }
        self.state.notify();
    }
}
