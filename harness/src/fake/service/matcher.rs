//! Which requests a rule takes, and what it does for each.

use std::cell::LazyCell;
use std::sync::Arc;

use serde_json::Value;

use super::request::{Request, decode};
use super::response::Answer;
use super::secrets;
use crate::base::{BoxFuture, Error, Result, place, text};
use crate::fake::engine::{Choice, Engine, Matcher, Rule, includes};

pub(super) type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, Result<Answer>> + Send + Sync>;

pub(super) type Predicate = Arc<dyn Fn(&Request) -> bool + Send + Sync>;

#[derive(Clone)]
pub(super) struct RouteMatcher {
    pub(super) target: Target,
    pub(super) path: PathPattern,
    pub(super) conditions: Vec<Condition>,
    /// A closure of the test's, with its label.
    pub(super) predicate: Option<(String, Predicate)>,
    pub(super) token: Option<String>,
    /// For an answer that the test has not described.
    pub(super) default: Answer,
}

#[derive(Clone)]
pub(super) enum Target {
    Http(String),
    Rpc(String),
    #[cfg(feature = "mcp")]
    Tool(super::tool::Listing),
}

#[derive(Clone)]
pub(super) enum Condition {
    Query(String, String),
    Header(String, String),
    Json(Value),
}

#[derive(Clone)]
pub(super) enum Work {
    Fixed(Answer),
    Handler(Handler),
}

/// A path, in which `{name}` and `{*name}` stand for segments.
#[derive(Clone)]
pub(super) struct PathPattern {
    pub(super) text: String,
    is_literal: bool,
}

impl PathPattern {
    pub(super) fn new(text: &str) -> Self {
        Self { text: text.into(), is_literal: !text.contains(['{', '%']) }
    }

    /// Why it cannot match as meant, if that is so.
    pub(super) fn mistake(&self) -> Option<String> {
        let (before_last, _) = self.text.rsplit_once('/').unwrap_or_default();
        let why = if !self.text.starts_with('/') {
            "does not begin with `/`; a rule takes the path alone, such as \"/users\""
        } else if self.text.contains('?') {
            "has a query; match that with `with_query`"
        } else if before_last.contains("/{*") {
            "goes on after `{*..}`"
        } else {
            return None;
        };
        Some(format!("the path {:?} {why}", self.text))
    }

    /// What the placeholders matched, if `path` matches.
    pub(super) fn captures(&self, path: &str) -> Option<Vec<(String, String)>> {
        if self.is_literal && !path.contains('%') {
            return (self.text == path).then(Vec::new);
        }
        let (mut captures, mut segments) = (Vec::new(), path.split('/'));
        for wanted in self.text.split('/') {
            let segment = segments.next()?;
            match wanted.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
                Some(name) if name.starts_with('*') => {
                    let rest: Vec<_> = [segment].into_iter().chain(&mut segments).collect();
                    captures.push((name[1..].into(), decode(&rest.join("/"))));
                }
                Some(name) if !segment.is_empty() => captures.push((name.into(), decode(segment))),
                None if decode(wanted) == decode(segment) => {}
                _ => return None,
            }
        }
        segments.next().is_none().then_some(captures)
    }
}

impl Matcher for RouteMatcher {
    type Answer = Option<Work>;

    fn describe(&self, _: &str) -> String {
        format!("`{}`", self.title())
    }
}

impl RouteMatcher {
    /// `POST /pay`, `rpc state.get` or `tool click`.
    pub(super) fn title(&self) -> String {
        let title = match &self.target {
            _ if self.predicate.is_some() => {
                self.predicate.iter().map(|(label, _)| &**label).collect()
            }
            Target::Http(method) => format!("{method} {}", self.path.text),
            Target::Rpc(method) => format!("rpc {method}"),
            #[cfg(feature = "mcp")]
            Target::Tool(tool) => format!("tool {}", tool.name),
        };
        text::excerpt(&title, 300)
    }

    fn is_aimed_at_by(&self, request: &Request) -> bool {
        let named = match (&self.target, &request.call) {
            (Target::Http(method), None) => method == request.method() || method == "*",
            (Target::Rpc(method), Some(call)) => !call.is_tool && *method == call.name,
            #[cfg(feature = "mcp")]
            (Target::Tool(tool), Some(call)) => call.is_tool && tool.name == call.name,
            _ => false,
        };
        named && self.path.captures(request.path()).is_some()
    }

    /// The conditions that `request` does not meet. `body` is its body as JSON, if it is that.
    fn unmet<'a>(
        &'a self,
        request: &'a Request,
        body: &'a LazyCell<Option<Value>, impl FnOnce() -> Option<Value>>,
    ) -> impl Iterator<Item = &'a Condition> {
        self.conditions.iter().filter(move |condition| !match condition {
            Condition::Query(name, value) => {
                request.query_pairs().any(|pair| (&pair.0, &pair.1) == (name, value))
            }
            Condition::Header(name, value) => {
                request.head.headers.get_all(name).iter().any(|sent| sent == value.as_bytes())
            }
            Condition::Json(part) if request.call.is_some() => includes(request.params(), part),
            Condition::Json(part) => body.as_ref().is_some_and(|body| includes(body, part)),
        })
    }
}

impl Condition {
    /// What it asks for, beside what `request` has.
    fn contrast(&self, request: &Request) -> String {
        let contrast = |what: String, sent: Option<String>| {
            format!("it wants {what}, and the request has {}", sent.as_deref().unwrap_or("none"))
        };
        match self {
            Self::Query(name, value) => {
                contrast(format!("the query {name}={value}"), request.query(name))
            }
            Self::Header(name, value) => contrast(
                format!("the header {name}: {}", secrets::header(name, value)),
                request.header(name).map(|sent| secrets::header(name, sent)),
            ),
            Self::Json(part) => format!("it wants JSON that includes {part}"),
        }
    }
}

/// The first open rule that matches. Past one that refuses the token, which is returned too, only
/// a guarded rule can serve.
pub(super) fn choose(
    engine: &Engine<RouteMatcher>,
    request: &Request,
) -> (Choice<RouteMatcher>, Option<Arc<Rule<RouteMatcher>>>) {
    let body = LazyCell::new(|| serde_json::from_slice(&request.body).ok());
    let mut refuser = None;
    let fits = |rule: &Arc<Rule<_>>, matcher: &RouteMatcher| {
        let matches = matcher.is_aimed_at_by(request)
            && rule.usage.counts().is_open()
            && matcher.unmet(request, &body).next().is_none()
            && matcher.predicate.iter().all(|(_, accepts)| accepts(request));
        match matcher.token.as_deref() {
            None => matches && refuser.is_none(),
            Some(token) if matches && secrets::bearer(&request.head) != Some(token) => {
                refuser.get_or_insert_with(|| rule.clone());
                false
            }
            Some(_) => matches,
        }
    };
    (engine.choose(|| request.title(), fits), refuser)
}

/// The failure for a request that no rule takes, with the nearest rule and how it differs.
pub(super) fn unexpected(engine: &Engine<RouteMatcher>, request: &Request) -> Error {
    let title = request.title();
    let (path, decoded) = (request.path(), decode(request.path()));
    // A token would not be recognised, and so not hidden, in its encoded form.
    let has_token = crate::base::secret::hide(&decoded) != decoded;
    let shown = match request.call {
        None if !has_token => text::excerpt(&title.replacen(&decoded, path, 1), 300),
        _ => title.clone(),
    };
    let mut failure = Error::violated(format!("the service did not expect `{shown}`"))
        .note("sent", request.excerpt(500));
    if path.to_ascii_lowercase().contains("%2f") {
        let hint =
            "an encoded slash (`%2f`) does not separate segments; write it so in the rule too";
        failure = failure.note("path", hint);
    }
    let body = LazyCell::new(|| serde_json::from_slice(&request.body).ok());
    let rules = engine.rules();
    let aimed_at = rules.iter().filter(|rule| rule.matcher().is_aimed_at_by(request));
    let aimed_at = aimed_at.min_by_key(|rule| rule.matcher().unmet(request, &body).count());
    let without_query = title.split('?').next().unwrap_or_default();
    let alike = || engine.nearest(without_query, |matcher| Some(matcher.title()));
    let Some(rule) = aimed_at.cloned().or_else(alike) else {
        return failure.note("help", "the service has no rules; declare one with `on`");
    };
    let (matcher, counts) = (rule.matcher(), rule.usage.counts());
    let mut lines = vec![format!("`{}` ({})", matcher.title(), place(rule.usage.caller))];
    if aimed_at.is_some() {
        lines.extend(matcher.unmet(request, &body).map(|condition| condition.contrast(request)));
        if !counts.is_open() {
            let calls = text::count(counts.served, "call");
            lines.push(format!("it has served the {calls} that `times` allows"));
        }
    } else if !matches!(matcher.target, Target::Http(_)) && matcher.path.captures(path).is_none() {
        lines.push(format!("it is at {}, not {path}", matcher.path.text));
    }
    failure.note("nearest", lines.join("\n"))
}
