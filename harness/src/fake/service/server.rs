//! What all the connections of a service share.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;

use serde_json::json;

use super::journal::RequestJournal;
use super::matcher::RouteMatcher;
use crate::base::{Caller, Error, Watched, caller, place};
use crate::evidence::{Findings, Report};
use crate::fake::engine::Engine;
use crate::scenario::Scenario;
use crate::scenario::port::Port;

const BODY_LIMIT: usize = 16 << 20;

pub(super) struct Server {
    pub(super) engine: Engine<RouteMatcher>,
    pub(super) journal: RequestJournal,
    pub(super) port: Port,
    pub(super) body_limit: AtomicUsize,
    #[cfg(feature = "mcp")]
    pub(super) endpoints: super::endpoints::Endpoints,
    /// Held while a request gets its rule and its place in the journal, so that both are in one
    /// order. It counts the unexpected ones since the start or the report.
    pub(super) admission: Mutex<usize>,
    /// A change tells the handlers that are running to stop.
    pub(super) give_up: Watched<()>,
}

impl Server {
    pub(super) fn new(scenario: &Scenario, port: Port, caller: Caller) -> Self {
        Self {
            engine: Engine::new(scenario, "service", "", caller),
            journal: RequestJournal::new(),
            port,
            body_limit: BODY_LIMIT.into(),
            #[cfg(feature = "mcp")]
            endpoints: Default::default(),
            admission: Mutex::default(),
            give_up: Watched::default(),
        }
    }

    pub(super) fn scenario(&self) -> &Scenario {
        self.engine.scenario()
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.port.addr())
    }

    /// Fails the test for a mistake of its own, if there is one.
    #[track_caller]
    pub(super) fn misuse(&self, mistake: Option<String>) {
        if let Some(mistake) = mistake {
            self.scenario().fail(Error::unproven(mistake).at(caller()));
        }
    }

    pub(super) fn report(&self, findings: Findings) -> Report {
        let (rules, total) = (self.engine.rules(), *self.engine.calls.lock());
        let rules = rules.iter().map(|rule| {
            let (title, place, counts) =
                (rule.matcher().title(), place(rule.usage.caller), rule.usage.counts());
            json!({ "rule": title, "place": place, "calls": counts.served, "runs": counts.runs })
        });
        let mut details = json!({ "port": self.port, "total": total });
        details["rules"] = rules.collect();
        details["requests"] = self.journal.full(self.scenario());
        findings.report(self.journal.stable(self.engine.is_unordered()), details)
    }
}
