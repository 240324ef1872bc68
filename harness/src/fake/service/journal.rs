//! The requests that came, in bounded memory, and their two forms in the evidence.
//!
//! The stable form must not count polls or retries. So requests that are alike share one line,
//! which stands where the first came and has the answer of the last.

use std::collections::{BTreeSet, HashMap};

use hyper::body::Bytes;
use serde_json::{Map, Value, json};

use super::request::{KEPT_BODY, Progress, decode, form_pairs};
use super::rules::{Condition, Rule};
use super::{Request, secrets};
use crate::base::error::{Error, Result};
use crate::base::runtime::lock;
use crate::base::text;
use crate::evidence::stable;
use crate::scenario::Scenario;

const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;
const MAX_LINES: usize = 1000;
/// How many requests the full evidence lists.
const SHOWN: usize = 500;

#[derive(Default)]
pub(super) struct Journal {
    pub(super) unordered: bool,
    /// How many requests have come.
    pub(super) total: usize,
    entries: Vec<Entry>,
    bytes: usize,
    /// The rules of the requests that came when the journal was full.
    missed: BTreeSet<Option<usize>>,
    lines: Vec<Line>,
    line_of: HashMap<Likeness, usize>,
    too_many_lines: bool,
}

struct Entry {
    request: Request,
    rule: Option<usize>,
    at: u64,
}

struct Line {
    first: Entry,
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

/// How a request was received.
pub(super) struct Reception {
    pub(super) rule: Option<usize>,
    /// The name of its fault, or of its refusal; or empty.
    pub(super) treatment: &'static str,
    pub(super) at: u64,
}

impl Journal {
    /// Enters a request, and returns its line in the stable form if it has one.
    pub(super) fn add(
        &mut self,
        request: &Request,
        how: Reception,
        rules: &[Rule],
    ) -> Option<usize> {
        self.total += 1;
        let entry = || Entry { request: request.capped(), rule: how.rule, at: how.at };
        if self.entries.len() < MAX_ENTRIES && self.bytes < MAX_BYTES {
            let headers = request.head.headers.values().map(|value| value.len()).sum::<usize>();
            let target =
                request.head.uri.path_and_query().map_or(0, |target| target.as_str().len());
            self.bytes += target + headers + request.size.min(KEPT_BODY);
            self.entries.push(entry());
        } else {
            self.missed.insert(how.rule);
        }
        let rule = how.rule.map(|index| &rules[index]);
        if self.too_many_lines || rule.is_some_and(|rule| rule.unlisted) {
            return None;
        }
        let counted = rule.filter(|rule| rule.usage.times.is_some());
        let number = counted.map_or(0, |rule| rule.usage.served());
        let likeness = Likeness::of(request, (how.rule, how.treatment, number));
        if let Some(&line) = self.line_of.get(&likeness) {
            return Some(line);
        }
        self.too_many_lines = self.lines.len() >= MAX_LINES;
        self.line_of.insert(likeness, self.lines.len());
        // When a client gives up on a delay is a race with its next request.
        let ended = if matches!(how.treatment, "delay" | "crash") { how.at } else { u64::MAX };
        self.lines.push(Line { first: entry(), ended, answer: None });
        Some(self.lines.len() - 1)
    }

    pub(super) fn answered(&mut self, line: usize, answer: (u16, Option<Value>), at: u64) {
        let line = &mut self.lines[line];
        (line.ended, line.answer) = (line.ended.min(at), Some(answer));
    }

    /// The kept requests of one rule, or of all.
    pub(super) fn requests(&self, rule: Option<usize>) -> Vec<Request> {
        let entries = self.entries.iter().filter(|entry| rule.is_none() || entry.rule == rule);
        entries.map(|entry| entry.request.clone()).collect()
    }

    /// The kept requests, less the first `skipped`.
    pub(super) fn since(&self, skipped: usize) -> Vec<Request> {
        self.entries[skipped..].iter().map(|entry| entry.request.clone()).collect()
    }

    /// Fails if a request of that rule, or of any, was not kept.
    pub(super) fn ensure_whole(&self, rule: Option<usize>) -> Result<(), Error> {
        if self.missed.is_empty() || (rule.is_some() && !self.missed.contains(&rule)) {
            return Ok(());
        }
        let (kept, total) = (self.entries.len(), self.total);
        Err(Error::unproven(format!("the journal is full, and kept {kept} of {total} requests"))
            .note("limit", "10,000 requests or 64 MiB")
            .note("help", "count with `Route::runs`, or look at each request in a handler"))
    }

    /// The latest requests, one a line, for a wait that gave up.
    pub(super) fn latest(&self) -> String {
        let latest = &self.entries[self.entries.len().saturating_sub(8)..];
        let lines: Vec<_> = latest.iter().map(|entry| outline(&entry.request)).collect();
        if lines.is_empty() { "no request".into() } else { lines.join("\n") }
    }

    pub(super) fn stable(&self, rules: &[Rule]) -> Value {
        if self.lines.is_empty() {
            return json!({});
        } else if self.too_many_lines {
            return json!({ "requests": "[too many]" });
        }
        let lines = self.lines.iter().map(|line| {
            let span = if self.unordered { (0, u64::MAX) } else { (line.first.at, line.ended) };
            (span.0, span.1, line.stable(rules))
        });
        json!({ "requests": stable::calls(lines) })
    }

    pub(super) fn full(&self, scenario: &Scenario) -> Value {
        self.entries.iter().take(SHOWN).map(|entry| entry.full(scenario)).collect()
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
    fn stable(&self, rules: &[Rule]) -> Value {
        let request = &self.first.request;
        let mut line = json!({});
        let mut set = |name: &str, value: Value| {
            if !(value.is_null() || value == "" || value == json!({})) {
                line[name] = value;
            }
        };
        set("request", format!("{} {}", request.method(), decode(request.path())).into());
        set("query", fields(request.query_pairs()));
        let conditions = self.first.rule.iter().flat_map(|&index| &rules[index].conditions);
        let headers = conditions.filter_map(|condition| match condition {
            Condition::Header(name, value) => Some((name.clone(), secrets::header(name, value))),
            _ => None,
        });
        set("headers", fields(headers));
        if let Some(call) = &request.call {
            set(call.kind(), call.name.clone().into());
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

impl Entry {
    fn full(&self, scenario: &Scenario) -> Value {
        let (request, progress) = (&self.request, lock(&self.request.progress).clone());
        let headers = request.head.headers.iter().map(|(name, value)| {
            let value = secrets::header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
            (name.to_string(), text::excerpt(&value, 300))
        });
        let mut entry = json!({
            "at": scenario.seconds(self.at),
            "request": request.title(),
            "body": request.excerpt(2000),
            "bytes": request.size,
            "rule": self.rule,
            "status": progress.status,
            "error": progress.error,
            "fault": progress.fault,
            "ran": progress.ran,
            "cancelled": progress.cancelled,
        });
        entry["headers"] = fields(headers);
        entry
    }
}
