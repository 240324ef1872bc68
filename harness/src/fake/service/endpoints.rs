//! The paths at which a service speaks MCP, and the calls that their clients have cancelled.

use std::collections::VecDeque;

use serde_json::Value;

use super::request::Request;
use crate::base::Watched;
use crate::sys;

pub(super) const SESSION: &str = "mcp-session-id";
const MAX_CANCELLATIONS: usize = 1000;

#[derive(Default)]
pub(super) struct Endpoints(pub(super) Watched<Vec<Endpoint>>);

#[derive(Default)]
pub(super) struct Endpoint {
    path: String,
    pub(super) token: Option<String>,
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

    /// Keeps the `notice` that cancels the call `id`.
    pub(super) fn cancel(&self, endpoint: usize, notice: &Request, id: Value) {
        let session = notice.header(SESSION).map(str::to_owned);
        self.0.update(|all| {
            let kept = &mut all[endpoint].cancellations;
            kept.drain(..kept.len().saturating_sub(MAX_CANCELLATIONS - 1));
            kept.push_back(Cancellation { session, id, at: sys::now() });
        });
    }

    /// Ends when the client of a tool call cancels it.
    pub(super) async fn cancelled(&self, request: &Request) {
        let began = sys::now();
        let id =
            request.call.as_ref().filter(|call| call.is_tool).and_then(|call| call.id.as_ref());
        let (Some(id), Some(endpoint)) = (id, self.find(request.path())) else {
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
