//! The one ordered list of calls to all stubs.
//!
//! A call lasts from its arrival until its stub is told how to end, or to become the real program,
//! which is before the caller can see that. So calls that were made one after another never seem to
//! overlap.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

use harness_base::evidence::{Reason, Report, stable};
use harness_base::{BoxFuture, Caller, Error, VecSet, lock, scaled, text};
use harness_core::scenario::{Fixture, Reporter, Scenario};
use harness_sys as sys;
use serde_json::{Map, Value, json};

use super::call::StubCall;
use crate::engine::{Bulk, Call, HANDLER_LIMIT, Journal, Tasks};
use crate::relay::{Relay, Variables};

const MAX_CALLS: usize = 100_000;
const MAX_BYTES: usize = 128 << 20;
/// How much of each call's stdin is kept.
const KEPT_STDIN: usize = 1 << 20;
/// Longer input shows as its digest in the stable evidence, and as its length in the full.
const SHOWN_STDIN: usize = 64 << 10;

pub(super) struct StubJournal {
    pub(super) calls: Journal<Arc<Invocation>>,
    /// The calls that have yet to be given to their stub's rules.
    pub(super) unmatched: Tasks,
    reporter: Reporter,
    /// The calls whose tasks have not ended.
    running: Mutex<Vec<(Arc<Invocation>, Relay)>>,
    /// The last call's, which the next one most likely shares.
    variables: Mutex<Variables>,
}

/// How one stub's calls show in the evidence.
pub(super) struct Appearance {
    /// The variables that are shown.
    pub(super) recorded: Mutex<VecSet<String>>,
    pub(super) unordered: Arc<AtomicBool>,
}

/// One call in the journal.
pub(super) struct Invocation {
    appearance: Arc<Appearance>,
    began: u64,
    progress: Mutex<Progress>,
}

pub(super) struct Progress {
    pub(super) call: StubCall,
    ended: Option<u64>,
    stdin_bytes: usize,
    /// All of it, once it is too long to be shown.
    long_stdin: Option<Bulk>,
    /// What the rules made of it, once they have had it.
    pub(super) treatment: Option<Treatment>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Treatment {
    pub(super) fault: Option<&'static str>,
    pub(super) unexpected: bool,
    /// How often such a call is made depends on timing, so the stable evidence leaves it out.
    pub(super) unlisted: bool,
}

impl StubJournal {
    pub(super) fn new(scenario: &Scenario, caller: Caller) -> Arc<Self> {
        let (unmatched, running, variables) = Default::default();
        let (calls, reporter) =
            (Journal::new(MAX_CALLS, MAX_BYTES), Reporter::new(scenario, caller));
        Arc::new(Self { calls, unmatched, reporter, running, variables })
    }

    pub(super) fn open(
        &self,
        program: &str,
        appearance: &Arc<Appearance>,
        relay: &Relay,
    ) -> Arc<Invocation> {
        let (mut running, mut variables) = (lock(&self.running), lock(&self.variables));
        // The caller may have killed a call and made this one before that call's task has noticed.
        for (call, earlier) in running.iter() {
            if earlier.is_gone() {
                call.end(None);
            }
        }
        let mut bytes = 0;
        for word in &relay.hello().arguments {
            bytes += 2 * (word.len() + 32);
        }
        if *variables != relay.hello().env {
            *variables = relay.hello().env.clone();
            bytes += variables.size();
        }
        let call = StubCall::new(program, relay, variables.clone());
        let progress = Mutex::new(Progress {
            call,
            ended: None,
            stdin_bytes: 0,
            long_stdin: None,
            treatment: None,
        });
        let call =
            Arc::new(Invocation { appearance: appearance.clone(), began: sys::now(), progress });
        if !self.calls.push(call.clone(), bytes) {
            self.report_full();
        }
        running.push((call.clone(), relay.clone()));
        call
    }

    pub(super) fn close(&self, call: &Arc<Invocation>) {
        call.end(None);
        lock(&self.running).retain(|(running, _)| !Arc::ptr_eq(running, call));
    }

    pub(super) fn all(&self) -> Vec<StubCall> {
        let mut calls = Vec::new();
        for entry in &self.calls.all() {
            calls.push(entry.progress().call.clone());
        }
        calls
    }

    pub(super) fn add_stdin(&self, call: &Invocation, bytes: &[u8]) {
        let room = KEPT_STDIN - call.progress().call.stdin.len();
        let kept = &bytes[..bytes.len().min(room)];
        {
            let (scenario, progress) = (&self.reporter.scenario, &mut *call.progress());
            progress.stdin_bytes += bytes.len();
            if progress.stdin_bytes > SHOWN_STDIN {
                let start = || Bulk::of(scenario, &progress.call.stdin);
                progress.long_stdin.get_or_insert_with(start).push(scenario, bytes);
            }
        }
        let has_room = self.calls.calls.lock().kept.reserve(kept.len());
        if has_room {
            call.progress().call.stdin.extend_from_slice(kept)
        } else {
            self.report_full()
        }
    }

    fn report_full(&self) {
        if self.reporter.findings().is_empty() {
            let kept = text::count(self.calls.all().len(), "call");
            let limit = format!("it holds {MAX_CALLS}, or {} MiB", MAX_BYTES >> 20);
            let message = format!("the journal of stub calls is full after {kept}; {limit}");
            self.reporter.add(Reason::JournalFull, Error::unproven(message));
        }
    }
}

impl Call for Arc<Invocation> {
    fn is_matched(&self) -> bool {
        self.progress().treatment.is_some()
    }

    fn outline(&self) -> String {
        self.progress().call.line()
    }
}

impl Invocation {
    pub(super) fn progress(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }

    /// Ends the call, unless it has ended: with the status that the stub chose, if it did.
    pub(super) fn end(&self, status: Option<i32>) {
        let mut progress = self.progress();
        if progress.ended.is_none() {
            (progress.ended, progress.call.status) = (Some(sys::now()), status);
        }
    }

    /// Ends the call, as one that the real program takes over.
    pub(super) fn pass_through(&self) {
        self.progress().call.passed_through = true;
        self.end(None);
    }

    /// Takes that back, since the real program could not be executed.
    pub(super) fn resume(&self) {
        let mut progress = self.progress();
        (progress.ended, progress.call.passed_through) = (None, false);
    }

    /// What both forms of the evidence say of the call, but for its command line.
    fn describe(&self, progress: &Progress) -> Value {
        let call = &progress.call;
        let mut fields = json!({});
        if call.passed_through {
            fields["passed_through"] = true.into();
        } else {
            fields["status"] = call.status.map_or("unfinished".into(), text::status).into();
        }
        if !call.dir().as_os_str().is_empty() {
            fields["dir"] = text::lossless(call.dir().as_os_str()).into();
        }
        let mut env = Map::new();
        for name in lock(&self.appearance.recorded).iter() {
            if let Some(value) = call.env_os(name) {
                env.insert(name.clone(), text::lossless(value).into());
            }
        }
        if !env.is_empty() {
            fields["env"] = env.into();
        }
        match progress.stdin_bytes {
            0 => {}
            1..=SHOWN_STDIN => {
                fields["stdin"] = text::lossless(OsStr::from_bytes(&call.stdin)).into()
            }
            bytes => fields["stdin"] = text::count(bytes, "byte").into(),
        }
        let Treatment { fault, unexpected, .. } = progress.treatment.unwrap_or_default();
        if let Some(fault) = fault {
            fields["fault"] = fault.into();
        }
        if unexpected {
            fields["unexpected"] = true.into();
        }
        fields
    }
}

impl Fixture for StubJournal {
    fn kind(&self) -> &'static str {
        "stub_calls"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            let limit = scaled(HANDLER_LIMIT);
            self.reporter.scenario.extend_deadline(limit);
            // A closure that blocks is its own stub's finding.
            let _ = self.unmatched.settle(limit).await;
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let (mut listed, mut full): (Vec<(u64, u64, Value)>, _) = (Vec::new(), Vec::new());
        let mut after_unordered = false;
        for entry in self.calls.all() {
            let progress = entry.progress();
            let (mut fields, words) = (entry.describe(&progress), progress.call.words());
            let mut details = fields.clone();
            details["program"] = progress.call.program().into();
            details["arguments"] = json!(words[1..]);
            details["pid"] = progress.call.pid().into();
            details["at"] = self.reporter.scenario.seconds(entry.began).into();
            full.push(details);
            if progress.treatment.is_some_and(|it| it.unlisted) {
                continue;
            }
            let unordered = entry.appearance.unordered.load(SeqCst);
            if let Some(last) = listed.last_mut().filter(|_| unordered && after_unordered) {
                last.1 = last.1.max(entry.began + 1);
            }
            after_unordered = unordered;
            if let Some(stdin) = &progress.long_stdin {
                fields["stdin"] = stdin.digest(&self.reporter.scenario);
            }
            fields["command"] = stable::line(words);
            listed.push((entry.began, progress.ended.unwrap_or(u64::MAX), fields));
        }
        let stable =
            if listed.is_empty() { json!({}) } else { json!({ "calls": stable::calls(listed) }) };
        self.reporter.findings().report(stable, json!({ "calls": full }))
    }
}
