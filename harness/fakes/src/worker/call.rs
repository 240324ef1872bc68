//! One thing that happened to a launch, and the means to answer it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use harness_base::{Caller, Error, Result, caller, debug, lock, runtime, sort, text};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::batch::Seat;
use super::frame::Frame;
use super::launch::{Pending, WorkerLaunch};
use super::message::{Kind, Message};
use super::outbox::Out;
use super::transcript::{Budget, Describe, Position};
use crate::engine::{self, ArmedFault, Usage};
use crate::relay::Stream;

/// Long enough for a host that is reading to see each piece of a split frame on its own.
const SPLIT_PAUSE: Duration = Duration::from_millis(5);
/// A handler that never has to wait still lets later messages in after so many sends.
const SENDS_A_TURN: usize = 1000;

/// A message that a [`Worker`](super::Worker) received, or a launch, signal or end of input.
///
/// Through it, a handler or the test writes to that process's host. Each send takes its place in
/// the output when it is called; its future waits only while the host is 4 MiB behind, and fails
/// if the process has ended.
#[derive(Clone)]
pub struct WorkerCall(pub(super) Arc<CallData>);

pub(super) struct CallData {
    pub(super) launch: Arc<WorkerLaunch>,
    pub(super) message: Message,
    /// `None` if the transcript is full.
    pub(super) position: Option<Position>,
    pub(super) progress: Mutex<CallProgress>,
}

#[derive(Default)]
pub(super) struct CallProgress {
    /// The rule whose answer has yet to send its reply, and the fault that the reply will meet.
    pub(super) answering: Option<(Arc<Usage>, Option<Arc<ArmedFault>>)>,
    pub(super) replied: bool,
    /// Where its reply goes, if it came in a batch and has had none.
    pub(super) seat: Option<Seat>,
    /// Its answer has run up to the first wait.
    pub(super) begun: bool,
    sends: usize,
}

impl WorkerCall {
    pub(super) fn new(
        launch: &Arc<WorkerLaunch>,
        message: Message,
        position: Option<Position>,
    ) -> Self {
        let (launch, progress) = (launch.clone(), Mutex::default());
        Self(Arc::new(CallData { launch, message, position, progress }))
    }

    /// The whole message: a string in [`Protocol::Text`](super::Protocol::Text), and null if there
    /// is none or it is not JSON.
    pub fn message(&self) -> &Value {
        &self.0.message.value
    }

    /// The frame as it came, without its line end or headers.
    pub fn text(&self) -> &str {
        if self.0.message.kind == Kind::Event { "" } else { &self.0.message.text }
    }

    /// The method of a JSON-RPC request or notification.
    pub fn method(&self) -> Option<&str> {
        self.0.message.method()
    }

    /// The message's `params`, or null.
    pub fn params(&self) -> &Value {
        &self.message()["params"]
    }

    /// Which launch of the worker this is, from 1.
    pub fn launch(&self) -> usize {
        self.0.launch.number
    }

    /// The PID of the process.
    pub fn pid(&self) -> u32 {
        self.0.launch.process.pid as u32
    }

    /// The arguments of the process, without its name. A byte that is not UTF-8 reads as `\xNN`.
    pub fn args(&self) -> &[String] {
        &self.0.launch.args
    }

    /// The arguments of the process, exactly.
    pub fn args_os(&self) -> &[OsString] {
        &self.0.launch.hello.arguments
    }

    /// The working directory of the process.
    pub fn dir(&self) -> &Path {
        &self.0.launch.hello.dir
    }

    /// A variable, if the process had it and it is UTF-8.
    pub fn env(&self, name: &str) -> Option<&str> {
        self.env_os(name)?.to_str()
    }

    /// A variable of the process, exactly.
    pub fn env_os(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.0.launch.hello.env.get(name.as_ref())
    }

    /// Sends [`Frame::reply`].
    #[track_caller]
    pub fn reply<V: Into<Value>>(
        &self,
        value: V,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<V> {
        self.write(vec![Frame::reply(value)], Vec::new(), caller())
    }

    /// Sends [`Frame::error`].
    #[track_caller]
    pub fn error(
        &self,
        code: i64,
        message: &str,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.write(vec![Frame::error(code, message)], Vec::new(), caller())
    }

    /// Sends [`Frame::error_with_data`].
    #[track_caller]
    pub fn error_with_data(
        &self,
        code: i64,
        message: &str,
        data: Value,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.write(vec![Frame::error_with_data(code, message, data)], Vec::new(), caller())
    }

    /// Sends [`Frame::notification`].
    #[track_caller]
    pub fn notify<V: Into<Value>>(
        &self,
        method: &str,
        params: V,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<V> {
        self.write(vec![Frame::notification(method, params)], Vec::new(), caller())
    }

    /// Sends these frames in one write.
    #[track_caller]
    pub fn send<I: IntoIterator<Item = Frame>>(
        &self,
        frames: I,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<I> {
        self.write(frames.into_iter().collect(), Vec::new(), caller())
    }

    /// Sends one frame in several writes, 5 ms apart, with nothing else between them.
    ///
    /// `cuts` are byte offsets into the frame with its header or line end, and may fall inside a
    /// character. Those past its end are ignored.
    #[track_caller]
    pub fn send_split<I: IntoIterator<Item = usize>>(
        &self,
        frame: Frame,
        cuts: I,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<I> {
        self.write(vec![frame], cuts.into_iter().collect(), caller())
    }

    /// Writes to stderr.
    #[track_caller]
    pub fn stderr(&self, text: &str) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.stderr_bytes(text.as_bytes())
    }

    /// Writes bytes to stderr, which need not be UTF-8.
    #[track_caller]
    pub fn stderr_bytes(
        &self,
        bytes: &[u8],
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let shown = || text::lossless(OsStr::from_bytes(bytes)).into();
        let describe = |budget: &Budget| json!({ "stderr": budget.keep(shown(), bytes.len()) });
        let items = vec![Out::Write(Stream::Stderr, bytes.into())];
        self.sent(self.0.add(items, Box::new(describe), None), caller())
    }

    /// Sends a JSON-RPC request to the host, and gives the whole response, with its `result` or
    /// its `error`. A request that the host never answers fails the test.
    #[track_caller]
    pub fn request<V: Into<Value>>(
        &self,
        method: &str,
        params: V,
    ) -> impl Future<Output = Result<Value, Error>> + Send + use<V> {
        self.request_at(method, params.into(), caller())
    }

    /// Keeps the worker silent for `time` after what it has sent so far. What it sends later
    /// follows in order, for whichever message. To let other replies overtake, use a
    /// [`Fault`](crate::engine::Fault).
    pub fn pause(&self, time: Duration) {
        self.0.launch.state().outbox.add(Out::Pause(time));
    }

    /// Reads no more of stdin, and leaves it open, as a worker that has hung would.
    pub fn stop_reading(&self) {
        self.0.launch.state().reading = false;
    }

    /// Exits with `code`, after all that has been sent. Later messages are not read.
    pub fn exit(&self, code: u8) {
        self.0.add(vec![Out::Exit(code)], Box::new(|_| json!({ "exit": code })), None);
    }

    /// Dies as [`Fault::Crash`](crate::engine::Fault::Crash) has it.
    #[doc(hidden)]
    pub fn crash(&self) {
        self.0.launch.state().outbox.add(Out::Crash);
    }

    #[doc(hidden)]
    pub fn is_in_batch(&self) -> bool {
        lock(&self.0.progress).seat.is_some()
    }

    /// Whether a repeated check has launched the process.
    #[doc(hidden)]
    pub fn is_for_a_check(&self) -> bool {
        self.0.launch.probing.get().is_some()
    }

    /// Ends when the input has, so that the process only waits for its handlers.
    #[doc(hidden)]
    pub async fn until_leaving(&self) {
        self.0.launch.leaving.until_it_is(true).await;
    }

    pub(super) fn request_at(
        &self,
        method: &str,
        params: Value,
        caller: Caller,
    ) -> impl Future<Output = Result<Value, Error>> + Send + use<> {
        let launch = self.0.launch.clone();
        let (asker, response) = oneshot::channel();
        let id = {
            let mut state = launch.state();
            state.requests_sent += 1;
            state.requests_sent
        };
        let (caller_line, asker) = (Some(caller), Some(asker));
        let pending = Pending { method: method.into(), caller: caller_line, entry: None, asker };
        self.0.write(vec![Frame::request(id, method.into(), params)], vec![], Some((id, pending)));
        let what = format!("the host of {} to answer `{method}`", launch.label());
        runtime::boxed(async move {
            let response = launch.reporter.scenario.bounded(&what, caller, response).await?;
            response.map_err(|_| launch.cut_off().at(caller))
        })
    }

    pub(super) fn write(
        &self,
        frames: Vec<Frame>,
        cuts: Vec<usize>,
        caller: Caller,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.sent(self.0.write(frames, cuts, None), caller)
    }

    fn sent(
        &self,
        added: bool,
        caller: Caller,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let launch = self.0.launch.clone();
        let room = launch.state().outbox.room();
        let sends = &mut lock(&self.0.progress).sends;
        *sends += 1;
        let turn_is_over = sends.is_multiple_of(SENDS_A_TURN);
        runtime::boxed(async move {
            if turn_is_over {
                tokio::task::yield_now().await;
            }
            if added && room.await { Ok(()) } else { Err(launch.cut_off().at(caller)) }
        })
    }
}

impl CallData {
    /// Queues `frames` as one write, cut at `cuts`. Returns whether the process can still write.
    pub(super) fn write(
        &self,
        frames: Vec<Frame>,
        mut cuts: Vec<usize>,
        request: Option<(u64, Pending)>,
    ) -> bool {
        let (mut bytes, mut written) = (Vec::new(), Vec::new());
        for frame in frames {
            let Some(body) = frame.body(self.launch.settings.protocol, &self.message) else {
                continue;
            };
            let size = body.len();
            self.encode(&frame, body, &mut bytes);
            written.push((frame, size));
        }
        if written.is_empty() {
            return !self.launch.state().outbox.is_closed();
        }
        cuts.retain(|&cut| 0 < cut && cut < bytes.len());
        sort::ascending(&mut cuts);
        cuts.dedup();
        let mut items = Vec::new();
        for &cut in cuts.iter().rev() {
            items.push(Out::Write(Stream::Stdout, bytes.split_off(cut)));
            items.push(Out::Pause(SPLIT_PAUSE));
        }
        if !bytes.is_empty() {
            items.push(Out::Write(Stream::Stdout, bytes));
        }
        items.reverse();
        self.add(items, Box::new(|budget| budget.describe(written, cuts.len())), request)
    }

    fn encode(&self, frame: &Frame, body: Vec<u8>, out: &mut Vec<u8>) {
        let (answering, seat) = {
            let mut progress = lock(&self.progress);
            let awaits_reply = self.message.is_request() && !progress.replied;
            progress.replied |= frame.is_reply();
            (
                progress.answering.take_if(|_| frame.is_reply() || !awaits_reply),
                progress.seat.take_if(|_| frame.is_reply()),
            )
        };
        // Counted before the host can have the reply.
        let fault = answering.inspect(|(usage, _)| usage.count_run()).and_then(|(_, fault)| fault);
        let label = fault.as_ref().map(|_| self.message.label());
        if let Some(seat) = seat {
            return out.append(&mut seat.fill(Some(body), fault.zip(label)));
        }
        let fault = fault.as_deref().zip(label.as_deref());
        frame.encode(body, self.launch.settings.framing, fault, out);
    }

    fn add(
        &self,
        items: Vec<Out>,
        describe: Describe<'_>,
        request: Option<(u64, Pending)>,
    ) -> bool {
        let mut state = self.launch.state();
        if state.outbox.is_closed() {
            return false;
        }
        let index = state.transcript.send(self.position.as_ref(), describe);
        if let Some((id, mut pending)) = request {
            pending.entry = self.position.clone().zip(index);
            pending.asker.take_if(|_| state.input_ended);
            state.pending.insert(id, pending);
        }
        for item in items {
            state.outbox.add(item);
        }
        true
    }
}

impl engine::Call for WorkerCall {
    fn is_matched(&self) -> bool {
        lock(&self.0.progress).begun
    }

    fn outline(&self) -> String {
        text::excerpt(self.text(), 200)
    }
}

debug!(
    WorkerCall,
    |it| "WorkerCall(launch {}: {})",
    it.launch(),
    text::printable(&text::excerpt(&it.0.message.text, 200))
);
