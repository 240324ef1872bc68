//! Tools for clients of the Model Context Protocol, over streamable HTTP.
//!
//! rmcp speaks the protocol, but would cancel a tool whose client leaves and cannot spoil a reply.
//! So it sees a tool call twice: to vet it before the work, and to word the answer afterwards.

mod sdk;
mod tool;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use hyper::body::Bytes;
use serde_json::{Value, json};

use crate::base::error::Error;
use crate::base::runtime::lock;
use crate::base::text;
use crate::fake::fault::Fault;
use crate::fake::service::exchange::{Exchange, Outcome};
use crate::fake::service::request::Call;
use crate::fake::service::response::{Answer, Content};
use crate::fake::service::rules::Target;
use crate::fake::service::{Body, Request, Response, Route, Server, Service, rpc, secrets};
use crate::sys;

pub(super) use tool::Listing;
pub use tool::ToolResult;

const SESSION: &str = "mcp-session-id";
const MAX_WITHDRAWALS: usize = 1000;

/// An MCP server at one path of a [`Service`]. Clones are the same server.
#[derive(Clone)]
pub struct Mcp {
    service: Service,
    path: String,
    index: usize,
}

#[derive(Default)]
pub(super) struct Endpoint {
    path: String,
    token: Option<String>,
    sessions: u64,
    withdrawals: VecDeque<Withdrawal>,
}

/// A client's notice that it no longer wants a call.
struct Withdrawal {
    session: Option<String>,
    id: Value,
    at: u64,
}

impl Service {
    /// The MCP server at `path`, such as `/mcp`, which takes every request for that path.
    #[track_caller]
    pub fn mcp(&self, path: &str) -> Mcp {
        let is_plain = path.starts_with('/') && !path.contains(['?', '{']);
        self.server.misuse((!is_plain).then(|| format!("{path:?} is not a plain path like /mcp")));
        let endpoints = &mut lock(&self.server.state).endpoints;
        let index = endpoints.iter().position(|known| known.path == path).unwrap_or_else(|| {
            endpoints.push(Endpoint { path: path.into(), ..Endpoint::default() });
            endpoints.len() - 1
        });
        Mcp { service: self.clone(), path: path.into(), index }
    }
}

impl Mcp {
    /// The address to give a client.
    pub fn url(&self) -> String {
        self.service.url() + &self.path
    }

    /// Offers a tool, and expects calls of it. Unless told otherwise, its result has no content.
    #[track_caller]
    pub fn on(&self, tool: &str) -> Route<ToolResult> {
        let (server, target) = (&self.service.server, Target::Tool(Listing::new(tool)));
        Route::declare(server, target, &self.path, Answer::Tool, ToolResult::default())
    }

    /// Refuses every request without this bearer token, the handshake included, with a 401.
    #[track_caller]
    pub fn bearer(&self, token: &str) -> Self {
        let server = &self.service.server;
        server.misuse(secrets::unusable(token));
        secrets::conceal(&server.scenario, token);
        lock(&server.state).endpoints[self.index].token = Some(token.into());
        self.clone()
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mcp").field("url", &self.url()).finish_non_exhaustive()
    }
}

pub(super) fn endpoint_at(server: &Server, path: &str) -> Option<usize> {
    lock(&server.state).endpoints.iter().position(|endpoint| endpoint.path == path)
}

pub(super) async fn serve(exchange: &Exchange, endpoint: usize, mut request: Request) -> Outcome {
    let server = &exchange.server;
    let call = serde_json::from_slice(&request.body).ok().and_then(|message| rpc::call(&message));
    let is_tool_call = call.as_ref().is_some_and(|call| call.name == "tools/call");
    let call = match call {
        Some(call) if is_tool_call => {
            request.call = Some(Arc::new(tool_call(call)));
            None
        }
        other => other,
    };
    let token = lock(&server.state).endpoints[endpoint].token.clone();
    if token.is_some_and(|token| secrets::bearer(&request.head) != Some(&token)) {
        // What a client says in its handshake differs from one to the next.
        let shown =
            if is_tool_call { request } else { Request::new(request.head, Bytes::new(), None) };
        return exchange.turn_away(shown, "unauthorized", Response::unauthorized());
    }
    let call = match call {
        Some(call) if !is_protocol(&call) => {
            request.call = Some(Arc::new(call));
            return rpc::serve_call(exchange, request, 202).await;
        }
        other => other,
    };
    let tools = tool::listings(&lock(&server.state).rules, request.path());
    let (response, is_valid_call) = sdk::ask(&request, &tools, ToolResult::default()).await;
    if let Some(call) = call {
        return Some((protocol(server, endpoint, &request, call, response), None));
    } else if request.method() != "POST" {
        return Some((response, None));
    } else if !is_valid_call {
        let message = format!("the service got `{}`, which is not valid MCP", request.title());
        let failure = Error::violated(message).note("sent", request.excerpt(500));
        server.find("malformed-request", failure.note("answer", outline(&response)));
        return exchange.turn_away(request, "malformed", response);
    }
    let id = request.call.as_ref().and_then(|call| call.id.clone()).unwrap_or_default();
    let (answer, fault) = exchange.serve(request.clone()).await?;
    let mut response = match answer {
        Answer::Http(response) => return Some((response, fault)),
        Answer::Rpc(error) => Response::new(200, error.message(&id)),
        Answer::Tool(result) => sdk::ask(&request, &tools, result).await.0,
    };
    if let (Some(Fault::Duplicate), Content::Whole(message)) = (&fault, &response.body.content) {
        let event = [b"event: message\ndata: ", &message[..], b"\n\n"].concat();
        response = Response::new(200, Body::whole(event.repeat(2), "text/event-stream"));
        return Some((response, None));
    }
    Some((response, fault))
}

/// Whether a message is one that any client may send, whatever the server offers: the handshake, a
/// notification, or a probe for what else there is.
fn is_protocol(call: &Call) -> bool {
    const ANYWHERE: [&str; 10] = [
        "initialize",
        "server/discover",
        "ping",
        "logging/setLevel",
        "subscriptions/listen",
        "tools/list",
        "prompts/list",
        "resources/list",
        "resources/templates/list",
        "tasks/list",
    ];
    ANYWHERE.contains(&call.name.as_str())
        || (call.id.is_none() && call.name.starts_with("notifications/"))
}

fn tool_call(call: Call) -> Call {
    let Value::Object(mut params) = call.params else { return Call { is_tool: true, ..call } };
    let name = params.get("name").and_then(Value::as_str).unwrap_or_default().into();
    Call {
        is_tool: true,
        name,
        id: call.id,
        params: params.remove("arguments").unwrap_or_default(),
    }
}

/// Takes note of a message that is no tool call, and passes on the SDK's response to it.
fn protocol(
    server: &Server,
    endpoint: usize,
    request: &Request,
    call: Call,
    response: Response,
) -> Response {
    if response.status >= 400 {
        let event = format!("mcp {}: {}", call.name, outline(&response));
        server.scenario.event("service", &event);
        return response;
    }
    let endpoint = &mut lock(&server.state).endpoints[endpoint];
    match call.name.as_str() {
        // A session holds no state. It only tells whose call a cancellation means.
        "initialize" => {
            endpoint.sessions += 1;
            return response.header(SESSION, &format!("session-{}", endpoint.sessions));
        }
        "notifications/cancelled" => {
            if endpoint.withdrawals.len() >= MAX_WITHDRAWALS {
                endpoint.withdrawals.pop_front();
            }
            let session = request.header(SESSION).map(str::to_owned);
            let id = json!(call.params["requestId"]);
            endpoint.withdrawals.push_back(Withdrawal { session, id, at: sys::now() });
            server.changed.notify_waiters();
        }
        _ => {}
    }
    response
}

/// Ends when the client of a tool call sends notice that it no longer wants it.
pub(super) async fn withdrawal(server: &Server, request: &Request) {
    let began = sys::now();
    let id = request.call.as_ref().filter(|call| call.is_tool).and_then(|call| call.id.as_ref());
    let (Some(id), Some(endpoint)) = (id, endpoint_at(server, request.path())) else {
        return std::future::pending().await;
    };
    // A notice may overtake its call. Outside a session, an earlier one may be another client's.
    let means_this = |notice: &Withdrawal| {
        (notice.session.as_deref(), &notice.id) == (request.header(SESSION), id)
            && (notice.session.is_some() || notice.at >= began)
    };
    let look = || {
        let withdrawals = &mut lock(&server.state).endpoints[endpoint].withdrawals;
        withdrawals.remove(withdrawals.iter().position(means_this)?).map(drop)
    };
    server.until(look).await;
}

/// `406 Not Acceptable: ...`.
fn outline(response: &Response) -> String {
    let body = match &response.body.content {
        Content::Whole(bytes) => String::from_utf8_lossy(bytes),
        Content::Fed(_) => "".into(),
    };
    format!("{} {}", response.status, text::excerpt(&body, 300))
}
