//! Which requests a rule takes, and what it does for each.

use std::sync::Arc;

use harness_base::{BoxFuture, Error, Result, runtime, text};
use harness_fakes::engine::{Choice, Engine, Matcher, Rule};
use hyper::http::request::Parts;

use super::condition::{Condition, Parsed, Predicate};
use super::guard::Guards;
use super::path::{PathPattern, resolve};
use super::request::{CallKind, Request, decode, host_of};
use super::response::{Answer, Response};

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
        self.concerns(parsed)
            && !self.conditions.iter().any(|it| it.is_contradicted(parsed, &self.conditions))
    }

    /// The same, even if the request has other values too. That is enough for a ban.
    fn concerns(&self, parsed: &Parsed<'_>) -> bool {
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
        let mut unmet = Vec::new();
        for condition in &self.conditions {
            if !is_met(condition) {
                unmet.push(condition);
            }
        }
        unmet
    }
}

/// The first open rule that matches. Past one whose guard refuses, which is returned too with its
/// answer, only a guarded rule can serve. What is forbidden is unexpected, with or without credentials.
pub(super) fn choose(
    engine: &Engine<RouteMatcher>,
    request: &Request,
) -> (Choice<RouteMatcher>, Option<(RouteRule, Response)>) {
    let (parsed, rules, mut refusers) = (Parsed::new(request), engine.rules(), Vec::new());
    let for_file = as_for_a_file(&rules, request);
    let is_forbidden_by = |ban: &RouteMatcher| {
        ban.concerns(&parsed) || for_file.iter().any(|it| ban.concerns(&Parsed::new(it)))
    };
    let mut fits = |rule: &RouteRule, matcher: &RouteMatcher| {
        let is_open = rule.usage.counts().is_open();
        if rule.is_ban() {
            return is_forbidden_by(matcher);
        } else if !matcher.fits(&parsed) {
            return false;
        } else if !is_open {
            return true;
        } else if let Some(refusal) = matcher.guards.refusal(&request.head) {
            refusers.push((rule.clone(), refusal));
            return false;
        }
        refusers.is_empty() || !matcher.guards.is_empty()
    };
    let mut choice = engine.choose(&|| request.title(), &mut fits, &|it| it.may_serve(&parsed));
    if let Choice::Unexpected(used_up) = &mut choice {
        refusers.retain(|(refuser, _)| {
            let ban = rules.iter().find(|ban| {
                ban.forbids_part_of(refuser)
                    && runtime::catch_now(|| is_forbidden_by(&ban.matcher())) != Ok(false)
            });
            ban.inspect(|&ban| *used_up = Some(ban.clone())).is_none()
        });
    }
    (choice, refusers.into_iter().next())
}

/// The request with its path resolved, if that differs and a folder would read it so.
fn as_for_a_file(rules: &[RouteRule], request: &Request) -> Option<Request> {
    let is_folder = |path: &PathPattern| path.is_tree && path.captures(request.path()).is_some();
    rules.iter().find(|rule| is_folder(&rule.matcher().path))?;
    let path = Some(resolve(request.path())).filter(|path| path != request.path())?;
    let mut head = (*request.head).clone();
    head.uri = format!("{path}?{}", head.uri.query().unwrap_or_default()).parse().ok()?;
    Some(Request { head: head.into(), ..request.clone() })
}

/// The rules for the JSON-RPC and MCP calls that come to `path`.
pub(super) fn for_calls_to(engine: &Engine<RouteMatcher>, path: &str) -> Vec<RouteRule> {
    let takes_calls = |it: &RouteMatcher| {
        !matches!(it.target, Target::Http(_)) && it.path.captures(path).is_some()
    };
    rules_that(engine, &|rule| takes_calls(&rule.matcher()))
}

fn rules_that(
    engine: &Engine<RouteMatcher>,
    are_wanted: &dyn Fn(&RouteRule) -> bool,
) -> Vec<RouteRule> {
    let mut wanted = Vec::new();
    for rule in engine.rules().iter() {
        if are_wanted(rule) {
            wanted.push(rule.clone());
        }
    }
    wanted
}

/// The plain rule that forbids a request for JSON-RPC or MCP. As among plain rules, a narrower one
/// is an exception to it, so that `on_any().times(0)` forbids only what has no rule.
pub(super) fn plain_ban(engine: &Engine<RouteMatcher>, request: &Request) -> Option<RouteRule> {
    let parsed = Parsed::new(request);
    let is_excepted = |index: usize, ban: &RouteMatcher| {
        let rules = for_calls_to(engine, request.path());
        if rules.is_empty() {
            return ban.conditions.is_empty()
                && ban.predicate.is_none()
                && ban.path.text.contains('{');
        }
        rules.iter().filter(|rule| !rule.is_ban()).any(|rule| {
            let mut plain =
                RouteMatcher { target: ban.target.clone(), ..(*rule.matcher()).clone() };
            plain
                .conditions
                .retain(|it| matches!(it, Condition::Header(..) | Condition::Query(..)));
            let is_narrower = ban.covers(&plain) && !plain.covers(ban);
            (is_narrower || (rule.index < index && ban.has_closure())) && plain.concerns(&parsed)
        })
    };
    let forbids = |rule: &&RouteRule| {
        rule.is_ban()
            && runtime::catch_now(|| rule.matcher().concerns(&parsed)) != Ok(false)
            && !is_excepted(rule.index, &rule.matcher())
    };
    engine.rules().iter().find(forbids).cloned()
}

/// Has the report of an unused rule say why `guards` have refused a request for it.
pub(super) fn note_refusal(rule: &RouteRule, guards: &Guards, head: &Parts) {
    let refused = &mut rule.usage.counts().refused;
    *refused = refused.take().or_else(|| guards.complaint(head));
}

/// The open rules that match, whatever their guards say. None is counted as used.
pub(super) fn fitting(engine: &Engine<RouteMatcher>, request: &Request) -> Vec<RouteRule> {
    let parsed = Parsed::new(request);
    // A closure that panics is reported when the request is served.
    let fits = |rule: &RouteRule| {
        let is_open = rule.usage.counts().is_open();
        is_open && runtime::catch_now(|| rule.matcher().fits(&parsed)) != Ok(false)
    };
    rules_that(engine, &fits)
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
    let (parsed, mut aimed_at, mut fewest) = (Parsed::new(request), used_up, usize::MAX);
    if aimed_at.is_none() {
        for rule in rules_that(engine, &|rule| rule.matcher().captures(request).is_some()) {
            let unmet = rule.matcher().unmet(&parsed).len();
            if unmet < fewest {
                (fewest, aimed_at) = (unmet, Some(rule));
            }
        }
    }
    let without_query = title.split('?').next().unwrap_or_default();
    let alike = || engine.nearest(without_query, &|matcher| Some(matcher.title()));
    let Some(rule) = aimed_at.clone().or_else(alike) else {
        return failure.note("help", "the service has no rules; declare one with `on`");
    };
    let matcher = rule.matcher();
    let mut lines = vec![rule.locate()];
    if aimed_at.is_some() {
        for condition in matcher.unmet(&parsed) {
            lines.push(condition.contrast(&parsed));
        }
        let is_doubled = |it: &&Condition| {
            !it.is_closure()
                && it.is_met_by(&parsed, &[])
                && it.is_contradicted(&parsed, &matcher.conditions)
        };
        if let Some(doubled) = matcher.conditions.iter().find(is_doubled).filter(|_| !rule.is_ban())
        {
            lines.push(doubled.contrast(&parsed));
            lines.push("a name comes with different values; if that is meant, ask for each, or use `matching`".into());
        }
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
