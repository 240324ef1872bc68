//! Which requests a rule takes, and what it does for each.

use std::sync::Arc;

use super::condition::{Condition, Parsed, Predicate};
use super::guard::Guards;
use super::path::PathPattern;
use super::request::{CallKind, Request, decode};
use super::response::{Answer, Response};
use crate::base::{BoxFuture, Error, Result, place, runtime, text};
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

    /// Whether `rule`, whose matcher this is, would take the request if its guards let that pass.
    fn fits(&self, rule: &RouteRule, parsed: &Parsed<'_>) -> bool {
        let Some(captures) = self.captures(parsed.request) else { return false };
        let is_open = rule.usage.counts().is_open();
        is_open
            && self.conditions.iter().all(|condition| condition.is_met_by(parsed, &captures))
            && self.predicate.iter().all(|(_, accepts)| accepts(parsed.request))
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
    let fits = |rule: &RouteRule, matcher: &RouteMatcher| {
        if !matcher.fits(rule, &parsed) {
            return false;
        } else if let Some(refusal) = matcher.guards.refusal(&request.head) {
            refuser.get_or_insert((rule.clone(), refusal));
            return false;
        }
        refuser.is_none() || !matcher.guards.is_empty()
    };
    (engine.choose(|| request.title(), fits), refuser)
}

/// The open rules that match, whatever their guards say. None is counted as used.
pub(super) fn fitting(engine: &Engine<RouteMatcher>, request: &Request) -> Vec<RouteRule> {
    let parsed = Parsed::new(request);
    // A closure that panics is reported when the request is served.
    let fits =
        |rule: &&RouteRule| runtime::catch_now(|| rule.matcher().fits(rule, &parsed)) != Ok(false);
    engine.rules().iter().filter(fits).cloned().collect()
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
        .note("sent", request.excerpt(500))
        .note("help", request.coding_help());
    if path.to_ascii_lowercase().contains("%2f") {
        let hint =
            "an encoded slash (`%2f`) does not separate segments; write it so in the rule too";
        failure = failure.note("path", hint);
    }
    let (parsed, rules) = (Parsed::new(request), engine.rules());
    let aimed_at = rules.iter().filter(|rule| rule.matcher().captures(request).is_some());
    let aimed_at = aimed_at.min_by_key(|rule| rule.matcher().unmet(&parsed).len());
    let without_query = title.split('?').next().unwrap_or_default();
    let alike = || engine.nearest(without_query, |matcher| Some(matcher.title()));
    let Some(rule) = aimed_at.cloned().or_else(alike) else {
        return failure.note("help", "the service has no rules; declare one with `on`");
    };
    let matcher = rule.matcher();
    let mut lines = vec![format!("`{}` ({})", matcher.title(), place(rule.usage.caller))];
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
