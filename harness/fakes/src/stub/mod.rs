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

    /// Adds a rule for exactly these arguments. For none at all, pass `[""; 0]`.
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
