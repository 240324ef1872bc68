//! Which calls a rule serves, and with what.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::future::Future;
use std::os::unix::ffi::OsStrExt;
use std::panic::Location;
use std::sync::{Arc, Mutex};

use super::program::Program;
use super::{StubCall, StubProcess};
use crate::base::error::{Caller, Result};
use crate::base::runtime::{BoxFuture, lock};
use crate::base::text;
use crate::evidence::report::Findings;
use crate::fake::fault::{Fault, FaultPlan};
use crate::fake::rule::Usage;

/// A rule of a [`Stub`](super::Stub). It is in force already, so it works as a plain statement.
///
/// It answers with no output and exit code 0 until told otherwise. It serves any number of calls,
/// and fails the test if it serves none.
#[derive(Clone)]
pub struct StubRule {
    program: Arc<Program>,
    rule: Arc<Rule>,
}

pub(super) enum Pattern {
    Exact(Vec<OsString>),
    Prefix(Vec<OsString>),
    Closure(String, Box<dyn Fn(&StubCall) -> bool + Send + Sync>),
}

pub(super) struct Rule {
    pattern: Pattern,
    pub(super) caller: Caller,
    state: Mutex<State>,
}

struct State {
    usage: Usage,
    earlier: Vec<Answer>,
    last: Answer,
    answered: usize,
    unlisted: bool,
}

type Handler = dyn Fn(StubProcess) -> BoxFuture<'static, Result> + Send + Sync;

/// Carried out in the order of its fields.
#[derive(Clone, Default)]
pub(super) struct Answer {
    pub(super) read_stdin: bool,
    pub(super) stdout: Arc<Vec<u8>>,
    pub(super) stderr: Arc<Vec<u8>>,
    pub(super) handler: Option<(Arc<Handler>, Caller)>,
    pub(super) code: u8,
}

/// What a rule has in store for one call.
pub(super) struct Turn {
    pub(super) answer: Answer,
    pub(super) fault: Option<Fault>,
    pub(super) unlisted: bool,
}

impl StubRule {
    pub(super) fn new(program: Arc<Program>, pattern: Pattern, caller: Caller) -> Self {
        program.ensure_unjudged(caller);
        let state = State {
            usage: Usage::new(caller),
            earlier: Vec::new(),
            last: Answer::default(),
            answered: 0,
            unlisted: false,
        };
        let rule = Arc::new(Rule { pattern, caller, state: Mutex::new(state) });
        program.state().rules.push(rule.clone());
        Self { program, rule }
    }

    fn change(&self, change: impl FnOnce(&mut State)) -> Self {
        change(&mut lock(&self.rule.state));
        self.clone()
    }

    /// Sets what the answer writes to stdout.
    pub fn stdout(&self, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = Arc::new(bytes.as_ref().to_vec());
        self.change(|state| state.last.stdout = bytes)
    }

    /// Sets what the answer writes to stderr, after its stdout.
    pub fn stderr(&self, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = Arc::new(bytes.as_ref().to_vec());
        self.change(|state| state.last.stderr = bytes)
    }

    /// Sets the answer's exit code.
    pub fn exit(&self, code: u8) -> Self {
        self.change(|state| state.last.code = code)
    }

    /// Has the answer begin by reading stdin to its end, into the journal.
    ///
    /// Without this a stub leaves stdin alone, so that it does not eat the input of a shell loop.
    pub fn read_stdin(&self) -> Self {
        self.change(|state| state.last.read_stdin = true)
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
        let handler: Arc<Handler> = Arc::new(move |process| Box::pin(handler(process)));
        let caller = Location::caller();
        self.change(|state| state.last.handler = Some((handler, caller)))
    }

    /// Begins the next answer of a sequence. Each call takes the next, and the last one repeats.
    pub fn then(&self) -> Self {
        self.change(|state| state.earlier.push(std::mem::take(&mut state.last)))
    }

    /// Serves exactly `calls` calls. Fewer fail the test, and later ones go to other rules.
    pub fn times(&self, calls: usize) -> Self {
        self.change(|state| state.usage.times = Some(calls))
    }

    /// Lets the rule serve fewer calls than expected, or none.
    pub fn optional(&self) -> Self {
        self.change(|state| state.usage.optional = true)
    }

    /// Keeps the rule's calls out of the stable evidence, for a subject that polls.
    pub fn unlisted(&self) -> Self {
        self.change(|state| state.unlisted = true)
    }

    /// Queues a fault, now or in mid-test. One that never fires fails the test.
    #[track_caller]
    pub fn fault(&self, fault: impl Into<FaultPlan>) -> Self {
        let (plan, caller) = (fault.into(), Location::caller());
        self.program.ensure_unjudged(caller);
        self.change(|state| state.usage.arm(plan, caller))
    }
}

impl fmt::Debug for StubRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StubRule({})", self.rule.describe(&self.program.name))
    }
}

impl Rule {
    pub(super) fn matches(&self, call: &StubCall) -> bool {
        match &self.pattern {
            Pattern::Exact(words) => call.args_os() == words,
            Pattern::Prefix(words) => call.args_os().starts_with(words),
            Pattern::Closure(_, matches) => matches(call),
        }
    }

    /// Whether it misses `call` only because several arguments were written as one.
    pub(super) fn matches_once_split(&self, call: &StubCall) -> bool {
        let split = |words: &[OsString]| -> Vec<OsString> {
            let parts = words.iter().flat_map(|word| word.as_bytes().split(|&byte| byte == b' '));
            parts
                .filter(|part| !part.is_empty())
                .map(|part| OsStr::from_bytes(part).into())
                .collect()
        };
        match &self.pattern {
            Pattern::Exact(words) | Pattern::Prefix(words)
                if !words.iter().any(|word| word.as_bytes().contains(&b' ')) =>
            {
                false
            }
            Pattern::Exact(words) => call.args_os() == split(words),
            Pattern::Prefix(words) => call.args_os().starts_with(&split(words)),
            Pattern::Closure(..) => false,
        }
    }

    /// Counts a call, unless the rule is used up.
    pub(super) fn take_turn(&self) -> Option<Turn> {
        let mut state = lock(&self.state);
        let fault = state.usage.is_open().then(|| state.usage.serve())?;
        let answer = state.earlier.get(state.answered).unwrap_or(&state.last).clone();
        state.answered += usize::from(!matches!(fault, Some(Fault::Refuse(_) | Fault::Crash)));
        Some(Turn { answer, fault, unlisted: state.unlisted })
    }

    pub(super) fn served(&self) -> usize {
        lock(&self.state).usage.served()
    }

    pub(super) fn is_required(&self) -> bool {
        let usage = &lock(&self.state).usage;
        !usage.optional && usage.times != Some(0)
    }

    pub(super) fn forbids(&self) -> bool {
        lock(&self.state).usage.times == Some(0)
    }

    /// Whether no call can be unexpected beside it.
    pub(super) fn serves_all(&self) -> bool {
        matches!(&self.pattern, Pattern::Prefix(words) if words.is_empty())
            && lock(&self.state).usage.times.is_none()
    }

    pub(super) fn judge(&self, program: &str, findings: &mut Findings) {
        lock(&self.state).usage.judge(&self.describe(program), findings);
    }

    /// `` `git push` ``, `` `git push …` `` or `` `git` matching "a forced push" ``.
    pub(super) fn describe(&self, program: &str) -> String {
        let line = |words: &[OsString]| {
            let arguments = words.iter().map(OsString::as_os_str);
            let words: Vec<_> = std::iter::once(OsStr::new(program)).chain(arguments).collect();
            text::excerpt(&text::command_line(&words), 500)
        };
        match &self.pattern {
            Pattern::Exact(words) => format!("`{}`", line(words)),
            Pattern::Prefix(words) => format!("`{} …`", line(words)),
            Pattern::Closure(label, _) => format!("`{program}` matching {label:?}"),
        }
    }
}
