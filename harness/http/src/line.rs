//! One request as the stable evidence has it. Requests that mean different things read differently.

use harness_base::text;
use harness_core::scenario::Scenario;
use harness_fakes::engine::Bulk;
use harness_sys as sys;
use serde_json::{Map, Value, json};

use super::condition::Condition;
use super::matcher::RouteRule;
use super::request::{KEPT_BODY, Proxied, Request, decode_bytes, form_pairs};

pub(super) struct Line {
    /// The journal's copy.
    request: Request,
    rule: Option<RouteRule>,
    /// Its body or parameters, if they are too large to be shown or are no text.
    bulk: Option<Bulk>,
    is_form: bool,
    is_notification: bool,
    /// When it came, and when it had its first answer.
    pub(super) span: (u64, u64),
    pub(super) answer: Option<(u16, Option<Value>)>,
}

impl Line {
    /// `kept` is the journal's copy of `whole`.
    pub(super) fn new(
        scenario: &Scenario,
        (whole, kept): (&Request, Request),
        rule: Option<RouteRule>,
        span: (u64, u64),
    ) -> Self {
        let bulk = match &whole.call {
            Some(_) if whole.size > KEPT_BODY => Some(whole.exact_params().to_string().into()),
            None if whole.size > KEPT_BODY || str::from_utf8(&whole.body).is_err() => Some(
                form(whole).map_or_else(|| without_boundary(whole), |it| it.to_string().into()),
            ),
            _ => None,
        };
        let bulk = bulk.map(|bytes: Vec<u8>| Bulk::of(scenario, &bytes));
        let is_form = whole.call.is_none() && form(whole).is_some();
        let is_notification = whole.call.as_ref().is_some_and(|call| call.id.is_none());
        Self { request: kept, rule, bulk, is_form, is_notification, span, answer: None }
    }

    /// `with_host` is for a service that stands in for several.
    pub(super) fn stable(&self, scenario: &Scenario, with_host: bool) -> Value {
        let request = &self.request;
        let mut line =
            json!({ "request": format!("{} {}", request.method(), path(request.path())) });
        let mut set = |name: &str, value: Value| {
            if !(value.is_null() || value == "" || (name != "body" && value == json!({}))) {
                line[name] = value;
            }
        };
        set("scheme", request.scheme().into());
        set("query", fields(form_pairs(request.head.uri.query().unwrap_or_default(), decode)));
        let mut asked = Vec::new();
        if let Some(rule) = &self.rule {
            for condition in &rule.matcher().conditions {
                if let Condition::Header(name, value) = condition {
                    asked.push((name.clone(), value.clone()));
                }
            }
        }
        let mut headers = fields(asked);
        if let Some(Proxied(target)) = request.head.extensions.get().filter(|_| with_host)
            && headers.get("host").is_none()
        {
            headers["host"] = target.strip_suffix(":443").unwrap_or(target).into();
        }
        set("headers", headers);
        if let Some(call) = &request.call {
            set(call.kind.word(), call.name.clone().into());
        }
        let content = self.bulk.as_ref().map_or_else(|| content(request), |it| it.digest(scenario));
        set(if request.call.is_some() { "params" } else { "body" }, content);
        set("form", self.is_form.then_some(true).into());
        set("notification", self.is_notification.then_some(true).into());
        set("fault", request.fault().into());
        if let Some((status, error)) = &self.answer {
            set("status", (*status).into());
            set("error", error.clone().into());
        }
        line
    }
}

fn decode(text: &str) -> String {
    text::lossless_bytes(&decode_bytes(text))
}

/// Decoded, with quotes around a segment that has a slash of its own.
fn path(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        let segment = decode(segment);
        let needs_quotes = segment.contains('/') || segment.starts_with('\'');
        segments.push(if needs_quotes {
            format!("'{}'", segment.replace('\'', "''"))
        } else {
            segment
        });
    }
    segments.join("/")
}

/// A request's parameters or text, decoded so that placeholders and `redact_field` apply.
fn content(request: &Request) -> Value {
    if request.call.is_some() {
        return request.exact_params();
    }
    let text = || String::from_utf8_lossy(&without_boundary(request)).into();
    json(request).and_then(|_| request.exact_json()).or_else(|| form(request)).unwrap_or_else(text)
}

fn json(request: &Request) -> Option<Value> {
    serde_json::from_slice(&request.body).ok().filter(|it: &Value| it.is_object() || it.is_array())
}

/// curl labels any body a form, so one that is JSON or has no `=` is none.
fn form(request: &Request) -> Option<Value> {
    request.header("content-type").filter(|media_type| media_type.contains("urlencoded"))?;
    let text = str::from_utf8(&request.body).ok().filter(|text| text.contains('='))?;
    json(request).is_none().then(|| fields(form_pairs(text, decode)))
}

/// The body, without the boundary of its parts, which clients choose at random.
pub(super) fn without_boundary(request: &Request) -> Vec<u8> {
    let (mut rest, mut body) = (&request.body[..], Vec::new());
    if let Some((_, boundary)) =
        request.header("content-type").and_then(|it| it.split_once("boundary="))
    {
        let boundary =
            format!("--{}", boundary.split(';').next().unwrap_or_default().trim_matches('"'));
        while let Some(at) = sys::find(rest, boundary.as_bytes()) {
            body.extend_from_slice(&rest[..at]);
            body.extend_from_slice(b"--[boundary]");
            rest = &rest[at + boundary.len()..];
        }
    }
    body.extend_from_slice(rest);
    body
}

/// An object, in which a name that comes again has a list of values.
pub(super) fn fields(pairs: Vec<(String, String)>) -> Value {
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
