//! Rules: what sets one off, and the steps with which it answers.

use std::fmt;
use std::future::Future;
use std::panic::Location;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use super::message::Pattern;
use super::{Frame, WorkerCall};
use crate::base::error::{Caller, Result};
use crate::base::runtime::{BoxFuture, lock};
use crate::base::signal::Signal;
use crate::evidence::report::Findings;
use crate::fake::fault::{Fault, FaultPlan};
use crate::fake::rule::Usage;

pub(super) enum Trigger {
    Message(Pattern),
    After(Pattern),
    Launch,
    Invalid,
    EndOfInput,
    Signal(Signal),
}

pub(super) type Step = Arc<dyn Fn(WorkerCall) -> BoxFuture<'static, Result> + Send + Sync>;

/// What a [`Worker`](super::Worker) does when something happens: steps, in the order given.
///
/// It is in force from the moment it is made, for every launch. A rule with no steps answers a
/// JSON-RPC request with a null result, and otherwise does nothing.
#[derive(Clone)]
pub struct WorkerRule(pub(super) Arc<Rule>);

pub(super) struct Rule {
    pub(super) trigger: Trigger,
    pub(super) caller: Caller,
    state: Mutex<State>,
}

struct State {
    usage: Usage,
    /// Never empty.
    answers: Vec<Vec<Step>>,
}

/// One use of a rule.
pub(super) struct Answer {
    pub(super) rule: Arc<Rule>,
    pub(super) steps: Vec<Step>,
    pub(super) fault: Option<Fault>,
}

impl Rule {
    pub(super) fn new(trigger: Trigger, caller: Caller) -> Arc<Self> {
        let state = State { usage: Usage::new(caller), answers: vec![Vec::new()] };
        Arc::new(Self { trigger, caller, state: Mutex::new(state) })
    }

    /// Counts a call and gives its answer, unless the rule is used up.
    pub(super) fn serve(self: &Arc<Self>) -> Option<Answer> {
        let State { usage, answers } = &mut *lock(&self.state);
        usage.is_open().then(|| Answer {
            rule: self.clone(),
            steps: answers[usage.served().min(answers.len() - 1)].clone(),
            fault: usage.serve(),
        })
    }

    pub(super) fn is_open(&self) -> bool {
        lock(&self.state).usage.is_open()
    }

    /// Completes the words "the rule for".
    pub(super) fn label(&self, worker: &str) -> String {
        match &self.trigger {
            Trigger::Message(pattern) => format!("`{}` on `{worker}`", pattern.label()),
            Trigger::After(pattern) => format!("what follows `{}` on `{worker}`", pattern.label()),
            Trigger::Launch => format!("the launch of `{worker}`"),
            Trigger::Invalid => format!("an invalid frame on `{worker}`"),
            Trigger::EndOfInput => format!("the end of input on `{worker}`"),
            Trigger::Signal(signal) => format!("{signal} on `{worker}`"),
        }
    }

    pub(super) fn judge(&self, worker: &str, findings: &mut Findings) {
        lock(&self.state).usage.judge(&self.label(worker), findings);
    }
}

impl WorkerRule {
    /// Sends [`Frame::reply`].
    pub fn reply(&self, value: impl Into<Value>) -> Self {
        self.send([Frame::reply(value)])
    }

    /// Sends [`Frame::error`].
    pub fn error(&self, code: i64, message: &str) -> Self {
        self.send([Frame::error(code, message)])
    }

    /// Sends [`Frame::notification`].
    pub fn notify(&self, method: &str, params: impl Into<Value>) -> Self {
        self.send([Frame::notification(method, params)])
    }

    /// Sends a JSON-RPC request to the host, and waits for its response.
    #[track_caller]
    pub fn request(&self, method: &str, params: impl Into<Value>) -> Self {
        let (method, params, caller) = (method.to_owned(), params.into(), Location::caller());
        self.handle(move |call| {
            let response = call.request_at(&method, params.clone(), caller);
            async move { Ok(response.await.map(drop)?) }
        })
    }

    /// Sends these frames in one write.
    pub fn send(&self, frames: impl IntoIterator<Item = Frame>) -> Self {
        let frames: Vec<Frame> = frames.into_iter().collect();
        self.handle(move |call| {
            let sent = call.send(frames.clone());
            async move { Ok(sent.await?) }
        })
    }

    /// Sends one frame in several writes, as [`WorkerCall::send_split`] does.
    pub fn send_split(&self, frame: Frame, cuts: impl IntoIterator<Item = usize>) -> Self {
        let cuts: Vec<usize> = cuts.into_iter().collect();
        self.handle(move |call| {
            let sent = call.send_split(frame.clone(), cuts.clone());
            async move { Ok(sent.await?) }
        })
    }

    /// Writes to stderr.
    pub fn stderr(&self, text: &str) -> Self {
        let text = text.to_owned();
        self.handle(move |call| {
            let sent = call.stderr(&text);
            async move { Ok(sent.await?) }
        })
    }

    /// Keeps the worker silent for a time, as [`WorkerCall::pause`] does.
    pub fn pause(&self, time: Duration) -> Self {
        self.handle(move |call| async move {
            call.pause(time);
            Ok(())
        })
    }

    /// Exits with `code`, after all that has been sent.
    pub fn exit(&self, code: u8) -> Self {
        self.handle(move |call| async move {
            call.exit(code);
            Ok(())
        })
    }

    /// Runs a handler. Its panic or `Err` fails the test, and it is cancelled if the process ends.
    ///
    /// Handlers start in the order of their messages, and the next starts when one ends or first
    /// waits. A request to which it sends no reply stays unanswered.
    pub fn handle<F>(&self, handler: impl Fn(WorkerCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result> + Send + 'static,
    {
        let step: Step = Arc::new(move |call| Box::pin(handler(call)));
        self.change(|State { answers, .. }| {
            let last = answers.len() - 1;
            answers[last].push(step);
        })
    }

    /// Begins the answer to the next call. The last answer repeats.
    pub fn then(&self) -> Self {
        self.change(|state| state.answers.push(Vec::new()))
    }

    /// Serves exactly `calls` calls, over all launches.
    pub fn times(&self, calls: usize) -> Self {
        self.change(|state| state.usage.times = Some(calls))
    }

    /// Lets the rule go unused, or serve fewer calls than [`times`](Self::times) says.
    pub fn optional(&self) -> Self {
        self.change(|state| state.usage.optional = true)
    }

    /// Queues a fault behind those already armed. It may be called in the middle of a test.
    #[track_caller]
    pub fn fault(&self, plan: impl Into<FaultPlan>) -> Self {
        let (plan, caller) = (plan.into(), Location::caller());
        self.change(|state| state.usage.arm(plan, caller))
    }

    fn change(&self, change: impl FnOnce(&mut State)) -> Self {
        change(&mut lock(&self.0.state));
        self.clone()
    }
}

impl fmt::Debug for WorkerRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerRule").field("for", &self.0.label("worker")).finish_non_exhaustive()
    }
}
