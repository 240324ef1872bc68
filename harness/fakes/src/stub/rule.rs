//! Which calls a rule serves, and with what.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use harness_base::{BoxFuture, Caller, Result, caller, debug, secret, text};

use super::call::StubCall;
use super::process::StubProcess;
use crate::engine::{Matcher, Rule, rule_methods};
use crate::relay::Stream;

/// A rule of a [`Stub`](super::Stub). It is in force already, so it works as a plain statement.
///
/// It answers with no output and exit code 0 until told otherwise. It serves any number of calls,
/// and fails the test if it serves none.
///
/// [Rules](manual/fakes/index.html) has an example, and the reason codes.
#[derive(Clone)]
pub struct StubRule {
    pub(super) rule: Arc<Rule<ArgsPattern>>,
}

#[derive(Clone)]
pub(super) enum ArgsPattern {
    Exact(Vec<OsString>),
    Prefix(Vec<OsString>),
    Closure(String, Arc<dyn Fn(&StubCall) -> bool + Send + Sync>),
}

type Handler = dyn Fn(StubProcess) -> BoxFuture<'static, Result> + Send + Sync;

/// Carried out in the order of its fields.
#[derive(Clone, Default)]
pub(super) struct StubAnswer {
    pub(super) read_stdin: bool,
    pub(super) stdout: Arc<Vec<u8>>,
    pub(super) stderr: Arc<Vec<u8>>,
    pub(super) handler: Option<(Arc<Handler>, Caller)>,
    pub(super) code: u8,
}

impl StubRule {
    #[track_caller]
    fn set_output(&self, stream: Stream, bytes: &[u8]) -> Self {
        secret::notice_text(bytes);
        let bytes = Arc::new(bytes.to_vec());
        if stream == Stream::Stdout {
            self.rule.set_once("its stdout", caller());
            self.rule.edit_answer(|answer| answer.stdout = bytes);
        } else {
            self.rule.set_once("its stderr", caller());
            self.rule.edit_answer(|answer| answer.stderr = bytes);
        }
        self.clone()
    }

    fn set_handler(&self, handler: Arc<Handler>, caller: Caller) -> Self {
        self.rule.set_once("a handler", caller);
        self.rule.edit_answer(|answer| answer.handler = Some((handler, caller)));
        self.clone()
    }

    /// Sets what the answer writes to stdout.
    #[track_caller]
    pub fn stdout(&self, bytes: impl AsRef<[u8]>) -> Self {
        self.set_output(Stream::Stdout, bytes.as_ref())
    }

    /// Sets what the answer writes to stderr, after its stdout.
    #[track_caller]
    pub fn stderr(&self, bytes: impl AsRef<[u8]>) -> Self {
        self.set_output(Stream::Stderr, bytes.as_ref())
    }

    /// Sets the answer's exit code.
    #[track_caller]
    pub fn exit(&self, code: u8) -> Self {
        self.rule.set_once("an exit code", caller());
        self.rule.edit_answer(|answer| answer.code = code);
        self.clone()
    }

    /// Has the answer begin by reading stdin to its end, into the journal.
    ///
    /// Without this a stub leaves stdin alone, so that it does not eat the input of a shell loop.
    pub fn read_stdin(&self) -> Self {
        self.rule.edit_answer(|answer| answer.read_stdin = true);
        self.clone()
    }

    /// Has the answer run `handler`, after any fixed output. The stub exits when it returns.
    ///
    /// An `Err` or a panic fails the test. If the stub is killed, its handler is dropped where it
    /// stands, which is no failure.
    #[track_caller]
    pub fn handle<F>(&self, handler: impl Fn(StubProcess) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result> + Send + 'static,
    {
        self.set_handler(Arc::new(move |process| Box::pin(handler(process))), caller())
    }

    rule_methods!();
}

debug!(StubRule, |it| "StubRule({})", it.rule.describe());

impl ArgsPattern {
    pub(super) fn matches(&self, call: &StubCall) -> bool {
        match self {
            ArgsPattern::Exact(words) => call.args_os() == words,
            ArgsPattern::Prefix(words) => call.args_os().starts_with(words),
            ArgsPattern::Closure(_, matches) => matches(call),
        }
    }

    /// Whether it misses `call` only because several arguments were written as one.
    pub(super) fn matches_once_split(&self, call: &StubCall) -> bool {
        let split = |words: &[OsString]| -> Vec<OsString> {
            let mut parts = Vec::new();
            for word in words {
                for part in word.as_bytes().split(|&byte| byte == b' ') {
                    if !part.is_empty() {
                        parts.push(OsStr::from_bytes(part).into());
                    }
                }
            }
            parts
        };
        match self {
            ArgsPattern::Exact(words) | ArgsPattern::Prefix(words)
                if !words.iter().any(|word| word.as_bytes().contains(&b' ')) =>
            {
                false
            }
            ArgsPattern::Exact(words) => call.args_os() == split(words),
            ArgsPattern::Prefix(words) => call.args_os().starts_with(&split(words)),
            ArgsPattern::Closure(..) => false,
        }
    }
}

impl Matcher for ArgsPattern {
    type Answer = StubAnswer;

    /// `` `git push` ``, `` `git push …` `` or `` `git` matching "a forced push" ``.
    fn describe(&self, program: &str) -> String {
        let line = |words: &[OsString]| {
            let words = [&[program.into()], words].concat();
            text::excerpt(&text::command_line(&words), 500)
        };
        match self {
            ArgsPattern::Exact(words) => format!("`{}`", line(words)),
            ArgsPattern::Prefix(words) => format!("`{} …`", line(words)),
            ArgsPattern::Closure(label, _) => format!("`{program}` matching {label:?}"),
        }
    }

    fn has_closure(&self) -> bool {
        matches!(self, Self::Closure(..))
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Exact(ours), Self::Exact(theirs)) => ours == theirs,
            (Self::Prefix(ours), Self::Exact(theirs) | Self::Prefix(theirs)) => {
                theirs.starts_with(ours)
            }
            (Self::Prefix(ours), Self::Closure(..)) => ours.is_empty(),
            _ => false,
        }
    }
}
