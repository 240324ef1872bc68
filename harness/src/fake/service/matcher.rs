//! Which requests a rule takes, and what it does for each.

use std::sync::Arc;

use super::condition::{Condition, Parsed, Predicate};
use super::guard::Guards;
use super::path::PathPattern;
use super::request::{CallKind, Request, decode, host_of};
use super::response::{Answer, Response};
use crate::base::{BoxFuture, Error, Result, runtime, text};
use crate::fake::engine::{Choice, Engine, Matcher, Rule};

pub(super) type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, Result<Answer>> + Send + Sync>;

pub(super) type RouteRule = Arc<Rule<RouteMatcher>>;

#[derive(Clone)]
pub(super) struct RouteMatcher {
    pub(super) target: Target,
    pub(super) path: PathPattern,
    pub(super) conditions: Vec<Condition>,
    /// The closure of `on_match`, whose label names the rule.
    pub(super) predicate: Option<(String, Predicate)>,
    pub(super) guards: Guards,
    /// Its requests are safe to repeat, whatever their method.
    pub(super) is_polled: bool,
    /// For an answer that the test has not described.
    pub(super) default: Answer,
}

#[derive(Clone)]
pub(super) enum Target {
    Http(String),
    Rpc(String),
    /// Either of the calls with which an MCP client begins.
    #[cfg(feature = "mcp")]
    Handshake,
    #[cfg(feature = "mcp")]
    Offer(super::offer::Offer),
}

#[derive(Clone)]
pub(super) enum Work {
    Fixed(Answer),
    Handler(Handler),
}

impl Matcher for RouteMatcher {
    type Answer = Option<Work>;

    fn describe(&self, _: &str) -> String {
        format!("`{}`", self.title())
    }

    fn has_closure(&self) -> bool {
        self.predicate.is_some() || self.conditions.iter().any(Condition::is_closure)
    }

    fn covers(&self, other: &Self) -> bool {
        let has_target = match (&self.target, &other.target) {
            (Target::Http(ours), Target::Http(theirs)) => ours == "*" || ours == theirs,
            _ => self.title() == other.title(),
        };
        let is_asked = |ours: &Condition| other.conditions.iter().any(|it| ours.is_same(it));
        has_target
            && self.path.covers(&other.path)
            && self.predicate.is_none()
            && self.conditions.iter().all(is_asked)
    }
}

impl RouteMatcher {
    /// `POST /pay`, `rpc state.get` or `tool click`.
    pub(super) fn title(&self) -> String {
        let title = match (&self.target, &self.predicate) {
            (_, Some((label, _))) => label.clone(),
            (Target::Http(method), _) => format!("{method} {}", self.path.text),
            (Target::Rpc(method), _) => format!("rpc {method}"),
            #[cfg(feature = "mcp")]
            (Target::Handshake, _) => "the handshake".into(),
            #[cfg(feature = "mcp")]
            (Target::Offer(offer), _) => format!("{} {}", offer.kind.word(), offer.name),
        };
        text::excerpt(&title, 300)
    }

    pub(super) fn is_for_tunnels(&self) -> bool {
        matches!(&self.target, Target::Http(method) if method == "CONNECT")
    }

    pub(super) fn named_host(&self) -> Option<&str> {
        self.conditions.iter().find_map(|condition| match condition {
            Condition::Header(name, value) if name == "host" => Some(host_of(value)),
            _ => None,
        })
    }

    /// What its placeholders match, if `request` is aimed at it.
    pub(super) fn captures(&self, request: &Request) -> Option<Vec<(String, String)>> {
        let named = match (&self.target, request.call.as_deref()) {
            (Target::Http(method), None) => method == request.method() || method == "*",
            (Target::Rpc(method), Some(call)) => call.kind == CallKind::Rpc && *method == call.name,
            #[cfg(feature = "mcp")]
            (Target::Handshake, Some(call)) => {
                call.kind == CallKind::Rpc
                    && ["initialize", "server/discover"].contains(&&*call.name)
            }
            #[cfg(feature = "mcp")]
            (Target::Offer(offer), Some(call)) => {
                return self.path.captures(request.path()).and(offer.captures(call));
            }
            _ => false,
        };
        named.then(|| self.path.captures(request.path()))?
    }

    /// Whether it is for the request, whatever its guards say.
    fn fits(&self, parsed: &Parsed<'_>) -> bool {
        let Some(captures) = self.captures(parsed.request) else { return false };
        self.conditions.iter().all(|condition| condition.is_met_by(parsed, &captures))
            && self.predicate.iter().all(|(_, accepts)| accepts(parsed.request))
    }

    /// Whether it would serve the request if the test's closures agreed.
    fn may_serve(&self, parsed: &Parsed<'_>) -> bool {
        self.captures(parsed.request).is_some()
            && self.conditions.iter().all(|it| it.is_closure() || it.is_met_by(parsed, &[]))
            && self.guards.refusal(&parsed.request.head).is_none()
    }

    fn unmet(&self, parsed: &Parsed<'_>) -> Vec<&Condition> {
        let captures = self.captures(parsed.request).unwrap_or_default();
        let is_met =
            |it: &Condition| runtime::catch_now(|| it.is_met_by(parsed, &captures)) == Ok(true);
        self.conditions.iter().filter(|condition| !is_met(condition)).collect()
    }
}

/// The first open rule that matches. Past one whose guard refuses, which is returned too with its
/// answer, only a guarded rule can serve.
pub(super) fn choose(
    engine: &Engine<RouteMatcher>,
    request: &Request,
) -> (Choice<RouteMatcher>, Option<(RouteRule, Response)>) {
    let (parsed, mut refuser) = (Parsed::new(request), None);
    let mut fits = |rule: &RouteRule, matcher: &RouteMatcher| {
        let is_open = rule.usage.counts().is_open();
        if !matcher.fits(&parsed) {
            return false;
        } else if !is_open {
            return true;
        } else if let Some(refusal) = matcher.guards.refusal(&request.head) {
            refuser.get_or_insert((rule.clone(), refusal));
            return false;
        }
        refuser.is_none() || !matcher.guards.is_empty()
    };
    (engine.choose(&|| request.title(), &mut fits, &|it| it.may_serve(&parsed)), refuser)
}

/// The open rules that match, whatever their guards say. None is counted as used.
pub(super) fn fitting(engine: &Engine<RouteMatcher>, request: &Request) -> Vec<RouteRule> {
    let parsed = Parsed::new(request);
    // A closure that panics is reported when the request is served.
    let fits = |rule: &&RouteRule| {
        let is_open = rule.usage.counts().is_open();
        is_open && runtime::catch_now(|| rule.matcher().fits(&parsed)) != Ok(false)
    };
    engine.rules().iter().filter(fits).cloned().collect()
}

/// The failure for a request that no rule takes, with the nearest rule and how it differs.
pub(super) fn unexpected(
    engine: &Engine<RouteMatcher>,
    request: &Request,
    used_up: Option<RouteRule>,
) -> Error {
    let title = request.title();
    let (path, decoded) = (request.path(), decode(request.path()));
    let shown = match request.call {
        None => text::excerpt(&title.replacen(&decoded, path, 1), 300),
        Some(_) => title.clone(),
    };
    let mut failure = Error::violated(format!("the service did not expect `{shown}`"))
        .note("sent", request.excerpt(500))
        .note("help", request.coding_help());
    if path.to_ascii_lowercase().contains("%2f") {
        let hint =
            "an encoded slash (`%2f`) does not separate segments; write it so in the rule too";
        failure = failure.note("path", hint);
    }
    let (parsed, rules) = (Parsed::new(request), engine.rules());
    let aimed_at = rules.iter().filter(|rule| rule.matcher().captures(request).is_some());
    let aimed_at =
        used_up.as_ref().or_else(|| aimed_at.min_by_key(|it| it.matcher().unmet(&parsed).len()));
    let without_query = title.split('?').next().unwrap_or_default();
    let alike = || engine.nearest(without_query, |matcher| Some(matcher.title()));
    let Some(rule) = aimed_at.cloned().or_else(alike) else {
        return failure.note("help", "the service has no rules; declare one with `on`");
    };
    let matcher = rule.matcher();
    let mut lines = vec![rule.locate()];
    if aimed_at.is_some() {
        lines.extend(matcher.unmet(&parsed).iter().map(|condition| condition.contrast(&parsed)));
        let counts = rule.usage.counts();
        if !counts.is_open() {
            let calls = text::count(counts.served, "call");
            lines.push(format!("it has served the {calls} that `times` allows"));
        }
    } else if !matches!(matcher.target, Target::Http(_)) && matcher.path.captures(path).is_none() {
        lines.push(format!("it is at {}, not {path}", matcher.path.text));
    }
    failure.note("nearest", lines.join("\n"))
}
