//! The paths at which a service speaks MCP, and what each remembers of its clients.

use std::any::Any;
use std::collections::{HashMap, VecDeque};

use harness_base::Watched;
use harness_sys as sys;
use serde_json::{Map, Value};

use super::client::Asker;
use super::guard::Guards;
use super::request::{CallKind, Request};

pub(super) const SESSION: &str = "mcp-session-id";
const MAX_CANCELLATIONS: usize = 1000;

#[derive(Default)]
pub(super) struct Endpoints(pub(super) Watched<Vec<Endpoint>>);

#[derive(Default)]
pub(super) struct Endpoint {
    path: String,
    pub(super) guards: Guards,
    /// A message has passed them.
    pub(super) has_admitted: bool,
    /// Those that the test has added.
    pub(super) capabilities: Map<String, Value>,
    /// The level of logging that each session has set.
    pub(super) levels: HashMap<Option<String>, usize>,
    /// How many requests it has made of clients, and those that await an answer.
    pub(super) asked: u64,
    pub(super) askers: HashMap<u64, Asker>,
    /// The calls that are to go on when their clients make them again with an answer.
    pub(super) parked: HashMap<u64, Box<dyn Any + Send>>,
    /// The test is ending, so no answer will come.
    pub(super) is_closing: bool,
    pub(super) sessions: u64,
    cancellations: VecDeque<Cancellation>,
}

/// A client's notice that it no longer wants a call.
struct Cancellation {
    session: Option<String>,
    id: Value,
    at: u64,
}

impl Endpoints {
    pub(super) fn find(&self, path: &str) -> Option<usize> {
        self.0.lock().iter().position(|endpoint| endpoint.path == path)
    }

    pub(super) fn find_or_add(&self, path: &str) -> usize {
        let all = &mut self.0.lock();
        all.iter().position(|known| known.path == path).unwrap_or_else(|| {
            all.push(Endpoint { path: path.into(), ..Endpoint::default() });
            all.len() - 1
        })
    }

    pub(super) fn stop_asking(&self) {
        let take = |endpoint: &mut Endpoint| {
            endpoint.is_closing = true;
            (std::mem::take(&mut endpoint.askers), std::mem::take(&mut endpoint.parked))
        };
        let taken = Vec::from_iter(self.0.lock().iter_mut().map(take));
        drop(taken);
    }

    /// Keeps the `notice` that cancels the call `id`.
    pub(super) fn cancel(&self, endpoint: usize, notice: &Request, id: Value) {
        let session = notice.header(SESSION).map(str::to_owned);
        self.0.update(|all| {
            let kept = &mut all[endpoint].cancellations;
            kept.drain(..kept.len().saturating_sub(MAX_CANCELLATIONS - 1));
            kept.push_back(Cancellation { session, id, at: sys::now() });
        });
    }

    /// Ends when the client of an MCP call cancels it.
    pub(super) async fn cancelled(&self, request: &Request) {
        let began = sys::now();
        let call = request.call.as_ref().filter(|call| call.kind != CallKind::Rpc);
        let id = call.and_then(|call| serde_json::from_str::<Value>(call.id.as_ref()?).ok());
        let (Some(id), Some(endpoint)) = (id.as_ref(), self.find(request.path())) else {
            return std::future::pending().await;
        };
        // A notice may overtake its call. Outside a session, an earlier one may be another client's.
        let means_this = |notice: &Cancellation| {
            (notice.session.as_deref(), &notice.id) == (request.header(SESSION), id)
                && (notice.session.is_some() || notice.at >= began)
        };
        let take = |all: &mut Vec<Endpoint>| {
            let kept = &mut all[endpoint].cancellations;
            kept.remove(kept.iter().position(means_this)?).map(drop)
        };
        self.0.until(take).await;
    }
}
