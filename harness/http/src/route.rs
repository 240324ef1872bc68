//! The test's handle on one rule.

use std::sync::Arc;

use harness_base::{At, Error, Result, caller, debug, lock};
use harness_fakes::engine::rule_methods;
use serde_json::Value;

use super::condition::Condition;
use super::guard::{Guard, Guards, guard_methods};
use super::matcher::{RouteMatcher, RouteRule, Target, Work};
use super::path::PathPattern;
use super::request::Request;
use super::response::{Answer, Body, Response, RpcResult};
use super::secrets;
use super::server::Server;

/// A rule of a [`Service`](super::Service), which answers with an `A`: a plain route, a JSON-RPC method or a
/// tool.
///
/// It is in force from the moment it is declared, so it works as a plain statement. Keep it to ask what it
/// served, or to arm a fault later. Among the rules that match a request, the first declared that is still open
/// serves it.
///
/// [Fake HTTP services](manual/http/index.html) is the guide.
///
/// Adding a condition or a guard to a rule that has answered a request fails the test, since that request went
/// unchecked. A guard can be replaced at any time.
///
/// # Repeated names
///
/// A name may come with different values, as in `n=5&n=500`, and a real server might take either. So such a
/// request fits only a rule that asks for each of the values. That holds for a query, a form and the lines of a
/// header. A repeated JSON key fits no rule, and a guard refuses credentials that differ.
///
/// One value is enough for a name that ends in `[]`, for a standard list such as `Accept`, and for a rule with
/// `times(0)`. To allow other values, use [`matching`](Self::matching).
///
/// # Forbidding requests
///
/// `times(0)` forbids a rule's requests with or without credentials. On a plain rule it also forbids the
/// JSON-RPC and MCP requests that fit, unless their own rule has a narrower path, or more headers or query
/// parameters. So `on_any().times(0)` leaves those alone.
pub struct Route<A = Response> {
    pub(super) server: Arc<Server>,
    rule: RouteRule,
    wrap: fn(A) -> Answer,
}

impl Route {
    /// Answers with this status and body: text, bytes, a JSON value or a [`Feed`](super::Feed).
    #[track_caller]
    pub fn reply(&self, status: u16, body: impl Into<Body>) -> Self {
        self.answer(Response::new(status, body))
    }
}

impl Route<RpcResult> {
    /// Answers with this result.
    #[track_caller]
    pub fn result(&self, result: impl Into<Value>) -> Self {
        self.answer(RpcResult::ok(result))
    }

    /// Answers with this error.
    #[track_caller]
    pub fn error(&self, code: i64, message: &str) -> Self {
        self.answer(RpcResult::error(code, message))
    }

    /// Answers with this error, and a `data` field in it.
    #[track_caller]
    pub fn error_with_data(&self, code: i64, message: &str, data: Value) -> Self {
        self.answer(RpcResult::error_with_data(code, message, data))
    }
}

impl<A: 'static> Route<A> {
    /// Matches only requests that have this query parameter, once decoded, and [no other
    /// value](Self#repeated-names) for it. For several values, call it for each.
    #[track_caller]
    pub fn with_query(&self, name: &str, value: &str) -> Self {
        self.require(Condition::Query(name.into(), value.into()))
    }

    /// Matches only requests in which this query parameter has exactly these values, in this order.
    #[track_caller]
    pub fn with_query_all(
        &self,
        name: &str,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.require(Condition::QueryAll(name.into(), values.into_iter().map(Into::into).collect()))
    }

    /// Matches only requests that have this header, or this member in a header that is a list.
    ///
    /// Lines that differ must [each be asked for](Self#repeated-names). The value of a credential, such as
    /// `X-Api-Key`, is a [secret](manual/evidence/index.html#secrets).
    #[track_caller]
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        secrets::hide_wanted(self.server.scenario(), name, value);
        self.require(Condition::Header(name.to_ascii_lowercase(), value.into()))
    }

    /// Matches only requests whose JSON body, parameters or arguments include `part`: objects may
    /// have more fields, at any depth, and all else must be equal.
    #[track_caller]
    pub fn with_json(&self, part: Value) -> Self {
        self.require(Condition::Json(part))
    }

    /// Matches only requests whose body is a [form](Request::form_all) with this field.
    ///
    /// A repeated field is treated as in [`with_query`](Self::with_query).
    #[track_caller]
    pub fn with_form(&self, name: &str, value: &str) -> Self {
        self.require(Condition::Form(name.into(), value.into()))
    }

    /// Matches only uploads that have a [part](Request::parts) with this name and these contents.
    #[cfg(feature = "multipart")]
    #[track_caller]
    pub fn with_part(&self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.require(Condition::Part(name.into(), contents.as_ref().into()))
    }

    /// Matches only requests that `accepts` is true of. `label` says in reports what that asks for.
    ///
    /// It may be called more than once for a request.
    ///
    /// ```rust,programs
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let service = s.service().await?;
    /// let refund = service.on("POST", "/pay").matching("a refund", |it| it.text().contains("refund"));
    /// refund.fault(harness::Fault::DropReply);
    /// service.on("POST", "/pay");
    ///
    /// let post = |body| s.command("curl").args(["-d", body]).arg(service.url() + "/pay").output();
    /// assert!(post("charge=5").await?.status().success());
    /// assert!(!post("refund=5").await?.status().success());
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn matching(
        &self,
        label: &str,
        accepts: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.require(Condition::Closure(label.into(), Arc::new(accepts)))
    }

    guard_methods!();

    /// Answers with this.
    #[track_caller]
    pub fn answer(&self, answer: A) -> Self {
        self.set_work(Work::Fixed((self.wrap)(answer)))
    }

    /// Answers with what `handler` returns. Its panic or `Err` fails the test.
    ///
    /// Handlers run side by side, off the test's runtime, and should not block. One that has begun
    /// runs to its end whatever the client does.
    ///
    /// The client of a handler that fails gets a 500, and the test fails even if that reply is dropped.
    ///
    /// A handler can start programs with `s.command(..)`. What they leave running is a leak, unless the service
    /// is [shut down](crate::Service::shut_down).
    #[track_caller]
    pub fn handle<F>(&self, handler: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<A>> + Send + 'static,
    {
        let wrap = self.wrap;
        self.set_work(Work::Handler(Arc::new(move |request| {
            let work = handler(request);
            Box::pin(async move { work.await.map(wrap) })
        })))
    }

    rule_methods!(A);

    /// Says that its requests are safe to repeat, as a `GET` is. Equal ones then share a line of the
    /// stable evidence, however often a client polls.
    pub fn polled(&self) -> Self {
        self.edit(&mut |matcher| matcher.is_polled = true)
    }

    /// The requests that it has taken or refused, in order of arrival.
    ///
    /// It is an error if the journal is full and has missed some of them.
    #[track_caller]
    pub fn requests(&self) -> Result<Vec<Request>, Error> {
        let caller = caller();
        self.server.journal.requests(Some(self.rule.index)).at(caller)
    }

    #[track_caller]
    pub(super) fn declare(
        server: &Arc<Server>,
        target: Target,
        path: &str,
        wrap: fn(A) -> Answer,
        default: A,
    ) -> Self {
        let rule = add_rule(server, target, path, wrap(default));
        Self { server: server.clone(), rule, wrap }
    }

    #[track_caller]
    fn require(&self, condition: Condition) -> Self {
        require(&self.server, &self.rule, condition);
        self.clone()
    }

    #[track_caller]
    fn guard(&self, change: &dyn Fn(&mut Guards)) -> Self {
        narrow(&self.server, &self.rule, &mut |matcher| change(&mut matcher.guards));
        self.clone()
    }

    pub(super) fn edit(&self, change: &mut dyn FnMut(&mut RouteMatcher)) -> Self {
        self.rule.edit_matcher(change);
        self.clone()
    }

    #[track_caller]
    fn set_work(&self, work: Work) -> Self {
        set_work(&self.server, &self.rule, work);
        self.clone()
    }
}

#[track_caller]
fn add_rule(server: &Server, target: Target, path: &str, default: Answer) -> RouteRule {
    let method = if let Target::Http(method) = &target { method } else { "POST" };
    let (path, mistake) = PathPattern::for_method(method, path);
    let (conditions, predicate, guards, is_polled) = Default::default();
    let matcher = RouteMatcher { target, path, conditions, predicate, guards, is_polled, default };
    let rule = server.engine.add(matcher, server.scenario(), caller());
    rule.usage.counts().optional = mistake.is_some();
    server.misuse(mistake);
    rule
}

#[track_caller]
fn set_work(server: &Server, rule: &RouteRule, work: Work) {
    if let Work::Fixed(answer) = &work {
        server.misuse(answer.mistake().map(str::to_owned));
    }
    rule.set_once("an answer", caller());
    rule.edit_answer(|answer| *answer = Some(work));
}

#[track_caller]
fn require(server: &Server, rule: &RouteRule, condition: Condition) {
    narrow(server, rule, &mut |matcher| matcher.conditions.push(condition.clone()));
}

/// Fails the test if the rule comes to ask more than it has asked of a request that it has answered.
#[track_caller]
fn narrow(server: &Server, rule: &RouteRule, change: &mut dyn FnMut(&mut RouteMatcher)) {
    let demands = || rule.matcher().conditions.len() + rule.matcher().guards.all().len();
    let (_admission, before) = (lock(&server.admission), demands());
    let has_answered = {
        let counts = rule.usage.counts();
        // A `HEAD` is no use of a rule for `GET`, but has its answer.
        counts.served > 0 || counts.near_miss.is_some()
    };
    rule.edit_matcher(change);
    if has_answered && demands() > before {
        let mistake = "has served a request without this check; declare it before the client starts, \
            or give it `times` and add a second rule";
        rule.misuse(mistake, caller());
    }
}

impl<A> Clone for Route<A> {
    fn clone(&self) -> Self {
        Self { server: self.server.clone(), rule: self.rule.clone(), wrap: self.wrap }
    }
}

debug!(Route<A>, |it| "Route({})", it.rule.matcher().title());
