//! The one ordered list of calls to all stubs.
//!
//! A call lasts from its arrival until its stub is told how to end, which is before the caller can
//! see that end. So calls that were made one after another never seem to overlap.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Map, Value, json};
use tokio::sync::watch;

use super::StubCall;
use super::program::Program;
use crate::base::error::Error;
use crate::base::runtime::{self, BoxFuture, lock};
use crate::base::text;
use crate::evidence::report::{Findings, Report};
use crate::evidence::stable;
use crate::fake::relay::{Relay, Variables};
use crate::scenario::{Fixture, Scenario};
use crate::sys;

const MAX_CALLS: usize = 100_000;
const MAX_BYTES: usize = 128 << 20;
/// How much of each call's stdin is kept.
const KEPT_STDIN: usize = 1 << 20;
/// Longer input shows in the evidence as its length.
const SHOWN_STDIN: usize = 64 << 10;

pub(super) struct Journal {
    pub(super) scenario: Scenario,
    state: Mutex<State>,
    /// A call's task has ended.
    served: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    entries: Vec<Arc<Entry>>,
    /// The calls whose tasks have not ended.
    running: Vec<(Arc<Entry>, Relay)>,
    /// The last call's, which the next one most likely shares.
    variables: Variables,
    bytes: usize,
    findings: Findings,
}

pub(super) struct Entry {
    pub(super) program: Arc<Program>,
    began: u64,
    facts: Mutex<Facts>,
}

pub(super) struct Facts {
    pub(super) call: StubCall,
    ended: Option<u64>,
    stdin_bytes: usize,
    /// The rules have been consulted, so the fields below are final.
    pub(super) matched: bool,
    pub(super) fault: Option<&'static str>,
    pub(super) unexpected: bool,
    /// How often such a call is made depends on timing, so the stable evidence leaves it out.
    pub(super) unlisted: bool,
}

impl Journal {
    pub(super) fn new(scenario: &Scenario) -> Arc<Self> {
        let served = watch::Sender::new(());
        Arc::new(Self { scenario: scenario.clone(), state: Mutex::default(), served })
    }

    pub(super) fn open(&self, program: &Arc<Program>, relay: &Relay) -> Arc<Entry> {
        let mut state = lock(&self.state);
        // The caller may have killed a call and made this one before that call's task has heard.
        for (entry, _) in state.running.iter().filter(|(_, relay)| relay.is_gone()) {
            entry.end(None);
        }
        let mut bytes = 2 * relay.arguments().iter().map(|word| word.len() + 32).sum::<usize>();
        if state.variables != *relay.variables() {
            state.variables = relay.variables().clone();
            bytes += state.variables.size();
        }
        let facts = Facts {
            call: StubCall::new(&program.name, relay, state.variables.clone()),
            ended: None,
            stdin_bytes: 0,
            matched: false,
            fault: None,
            unexpected: false,
            unlisted: false,
        };
        let entry =
            Arc::new(Entry { program: program.clone(), began: sys::now(), facts: facts.into() });
        if state.has_room(bytes) {
            state.entries.push(entry.clone());
        }
        state.running.push((entry.clone(), relay.clone()));
        entry
    }

    pub(super) fn close(&self, entry: &Arc<Entry>) {
        entry.end(None);
        lock(&self.state).running.retain(|(running, _)| !Arc::ptr_eq(running, entry));
        self.served.send_replace(());
    }

    pub(super) fn calls(&self, wanted: impl Fn(&StubCall) -> bool) -> Vec<StubCall> {
        let state = lock(&self.state);
        let call = |entry: &Arc<Entry>| Some(&entry.facts().call).filter(|it| wanted(it)).cloned();
        state.entries.iter().filter_map(call).collect()
    }

    /// Waits for the tasks of the `chosen` calls whose processes are gone, which may yet find fault.
    /// False if one is stuck in the test's own code.
    pub(super) async fn settle(&self, chosen: impl Fn(&Entry) -> bool) -> bool {
        let mut served = self.served.subscribe();
        let lags = |(entry, relay): &(Arc<Entry>, Relay)| chosen(entry) && relay.is_gone();
        let settled = async {
            while lock(&self.state).running.iter().any(lags) {
                let _ = served.changed().await;
            }
        };
        let limit = self.scenario.wait_limit();
        self.scenario.allow(limit);
        runtime::timeout(limit, settled).await.is_some()
    }
}

impl State {
    fn has_room(&mut self, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_add(bytes);
        let room = self.bytes <= MAX_BYTES && self.entries.len() < MAX_CALLS;
        if !room && self.findings.errors().next().is_none() {
            let message = format!(
                "the journal of stub calls is full after {}; it holds {MAX_CALLS}, or {} MiB",
                text::count(self.entries.len(), "call"),
                MAX_BYTES >> 20
            );
            self.findings.add("journal-full", Error::unproven(message));
        }
        room
    }
}

impl Entry {
    pub(super) fn facts(&self) -> MutexGuard<'_, Facts> {
        lock(&self.facts)
    }

    /// Ends the call, unless it has ended: with the status that the stub chose, if it did.
    pub(super) fn end(&self, status: Option<i32>) {
        let mut facts = self.facts();
        if facts.ended.is_none() {
            (facts.ended, facts.call.status) = (Some(sys::now()), status);
        }
    }

    pub(super) fn add_stdin(&self, bytes: &[u8]) {
        let mut journal = lock(&self.program.journal.state);
        let mut facts = self.facts();
        let kept = &bytes[..bytes.len().min(KEPT_STDIN - facts.call.stdin.len())];
        facts.stdin_bytes += bytes.len();
        if journal.has_room(kept.len()) {
            facts.call.stdin.extend_from_slice(kept);
        }
    }

    /// What both forms of the evidence say of the call, but for its command line.
    fn describe(&self, facts: &Facts) -> Value {
        let call = &facts.call;
        let status = call.status.map_or("unfinished".into(), text::status);
        let mut fields = json!({ "status": status });
        if !call.dir().as_os_str().is_empty() {
            fields["dir"] = text::lossless(call.dir().as_os_str()).into();
        }
        let variable =
            |name: &String| Some((name.clone(), text::lossless(call.env_os(name)?).into()));
        let env: Map<_, _> = self.program.state().recorded.iter().filter_map(variable).collect();
        if !env.is_empty() {
            fields["env"] = env.into();
        }
        match facts.stdin_bytes {
            0 => {}
            1..=SHOWN_STDIN => {
                fields["stdin"] = text::lossless(OsStr::from_bytes(&call.stdin)).into()
            }
            bytes => fields["stdin"] = text::count(bytes, "byte").into(),
        }
        if let Some(fault) = facts.fault {
            fields["fault"] = fault.into();
        }
        if facts.unexpected {
            fields["unexpected"] = true.into();
        }
        fields
    }
}

impl Fixture for Journal {
    fn kind(&self) -> &'static str {
        "stub_calls"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            // A handler that blocks is its own stub's finding.
            self.settle(|entry| !entry.facts().matched).await;
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        let (entries, findings) = {
            let state = lock(&self.state);
            (state.entries.clone(), state.findings.clone())
        };
        let (mut listed, mut full): (Vec<(u64, u64, Value)>, _) = (Vec::new(), Vec::new());
        let mut after_unordered = false;
        for entry in entries {
            let facts = entry.facts();
            let (mut fields, words) = (entry.describe(&facts), facts.call.words());
            let mut details = fields.clone();
            details["program"] = facts.call.program().into();
            details["arguments"] = json!(words[1..]);
            details["pid"] = facts.call.pid().into();
            details["at"] = self.scenario.seconds(entry.began).into();
            full.push(details);
            if facts.unlisted {
                continue;
            }
            let unordered = entry.program.state().unordered;
            if let Some(last) = listed.last_mut().filter(|_| unordered && after_unordered) {
                last.1 = last.1.max(entry.began + 1);
            }
            after_unordered = unordered;
            fields["command"] = stable::line(words);
            listed.push((entry.began, facts.ended.unwrap_or(u64::MAX), fields));
        }
        let stable =
            if listed.is_empty() { json!({}) } else { json!({ "calls": stable::calls(listed) }) };
        findings.report(stable, json!({ "calls": full }))
    }
}
