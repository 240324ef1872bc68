//! A scripted peer over stdio, for the user's own protocol.

mod answer;
mod batch;
mod call;
mod frame;
mod framing;
mod launch;
mod message;
mod outbox;
mod rule;
mod script;
mod session;
mod transcript;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use harness_base::evidence::Report;
use harness_base::{At, BoxFuture, Caller, Error, Result, Signal, caller, debug, runtime};
use harness_core::scenario::{Scenario, Slot};
use serde_json::Value;

use crate::relay::{self, Visibility};
use launch::Settings;
use message::{Message, MessagePattern};
use rule::Trigger;
use script::Script;
use transcript::Position;

pub use call::WorkerCall;
pub use frame::Frame;
pub use framing::Framing;
pub use message::Protocol;
pub use rule::WorkerRule;

/// More than catching up can take, whatever limit the test has set for waits.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(60);

/// A fake executable for a host to launch. Clones are the same worker, and it lives on if they are dropped.
///
/// [Fake programs](manual/fakes/index.html) is the guide.
///
/// Each launch is a real process. The host can signal it, and reads the end of its output as soon as it is
/// killed. A worker that the host leaves running is a leak. Settings apply to later launches, and a rule's
/// counts cover all launches together.
///
/// In JSON-RPC, an id comes back exactly as it was sent. An unexpected request gets error -32601, and a request
/// whose handler fails gets -32603. Each member of a batch is a message of its own, and their replies go out in
/// order as one frame, once the last is there. Half of a surrogate pair in a JSON string reads as U+FFFD.
///
/// # Evidence
///
/// The named events are `worker.launch` and `worker.received.<method>`, with the worker's own name in front.
/// Its entry in the stable evidence looks like this:
///
/// ```json
/// { "kind": "worker", "name": "worker", "verdict": "held",
///   "launches": [{ "args": "--stdio", "transcript": [
///     { "received": { "id": 1, "method": "work" }, "fault": "duplicate",
///       "sent": [{ "notify": "working" }, { "reply": 7 }] },
///     { "on": "SIGTERM", "sent": [{ "exit": 0 }] }
///   ] }] }
/// ```
///
/// - An item of a transcript has `received` for a message, `invalid` for a bad frame, or `on` for a launch, the
///   end of input or a signal. Signals come last, and each kind comes once.
/// - `sent` lists the answer as the steps gave it, before any fault changed it. Each send is a `reply`,
///   `error`, `notify`, `request` (with its `response`), `json`, `text`, `raw`, `stderr` or `exit`. Frames that
///   went in one write are under `together`, and a frame from `send_split` has the field `split`.
/// - Launches keep their order, but those that overlapped are sorted. Launches by a repeated check, such as
///   `eventually`, are left out.
/// - To hide your host's random values, call `s.redact_field("id")`.
///
/// The full evidence adds the `path` and the `recent` messages. For each launch it adds `pid`, `dir`,
/// `started`, `messages_received`, `sends`, `input_ended` and `running`.
///
/// # Limits
///
/// | What | Limit | Past the limit |
/// |---|---|---|
/// | A frame from the host | [`frame_limit`](Self::frame_limit) | The frame is skipped (`frame-too-large`). |
/// | A frame's headers | 8 KiB | The test fails (`invalid-frame`). |
/// | A frame's nesting | 100 arrays and objects | The test fails (`frame-too-deep`). |
/// | One write to the host | 256 MiB | The worker is killed (`frame-too-large`). |
/// | Output that the host has not read | 4 MiB | Sending and reading wait. |
/// | Answers that are waiting | 10,000 a launch | The worker exits with 1 (`too-many-calls`). |
/// | Transcripts | 1,000 launches, 200 messages a launch, 50 sends a message, 8 MiB in all | The rest are counted in `*_omitted` fields. Launches and messages also go into an `omitted_digest`. |
/// | A value in a transcript | a frame of 16 KiB, 32 deep | The transcript has a digest. |
/// | Named events | the first 100 of each of 100 methods | The rest are not named. |
#[derive(Clone)]
pub struct Worker {
    script: Arc<Script>,
    slot: Slot,
}

#[track_caller]
pub fn worker(scenario: &Scenario) -> Worker {
    let (name, caller) = (scenario.next_name("worker"), caller());
    let script = Arc::new(Script::new(scenario, &name, caller));
    let worker = Worker { slot: scenario.adopt(script.clone(), caller), script };
    worker.install(&name, Visibility::OffPath, caller);
    // The teardown may end a worker that has yet to read what its host has written.
    let script = worker.script.clone();
    scenario.within(CATCH_UP_LIMIT).defer(async move {
        script.catch_up().await;
        Ok(())
    });
    worker
}

impl Worker {
    /// The executable, for the host to launch with any arguments and any environment.
    pub fn path(&self) -> PathBuf {
        self.script.launches.lock().path.clone()
    }

    /// Renames the worker and its process, and puts it first on `PATH` under that name.
    #[track_caller]
    pub fn name(&self, name: &str) -> Self {
        self.install(name, Visibility::OnPath, caller());
        self.script.engine.rename(name);
        self.set(|settings| settings.name = name.into())
    }

    /// Sets what frames hold, in place of JSON-RPC.
    pub fn protocol(&self, protocol: Protocol) -> Self {
        self.set(|settings| settings.protocol = protocol)
    }

    /// Sets how frames end, in place of a newline.
    pub fn framing(&self, framing: Framing) -> Self {
        self.set(|settings| settings.framing = framing)
    }

    /// Sets the most bytes in a frame from the host, in place of 16 MiB. A longer one is skipped,
    /// and fails the test.
    pub fn frame_limit(&self, bytes: usize) -> Self {
        self.set(|settings| settings.frame_limit = bytes)
    }

    /// Adds a rule for the messages that fit `pattern`. The first open rule that fits serves each.
    ///
    /// A string is a JSON-RPC method, or in [`Protocol::Text`] the whole frame. An object fits a message that
    /// has all its fields, at any depth. An array fits one of the same length whose items each fit.
    #[track_caller]
    pub fn on(&self, pattern: impl Into<Value>) -> WorkerRule {
        self.rule(Trigger::Message(MessagePattern::Value(pattern.into())))
    }

    /// Adds a rule for every message that the protocol allows.
    #[track_caller]
    pub fn on_any(&self) -> WorkerRule {
        self.rule(Trigger::Message(MessagePattern::Any))
    }

    /// Adds a rule for each [message](WorkerCall::message) for which `fits` is true.
    #[track_caller]
    pub fn on_match(&self, fits: impl Fn(&Value) -> bool + Send + Sync + 'static) -> WorkerRule {
        self.rule(Trigger::Message(MessagePattern::Closure(Arc::new(fits))))
    }

    /// Adds steps that follow each message that fits `pattern`, once the rule that serves it is done.
    ///
    /// All such rules run. A notification needs no other rule, but a request still needs one from
    /// [`on`](Self::on).
    #[track_caller]
    pub fn after(&self, pattern: impl Into<Value>) -> WorkerRule {
        self.rule(Trigger::After(MessagePattern::Value(pattern.into())))
    }

    /// Adds a rule for the start of a process, before it reads anything. A
    /// [`Fault`](crate::engine::Fault) that delays or holds it makes the worker slow to start.
    #[track_caller]
    pub fn on_launch(&self) -> WorkerRule {
        self.rule(Trigger::Launch)
    }

    /// Adds a rule for frames that the protocol does not allow, which otherwise fail the test.
    ///
    /// With no such rule, a JSON-RPC worker answers with error -32700 or -32600. After a bad header, a worker
    /// exits with 1.
    #[track_caller]
    pub fn on_invalid(&self) -> WorkerRule {
        self.rule(Trigger::Invalid)
    }

    /// Adds a rule for the end of stdin. The process then exits only if a step says so.
    ///
    /// With no such rule, the worker lets its handlers end, and exits with 0.
    #[track_caller]
    pub fn on_end_of_input(&self) -> WorkerRule {
        self.rule(Trigger::EndOfInput)
    }

    /// Adds a rule for a signal, in place of its usual action, in later launches. With no steps,
    /// the signal is ignored. It is in force before the process first reads or writes.
    #[track_caller]
    pub fn on_signal(&self, signal: Signal) -> WorkerRule {
        self.rule(Trigger::Signal(signal))
    }

    /// Says that the order of its launches and messages means nothing, as when a host sends several
    /// requests at once. The stable evidence then sorts them.
    pub fn unordered(&self) -> Self {
        self.script.engine.unordered.store(true, SeqCst);
        self.clone()
    }

    /// Waits for a launch that no earlier wait has returned. One that has happened already counts.
    #[track_caller]
    pub fn wait_for_launch(
        &self,
    ) -> impl Future<Output = Result<WorkerCall, Error>> + Send + use<> {
        let (script, caller) = (self.script.clone(), caller());
        runtime::boxed(async move {
            let what = format!("`{}` to be launched", script.name());
            let arrival = script.launches.until(|launches| launches.arrivals.pop_front());
            let launch = script.engine.scenario().bounded(&what, caller, arrival).await;
            let launch = launch.map_err(|timeout| script.explain(timeout))?;
            Ok(WorkerCall::new(&launch, Message::event("launch"), Some(Position::Launch)))
        })
    }

    /// Waits for a message that fits `pattern`, as in [`on`](Self::on), and for its answer to begin.
    ///
    /// One that has come already counts. Waiting with the same pattern again waits for the next.
    #[track_caller]
    pub fn wait_for_call<P: Into<Value>>(
        &self,
        pattern: P,
    ) -> impl Future<Output = Result<WorkerCall, Error>> + Send + use<P> {
        self.next_call(pattern.into(), caller())
    }

    fn next_call(
        &self,
        pattern: Value,
        caller: Caller,
    ) -> BoxFuture<'static, Result<WorkerCall, Error>> {
        let script = self.script.clone();
        runtime::boxed(async move {
            let (key, pattern) = (pattern.to_string(), MessagePattern::Value(pattern));
            let what = format!("`{}` to receive `{}`", script.name(), pattern.label());
            let fits = |call: &WorkerCall| pattern.fits(&call.0.message);
            let call =
                script.journal.wait_for(script.engine.scenario(), (&what, &key), &fits, caller);
            call.await.map_err(|timeout| script.explain(timeout))
        })
    }

    /// Waits until at least `count` messages have come, and returns the [`calls`](Self::calls) so far.
    #[track_caller]
    pub fn wait_for_calls(
        &self,
        count: usize,
    ) -> impl Future<Output = Result<Vec<WorkerCall>, Error>> + Send + use<> {
        let (script, caller) = (self.script.clone(), caller());
        runtime::boxed(async move {
            let waited =
                script.engine.wait_for_calls(script.engine.scenario(), count, caller).await;
            waited.map_err(|timeout| script.explain(timeout))?;
            script.journal.ensure_whole().at(caller)?;
            Ok(script.journal.all())
        })
    }

    /// The messages received so far, over all launches, without responses to the worker's requests.
    ///
    /// The first 10,000 are kept, or 32 MiB. If there were more, asking fails the test, and so does a wait that
    /// might miss its message.
    #[track_caller]
    pub fn calls(&self) -> Vec<WorkerCall> {
        let calls = self.script.journal.all();
        if let Err(full) = self.script.journal.ensure_whole() {
            let failure = full.context(&format!("`{}`", self.script.name()));
            self.script.engine.scenario().fail(failure.at(caller()));
        }
        calls
    }

    /// Judges the worker once it has read what its hosts have written, and hands the report to the
    /// test. The worker goes on serving, and whatever goes wrong later fails the test.
    ///
    /// The end of the test waits for that reading too. Like a real program, a worker that is killed, exits or
    /// stops reading never gets what is left in its pipe.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        self.slot.clone().finish()
    }

    /// Has an invalid frame fail the test even if a rule answers it.
    #[cfg(feature = "duplex")]
    pub(crate) fn forbid_invalid(&self) -> Self {
        self.set(|settings| settings.forbids_invalid = true)
    }

    /// Sets whether it fails the test if it is never launched, whatever its rules.
    #[cfg(feature = "duplex")]
    pub(crate) fn require_launch(&self, is_required: bool) -> Self {
        self.set(|settings| settings.is_required = is_required)
    }

    fn install(&self, name: &str, visibility: Visibility, caller: Caller) {
        let (script, scenario) = (self.script.clone(), self.script.engine.scenario());
        let serve = Arc::new(move |relay| session::begin(&script, relay));
        match relay::install(scenario, name, visibility, caller, serve) {
            Ok(path) => {
                scenario.placeholders().path(&path, name);
                self.script.launches.lock().path = path;
            }
            Err(failure) => scenario.fail(failure),
        }
    }

    fn set(&self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.script.launches.lock().settings);
        self.clone()
    }

    #[track_caller]
    fn rule(&self, trigger: Trigger) -> WorkerRule {
        let engine = &self.script.engine;
        WorkerRule { rule: engine.add(trigger, engine.scenario(), caller()) }
    }
}

debug!(Worker, |it| [("path", it.path())]);
