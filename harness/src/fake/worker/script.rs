//! What all launches of a worker share: the rules, the latest calls and the findings.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;

use super::launch::Launch;
use super::message::{Kind, Message};
use super::outbox::Outbox;
use super::rule::{Answer, Rule, Trigger};
use super::transcript::Budget;
use super::{Framing, Protocol, WorkerCall};
use crate::base::error::{Caller, Error, place};
use crate::base::runtime::{self, BoxFuture, lock};
use crate::base::settings::scaled;
use crate::base::signal::Signal;
use crate::base::text;
use crate::evidence::report::{Findings, Report};
use crate::evidence::stable;
use crate::fake::relay::Relay;
use crate::fake::rule;
use crate::scenario::{Fixture, Scenario};
use crate::sys;

pub(super) const MAX_CALLS: usize = 10_000;
const MAX_CALL_BYTES: usize = 32 << 20;
/// Later launches are served, and leave no transcript.
const MAX_LAUNCHES: usize = 1000;
/// How many methods get named events, and how many each gets.
const MAX_NAMED: usize = 100;
const RECENT: usize = 10;
/// How long a report waits for a handler that is blocking its thread.
const SETTLE_LIMIT: Duration = Duration::from_secs(5);

/// What a launch keeps for its whole life.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) name: String,
    pub(super) protocol: Protocol,
    pub(super) framing: Framing,
    pub(super) frame_limit: usize,
}

pub(super) struct Script {
    pub(super) scenario: Scenario,
    pub(super) caller: Caller,
    pub(super) budget: Budget,
    /// A launch has begun, or a call has.
    pub(super) changed: watch::Sender<()>,
    state: Mutex<State>,
}

/// Its lock is taken before a launch's, never after.
pub(super) struct State {
    pub(super) settings: Settings,
    pub(super) path: PathBuf,
    /// Replaced whole, so that closures are called with no lock held.
    pub(super) rules: Arc<[Arc<Rule>]>,
    /// The first launches, and all that are running.
    launches: Vec<Arc<Launch>>,
    launched: usize,
    /// The launches that no wait has taken yet.
    pub(super) arrivals: VecDeque<Arc<Launch>>,
    pub(super) calls: VecDeque<WorkerCall>,
    call_bytes: usize,
    pub(super) calls_dropped: usize,
    /// For each pattern waited for, the number of the first call that it has not looked at.
    pub(super) cursors: HashMap<String, usize>,
    named: HashMap<String, usize>,
    findings: Findings,
    judged: bool,
}

impl Script {
    pub(super) fn new(scenario: Scenario, name: String, caller: Caller) -> Self {
        let (protocol, framing) = Default::default();
        let state = State {
            settings: Settings { name, protocol, framing, frame_limit: 16 << 20 },
            path: PathBuf::new(),
            rules: Arc::default(),
            launches: Vec::new(),
            launched: 0,
            arrivals: VecDeque::new(),
            calls: VecDeque::new(),
            call_bytes: 0,
            calls_dropped: 0,
            cursors: HashMap::new(),
            named: HashMap::new(),
            findings: Findings::default(),
            judged: false,
        };
        let budget = Budget::default();
        Self { scenario, caller, budget, changed: watch::Sender::new(()), state: Mutex::new(state) }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Adds a finding, or fails the test if the report is final.
    pub(super) fn flag(&self, code: &'static str, failure: Error) {
        let (mut state, failure) = (self.state(), failure.at(self.caller));
        if state.judged {
            drop(state);
            return self.scenario.fail(failure);
        }
        state.findings.add(code, failure);
    }

    pub(super) fn admit(self: &Arc<Self>, relay: &Relay, outbox: Outbox) -> Arc<Launch> {
        let mut state = self.state();
        let now = sys::now();
        // The kernel is asked, since this process may not have noticed an end that the host has.
        for earlier in &state.launches {
            if earlier.state().span.1 == u64::MAX && earlier.is_over() {
                earlier.state().span.1 = now;
            }
        }
        state.launched += 1;
        let (settings, arrival) = (state.settings.clone(), (state.launched, now));
        let launch = Arc::new(Launch::new(self.clone(), settings, arrival, relay, outbox));
        state.launches.push(launch.clone());
        drop(state);
        let name = &launch.settings.name;
        self.scenario.event(name, &format!("launch {}", launch.number));
        self.scenario.moment(&format!("{name}.launch"), relay.arrived(), now);
        launch
    }

    /// Lets a wait have a launch that is ready for signals and has sent its greeting.
    pub(super) fn announce(&self, launch: &Arc<Launch>) {
        let arrivals = &mut self.state().arrivals;
        arrivals.extend((arrivals.len() < MAX_LAUNCHES).then(|| launch.clone()));
        self.changed.send_replace(());
    }

    /// Closes the account of a launch whose process has ended.
    pub(super) fn dismiss(&self, launch: &Arc<Launch>) {
        launch
            .unanswered()
            .into_iter()
            .for_each(|failure| self.flag("unanswered-request", failure));
        launch.state().pending.clear();
        if launch.number > MAX_LAUNCHES {
            self.state().launches.retain(|other| other.number != launch.number);
        }
        self.scenario.event(&launch.settings.name, &format!("launch {} ended", launch.number));
        launch.ended.send_replace(true);
    }

    /// Journals a message.
    pub(super) fn receive(&self, launch: &Arc<Launch>, message: Message) -> WorkerCall {
        let place = launch.state().transcript.receive(&message);
        let call = WorkerCall::new(launch, message, place);
        let mut state = self.state();
        state.call_bytes += call.text().len();
        state.calls.push_back(call.clone());
        while state.calls.len() > MAX_CALLS
            || (state.call_bytes > MAX_CALL_BYTES && state.calls.len() > 1)
        {
            state.call_bytes -= state.calls.pop_front().map_or(0, |old| old.text().len());
            state.calls_dropped += 1;
        }
        let named = call.0.message.name().filter(|name| state.take_name(name));
        drop(state);
        let worker = &launch.settings.name;
        if let Some(name) = named {
            let now = sys::now();
            self.scenario.moment(&format!("{worker}.received.{name}"), now, now);
        }
        let event = if call.0.place.is_some() { Scenario::event } else { Scenario::bulk_event };
        event(&self.scenario, worker, &format!("got {}", call.0.message.label()));
        call
    }

    fn rules(&self) -> Arc<[Arc<Rule>]> {
        self.state().rules.clone()
    }

    /// The answer of the first rule that is for this and still open.
    pub(super) fn serve(&self, is_for: impl Fn(&Trigger) -> bool) -> Option<Answer> {
        self.rules().iter().filter(|rule| is_for(&rule.trigger)).find_map(Rule::serve)
    }

    /// The open rules that follow `message`.
    pub(super) fn following(&self, message: &Message) -> Vec<Arc<Rule>> {
        let follows =
            |rule: &&Arc<Rule>| matches!(&rule.trigger, Trigger::After(it) if it.fits(message));
        self.rules().iter().filter(follows).filter(|rule| rule.is_open()).cloned().collect()
    }

    pub(super) fn signals(&self) -> Vec<Signal> {
        let signal = |rule: &Arc<Rule>| match rule.trigger {
            Trigger::Signal(signal) => Some(signal),
            _ => None,
        };
        self.rules().iter().filter_map(signal).collect()
    }

    pub(super) fn unexpected(&self, call: &WorkerCall) -> Error {
        let (rules, message) = (self.rules(), &call.0.message);
        let patterns = rules.iter().filter_map(|rule| match &rule.trigger {
            Trigger::Message(pattern) => Some((pattern.label(), rule)),
            _ => None,
        });
        let nearest = rule::nearest(&message.label(), patterns).map(|(pattern, rule)| {
            let used_up = if rule.is_open() { "" } else { ", which has served all its calls" };
            format!("`{pattern}` ({}){used_up}", place(rule.caller))
        });
        let worker = call.0.launch.label();
        let failure = Error::violated(match message.kind {
            Kind::Response => format!("{worker} received a response that no request awaits"),
            _ => format!("{worker} received `{}`, which no rule expects", message.label()),
        });
        let frame = Some(call.text()).filter(|text| *text != message.label());
        failure
            .note("message", text::excerpt(frame.unwrap_or_default(), 500))
            .note("nearest", nearest.unwrap_or_default())
            .note("help", "if the host is right to send it, add a rule with `on`")
    }

    fn report(&self, is_final: bool) -> Report {
        let mut state = self.state();
        state.judged |= is_final;
        let (name, mut findings) = (&state.settings.name, state.findings.clone());
        if is_final {
            state.rules.iter().for_each(|rule| rule.judge(name, &mut findings));
            for launch in &state.launches {
                launch
                    .unanswered()
                    .into_iter()
                    .for_each(|it| findings.add("unanswered-request", it));
            }
        }
        let kept = state.launches.iter().take_while(|launch| launch.number <= MAX_LAUNCHES);
        let (mut launches, mut details) = (Vec::new(), Vec::new());
        for launch in kept {
            let (stable, full) = launch.entries();
            launches.extend(launch.probing.get().is_none().then_some(stable));
            details.push(full);
        }
        let mut entry = json!({ "name": name });
        if !launches.is_empty() {
            entry["launches"] = stable::calls(launches);
        }
        let path = text::lossless(state.path.as_os_str());
        let mut full =
            json!({ "name": name, "path": path, "launches": details, "recent": state.recent() });
        if let omitted @ 1.. = state.launched.saturating_sub(MAX_LAUNCHES) {
            (entry["launches_omitted"], full["launches_omitted"]) =
                (omitted.into(), omitted.into());
        }
        findings.report(entry, full)
    }
}

impl State {
    /// Whether a message of this name gets a named event.
    fn take_name(&mut self, name: &str) -> bool {
        if let Some(count) = self.named.get_mut(name) {
            *count += 1;
            return *count <= MAX_NAMED;
        }
        let fits = self.named.len() < MAX_NAMED && name.len() <= 200;
        fits && self.named.insert(name.into(), 1).is_none()
    }

    /// The start of each of the last few messages.
    pub(super) fn recent(&self) -> Vec<String> {
        let last = self.calls.iter().skip(self.calls.len().saturating_sub(RECENT));
        last.map(|call| text::excerpt(call.text(), 200)).collect()
    }

    pub(super) fn was_launched(&self) -> bool {
        self.launched > 0
    }
}

impl Fixture for Script {
    fn kind(&self) -> &'static str {
        "worker"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            let launches = self.state().launches.clone();
            let settle = async {
                for launch in &launches {
                    if launch.is_gone() {
                        launch.end().await;
                    } else {
                        drop(launch.turn.lock().await);
                    }
                }
            };
            let limit = scaled(SETTLE_LIMIT);
            self.scenario.allow(limit);
            if runtime::timeout(limit, settle).await.is_none() {
                let name = self.state().settings.name.clone();
                let failure = format!("a handler of `{name}` is still blocking its thread");
                self.flag("handler-hung", Error::unproven(failure));
            }
            self.report(true)
        })
    }

    fn so_far(&self) -> Report {
        self.report(false)
    }
}
