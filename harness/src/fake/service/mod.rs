//! A fake HTTP service that misbehaves on request.
//!
//! A request comes through `listener` and `connection` to `exchange`, which finds its rule, enters
//! it in the `journal` and does the work. `outgoing` then sends the answer, or damages it.

mod connection;
#[cfg(feature = "mcp")]
mod endpoints;
mod exchange;
mod feed;
mod journal;
mod listener;
mod matcher;
#[cfg(feature = "mcp")]
mod mcp;
mod outgoing;
mod request;
mod response;
mod route;
mod rpc;
mod secrets;
mod server;
mod socket;
#[cfg(feature = "mcp")]
mod tool;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::base::{At, Error, Result, caller, debug};
use crate::evidence::Report;
use crate::scenario::port::Port;
use crate::scenario::{Scenario, Slot};
use journal::RequestEntry;
use listener::Listener;
use matcher::{PathPattern, Target};
use response::Answer;
use server::Server;

pub use feed::Feed;
#[cfg(feature = "mcp")]
pub use mcp::Mcp;
pub use request::Request;
pub use response::{Body, Response, RpcResult};
pub use route::Route;
#[cfg(feature = "mcp")]
pub use tool::ToolResult;

/// A fake HTTP service. Clones are the same service, and it lives on if they are dropped.
#[cfg_attr(doc, doc = harness_macros::manual_page!("service"))]
#[derive(Clone)]
pub struct Service {
    server: Arc<Server>,
    slot: Slot,
}

impl Scenario {
    /// Starts a fake HTTP service with no routes yet.
    ///
    /// [`Service`] has the reason codes and the limits.
    ///
    /// ```rust,programs
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let service = s.service().await?;
    /// service.on("GET", "/health").reply(200, "ok");
    /// let output = s.command("curl").arg(service.url() + "/health").run().await?;
    /// assert_eq!(output.stdout(), "ok");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn service(&self) -> impl Future<Output = Result<Service, Error>> + Send + use<> {
        let (scenario, port, caller) = (self.clone(), self.port(), caller());
        async move {
            scenario.ensure_unfinished(caller)?;
            let port = port?;
            let server = Arc::new(Server::new(&scenario, port, caller));
            let listener = Listener::start(&server).map_err(|error| {
                Error::internal(format!("cannot serve on {}: {error}", port.addr())).at(caller)
            })?;
            Ok(Service { slot: scenario.adopt(Arc::new(listener), caller), server })
        }
    }
}

impl Service {
    /// `http://127.0.0.1:<port>`, with no slash at the end.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The port, which is leased like any other of the test's.
    pub fn port(&self) -> Port {
        self.server.port
    }

    /// Expects requests with this method and path. Unless told otherwise, it answers an empty 200.
    ///
    /// The method `*` stands for any. In the path, `{name}` stands for one segment and a final
    /// `{*name}` for all the rest; [`Request::capture`] has what they matched.
    #[track_caller]
    pub fn on(&self, method: &str, path: &str) -> Route {
        let target = Target::Http(method.to_ascii_uppercase());
        Route::declare(&self.server, target, path, Answer::Http, Response::new(200, ""))
    }

    /// Expects requests with any method and path. JSON-RPC and tool calls need rules of their own.
    #[track_caller]
    pub fn on_any(&self) -> Route {
        self.on("*", "/{*path}")
    }

    /// Expects the requests that `matches` accepts, of those that [`on_any`](Self::on_any) would
    /// take. `label` names the rule in reports.
    #[track_caller]
    pub fn on_match(
        &self,
        label: &str,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> Route {
        // It takes nothing until it has its closure.
        let route = self.on("", "/{*path}");
        route.edit(|matcher| {
            matcher.target = Target::Http("*".into());
            matcher.predicate = Some((label.into(), Arc::new(matches)));
        })
    }

    /// The MCP server at `path`, such as `/mcp`, which takes every request for that path.
    #[cfg(feature = "mcp")]
    #[track_caller]
    pub fn mcp(&self, path: &str) -> Mcp {
        Mcp::new(&self.server, path)
    }

    /// Expects JSON-RPC 2.0 calls of `method`, posted to `path` singly or in batches. Unless told
    /// otherwise, the result is `null`.
    #[track_caller]
    pub fn on_rpc(&self, path: &str, method: &str) -> Route<RpcResult> {
        let default = RpcResult::ok(serde_json::Value::Null);
        Route::declare(&self.server, Target::Rpc(method.into()), path, Answer::Rpc, default)
    }

    /// Refuses request bodies of more than `bytes`, in place of 16 MiB.
    pub fn body_limit(&self, bytes: usize) -> Self {
        self.server.body_limit.store(bytes, SeqCst);
        self.clone()
    }

    /// Sorts the requests in the stable evidence, for clients that race each other.
    pub fn unordered(&self) -> Self {
        self.server.engine.unordered.store(true, SeqCst);
        self.clone()
    }

    /// Every request so far, across routes and tools, in order of arrival.
    ///
    /// It is an error if the journal is full and has missed some; [`Route::runs`] still counts.
    #[track_caller]
    pub fn requests(&self) -> Result<Vec<Request>, Error> {
        let caller = caller();
        self.server.journal.requests(None).at(caller)
    }

    /// The same as [`requests`](Self::requests), under the name that stubs and workers use. If the
    /// journal is full, asking fails the test.
    #[track_caller]
    pub fn calls(&self) -> Vec<Request> {
        self.requests().map_err(|full| self.server.scenario().fail(full)).unwrap_or_default()
    }

    /// Waits until at least `count` requests have come, and returns the requests so far.
    #[track_caller]
    pub fn wait_for_calls(
        &self,
        count: usize,
    ) -> impl Future<Output = Result<Vec<Request>, Error>> + Send + use<> {
        let (server, caller) = (self.server.clone(), caller());
        async move {
            server.engine.wait_for_calls(server.scenario(), count, caller).await?;
            server.journal.requests(None).at(caller)
        }
    }

    /// Waits for a request with this method and path, written as for [`on`](Self::on), and returns it.
    ///
    /// One that has come already counts. Waiting for the same again waits for the next.
    #[track_caller]
    pub fn wait_for_call(
        &self,
        method: &str,
        path: &str,
    ) -> impl Future<Output = Result<Request, Error>> + Send + use<> {
        let (server, caller) = (self.server.clone(), caller());
        let (method, path) = (method.to_ascii_uppercase(), PathPattern::new(path));
        async move {
            path.mistake().map_or(Ok(()), |mistake| Err(Error::unproven(mistake).at(caller)))?;
            let what = format!("the request `{method} {}`", path.text);
            let fits = |RequestEntry { request, .. }: &RequestEntry| {
                ["*", request.method()].contains(&&*method)
                    && path.captures(request.path()).is_some()
            };
            let journal = &server.journal.requests;
            Ok(journal.wait_for(server.scenario(), (&what, &what), fits, caller).await?.request)
        }
    }

    /// Waits for a request that is `wanted`, and returns the first. One that has come already counts.
    ///
    /// A request is checked again as it progresses, so this can wait for its answer too.
    #[track_caller]
    pub fn wait_for_request<F: FnMut(&Request) -> bool + Send>(
        &self,
        label: &str,
        mut wanted: F,
    ) -> impl Future<Output = Result<Request, Error>> + Send + use<F> {
        let (server, what) = (self.server.clone(), format!("the request `{label}`"));
        let caller = caller();
        async move {
            // Each request is checked until it has had its answer, and then no more.
            let (journal, mut seen, mut open) = (&server.journal.requests, 0, Vec::new());
            let search = async {
                loop {
                    let (changed, whole) = (journal.calls.changed(), journal.ensure_whole());
                    for (position, entry) in journal.calls.lock().kept.since(seen) {
                        seen = position + 1;
                        open.push(entry.request.clone());
                    }
                    let found = std::mem::take(&mut open).into_iter().find(|request: &Request| {
                        open.extend((!request.is_over()).then(|| request.clone()));
                        wanted(request)
                    });
                    match (found, whole) {
                        (Some(request), _) => return Ok(request),
                        (None, Err(full)) => return Err(full.at(caller)),
                        (None, Ok(())) => changed.await,
                    }
                }
            };
            let waited = server.scenario().bounded(&what, caller, search).await;
            waited.map_err(|timeout| timeout.note("last seen", journal.recent().join("\n")))?
        }
    }

    /// Hands the report to the test to judge, once the handlers that are running have ended.
    ///
    /// The service goes on serving, and whatever goes wrong from then on fails the test.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        self.slot.clone().finish()
    }
}

debug!(Service, |it| [("url", it.url())]);
