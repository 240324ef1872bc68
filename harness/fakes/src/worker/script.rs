//! What all launches of a worker share: the rules, the calls and the verdict.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use harness_base::evidence::{EventKind, Findings, Reason, Report, Topic, stable};
use harness_base::{BoxFuture, Caller, Error, VecMap, Watched, place, runtime, scaled, text};
use harness_core::scenario::{Fixture, Scenario};
use harness_sys as sys;
use serde_json::json;

use super::call::WorkerCall;
use super::launch::{Settings, WorkerLaunch};
use super::message::{Kind, Message};
use super::outbox::Outbox;
use super::rule::Trigger;
use super::transcript::Budget;
use crate::engine::jsonrpc::RpcKind;
use crate::engine::{Checksum, Engine, HANDLER_LIMIT, Journal, Rule, digest_of};
use crate::relay::{self, Relay};

const MAX_CALLS: usize = 10_000;
const MAX_CALL_BYTES: usize = 32 << 20;
/// Later launches are served, and leave no transcript.
const MAX_LAUNCHES: usize = 1000;
/// How many methods get named events, and how many each gets.
const MAX_NAMED: usize = 100;

pub(super) struct Script {
    pub(super) engine: Engine<Trigger>,
    pub(super) journal: Journal<WorkerCall>,
    /// Its lock is taken before a launch's, never after.
    pub(super) launches: Watched<Launches>,
    budget: Budget,
}

pub(super) struct Launches {
    /// For the next launch.
    pub(super) settings: Settings,
    pub(super) path: PathBuf,
    /// The first launches, and all that are running.
    kept: Vec<Arc<WorkerLaunch>>,
    pub(super) total: usize,
    /// The launches that no wait has taken yet.
    pub(super) arrivals: VecDeque<Arc<WorkerLaunch>>,
    /// How many messages of each name have come.
    named: VecMap<String, usize>,
    /// Of the launches that are not kept, once they have ended.
    omitted: Checksum,
}

impl Script {
    pub(super) fn new(scenario: &Scenario, name: &str, caller: Caller) -> Self {
        let (protocol, framing, path, kept, total, arrivals, named, omitted) = Default::default();
        let settings = Settings {
            name: name.into(),
            protocol,
            framing,
            frame_limit: 16 << 20,
            forbids_invalid: false,
            is_required: false,
        };
        Self {
            engine: Engine::new(scenario, "worker", name, caller),
            journal: Journal::new(MAX_CALLS, MAX_CALL_BYTES),
            launches: Watched::new(Launches {
                settings,
                path,
                kept,
                total,
                arrivals,
                named,
                omitted,
            }),
            budget: Budget::new(scenario),
        }
    }

    pub(super) fn name(&self) -> String {
        self.launches.lock().settings.name.clone()
    }

    pub(super) fn admit(&self, relay: &Relay, outbox: Outbox) -> Arc<WorkerLaunch> {
        let (mut launches, now) = (self.launches.lock(), sys::now());
        // The kernel is asked, since this process may not have noticed an end that the host has.
        for earlier in &launches.kept {
            if earlier.state().span.1 == u64::MAX && earlier.is_over() {
                earlier.state().span.1 = now;
            }
        }
        launches.total += 1;
        let (reporter, settings) = (self.engine.reporter.clone(), launches.settings.clone());
        let (budget, arrival) = (self.budget.clone(), (launches.total, now));
        let launch =
            Arc::new(WorkerLaunch::new(reporter, budget, settings, arrival, relay, outbox));
        launches.kept.push(launch.clone());
        drop(launches);
        let event = launch.new_event(Topic::Start, &format!("launch {}", launch.number));
        self.engine.scenario().log(event.named("launch").between(relay.arrived(), now));
        launch
    }

    /// Lets a wait have a launch that is ready for signals and has sent its greeting.
    pub(super) fn announce(&self, launch: &Arc<WorkerLaunch>) {
        self.launches.update(|Launches { arrivals, .. }| {
            if arrivals.len() < MAX_LAUNCHES {
                arrivals.push_back(launch.clone());
            }
        });
    }

    /// Judges what is left open by a launch whose process has ended.
    pub(super) fn dismiss(&self, launch: &Arc<WorkerLaunch>) {
        launch.report_unanswered();
        launch.state().pending.clear();
        if launch.number > MAX_LAUNCHES {
            let mut launches = self.launches.lock();
            launches.kept.retain(|other| other.number != launch.number);
            if let (Some((.., entry)), _) = launch.entries(self.engine.is_unordered()) {
                launches.omitted.add(self.engine.scenario(), &entry);
            }
        }
        launch.event(Topic::Exit, &format!("launch {} ended", launch.number));
    }

    /// Journals a message. The transcript leaves it out if it is `unlisted`.
    pub(super) fn receive(
        &self,
        launch: &Arc<WorkerLaunch>,
        message: Message,
        unlisted: bool,
    ) -> WorkerCall {
        let position = match unlisted {
            true => launch.state().transcript.skip(),
            false => launch.state().transcript.receive(&message, launch.settings.protocol),
        };
        let kind = if position.is_some() { EventKind::Plain } else { EventKind::Routine };
        let mut event =
            launch.new_event(Topic::Call, &format!("got {}", message.label())).of_kind(kind);
        if let Some(name) = message.name().filter(|name| self.launches.lock().take_name(name)) {
            event = event.named(&format!("received.{name}"));
        }
        self.engine.scenario().log(event);
        let call = WorkerCall::new(launch, message, position);
        self.journal.push(call.clone(), call.text().len());
        call
    }

    pub(super) fn unexpected(
        &self,
        call: &WorkerCall,
        used_up: Option<Arc<Rule<Trigger>>>,
    ) -> Error {
        let (message, worker) = (&call.0.message, call.0.launch.label());
        let label = |trigger: &Trigger| match trigger {
            Trigger::Message(pattern) => Some(pattern.label()),
            _ => None,
        };
        let nearest =
            used_up.or_else(|| self.engine.nearest(&message.label(), &label)).map(|rule| {
                let is_open = rule.usage.counts().is_open();
                let used_up = if is_open { "" } else { ", which has served all its calls" };
                let pattern = label(&rule.matcher()).unwrap_or_default();
                format!("`{pattern}` ({}){used_up}", place(rule.usage.caller))
            });
        let failure = Error::violated(match message.kind {
            Kind::Rpc(RpcKind::Response) => {
                format!("{worker} received a response that no request awaits")
            }
            _ => format!("{worker} received `{}`, which no rule expects", message.label()),
        });
        let frame = Some(call.text()).filter(|text| *text != message.label());
        failure
            .note("message", text::excerpt(frame.unwrap_or_default(), 500))
            .note("nearest", nearest.unwrap_or_default())
            .note("help", "if the host is right to send it, add a rule with `on`")
    }

    /// Adds to the error of a wait that the worker was never launched, if that is so.
    pub(super) fn explain(&self, timeout: Error) -> Error {
        let was_launched = self.launches.lock().total > 0;
        timeout.note("received", if was_launched { "" } else { "nothing: it was never launched" })
    }

    /// Takes in all that hosts have written by now, so that a message is judged even if its host did
    /// not wait for an answer.
    pub(super) async fn catch_up(&self) {
        relay::await_arrivals(self.engine.scenario()).await;
        let launches = self.launches.lock().kept.clone();
        let all = async {
            for launch in launches {
                launch.catch_up().await;
            }
        };
        // Only a handler that blocks its thread holds this up, and that is a finding of its own.
        runtime::timeout(scaled(HANDLER_LIMIT), all).await;
    }

    fn report_if_never_launched(&self) {
        let launches = self.launches.lock();
        if launches.settings.is_required && launches.total == 0 {
            let failure =
                Error::violated(format!("`{}` was never launched", launches.settings.name));
            let reporter = &self.engine.reporter;
            let help = reporter.help_unless_failed("if that is fine, mark it `.optional()`");
            reporter.add(Reason::UnusedRule, failure.note("help", help));
        }
    }

    fn report_if_obstructed(&self) {
        let path = self.launches.lock().path.clone();
        // It has no path if it could not be made, which has failed the test already.
        if path.is_absolute()
            && let Some(why) = relay::obstruction(self.engine.scenario(), &path)
        {
            let doubt = format!("launches may have missed `{}`: {why}", self.name());
            self.engine.reporter.add(Reason::Bypassed, Error::unproven(doubt));
        }
    }

    fn report(&self, findings: Findings) -> Report {
        let (recent, launches) = (self.journal.recent(), self.launches.lock());
        let (mut listed, mut details) = (Vec::new(), Vec::new());
        for launch in &launches.kept {
            if launch.number <= MAX_LAUNCHES {
                let (stable, full) = launch.entries(self.engine.is_unordered());
                listed.extend(stable);
                details.push(full);
            }
        }
        let (name, path) = (&launches.settings.name, text::lossless(launches.path.as_os_str()));
        let mut entry = json!({ "name": name });
        if !listed.is_empty() {
            entry["launches"] = stable::calls(listed);
        }
        let mut full = json!({ "name": name, "path": path, "launches": details, "recent": recent });
        if let omitted @ 1.. = launches.total.saturating_sub(MAX_LAUNCHES) {
            (entry["launches_omitted"], full["launches_omitted"]) =
                (omitted.into(), omitted.into());
            entry["omitted_digest"] = digest_of(self.engine.scenario(), launches.omitted.value());
        }
        findings.report(entry, full)
    }
}

impl Launches {
    /// Whether a message of this name gets a named event.
    fn take_name(&mut self, name: &str) -> bool {
        if let Some(count) = self.named.get_mut(name) {
            *count += 1;
            return *count <= MAX_NAMED;
        }
        let fits = self.named.len() < MAX_NAMED && name.len() <= 200;
        fits && self.named.insert(name.into(), 1).is_none()
    }
}

impl Fixture for Script {
    fn kind(&self) -> &'static str {
        "worker"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            if !self.engine.scenario().is_closing() {
                self.catch_up().await;
            }
            let blocks = format!("a handler of `{}` is still blocking its thread", self.name());
            self.engine.settle(Reason::HandlerHung, &blocks).await;
            self.launches.lock().kept.iter().for_each(|launch| launch.report_unanswered());
            self.engine.judge_rules();
            if self.engine.reporter.findings().is_empty() {
                self.report_if_never_launched();
            }
            self.report_if_obstructed();
            self.engine.reporter.close();
            self.so_far()
        })
    }

    fn so_far(&self) -> Report {
        self.report(self.engine.reporter.findings())
    }
}
