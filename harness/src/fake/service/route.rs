//! The test's handle on one rule.

use std::fmt;
use std::future::Future;
use std::panic::Location;
use std::sync::Arc;

use serde_json::Value;

use super::response::Answer;
use super::rules::{Condition, Pattern, Rule, Step, Target, Work};
use super::{Body, Request, Response, Server, secrets};
use crate::base::error::{Error, Result};
use crate::base::runtime::lock;
use crate::base::text;
use crate::fake::fault::FaultPlan;
use crate::fake::rule::Usage;

/// A rule of a [`Service`](super::Service), which answers with an `A`: a plain route, a JSON-RPC
/// method or a tool.
///
/// It is in force from the moment it is declared, so it works as a plain statement. Keep it to ask
/// what it served, or to arm a fault later. Among the rules that match a request, the first
/// declared that is still open serves it.
pub struct Route<A = Response> {
    server: Arc<Server>,
    index: usize,
    wrap: fn(A) -> Answer,
}

impl Route {
    /// Answers with this status and body: text, bytes, a JSON value or a [`Feed`](super::Feed).
    #[track_caller]
    pub fn reply(&self, status: u16, body: impl Into<Body>) -> Self {
        self.answer(Response::new(status, body))
    }
}

impl<A: 'static> Route<A> {
    /// Matches only requests that have this query parameter, once decoded.
    pub fn with_query(&self, name: &str, value: &str) -> Self {
        self.edit(|rule| rule.conditions.push(Condition::Query(name.into(), value.into())))
    }

    /// Matches only requests that have this header.
    ///
    /// The value of a credential, such as `X-Api-Key`, is hidden in reports and the full evidence.
    /// To hide it in the stable evidence too, pass it to [`Scenario::secret`](crate::Scenario::secret).
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        secrets::hide_wanted(&self.server.scenario, name, value);
        let condition = Condition::Header(name.to_ascii_lowercase(), value.into());
        self.edit(|rule| rule.conditions.push(condition))
    }

    /// Matches only requests whose JSON body, parameters or arguments include `part`: objects may
    /// have more fields, at any depth, and all else must be equal.
    pub fn with_json(&self, part: Value) -> Self {
        self.edit(|rule| rule.conditions.push(Condition::Json(part)))
    }

    /// Refuses with a 401 unless the request has `Authorization: Bearer <token>`.
    ///
    /// A refusal is in the journal, but is no use of the rule and no failure. In evidence and
    /// reports, the token reads `[token]`.
    #[track_caller]
    pub fn bearer(&self, token: &str) -> Self {
        self.server.misuse(secrets::unusable(token));
        secrets::conceal(&self.server.scenario, token);
        self.edit(|rule| rule.token = Some(token.into()))
    }

    /// Answers with this.
    #[track_caller]
    pub fn answer(&self, answer: A) -> Self {
        let answer = (self.wrap)(answer);
        self.server.misuse(answer.mistake().map(str::to_owned));
        self.set_work(Work::Fixed(answer))
    }

    /// Answers with what `handler` returns. Its panic or `Err` fails the test.
    ///
    /// Handlers run side by side, off the test's runtime, and should not block. One that has begun
    /// runs to its end whatever the client does.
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

    /// Begins the next answer of a sequence. Each is given once, and the last for ever.
    pub fn then(&self) -> Self {
        self.edit(|rule| rule.steps.push(Step { work: None, calls: 1 }))
    }

    /// Gives the latest answer of a sequence to `calls` calls, before the next one's turn.
    pub fn repeat(&self, calls: usize) -> Self {
        self.edit(|rule| rule.steps.last_mut().into_iter().for_each(|step| step.calls = calls))
    }

    /// Serves exactly `calls` calls, faulted ones included. More go to a later rule or are unexpected.
    pub fn times(&self, calls: usize) -> Self {
        self.edit(|rule| rule.usage.times = Some(calls))
    }

    /// Lets the rule go unused.
    pub fn optional(&self) -> Self {
        self.edit(|rule| rule.usage.optional = true)
    }

    /// Arms a fault for the next call, behind any that are armed already.
    #[track_caller]
    pub fn fault(&self, plan: impl Into<FaultPlan>) -> Self {
        let (plan, caller) = (plan.into(), Location::caller());
        self.server.ensure_unjudged("fault");
        self.edit(|rule| rule.usage.arm(plan, caller))
    }

    /// Gives it the events `name.request` and `name.done`, for
    /// [`assert_order`](crate::Scenario::assert_order).
    pub fn name(&self, name: &str) -> Self {
        self.edit(|rule| rule.name = Some(name.into()))
    }

    /// Keeps its requests, and the commands that its handler runs, out of the stable evidence: for
    /// heartbeats, and for polls that differ each time.
    pub fn unlisted(&self) -> Self {
        self.edit(|rule| rule.unlisted = true)
    }

    /// The requests that it has taken or refused, in order of arrival.
    ///
    /// It is an error if the journal is full and has missed some of them.
    #[track_caller]
    pub fn requests(&self) -> Result<Vec<Request>, Error> {
        self.server.requests(Some(self.index), Location::caller())
    }

    /// How often its work has been done, whether or not the answer reached the client.
    pub fn runs(&self) -> usize {
        lock(&self.server.state).rules[self.index].runs
    }

    /// Waits until its work has been done at least `runs` times.
    #[track_caller]
    pub fn wait_for_runs(
        &self,
        runs: usize,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<A> {
        let (route, caller) = (self.clone(), Location::caller());
        async move {
            let what = format!("{} of `{}`", text::count(runs, "run"), route.title());
            let look = || (route.runs() >= runs).then_some(());
            let waited = route.server.wait(&what, caller, look).await;
            waited.map_err(|timeout| timeout.note("runs", route.runs().to_string()))
        }
    }

    #[track_caller]
    pub(super) fn declare(
        server: &Arc<Server>,
        target: Target,
        path: &str,
        wrap: fn(A) -> Answer,
        default: A,
    ) -> Self {
        let (mut path, mut usage) = (Pattern::new(path), Usage::new(Location::caller()));
        if let Some(mistake) = path.mistake() {
            server.misuse(Some(mistake));
            // The test has failed. Do as it most likely meant, so that no echo buries the cause.
            usage.optional = true;
            if !path.text.starts_with('/') {
                path = Pattern::new(&format!("/{}", path.text));
            }
        }
        server.ensure_unjudged("rule");
        let mut state = lock(&server.state);
        state.rules.push(Rule {
            target,
            path,
            conditions: Vec::new(),
            token: None,
            name: None,
            unlisted: false,
            usage,
            steps: vec![Step { work: None, calls: 1 }],
            default: wrap(default),
            begun: 0,
            runs: 0,
        });
        Self { server: server.clone(), index: state.rules.len() - 1, wrap }
    }

    pub(super) fn edit(&self, change: impl FnOnce(&mut Rule)) -> Self {
        change(&mut lock(&self.server.state).rules[self.index]);
        self.clone()
    }

    #[track_caller]
    fn set_work(&self, work: Work) -> Self {
        let mut replaced = None;
        self.edit(|rule| replaced = rule.steps.last_mut().and_then(|step| step.work.replace(work)));
        self.server.misuse(replaced.map(|_| {
            format!("`{}` has an answer already; for a sequence, put `then` between", self.title())
        }));
        self.clone()
    }
}

impl<A> Route<A> {
    fn title(&self) -> String {
        lock(&self.server.state).rules[self.index].title()
    }
}

impl<A> Clone for Route<A> {
    fn clone(&self) -> Self {
        Self { server: self.server.clone(), index: self.index, wrap: self.wrap }
    }
}

impl<A> fmt::Debug for Route<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Route({})", self.title())
    }
}
