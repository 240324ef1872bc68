//! A scripted peer over stdio, for the user's own protocol.

mod answer;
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

use std::fmt;
use std::future::Future;
use std::panic::Location;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use crate::base::error::{Caller, Error, Result};
use crate::base::runtime::lock;
use crate::base::signal::Signal;
use crate::evidence::report::Report;
use crate::fake::relay::{self, Place};
use crate::scenario::{Scenario, Slot};
use message::{Message, Pattern};
use rule::{Rule, Trigger};
use script::{MAX_CALLS, Script, Settings, State};

pub use call::WorkerCall;
pub use frame::Frame;
pub use framing::Framing;
pub use message::Protocol;
pub use rule::WorkerRule;

/// A fake executable that talks to its host over stdin and stdout, as its rules say.
///
/// Each launch of [`path`](Self::path) is a real process. It speaks JSON-RPC 2.0, one message a
/// line, unless told otherwise before the launch, and exits with 0 at the end of its input. Clones
/// are the same worker, and it lives on if they are dropped.
#[derive(Clone)]
pub struct Worker {
    script: Arc<Script>,
    slot: Slot,
}

impl Scenario {
    /// Makes a [`Worker`] with no rules. If its executable cannot be made, the test fails.
    ///
    /// The first is called `worker`, the second `worker-2`, and so on.
    #[track_caller]
    pub fn worker(&self) -> Worker {
        let (name, caller) = (self.next_name("worker"), Location::caller());
        let script = Arc::new(Script::new(self.clone(), name.clone(), caller));
        let worker = Worker { slot: self.adopt(script.clone(), caller), script };
        worker.install(&name, Place::OffPath, caller);
        worker
    }
}

impl Worker {
    /// The executable, for the host to launch with any arguments and any environment.
    pub fn path(&self) -> PathBuf {
        self.script.state().path.clone()
    }

    /// Renames the worker and its process, and puts it first on `PATH` under that name.
    #[track_caller]
    pub fn name(&self, name: &str) -> Self {
        self.install(name, Place::OnPath, Location::caller());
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
    /// A string is a JSON-RPC method, or in [`Protocol::Text`] the whole frame. An object fits a
    /// message that has all its fields, at any depth.
    #[track_caller]
    pub fn on(&self, pattern: impl Into<Value>) -> WorkerRule {
        self.rule(Trigger::Message(Pattern::Value(pattern.into())))
    }

    /// Adds a rule for each [message](WorkerCall::message) for which `fits` is true.
    #[track_caller]
    pub fn on_match(&self, fits: impl Fn(&Value) -> bool + Send + Sync + 'static) -> WorkerRule {
        self.rule(Trigger::Message(Pattern::Closure(Arc::new(fits))))
    }

    /// Adds steps that follow each message that fits `pattern`, once the rule that serves it is
    /// done. All such rules run. A request still needs a rule from [`on`](Self::on).
    #[track_caller]
    pub fn after(&self, pattern: impl Into<Value>) -> WorkerRule {
        self.rule(Trigger::After(Pattern::Value(pattern.into())))
    }

    /// Adds a rule for the start of a process, before it reads anything. A
    /// [`Fault`](crate::Fault) that delays or holds it makes the worker slow to start.
    #[track_caller]
    pub fn on_launch(&self) -> WorkerRule {
        self.rule(Trigger::Launch)
    }

    /// Adds a rule for frames that the protocol does not allow, which otherwise fail the test.
    #[track_caller]
    pub fn on_invalid(&self) -> WorkerRule {
        self.rule(Trigger::Invalid)
    }

    /// Adds a rule for the end of stdin. The process then exits only if a step says so.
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

    /// Waits for a launch that no earlier wait has returned. One that has happened already counts.
    #[track_caller]
    pub fn wait_for_launch(
        &self,
    ) -> impl Future<Output = Result<WorkerCall, Error>> + Send + use<> {
        self.wait("be launched".into(), Location::caller(), |state| {
            let launch = state.arrivals.pop_front()?;
            Some(WorkerCall::new(
                &launch,
                Message::event("launch"),
                Some(transcript::Place::Launch),
            ))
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
        let pattern: Value = pattern.into();
        let (key, pattern) = (pattern.to_string(), Pattern::Value(pattern));
        let what = format!("receive `{}`", pattern.label());
        self.wait(
            what,
            Location::caller(),
            move |State { calls, calls_dropped, cursors, .. }| {
                let cursor = cursors.entry(key.clone()).or_default();
                *cursor = (*cursor).max(*calls_dropped);
                let unseen = calls.range(*cursor - *calls_dropped..);
                *cursor += unseen.take_while(|call| !pattern.fits(&call.0.message)).count();
                let call = calls.get(*cursor - *calls_dropped)?;
                lock(&call.0.progress).begun.then(|| {
                    *cursor += 1;
                    call.clone()
                })
            },
        )
    }

    /// The messages received so far, over all launches, without responses to the worker's requests.
    ///
    /// The last 10,000 are kept, or 32 MiB. If there were more, asking fails the test.
    #[track_caller]
    pub fn calls(&self) -> Vec<WorkerCall> {
        let state = self.script.state();
        let (calls, dropped) = (state.calls.iter().cloned().collect(), state.calls_dropped);
        let name = state.settings.name.clone();
        drop(state);
        if dropped > 0 {
            let failure = Error::unproven(format!(
                "`{name}` keeps its last {MAX_CALLS} calls or 32 MiB, and has let {dropped} go"
            ));
            let failure = failure.note("help", "count or check them in a handler");
            self.script.scenario.fail(failure.at(Location::caller()));
        }
        calls
    }

    /// Judges the worker now, and hands the report to the test. The worker goes on serving, and
    /// whatever goes wrong later fails the test.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        self.slot.clone().finish()
    }

    fn install(&self, name: &str, place: Place, caller: Caller) {
        let (script, scenario) = (self.script.clone(), &self.script.scenario);
        let serve = move |relay| session::begin(&script, relay);
        match relay::install(scenario, name, place, caller, serve) {
            Ok(path) => {
                scenario.placeholders().path(&path, name);
                self.script.state().path = path;
            }
            Err(failure) => scenario.fail(failure),
        }
    }

    fn set(&self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.script.state().settings);
        self.clone()
    }

    #[track_caller]
    fn rule(&self, trigger: Trigger) -> WorkerRule {
        let rule = Rule::new(trigger, Location::caller());
        let rules = &mut self.script.state().rules;
        *rules = rules.iter().cloned().chain([rule.clone()]).collect();
        WorkerRule(rule)
    }

    /// Waits until `look` finds a call. `what` completes the words "for the worker to".
    fn wait<L>(
        &self,
        what: String,
        caller: Caller,
        mut look: L,
    ) -> impl Future<Output = Result<WorkerCall, Error>> + Send + use<L>
    where
        L: FnMut(&mut State) -> Option<WorkerCall> + Send,
    {
        let script = self.script.clone();
        async move {
            let what = format!("`{}` to {what}", script.state().settings.name);
            let mut changed = script.changed.subscribe();
            let search = async {
                loop {
                    if let Some(call) = look(&mut script.state()) {
                        return call;
                    }
                    let _ = changed.changed().await;
                }
            };
            script.scenario.bounded(&what, caller, search).await.map_err(|timeout| {
                let state = script.state();
                match state.was_launched() {
                    true => timeout.note("received", state.recent().join("\n")),
                    false => timeout.note("received", "nothing: it was never launched"),
                }
            })
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("path", &self.path()).finish_non_exhaustive()
    }
}
