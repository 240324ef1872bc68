//! Rules: what sets one off, and the steps with which it answers.

use std::sync::Arc;
use std::time::Duration;

use harness_base::{BoxFuture, Caller, Error, Result, Signal, caller, debug};
use serde_json::Value;

use super::call::WorkerCall;
use super::frame::Frame;
use super::message::MessagePattern;
use crate::engine::{Matcher, Rule, rule_methods};

#[derive(Clone)]
pub(super) enum Trigger {
    Message(MessagePattern),
    After(MessagePattern),
    Launch,
    Invalid,
    EndOfInput,
    Signal(Signal),
}

type Run = Arc<dyn Fn(WorkerCall) -> BoxFuture<'static, Result> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Step {
    pub(super) run: Run,
    /// It only replies, and so does nothing for a notification.
    pub(super) is_reply: bool,
}

/// What a [`Worker`](super::Worker) does when something happens: steps, in the order given.
///
/// It is in force from the moment it is made, for every launch. A rule with no steps answers a JSON-RPC request
/// with a null result, and otherwise does nothing. One answer has at most one reply or error, one handler and
/// one exit.
///
/// Answers start in the order of their messages. Each starts when the one before it has ended, or first waits.
///
/// [Fake programs](manual/fakes/index.html) is the guide.
#[derive(Clone)]
pub struct WorkerRule {
    pub(super) rule: Arc<Rule<Trigger>>,
}

impl Matcher for Trigger {
    type Answer = Vec<Step>;

    fn describe(&self, worker: &str) -> String {
        match self {
            Trigger::Message(pattern) => format!("`{}` on `{worker}`", pattern.label()),
            Trigger::After(pattern) => format!("what follows `{}` on `{worker}`", pattern.label()),
            Trigger::Launch => format!("the launch of `{worker}`"),
            Trigger::Invalid => format!("an invalid frame on `{worker}`"),
            Trigger::EndOfInput => format!("the end of input on `{worker}`"),
            Trigger::Signal(signal) => format!("{signal} on `{worker}`"),
        }
    }

    fn has_closure(&self) -> bool {
        matches!(self, Self::Message(MessagePattern::Closure(_)))
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Message(ours), Self::Message(theirs)) => ours.covers(theirs),
            _ => self.describe("") == other.describe(""),
        }
    }
}

impl WorkerRule {
    /// Sends [`Frame::reply`]. An answer has one reply or error; for more, use [`send`](Self::send).
    #[track_caller]
    pub fn reply(&self, value: impl Into<Value>) -> Self {
        self.set_reply(Frame::reply(value))
    }

    /// Sends [`Frame::error`].
    #[track_caller]
    pub fn error(&self, code: i64, message: &str) -> Self {
        self.set_reply(Frame::error(code, message))
    }

    /// Sends [`Frame::error_with_data`].
    #[track_caller]
    pub fn error_with_data(&self, code: i64, message: &str, data: Value) -> Self {
        self.set_reply(Frame::error_with_data(code, message, data))
    }

    /// Sends [`Frame::notification`]. For no params, pass `()`.
    pub fn notify(&self, method: &str, params: impl Into<Value>) -> Self {
        self.write(vec![Frame::notification(method, params)], Vec::new())
    }

    /// Sends a JSON-RPC request to the host, and waits for its response.
    #[track_caller]
    pub fn request(&self, method: &str, params: impl Into<Value>) -> Self {
        self.ask(method.into(), params.into(), caller())
    }

    /// Sends these frames in one write.
    pub fn send(&self, frames: impl IntoIterator<Item = Frame>) -> Self {
        self.write(frames.into_iter().collect(), Vec::new())
    }

    /// Sends one frame in several writes, as [`WorkerCall::send_split`] does.
    pub fn send_split(&self, frame: Frame, cuts: impl IntoIterator<Item = usize>) -> Self {
        self.write(vec![frame], cuts.into_iter().collect())
    }

    /// Writes to stderr.
    pub fn stderr(&self, text: &str) -> Self {
        self.stderr_bytes(text.as_bytes())
    }

    /// Writes bytes to stderr, which need not be UTF-8.
    pub fn stderr_bytes(&self, bytes: &[u8]) -> Self {
        let bytes = bytes.to_vec();
        self.push(Arc::new(move |call| sending(call.stderr_bytes(&bytes))))
    }

    /// Keeps the worker silent for a time, as [`WorkerCall::pause`] does.
    pub fn pause(&self, time: Duration) -> Self {
        self.act(Box::new(move |call| call.pause(time)))
    }

    /// Exits with `code`, after all that has been sent.
    #[track_caller]
    pub fn exit(&self, code: u8) -> Self {
        self.rule.set_once("an exit code", caller());
        self.act(Box::new(move |call| call.exit(code)))
    }

    /// Runs a handler. Its panic or `Err` fails the test, and it is cancelled if the process ends.
    ///
    /// A request to which it sends no reply stays unanswered. A handler that blocks its thread stalls every
    /// answer of that process.
    ///
    /// A handler returns a [`Result`], whose error can be of any type. So end it with `Ok(..?)`, or with `?;`
    /// and `Ok(())`: a bare `call.reply(..).await` has another error type.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let worker = s.worker().protocol(harness::Protocol::Text);
    /// worker.on_any().handle(|call| async move { Ok(call.reply(call.text().to_uppercase()).await?) });
    /// assert_eq!(s.command(worker.path()).stdin("hi\n").run().await?.stdout(), "HI\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn handle<F>(&self, handler: impl Fn(WorkerCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result> + Send + 'static,
    {
        self.rule.set_once("a handler", caller());
        self.push(Arc::new(move |call| Box::pin(handler(call))))
    }

    rule_methods!();

    #[track_caller]
    fn set_reply(&self, frame: Frame) -> Self {
        self.rule.set_once("a reply", caller());
        self.write(vec![frame], Vec::new());
        self.rule
            .edit_answer(|steps| steps.last_mut().into_iter().for_each(|it| it.is_reply = true));
        self.clone()
    }

    fn push(&self, run: Run) -> Self {
        self.rule.edit_answer(|steps| steps.push(Step { run, is_reply: false }));
        self.clone()
    }

    fn act(&self, action: Box<dyn Fn(WorkerCall) + Send + Sync>) -> Self {
        self.push(Arc::new(move |call| {
            action(call);
            Box::pin(std::future::ready(Ok(())))
        }))
    }

    fn write(&self, frames: Vec<Frame>, cuts: Vec<usize>) -> Self {
        self.push(Arc::new(move |call| sending(call.write(frames.clone(), cuts.clone(), caller()))))
    }

    fn ask(&self, method: String, params: Value, caller: Caller) -> Self {
        self.push(Arc::new(move |call| sending(call.request_at(&method, params.clone(), caller))))
    }
}

fn sending<T>(
    sent: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> BoxFuture<'static, Result> {
    Box::pin(async move { Ok(sent.await.map(drop)?) })
}

debug!(WorkerRule, |it| [("for", it.rule.describe())]);
