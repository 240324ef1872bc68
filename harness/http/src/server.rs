//! What all the connections of a service share.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::SystemTime;

use harness_base::evidence::{Event, Findings, Report, Span, SpanKind, Topic, stable};
use harness_base::{Caller, Error, VecMap, VecSet, Watched, caller, lock, place};
use harness_core::process::command::group::CommandGroup;
use harness_core::scenario::Scenario;
use harness_core::scenario::port::Port;
use harness_fakes::engine::Engine;
use httpdate::HttpDate;
use serde_json::{Value, json};

use super::journal::RequestJournal;
use super::matcher::RouteMatcher;
use super::response::Response;

const BODY_LIMIT: usize = 16 << 20;
const MAX_DATES: usize = 10_000;

pub(super) struct Server {
    pub(super) engine: Engine<RouteMatcher>,
    pub(super) journal: RequestJournal,
    pub(super) port: Port,
    pub(super) body_limit: AtomicUsize,
    /// It takes no request without TLS, but for a `CONNECT`.
    pub(super) is_https: bool,
    /// The test has made it a client's proxy.
    pub(super) is_proxy: AtomicBool,
    /// The names that it is served under, each with its main port.
    pub(super) names: Mutex<VecSet<String>>,
    /// For each credential whose rules name no host, the first host that it was sent to.
    pub(super) recipients: Mutex<VecMap<String, String>>,
    #[cfg(feature = "tls")]
    pub(super) tls: super::tls::Tls,
    /// What the test has done to it.
    steps: Mutex<stable::Steps>,
    /// The second of the latest `Date`, and how many seconds have had one.
    dated: Mutex<(Option<HttpDate>, usize)>,
    /// The tags and dates of the files that it has served.
    validators: Mutex<VecSet<String>>,
    #[cfg(feature = "mcp")]
    pub(super) endpoints: super::endpoints::Endpoints,
    /// Held while a request gets its rule and its place in the journal, so that both are in one
    /// order. It counts the unexpected ones since the start or the report.
    pub(super) admission: Mutex<usize>,
    /// A change tells the handlers that are running to stop.
    pub(super) give_up: Watched<()>,
    /// What its handlers have started.
    pub(super) commands: CommandGroup,
}

impl Server {
    pub(super) fn new(scenario: &Scenario, port: Port, is_https: bool, caller: Caller) -> Self {
        scenario.describe_lane("service", port.number().into(), &format!("port {port}"));
        Self {
            engine: Engine::new(scenario, "service", "", caller),
            journal: RequestJournal::new(),
            port,
            body_limit: BODY_LIMIT.into(),
            is_https,
            is_proxy: false.into(),
            names: Mutex::default(),
            recipients: Mutex::default(),
            validators: Mutex::default(),
            #[cfg(feature = "tls")]
            tls: Default::default(),
            steps: Mutex::default(),
            dated: Mutex::default(),
            #[cfg(feature = "mcp")]
            endpoints: Default::default(),
            admission: Mutex::default(),
            give_up: Watched::default(),
            commands: CommandGroup::new(scenario),
        }
    }

    pub(super) fn scenario(&self) -> &Scenario {
        self.engine.scenario()
    }

    pub(super) fn url(&self) -> String {
        format!("{}://{}", if self.is_https { "https" } else { "http" }, self.port.addr())
    }

    /// Whether it stands in for more than one host.
    fn has_many_hosts(&self) -> bool {
        let names = lock(&self.names).clone();
        let mut first = names.iter().next().cloned();
        if names.len() > 1 {
            return true;
        }
        for rule in self.engine.rules().iter() {
            let matcher = rule.matcher();
            let target = &matcher.path.text;
            if matcher.is_for_tunnels()
                && (target.contains('{') || first.get_or_insert(target.clone()) != target)
            {
                return true;
            }
        }
        false
    }

    pub(super) fn new_event(&self, topic: Topic, text: &str) -> Event {
        Event::new("service", text).about(topic).of_instance(self.port.number().into())
    }

    pub(super) fn event(&self, topic: Topic, text: &str) {
        self.scenario().log(self.new_event(topic, text));
    }

    pub(super) fn step(&self, topic: Topic, step: &str) {
        let port = self.port.number();
        let span = Span::new(SpanKind::Fault, "service", "stopped").of_instance(port.into());
        match topic {
            Topic::Outage => self.scenario().begin_span(&format!("service/{port}"), span),
            Topic::Recovery => self.scenario().end_span(&format!("service/{port}")),
            _ => {}
        }
        self.event(topic, step);
        if self.scenario().probing().is_none() {
            lock(&self.steps).push(step.into());
        }
    }

    /// The value for a `Date` header. It reads `[date]` in the stable evidence.
    pub(super) fn date(&self) -> String {
        let now = HttpDate::from(self.scenario().clock_time().unwrap_or_else(SystemTime::now));
        let (date, (latest, count)) = (now.to_string(), &mut *lock(&self.dated));
        if latest.replace(now) != Some(now) && *count < MAX_DATES {
            *count += 1;
            self.scenario().placeholders().text(&date, "date");
        }
        date
    }

    /// The `Last-Modified` of a file. None is later than the `Date`, as RFC 9110 demands.
    pub(super) fn file_date(&self, modified: SystemTime) -> SystemTime {
        let Some(calendar) = self.scenario().calendar().get() else { return modified };
        calendar.file_date(modified, false).min(calendar.now())
    }

    /// Keeps a file's tag and date out of the stable evidence, since they differ from run to run.
    pub(super) fn redact_validators(&self, response: &Response) {
        for (header, placeholder) in [("etag", "etag"), ("last-modified", "date")] {
            let value = response.headers.get(header).and_then(|it| it.to_str().ok());
            let (value, known) =
                (value.map(|it| it.trim_matches('"')), &mut lock(&self.validators));
            if let Some(value) =
                value.filter(|it| known.len() < MAX_DATES && known.insert((*it).into()))
            {
                self.scenario().placeholders().text(value, placeholder);
            }
        }
    }

    /// Fails the test for a mistake of its own, if there is one.
    #[track_caller]
    pub(super) fn misuse(&self, mistake: Option<String>) {
        if let Some(mistake) = mistake {
            self.scenario().fail(Error::unproven(mistake).at(caller()));
        }
    }

    pub(super) fn report(&self, findings: Findings) -> Report {
        let (mut rules, total) = (Vec::new(), *self.engine.calls.lock());
        for rule in self.engine.rules().iter() {
            let (title, place, counts) =
                (rule.matcher().title(), place(rule.usage.caller), rule.usage.counts());
            rules.push(json!({ "rule": title, "place": place, "calls": counts.served, "runs": counts.runs }));
        }
        let mut details = json!({ "port": self.port, "total": total });
        details["rules"] = Value::Array(rules);
        details["requests"] = self.journal.full(self.scenario());
        let mut stable =
            self.journal.stable(self.scenario(), self.engine.is_unordered(), self.has_many_hosts());
        for form in [&mut stable, &mut details] {
            lock(&self.steps).write_to(form);
        }
        findings.report(stable, details)
    }
}
