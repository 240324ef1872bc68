//! Fake programs that come first on `PATH`, and answer by rules.

mod bypass;
mod call;
mod journal;
mod process;
mod program;
mod real;
mod rule;
mod serve;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use harness_base::evidence::Report;
use harness_base::{BoxFuture, Caller, Error, Result, caller, debug, lock, runtime};
use harness_core::scenario::{Scenario, Slot};

use crate::engine::Matcher;
use crate::relay::{self, Visibility};
use call::words;
use journal::{Invocation, StubJournal};
use program::StubProgram;
use rule::ArgsPattern;

pub use call::StubCall;
pub use process::{StubChild, StubProcess};
pub use rule::StubRule;

/// A fake program, first on `PATH`. It lives until the test ends, even if this is dropped.
///
/// [Fake programs](manual/fakes/index.html) is the guide.
///
/// # Evidence
///
/// Each stub has an entry such as `{"kind": "stub", "name": "git", "verdict": "held"}`, to which the full form
/// adds `calls` and `rules`. Before those entries comes one of the kind `stub_calls`, whose `calls` lists the
/// calls to all stubs. Calls that overlapped are sorted. Those that a command made within an `eventually` or
/// `always` check are only in the full form.
///
/// | Field of a call | Holds |
/// |---|---|
/// | `command`, `dir` | The command line and the working directory. The full form has `program`, `arguments`, `pid` and `at` in place of `command`. |
/// | `status` | How the stub chose to end, such as `exit 0` or `SIGKILL`. It is `unfinished` if something else ended the stub. |
/// | `passed_through` | `true`, in place of `status`, if the real program took the call. |
/// | `env` | The [recorded](Self::record_env) variables that the call had. |
/// | `stdin` | What the stub read. Past 64 KiB, the stable form has a digest and the full form has the length. |
/// | `fault` | The name of the fault that fired. |
/// | `unexpected` | `true` if no rule served the call. |
///
/// The arrival of a call is a named event, such as `git.call`. The second call is `git.call#2`.
///
/// # Limits
///
/// - Each stub is a file of its own, of up to 1.4 MB, so a `chmod` or a write changes no other. If the file is
///   overwritten or left unusable, the test fails (`bypassed`).
/// - The test also fails if the file was moved or had its mode set and is as before again, since the real
///   program may have run meanwhile. That does not apply if there is no real program, or under `trace`, which
///   sees whether it ran. Only `trace` notices a stub that was disabled and then given a new executable mode,
///   or whose folder was moved away and back.
/// - A copy of a stub works if it keeps its name. Outside the test's folders, a copy finds its test through
///   `PATH`. If the stubs' folder is gone from that, it exits with 125, and the test does not learn of the
///   call.
/// - Only a process that the test owns is served, and a call from any other fails the test. The portable back
///   end cannot recognise a daemon that has left its session and closed its descriptors, so a call from such a
///   daemon is `Unproven`.
/// - A stub that is killed before it reaches the test leaves no call. A stub that is still running when the
///   test ends, outside any `Process`, is a leak.
/// - The journal holds the first 100,000 calls or 128 MiB, and more fail the test (`journal-full`).
/// - Each running stub takes a file descriptor in the test.
/// - The stub's program is compiled when your tests are built. If that fails, as it does with no linker for the
///   target, the build goes on, and making a stub is an error that has the compiler's message.
#[derive(Clone)]
pub struct Stub {
    scenario: Scenario,
    program: Arc<StubProgram>,
    path: Arc<Path>,
    slot: Slot,
}

#[track_caller]
pub fn stub(scenario: &Scenario, name: &str) -> Result<Stub, Error> {
    let (mut stubs, caller) = (lock(scenario.extension::<Mutex<Vec<Stub>>>()), caller());
    if let Some(known) = stubs.iter().find(|stub| stub.program.name == name) {
        return Ok(Stub { scenario: scenario.clone(), ..known.clone() });
    }
    let journal = stubs
        .first()
        .map_or_else(|| StubJournal::new(scenario, caller), |it| it.program.journal.clone());
    let program = StubProgram::new(scenario, name, caller, journal.clone());
    let callee = program.clone();
    let path = relay::install(
        scenario,
        name,
        Visibility::OnPath,
        caller,
        Arc::new(move |relay| serve::begin(&callee, relay)),
    )?;
    if stubs.is_empty() {
        scenario.adopt(journal, caller);
    }
    let slot = scenario.adopt(program.clone(), caller);
    let stub = Stub { scenario: scenario.clone(), program, path: path.into(), slot };
    stubs.push(stub.clone());
    Ok(stub)
}

pub fn stub_calls(scenario: &Scenario) -> Vec<StubCall> {
    let journal = lock(scenario.extension::<Mutex<Vec<Stub>>>())
        .first()
        .map(|stub| stub.program.journal.clone());
    journal.map(|journal| journal.all()).unwrap_or_default()
}

impl Stub {
    /// The executable, for a subject that is told where its tools are.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds a rule for exactly these arguments.
    ///
    /// Give each argument as a string of its own, as in `["-c", "a.c"]`. For none at all, pass `[""; 0]`.
    #[track_caller]
    pub fn on(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> StubRule {
        self.add(ArgsPattern::Exact(words(arguments)), caller())
    }

    /// Adds a rule for calls whose first arguments are these.
    #[track_caller]
    pub fn on_prefix(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> StubRule {
        self.add(ArgsPattern::Prefix(words(arguments)), caller())
    }

    /// Adds a rule for every call.
    #[track_caller]
    pub fn on_any(&self) -> StubRule {
        self.add(ArgsPattern::Prefix(Vec::new()), caller())
    }

    /// Adds a rule for the calls that `matches` accepts. `label` names it in reports.
    #[track_caller]
    pub fn on_match(
        &self,
        label: &str,
        matches: impl Fn(&StubCall) -> bool + Send + Sync + 'static,
    ) -> StubRule {
        self.add(ArgsPattern::Closure(label.into(), Arc::new(matches)), caller())
    }

    fn add(&self, pattern: ArgsPattern, caller: Caller) -> StubRule {
        StubRule { rule: self.program.engine.add(pattern, &self.scenario, caller) }
    }

    /// Shows this variable in the evidence of each call that has it. No other is shown.
    pub fn record_env(&self, name: &str) -> Self {
        lock(&self.program.appearance.recorded).insert(name.into());
        self.clone()
    }

    /// Says that the order of this stub's calls means nothing, as when the subject makes them in
    /// parallel. In the stable evidence, each run of calls to such stubs is sorted.
    pub fn unordered(&self) -> Self {
        self.program.engine.unordered.store(true, SeqCst);
        self.clone()
    }

    /// The calls so far, in the order in which they arrived.
    pub fn calls(&self) -> Vec<StubCall> {
        let mut calls = self.program.journal.all();
        calls.retain(|call| call.program() == self.program.name);
        calls
    }

    /// Waits until at least `count` calls have arrived, and returns the calls so far.
    #[track_caller]
    pub fn wait_for_calls(
        &self,
        count: usize,
    ) -> impl Future<Output = Result<Vec<StubCall>, Error>> + Send + use<> {
        let (stub, caller) = (self.clone(), caller());
        runtime::boxed(async move {
            stub.program.engine.wait_for_calls(&stub.scenario, count, caller).await?;
            Ok(stub.calls())
        })
    }

    /// Waits for a call with exactly these arguments, and returns it.
    ///
    /// One that has come already counts. Waiting for the same arguments again waits for the next.
    #[track_caller]
    pub fn wait_for_call<A: IntoIterator<Item: AsRef<OsStr>>>(
        &self,
        arguments: A,
    ) -> impl Future<Output = Result<StubCall, Error>> + Send + use<A> {
        self.next_call(words(arguments), caller())
    }

    fn next_call(
        &self,
        words: Vec<OsString>,
        caller: Caller,
    ) -> BoxFuture<'static, Result<StubCall, Error>> {
        let Self { scenario, program, .. } = self.clone();
        runtime::boxed(async move {
            let (key, pattern) = (format!("{}{words:?}", program.name), ArgsPattern::Exact(words));
            let what = format!("the call {}", pattern.describe(&program.name));
            let fits = |entry: &Arc<Invocation>| {
                let call = &entry.progress().call;
                call.program() == program.name && pattern.matches(call)
            };
            let entry =
                program.journal.calls.wait_for(&scenario, (&what, &key), &fits, caller).await?;
            Ok(entry.progress().call.clone())
        })
    }

    /// Hands this stub's report to the test to judge. Whatever goes wrong later fails the test.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        self.slot.clone().finish()
    }
}

debug!(Stub, |it| "Stub({})", it.program.name);
