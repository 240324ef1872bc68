//! The requests that came, in bounded memory, and their two forms in the evidence.
//!
//! The stable form must not count polls or retries. So requests that are alike share one line,
//! which stands where the first came and has the answer of the last.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use hyper::body::Bytes;
use serde_json::{Map, Value, json};

use super::condition::Condition;
use super::matcher::RouteMatcher;
use super::request::{KEPT_BODY, Progress, Request, SHOWN_BODY, decode, form_pairs};
use super::secrets;
use crate::base::{Error, Keep, Result, lock, text};
use crate::evidence::stable;
use crate::fake::engine::{self, Journal, Rule};
use crate::scenario::Scenario;
use crate::sys;

const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;
const MAX_LINES: usize = 1000;
/// How many requests the full evidence lists.
const SHOWN: usize = 500;

pub(super) struct RequestJournal {
    pub(super) requests: Journal<RequestEntry>,
    /// The stable form has every body decoded, and not only those that a rule looks into.
    pub(super) decodes_all: AtomicBool,
    summary: Mutex<Summary>,
}

/// What is known of all requests, even those that came when the journal was full.
#[derive(Default)]
struct Summary {
    /// The rules of the requests that were not kept.
    missed: BTreeSet<Option<usize>>,
    lines: Vec<Line>,
    line_of: HashMap<Likeness, usize>,
    too_many_lines: bool,
}

#[derive(Clone)]
pub(super) struct RequestEntry {
    pub(super) request: Request,
    rule: Option<Arc<Rule<RouteMatcher>>>,
    at: u64,
}

struct Line {
    first: RequestEntry,
    /// When the first had its answer.
    ended: u64,
    answer: Option<(u16, Option<Value>)>,
}

/// What requests have in common when they share a line.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    /// The rule, the refusal or fault, and the number of the call if the rule counts them.
    treatment: (Option<usize>, &'static str, usize),
    target: (hyper::Method, String),
    content: Bytes,
}

impl RequestJournal {
    pub(super) fn new() -> Self {
        let requests = Journal::new(Keep::First, MAX_ENTRIES, MAX_BYTES);
        Self { requests, decodes_all: false.into(), summary: Mutex::default() }
    }

    /// Enters a request, and returns its line in the stable form if it has one. `treatment` is the
    /// name of its fault or of its refusal, or empty.
    pub(super) fn add(
        &self,
        request: &Request,
        rule: Option<&Arc<Rule<RouteMatcher>>>,
        treatment: &'static str,
    ) -> Option<usize> {
        let (mut summary, at) = (lock(&self.summary), sys::now());
        let mut entry = RequestEntry { request: request.capped(), rule: rule.cloned(), at };
        let headers = request.head.headers.values().map(|value| value.len()).sum::<usize>();
        let target = request.head.uri.path_and_query().map_or(0, |target| target.as_str().len());
        if !self.requests.push(entry.clone(), target + headers + entry.request.kept_bytes()) {
            summary.missed.insert(entry.rule_index());
        }
        let counts = rule.map(|rule| rule.usage.counts());
        if summary.too_many_lines || counts.as_ref().is_some_and(|counts| counts.unlisted) {
            return None;
        }
        let number =
            counts.filter(|counts| counts.times.is_some()).map_or(0, |counts| counts.served);
        let is_read = |rule: &Arc<Rule<RouteMatcher>>| {
            rule.matcher().conditions.iter().any(Condition::reads_the_body)
        };
        if request.call.is_none() && !self.decodes_all.load(SeqCst) && !rule.is_some_and(is_read) {
            entry.request = entry.request.undecoded();
        }
        #[cfg(feature = "mcp")]
        if rule
            .is_some_and(|rule| matches!(rule.matcher().target, super::matcher::Target::Handshake))
        {
            entry.request = entry.request.as_handshake();
        }
        let (likeness, next) = (
            Likeness::of(&entry.request, (entry.rule_index(), treatment, number)),
            summary.lines.len(),
        );
        let line = *summary.line_of.entry(likeness).or_insert(next);
        if line == next {
            summary.too_many_lines = next >= MAX_LINES;
            // When a client gives up on a delay is a race with its next request.
            let ended = if treatment.starts_with("delay") || treatment.ends_with("crash") {
                at
            } else {
                u64::MAX
            };
            summary.lines.push(Line { first: entry, ended, answer: None });
        }
        Some(line)
    }

    pub(super) fn answered(&self, line: usize, answer: (u16, Option<Value>)) {
        let line = &mut lock(&self.summary).lines[line];
        (line.ended, line.answer) = (line.ended.min(sys::now()), Some(answer));
    }

    /// The requests of one rule, or of all. It fails if one of them was not kept.
    pub(super) fn requests(&self, rule: Option<usize>) -> Result<Vec<Request>, Error> {
        let summary = lock(&self.summary);
        if rule.is_none() || summary.missed.contains(&rule) {
            self.requests.ensure_whole()?;
        }
        let entries = self.requests.all().into_iter();
        let wanted = entries.filter(|it| rule.is_none() || it.rule_index() == rule);
        Ok(wanted.map(|it| it.request).collect())
    }

    pub(super) fn stable(&self, unordered: bool) -> Value {
        let summary = lock(&self.summary);
        if summary.lines.is_empty() {
            return json!({});
        } else if summary.too_many_lines {
            return json!({ "requests": "[too many]" });
        }
        let lines = summary.lines.iter().map(|line| {
            let span = if unordered { (0, u64::MAX) } else { (line.first.at, line.ended) };
            (span.0, span.1, line.stable())
        });
        json!({ "requests": stable::calls(lines) })
    }

    pub(super) fn full(&self, scenario: &Scenario) -> Value {
        let calls = self.requests.calls.lock();
        calls.kept.iter().take(SHOWN).map(|entry| entry.full(scenario)).collect()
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
    let words = [
        Some(request.title()),
        status.map(|status| status.to_string()),
        fault.map(str::to_owned),
        cancelled.then(|| "cancelled".into()),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

impl Likeness {
    fn of(request: &Request, treatment: (Option<usize>, &'static str, usize)) -> Self {
        let mut target = request.path().to_owned();
        target.extend(["?", request.head.uri.query().unwrap_or_default()]);
        target.extend([" ", &text::excerpt(request.name().unwrap_or_default(), 1000)]);
        let content = match &request.call {
            _ if request.size > KEPT_BODY => Bytes::from_static(b"[large]"),
            Some(call) => call.params.to_string().into(),
            None if request.size == 0 => Bytes::new(),
            None => match without_boundary(request) {
                Some(parts) => parts.into(),
                None if str::from_utf8(&request.body).is_ok() => request.body.clone(),
                None => Bytes::from_static(b"[binary]"),
            },
        };
        Self { treatment, target: (request.head.method.clone(), target), content }
    }
}

impl Line {
    fn stable(&self) -> Value {
        let request = &self.first.request;
        let mut line = json!({});
        let mut set = |name: &str, value: Value| {
            if !(value.is_null() || value == "" || value == json!({})) {
                line[name] = value;
            }
        };
        set("request", format!("{} {}", request.method(), decode(request.path())).into());
        set("query", fields(request.query_pairs()));
        let matcher = self.first.rule.as_ref().map(|rule| rule.matcher());
        let conditions = matcher.iter().flat_map(|matcher| &matcher.conditions);
        let headers = conditions.filter_map(|condition| match condition {
            Condition::Header(name, value) => Some((name.clone(), secrets::header(name, value))),
            _ => None,
        });
        set("headers", fields(headers));
        if let Some(call) = &request.call {
            set(call.kind.word(), call.name.clone().into());
        }
        set(if request.call.is_some() { "params" } else { "body" }, content(request));
        set("fault", request.fault().into());
        if let Some((status, error)) = &self.answer {
            set("status", (*status).into());
            set("error", error.clone().into());
        }
        line
    }
}

/// A request's parameters or body, decoded so that placeholders and `redact_field` apply.
fn content(request: &Request) -> Value {
    if request.truncated() {
        return "[large]".into();
    } else if request.call.is_some() {
        return request.params().clone();
    }
    let Ok(text) = str::from_utf8(&request.body) else { return "[binary]".into() };
    let media_type = request.header("content-type").unwrap_or_default();
    match serde_json::from_str(text) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) => json,
        _ if media_type.contains("urlencoded") && text.contains('=') => fields(form_pairs(text)),
        _ => without_boundary(request).as_deref().unwrap_or(text).into(),
    }
}

/// A multipart body of text, without the boundary, which clients choose at random.
fn without_boundary(request: &Request) -> Option<String> {
    let (_, boundary) = request.header("content-type")?.split_once("boundary=")?;
    let boundary = boundary.split(';').next()?.trim_matches('"');
    Some(str::from_utf8(&request.body).ok()?.replace(&format!("--{boundary}"), "--[boundary]"))
}

/// An object, in which a name that comes again has a list of values.
fn fields(pairs: impl Iterator<Item = (String, String)>) -> Value {
    let mut fields = Map::new();
    for (name, value) in pairs {
        match fields.entry(name).or_insert(Value::Null) {
            first @ Value::Null => *first = value.into(),
            Value::Array(values) => values.push(value.into()),
            second => *second = json!([second.take(), value]),
        }
    }
    fields.into()
}

impl RequestEntry {
    fn rule_index(&self) -> Option<usize> {
        self.rule.as_ref().map(|rule| rule.index)
    }

    fn full(&self, scenario: &Scenario) -> Value {
        let (request, progress) = (&self.request, lock(&self.request.progress).clone());
        let headers = request.head.headers.iter().map(|(name, value)| {
            let value = secrets::header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
            (name.to_string(), text::excerpt(&value, 300))
        });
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
        if let Some(digest) = request.digest() {
            entry["digest"] = digest.into();
        }
        entry
    }
}
