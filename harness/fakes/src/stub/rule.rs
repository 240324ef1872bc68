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
/// It answers with no output and exit code 0 until told otherwise. It serves any number of calls, and fails the
/// test if it serves none.
///
/// [Fake programs](manual/fakes/index.html) is the guide.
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
    /// Where the test has asked for the real program, in place of all the above.
    pub(super) pass_through: Option<Caller>,
    /// Whether the test has set any of those others.
    is_scripted: bool,
}

impl StubRule {
    /// Changes the latest answer, which must come from either the test or the real program.
    fn edit(&self, is_script: bool, caller: Caller, change: &dyn Fn(&mut StubAnswer)) -> Self {
        let mut is_both = false;
        self.rule.edit_answer(|answer| {
            change(answer);
            answer.is_scripted |= is_script;
            is_both = answer.is_scripted && answer.pass_through.is_some();
        });
        if is_both {
            let mistake =
                "both passes a call through and answers it; for a sequence, put `then` between";
            self.rule.misuse(mistake, caller);
        }
        self.clone()
    }

    #[track_caller]
    fn set_output(&self, stream: Stream, bytes: &[u8]) -> Self {
        secret::notice_text(bytes);
        let bytes = Arc::new(bytes.to_vec());
        if stream == Stream::Stdout {
            self.rule.set_once("its stdout", caller());
            self.edit(true, caller(), &|answer| answer.stdout = bytes.clone())
        } else {
            self.rule.set_once("its stderr", caller());
            self.edit(true, caller(), &|answer| answer.stderr = bytes.clone())
        }
    }

    fn set_handler(&self, handler: Arc<Handler>, caller: Caller) -> Self {
        self.rule.set_once("a handler", caller);
        self.edit(true, caller, &|answer| answer.handler = Some((handler.clone(), caller)))
    }

    /// Sets what the answer writes to stdout.
    ///
    /// If that cannot be written, the stub fails as a real program does: it dies by SIGPIPE, or it
    /// prints a message and exits with 1 in place of 0. The journal keeps the rule's exit code.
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
        self.edit(true, caller(), &|answer| answer.code = code)
    }

    /// Has the answer begin by reading stdin to its end, into the journal.
    ///
    /// Without this a stub leaves stdin alone, so that it does not eat the input of a shell loop.
    #[track_caller]
    pub fn read_stdin(&self) -> Self {
        self.edit(true, caller(), &|answer| answer.read_stdin = true)
    }

    /// Has the answer run `handler`, after any fixed output. The stub exits when it returns.
    ///
    /// An `Err` or a panic fails the test. If the stub is killed, its handler is dropped where it
    /// stands, which is no failure.
    ///
    /// There is one exception. If a caller sends input and never ends it, the handler's first read never
    /// returns, so nothing checks that input. Unless another run came to its end or the rule is
    /// [`optional`](Self::optional), the test then fails (`handler-hung`).
    ///
    /// To have the stub hang, await `std::future::pending()`.
    #[track_caller]
    pub fn handle<F>(&self, handler: impl Fn(StubProcess) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result> + Send + 'static,
    {
        self.set_handler(Arc::new(move |process| Box::pin(handler(process))), caller())
    }

    /// Has the answer hand the call to the real program. The call is still counted and listed.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let cat = s.stub("cat")?;
    /// cat.on(["locked"]).stderr("Permission denied\n").exit(1);
    /// cat.on_any().pass_through();
    /// s.write("open", "real\n")?;
    ///
    /// let output = s.command("sh").args(["-c", "cat locked || cat open"]).run().await?;
    /// assert_eq!((output.stdout(), cat.calls().len()), ("real\n", 2));
    /// # Ok(()) }
    /// ```
    ///
    /// **Take care with `on_any`.** A call that misses your other rules then runs for real: `git -C w push`
    /// does not fit the prefix `push`. If the program can do harm, pass on only the calls that you name.
    ///
    /// A call that fits an earlier rule which has used up its [`times`](Self::times), even `times(0)`, is
    /// never passed through, and fails the test (`unexpected-call`). To fake the first call and have the
    /// later ones be real, end that rule in `.then().pass_through()` and give it no `times`.
    ///
    /// The real program is the next one of that name on the call's `PATH` that is not a fake. A call
    /// with no `PATH` uses the test's. The stub executes that program, which therefore has the same
    /// process, streams, terminal, variables, folder and signals. Only the caller learns its exit
    /// status, and a crash or a leak counts as it would with no stub.
    ///
    /// The stub stays on `PATH`, so if the real program calls its own name, the rules get that call
    /// too. The test fails (`pass-through-failed`) and the stub exits with 125 if such calls nest more
    /// than 32 deep, or if there is no real program that can be executed.
    ///
    /// # Limits
    ///
    /// - The answer can have no output, exit code or handler of its own, and cannot read stdin.
    /// - `Refuse`, `Crash`, `Delay` and `Hold` work as usual. A fault that changes the reply has no
    ///   effect, which fails the test (`unfired-fault`).
    /// - What the real program starts may get past this stub, and `trace` allows that. For example,
    ///   git puts its own folder first on the `PATH` of its hooks.
    /// - A program that finds its installation by looking for itself on `PATH`, as Python does, finds
    ///   the stub.
    #[track_caller]
    pub fn pass_through(&self) -> Self {
        let caller = caller();
        self.rule.usage.counts().passes_through = true;
        self.edit(false, caller, &|answer| answer.pass_through = Some(caller))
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
