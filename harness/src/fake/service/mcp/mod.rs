//! Tools for clients of the Model Context Protocol, over streamable HTTP.
//!
//! rmcp speaks the protocol, but would cancel a tool whose client leaves and cannot damage a reply.
//! So it sees a tool call twice: to vet it before the work, and to word the answer afterwards.

mod sdk;

use std::sync::Arc;

use hyper::body::Bytes;
use rmcp::model::Tool;
use serde_json::{Map, Value};

use crate::base::{Error, debug, text};
use crate::fake::engine::Fault;
use crate::fake::service::endpoints::SESSION;
use crate::fake::service::exchange::{Delivery, Exchange};
use crate::fake::service::matcher::Target;
use crate::fake::service::request::{Request, RpcCall};
use crate::fake::service::response::{Answer, Body, Content, Response};
use crate::fake::service::route::Route;
use crate::fake::service::server::Server;
use crate::fake::service::tool::{Listing, ToolResult};
use crate::fake::service::{rpc, secrets};

/// An MCP server at one path of a [`Service`](crate::Service). Clones are the same server.
#[cfg_attr(doc, doc = harness_macros::manual_page!("mcp"))]
#[derive(Clone)]
pub struct Mcp {
    server: Arc<Server>,
    path: String,
    index: usize,
}

impl Mcp {
    #[track_caller]
    pub(super) fn new(server: &Arc<Server>, path: &str) -> Self {
        let is_plain = path.starts_with('/') && !path.contains(['?', '{']);
        server.misuse((!is_plain).then(|| format!("{path:?} is not a plain path like /mcp")));
        let index = server.endpoints.find_or_add(path);
        Self { server: server.clone(), path: path.into(), index }
    }

    /// The address to give a client.
    pub fn url(&self) -> String {
        self.server.url() + &self.path
    }

    /// Offers a tool, and expects calls of it. Unless told otherwise, its result has no content.
    #[track_caller]
    pub fn on(&self, tool: &str) -> Route<ToolResult> {
        let (server, target) = (&self.server, Target::Tool(Listing::new(tool)));
        Route::declare(server, target, &self.path, Answer::Tool, ToolResult::default())
    }

    /// Refuses every request without this bearer token, the handshake included, with a 401.
    #[track_caller]
    pub fn bearer(&self, token: &str) -> Self {
        let server = &self.server;
        server.misuse(secrets::unusable(token));
        secrets::conceal(server.scenario(), token);
        server.endpoints.0.lock()[self.index].token = Some(token.into());
        self.clone()
    }
}

impl Route<ToolResult> {
    /// Describes the tool in `tools/list`.
    pub fn description(&self, description: &str) -> Self {
        self.describe(|tool| tool.description = Some(description.into()))
    }

    /// Lists this JSON Schema for its arguments, in place of `{"type": "object"}`. Calls are not
    /// checked against it.
    ///
    /// # Panics
    ///
    /// If `schema` is not a JSON object.
    #[track_caller]
    pub fn input_schema(&self, schema: Value) -> Self {
        let Value::Object(schema) = schema else { panic!("a tool's schema is a JSON object") };
        self.describe(|tool| tool.schema = Some(schema))
    }

    fn describe(&self, change: impl FnOnce(&mut Listing)) -> Self {
        self.edit(|matcher| {
            if let Target::Tool(tool) = &mut matcher.target {
                change(tool);
            }
        })
    }
}

debug!(Mcp, |it| [("url", it.url())]);

pub(super) async fn serve(exchange: &Exchange, endpoint: usize, mut request: Request) -> Delivery {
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
    let token = server.endpoints.0.lock()[endpoint].token.clone();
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
    let tools = listings(server, request.path());
    let (response, is_valid_call) = sdk::ask(&request, &tools, ToolResult::default()).await;
    if let Some(call) = call {
        return Some((protocol(server, endpoint, &request, call, response), None));
    } else if request.method() != "POST" {
        return Some((response, None));
    } else if !is_valid_call {
        let message = format!("the service got `{}`, which is not valid MCP", request.title());
        let failure = Error::violated(message).note("sent", request.excerpt(500));
        server.engine.reporter.add("malformed-request", failure.note("answer", outline(&response)));
        return exchange.turn_away(request, "malformed", response);
    }
    let id = request.call.as_ref().and_then(|call| call.id.clone()).unwrap_or_default();
    let (answer, fault) = exchange.serve(request.clone()).await?;
    let mut response = match answer {
        Answer::Http(response) => return Some((response, fault)),
        Answer::Rpc(error) => Response::new(200, error.message(&id)),
        Answer::Tool(result) => sdk::ask(&request, &tools, result).await.0,
    };
    if let (Some(Fault::Duplicate), Content::Whole(message)) =
        (fault.as_ref().map(|it| &it.fault), &response.body.content)
    {
        let event = [b"event: message\ndata: ", &message[..], b"\n\n"].concat();
        response = Response::new(200, Body::whole(event.repeat(2), "text/event-stream"));
        return Some((response, None));
    }
    Some((response, fault))
}

/// Whether a message is one that any client may send, whatever the server offers: the handshake, a
/// notification, or a probe for what else there is.
fn is_protocol(call: &RpcCall) -> bool {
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

fn tool_call(call: RpcCall) -> RpcCall {
    let Value::Object(mut params) = call.params else { return RpcCall { is_tool: true, ..call } };
    let name = params.get("name").and_then(Value::as_str).unwrap_or_default().into();
    RpcCall {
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
    call: RpcCall,
    response: Response,
) -> Response {
    if response.status >= 400 {
        let event = format!("mcp {}: {}", call.name, outline(&response));
        server.scenario().event("service", &event);
        return response;
    }
    match call.name.as_str() {
        // A session holds no state. It only tells whose call a cancellation means.
        "initialize" => {
            let sessions = &mut server.endpoints.0.lock()[endpoint].sessions;
            *sessions += 1;
            return response.header(SESSION, &format!("session-{sessions}"));
        }
        "notifications/cancelled" => {
            server.endpoints.cancel(endpoint, request, call.params["requestId"].clone())
        }
        _ => {}
    }
    response
}

/// `406 Not Acceptable: ...`.
fn outline(response: &Response) -> String {
    let body = match &response.body.content {
        Content::Whole(bytes) => String::from_utf8_lossy(bytes),
        Content::Fed(_) => "".into(),
    };
    format!("{} {}", response.status, text::excerpt(&body, 300))
}

/// The tools at `path`, each once however many rules it has.
fn listings(server: &Server, path: &str) -> Vec<Tool> {
    let rules: Vec<_> = server.engine.rules().iter().map(|rule| rule.matcher()).collect();
    let here = rules.iter().filter_map(|rule| match &rule.target {
        Target::Tool(tool) if rule.path.text == path => Some(tool),
        _ => None,
    });
    let mut tools: Vec<Tool> = Vec::new();
    for Listing { name, .. } in here.clone() {
        if !tools.iter().any(|tool| tool.name == *name) {
            let mut same = here.clone().filter(|tool| tool.name == *name);
            let description = same.clone().find_map(|tool| tool.description.clone());
            let any_object = || Map::from_iter([("type".into(), "object".into())]);
            let schema = same.find_map(|tool| tool.schema.clone()).unwrap_or_else(any_object);
            tools.push(Tool::new_with_raw(name.clone(), description.map(Into::into), schema));
        }
    }
    tools
}
