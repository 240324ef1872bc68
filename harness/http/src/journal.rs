//! The requests that came, in bounded memory, and their two forms in the evidence.
//!
//! The stable form must not count polls. So requests that are alike share one line if they are safe to
//! repeat, or come from a repeated check. It stands where the first came, and has the answer of the last.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use harness_base::evidence::stable;
use harness_base::{Error, Result, VecSet, lock, text};
use harness_core::scenario::Scenario;
use harness_fakes::engine::{self, Checksum, Journal, Rule, digest_of};
use harness_sys as sys;
use serde_json::{Value, json};

use super::line::{Line, fields, without_boundary};
use super::matcher::RouteMatcher;
use super::request::{Listing, Progress, Proxied, Request, SHOWN_BODY};
use super::secrets;

const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;
/// How many lines the stable form lists.
const MAX_LINES: usize = 1000;
/// How many requests the full evidence lists.
const SHOWN: usize = 500;

pub(super) struct RequestJournal {
    pub(super) requests: Journal<RequestEntry>,
    summary: Mutex<Summary>,
}

/// What is known of all requests, even those that came when the journal was full.
#[derive(Default)]
struct Summary {
    /// The rules of the requests that were not kept.
    missed: VecSet<Option<usize>>,
    lines: Vec<Line>,
    /// The latest line of each kind.
    line_of: HashMap<Likeness, usize>,
    /// Of the requests that there has been no room for.
    omitted: Checksum,
}

#[derive(Clone)]
pub(super) struct RequestEntry {
    pub(super) request: Request,
    rule: Option<Arc<Rule<RouteMatcher>>>,
    at: u64,
}

/// What requests have in common when they share a line.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    /// The rule, the refusal or fault, and the number of the call if the rule counts them.
    treatment: (Option<usize>, &'static str, usize),
    target: String,
    /// With the checksum of a body of which that is only the start.
    content: (Vec<u8>, Option<u32>),
}

impl RequestJournal {
    pub(super) fn new() -> Self {
        let requests = Journal::new(MAX_ENTRIES, MAX_BYTES);
        Self { requests, summary: Mutex::default() }
    }

    /// Enters a request, and returns its line in the stable form if it has one. `treatment` is the
    /// name of its fault or of its refusal, or empty.
    pub(super) fn add(
        &self,
        scenario: &Scenario,
        request: &Request,
        (rule, treatment): (Option<&Arc<Rule<RouteMatcher>>>, &'static str),
        is_for_a_check: &dyn Fn() -> bool,
    ) -> Option<usize> {
        let (mut summary, at) = (lock(&self.summary), sys::now());
        let entry = RequestEntry { request: request.capped(), rule: rule.cloned(), at };
        let headers = request.head.headers.values().map(|value| value.len()).sum::<usize>();
        let target = request.head.uri.path_and_query().map_or(0, |target| target.as_str().len());
        let is_kept =
            self.requests.push(entry.clone(), target + headers + entry.request.kept_bytes());
        if !is_kept {
            summary.missed.insert(entry.rule_index());
        }
        let number = match rule.map(|rule| rule.usage.counts()) {
            Some(counts) if counts.unlisted => return None,
            Some(counts) if counts.times.is_some() => counts.served,
            _ => 0,
        };
        let requests = (request, entry.request.clone());
        #[cfg(feature = "mcp")]
        let handshake = rule
            .filter(|rule| matches!(rule.matcher().target, super::matcher::Target::Handshake))
            .map(|_| request.as_handshake());
        #[cfg(feature = "mcp")]
        let requests = handshake.as_ref().map_or(requests, |it| (it, it.clone()));

        let likeness = Likeness::of(&requests.1, (entry.rule_index(), treatment, number));
        let is_repeatable = requests.1.is_safe()
            || requests.1.listing == Listing::Merged
            || rule.is_some_and(|rule| rule.matcher().is_polled);
        if let Some(&line) = summary.line_of.get(&likeness)
            && (is_repeatable || is_for_a_check())
        {
            return Some(line);
        }
        let next = summary.lines.len();
        if !is_kept && next > MAX_LINES {
            let (content, checksum) = &likeness.content;
            let request = json!([likeness.target, text::lossless_bytes(content), checksum]);
            summary.omitted.add(scenario, &request);
            return None;
        }
        // When a client gives up on a delay is a race with its next request.
        let is_over = treatment.starts_with("delay") || treatment.ends_with("crash");
        let line =
            Line::new(scenario, requests, entry.rule, (at, if is_over { at } else { u64::MAX }));
        summary.line_of.insert(likeness, next);
        summary.lines.push(line);
        Some(next)
    }

    pub(super) fn answered(&self, line: usize, answer: (u16, Option<Value>)) {
        let line = &mut lock(&self.summary).lines[line];
        (line.span.1, line.answer) = (line.span.1.min(sys::now()), Some(answer));
    }

    /// The requests of one rule, or of all. It fails if one of them was not kept.
    pub(super) fn requests(&self, rule: Option<usize>) -> Result<Vec<Request>, Error> {
        let summary = lock(&self.summary);
        if rule.is_none() || summary.missed.contains(&rule) {
            self.requests.ensure_whole()?;
        }
        let mut requests = Vec::new();
        for entry in self.requests.all() {
            if rule.is_none() || entry.rule_index() == rule {
                requests.push(entry.request);
            }
        }
        Ok(requests)
    }

    /// `with_hosts` is for a service that stands in for several.
    pub(super) fn stable(&self, scenario: &Scenario, unordered: bool, with_hosts: bool) -> Value {
        let summary = lock(&self.summary);
        let mut lines = Vec::new();
        for line in &summary.lines {
            let (began, ended) = if unordered { (0, u64::MAX) } else { line.span };
            lines.push((began, ended, line.stable(scenario, with_hosts)));
        }
        let lines = stable::calls(lines);
        match summary.lines.len() {
            0 => json!({}),
            1..=MAX_LINES => json!({ "requests": lines }),
            _ => {
                let digest = digest_of(scenario, json!([lines, summary.omitted.value()]));
                json!({ "requests": "[too many]", "omitted_digest": digest })
            }
        }
    }

    pub(super) fn full(&self, scenario: &Scenario) -> Value {
        let mut entries = Vec::new();
        for (position, entry) in self.requests.calls.lock().kept.since(0) {
            if position == SHOWN {
                break;
            }
            entries.push(entry.full(scenario));
        }
        Value::Array(entries)
    }
}

impl engine::Call for RequestEntry {
    fn is_matched(&self) -> bool {
        true
    }

    fn outline(&self) -> String {
        outline(&self.request)
    }
}

/// `POST /pay 200 drop-reply`.
pub(super) fn outline(request: &Request) -> String {
    let Progress { status, fault, cancelled, .. } = lock(&request.progress).clone();
    let mut line = request.title();
    if let Some(status) = status {
        line += &format!(" {status}");
    }
    if let Some(fault) = fault {
        line += &format!(" {fault}");
    }
    line + if cancelled { " cancelled" } else { "" }
}

impl Likeness {
    fn of(request: &Request, treatment: (Option<usize>, &'static str, usize)) -> Self {
        let host = request.head.extensions.get().map_or("", |Proxied(target)| target);
        let (path, query) = (request.path(), request.head.uri.query().unwrap_or_default());
        let name = text::excerpt(request.name().unwrap_or_default(), 1000);
        let content = match &request.call {
            Some(call) => format!("{} {}", call.id.is_some(), request.exact_params()).into(),
            None => without_boundary(request),
        };
        let (method, scheme) = (request.method(), request.scheme().unwrap_or_default());
        let target = format!("{method} {scheme}{host}{path}?{query} {name}");
        Self { treatment, target, content: (content, request.checksum) }
    }
}

impl RequestEntry {
    fn rule_index(&self) -> Option<usize> {
        self.rule.as_ref().map(|rule| rule.index)
    }

    fn full(&self, scenario: &Scenario) -> Value {
        let (request, progress) = (&self.request, lock(&self.request.progress).clone());
        let mut headers = Vec::new();
        for (name, value) in &request.head.headers {
            let value = secrets::header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
            headers.push((name.to_string(), text::excerpt(&value, 300)));
        }
        let mut entry = json!({
            "at": scenario.seconds(self.at),
            "request": request.title(),
            "body": request.excerpt(SHOWN_BODY),
            "bytes": request.size,
            "rule": self.rule_index(),
            "status": progress.status,
            "error": progress.error,
            "fault": progress.fault,
            "ran": progress.ran,
            "cancelled": progress.cancelled,
        });
        entry["headers"] = fields(headers);
        if let Some(scheme) = request.scheme() {
            entry["scheme"] = scheme.into();
        }
        if let Some(digest) = request.digest() {
            entry["digest"] = digest.into();
        }
        entry
    }
}
