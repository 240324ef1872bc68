//! A fake HTTP service that misbehaves on request.
//!
//! A request comes through `listener` and `socket` to `exchange`, which has `state` pick its rule
//! and enter it in the `journal`, does the work, and has `outgoing` send the answer or spoil it.

mod exchange;
mod feed;
mod journal;
mod listener;
#[cfg(feature = "mcp")]
mod mcp;
mod outgoing;
mod request;
mod response;
mod route;
mod rpc;
mod rules;
mod secrets;
mod socket;
mod state;

use std::fmt;
use std::future::Future;
use std::panic::Location;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::runtime::lock;
use crate::evidence::report::Report;
use crate::scenario::port::Port;
use crate::scenario::{Scenario, Slot};
use response::Answer;
use rules::Target;
use state::Server;

pub use feed::Feed;
#[cfg(feature = "mcp")]
pub use mcp::{Mcp, ToolResult};
pub use request::Request;
pub use response::{Body, Response};
pub use route::Route;
pub use rpc::RpcResult;

/// A fake HTTP/1.1 service on a loopback port. It serves until the test ends, even if this handle
/// is dropped, and clones are the same service.
///
/// A request that no rule expects, a rule that is never used, a fault that never fires and a
/// handler that fails each fail the test.
#[derive(Clone)]
pub struct Service {
    server: Arc<Server>,
    slot: Slot,
}

impl Scenario {
    /// Starts a fake HTTP service with no routes yet.
    #[track_caller]
    pub fn service(&self) -> impl Future<Output = Result<Service, Error>> + Send + use<> {
        let (scenario, port, caller) = (self.clone(), self.port(), Location::caller());
        async move {
            scenario.ensure_unfinished(caller)?;
            let port = port?;
            let server = listener::start(&scenario, port, caller).map_err(|error| {
                Error::fault(format!("cannot serve on {}: {error}", port.addr())).at(caller)
            })?;
            Ok(Service { slot: scenario.adopt(server.clone(), caller), server })
        }
    }
}

impl Service {
    /// `http://127.0.0.1:<port>`, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://{}", self.server.port.addr())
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

    /// Expects JSON-RPC 2.0 calls of `method`, posted to `path` singly or in batches. Unless told
    /// otherwise, the result is `null`.
    #[track_caller]
    pub fn on_rpc(&self, path: &str, method: &str) -> Route<RpcResult> {
        let default = RpcResult::ok(serde_json::Value::Null);
        Route::declare(&self.server, Target::Rpc(method.into()), path, Answer::Rpc, default)
    }

    /// Refuses request bodies of more than `bytes`, in place of 16 MiB.
    pub fn body_limit(&self, bytes: usize) -> Self {
        lock(&self.server.state).body_limit = bytes;
        self.clone()
    }

    /// Sorts the requests in the stable evidence, for clients that race each other.
    pub fn unordered(&self) -> Self {
        lock(&self.server.state).journal.unordered = true;
        self.clone()
    }

    /// Every request so far, across routes and tools, in order of arrival.
    ///
    /// It is an error if the journal is full and has missed some; [`Route::runs`] still counts.
    #[track_caller]
    pub fn requests(&self) -> Result<Vec<Request>, Error> {
        self.server.requests(None, Location::caller())
    }

    /// Waits for a request that is `wanted`, and returns the first. One that has come already counts.
    ///
    /// A request is looked at again as it progresses, so this can wait for its answer too.
    #[track_caller]
    pub fn wait_for_request<F: FnMut(&Request) -> bool + Send>(
        &self,
        label: &str,
        mut wanted: F,
    ) -> impl Future<Output = Result<Request, Error>> + Send + use<F> {
        let (server, what) = (self.server.clone(), format!("the request `{label}`"));
        let caller = Location::caller();
        async move {
            // Each request is looked at until it has had its answer, and then no more.
            let (mut seen, mut open) = (0, Vec::new());
            let look = || {
                let (new, whole) = {
                    let journal = &lock(&server.state).journal;
                    (journal.since(seen), journal.ensure_whole(None))
                };
                seen += new.len();
                open.extend(new);
                let found = std::mem::take(&mut open).into_iter().find(|request: &Request| {
                    open.extend((!request.is_over()).then(|| request.clone()));
                    wanted(request)
                });
                found.map(Ok).or_else(|| whole.err().map(|gap| Err(gap.at(caller))))
            };
            server.wait(&what, caller, look).await?
        }
    }

    /// Hands the report to the test to judge, once the handlers that are running have ended.
    ///
    /// The service goes on serving, and whatever goes wrong from then on fails the test.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        self.slot.clone().finish()
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("url", &self.url()).finish_non_exhaustive()
    }
}
