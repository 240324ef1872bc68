//! What a service knows, and its verdict.

use std::panic::Location;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::json;
use tokio::sync::Notify;

use super::Request;
use super::journal::Journal;
use super::listener::Listener;
use super::rules::Rule;
use crate::base::error::{Caller, Error, Result, place};
use crate::base::runtime::{self, BoxFuture, lock};
use crate::base::settings::scaled;
use crate::base::text;
use crate::evidence::report::{Findings, Report};
use crate::scenario::port::Port;
use crate::scenario::{Fixture, Scenario};
use crate::sys;

const BODY_LIMIT: usize = 16 << 20;
/// How long the end waits for handlers that are running.
const SETTLE_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Server {
    pub(super) scenario: Scenario,
    pub(super) port: Port,
    pub(super) caller: Caller,
    pub(super) listener: Listener,
    pub(super) state: Mutex<State>,
    /// A request came or made progress, or a connection ended.
    pub(super) changed: Notify,
    /// Handlers that are still running must stop.
    pub(super) give_up: Notify,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) rules: Vec<Rule>,
    pub(super) journal: Journal,
    #[cfg(feature = "mcp")]
    pub(super) endpoints: Vec<super::mcp::Endpoint>,
    pub(super) body_limit: usize,
    /// The rule of each handler that is running.
    pub(super) running: Vec<usize>,
    /// How many requests no rule took, since the start or the report.
    pub(super) unexpected: usize,
    /// The report is final.
    pub(super) judged: bool,
    findings: Findings,
    /// The test is ending.
    quiesced: bool,
}

impl Server {
    pub(super) fn new(scenario: Scenario, port: Port, caller: Caller, listener: Listener) -> Self {
        let state = Mutex::new(State { body_limit: BODY_LIMIT, ..State::default() });
        let (changed, give_up) = (Notify::new(), Notify::new());
        Self { scenario, port, caller, listener, state, changed, give_up }
    }

    /// Adds a finding, or fails the test if it is too late for the report.
    pub(super) fn find(&self, code: &'static str, finding: Error) {
        self.add_finding(&mut lock(&self.state), code, finding);
    }

    pub(super) fn add_finding(&self, state: &mut State, code: &'static str, finding: Error) {
        if state.judged {
            self.scenario.fail(finding.at(self.caller));
        } else {
            state.findings.add(code, finding);
        }
    }

    /// Names this moment `route.event`, if the route has a name.
    pub(super) fn name_moment(&self, route: Option<String>, event: &str) {
        if let Some(route) = route {
            let now = sys::now();
            self.scenario.moment(&format!("{route}.{event}"), now, now);
        }
    }

    /// Fails the test for a mistake of its own, if there is one.
    #[track_caller]
    pub(super) fn misuse(&self, mistake: Option<String>) {
        if let Some(mistake) = mistake {
            self.scenario.fail(Error::unproven(mistake).at(Location::caller()));
        }
    }

    /// Fails the test if it adds a rule or a fault whose use nothing would check.
    #[track_caller]
    pub(super) fn ensure_unjudged(&self, what: &str) {
        let judged = lock(&self.state).judged;
        self.misuse(judged.then(|| format!("the service has finished, so it takes no new {what}")));
    }

    pub(super) fn requests(
        &self,
        rule: Option<usize>,
        caller: Caller,
    ) -> Result<Vec<Request>, Error> {
        let journal = &lock(&self.state).journal;
        journal.ensure_whole(rule).map_err(|gap| gap.at(caller))?;
        Ok(journal.requests(rule))
    }

    /// Looks after each change, until `look` finds something.
    pub(super) async fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        loop {
            let changed = pin!(self.changed.notified());
            match look() {
                Some(found) => return found,
                None => changed.await,
            }
        }
    }

    /// Like [`until`](Self::until), for the test and within its limit.
    pub(super) async fn wait<T>(
        &self,
        what: &str,
        caller: Caller,
        look: impl FnMut() -> Option<T>,
    ) -> Result<T, Error> {
        let waited = self.scenario.bounded(what, caller, self.until(look)).await;
        waited.map_err(|timeout| timeout.note("last seen", lock(&self.state).journal.latest()))
    }

    /// Lets running handlers end. When the test is ending, it first takes in all that clients have
    /// sent, so that a request is judged even if its client did not wait for the answer.
    async fn settle(&self) {
        let ending = lock(&self.state).quiesced;
        let closing = if ending { self.listener.close_connections() } else { 0 };
        let settled = || {
            let closed = self.listener.has_closed(closing);
            (closed && lock(&self.state).running.is_empty()).then_some(())
        };
        if settled().is_some() {
            return;
        }
        let mut limit = scaled(SETTLE_LIMIT);
        if ending {
            self.scenario.allow(limit);
        } else {
            // Only `finish()` is the test's own wait, which `within` may shorten.
            limit = limit.min(self.scenario.wait_limit());
        }
        if runtime::timeout(limit, self.until(settled)).await.is_some() {
            return;
        }
        let stuck: Vec<_> = {
            let state = lock(&self.state);
            let rules = state.running.iter().map(|&index| &state.rules[index]);
            rules.map(|rule| (rule.title(), rule.usage.caller())).collect()
        };
        let limit = text::duration(limit);
        if stuck.is_empty() && !self.listener.has_closed(closing) {
            let message = format!("the service was still receiving {limit} after the test ended");
            self.find("service-overwhelmed", Error::unproven(message));
        }
        for (title, caller) in stuck {
            let failure =
                Error::unproven(format!("the handler for `{title}` did not end within {limit}"))
                    .note("help", "for a call that is never answered, use `Fault::Hold`");
            self.find("handler-hung", failure.at(caller));
        }
        self.give_up.notify_waiters();
    }

    fn report(&self, state: &State, findings: Findings) -> Report {
        let rules = state.rules.iter().map(|rule| {
            let (calls, place) = (rule.usage.served(), place(rule.usage.caller()));
            json!({ "rule": rule.title(), "place": place, "calls": calls, "runs": rule.runs })
        });
        let mut details = json!({ "port": self.port, "total": state.journal.total });
        details["rules"] = rules.collect();
        details["requests"] = state.journal.full(&self.scenario);
        findings.report(state.journal.stable(&state.rules), details)
    }
}

impl Fixture for Server {
    fn kind(&self) -> &'static str {
        "service"
    }

    fn quiesce(&self) -> BoxFuture<'_> {
        lock(&self.state).quiesced = true;
        Box::pin(self.settle())
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        Box::pin(async {
            self.settle().await;
            let mut state = lock(&self.state);
            (state.judged, state.unexpected) = (true, 0);
            let mut findings = state.findings.clone();
            for rule in &state.rules {
                rule.usage.judge(&format!("`{}`", rule.title()), &mut findings);
            }
            self.report(&state, findings)
        })
    }

    fn so_far(&self) -> Report {
        let state = lock(&self.state);
        self.report(&state, state.findings.clone())
    }
}
