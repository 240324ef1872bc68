//! One call from its arrival to its reply, with all that its handler says to the client on the way.
//!
//! From 2026-07-28 on, a server makes no requests. It replies that it needs input, and the client makes
//! the call again with that. The handler waits meanwhile, so it is the same for every version.

use std::sync::Arc;

use harness_base::BoxFuture;
use harness_fakes::engine::jsonrpc::{self, RpcKind};
use harness_fakes::engine::{ArmedFault, Gate};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::answer::{self, Message};
use crate::client::{Asker, Client, LEVELS, Said};
use crate::endpoints::SESSION;
use crate::exchange::{Delivery, Exchange, Link};
use crate::request::Request;
use crate::response::{Answer, Content, Response};

pub(super) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// What a `requestState` of ours begins with.
const STATE: &str = "harness-";

pub(super) struct Call {
    message: Message,
    /// `None` once it has given its `outcome`.
    work: Option<BoxFuture<'static, Delivery<Answer>>>,
    outcome: Delivery<Answer>,
    said: mpsc::UnboundedReceiver<Said>,
}

pub(super) enum Turn {
    /// A message for the client, and the call, which goes on.
    Said(String, Box<Call>),
    /// The reply, and the id that it is to.
    Over(Delivery, Option<String>),
}

/// Takes a message, and goes on until there is something to send.
pub(super) async fn begin(exchange: Exchange, endpoint: usize, request: Request) -> Turn {
    let json: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let mut message = Message::new(exchange, endpoint, request, &json);
    if let Some(refusal) = message.refusal() {
        return Turn::Over(Some(refusal), message.id().map(String::from));
    } else if jsonrpc::classify(&json) == Ok(RpcKind::Response)
        && let Some(asker) = json["id"].as_u64().and_then(|id| message.take_asker(id))
    {
        let _ = asker.send(json.get("result").cloned().ok_or_else(|| json["error"].clone()));
        return Turn::Over(Some((Response::new(202, ""), None)), None);
    } else if let Some(parked) = message.resume() {
        return Box::new(Call { message, ..*parked }).next().await;
    }
    let (sender, said) = mpsc::unbounded_channel();
    message.request.client = Some(message.client(sender).into());
    let work = Some(Box::pin(message.clone().answer()) as _);
    Box::new(Call { message, work, outcome: None, said }).next().await
}

impl Message {
    fn meta(&self) -> &Value {
        &self.request.params()["_meta"]
    }

    fn is_stateless(&self) -> bool {
        self.meta()[VERSION].as_str().is_some_and(|version| version >= "2026-07-28")
    }

    fn client(&self, said: mpsc::UnboundedSender<Said>) -> Client {
        let (server, session) =
            (&self.exchange.server, self.request.header(SESSION).map(String::from));
        let level = match self.is_stateless() {
            true => {
                LEVELS.iter().position(|it| self.meta()[LOG_LEVEL] == *it).unwrap_or(LEVELS.len())
            }
            false => {
                server.endpoints.0.lock()[self.endpoint].levels.get(&session).copied().unwrap_or(0)
            }
        };
        let gone = match &self.exchange.link {
            Link::Stdio { gone, .. } => gone.clone(),
            Link::Socket(_) => Gate::new(),
        };
        let (scenario, progress_token) =
            (server.scenario().clone(), self.meta()["progressToken"].clone());
        Client { scenario, said, count: 0.into(), progress_token, level, gone }
    }

    /// Returns the number of the request.
    fn keep_asker(&self, asker: Asker) -> u64 {
        let endpoint = &mut self.exchange.server.endpoints.0.lock()[self.endpoint];
        endpoint.asked += 1;
        endpoint.askers.retain(|_, asker| !asker.is_closed());
        endpoint.askers.extend((!endpoint.is_closing).then_some((endpoint.asked, asker)));
        endpoint.asked
    }

    fn take_asker(&self, number: u64) -> Option<Asker> {
        self.exchange.server.endpoints.0.lock()[self.endpoint].askers.remove(&number)
    }

    /// The call that this makes again, whose handler is given the input that it had asked for.
    fn resume(&self) -> Option<Box<Call>> {
        let state = self.request.params()["requestState"].as_str()?;
        let number = state.strip_prefix(STATE)?.parse().ok()?;
        let parked =
            self.exchange.server.endpoints.0.lock()[self.endpoint].parked.remove(&number)?;
        let (asker, input) =
            (self.take_asker(number), self.request.params()["inputResponses"].get(state));
        if let Some((asker, input)) = asker.zip(input) {
            let _ = asker.send(Ok(input.clone()));
        }
        self.exchange.link.begin_waiting();
        parked.downcast().ok()
    }
}

impl Call {
    pub(super) async fn next(mut self: Box<Self>) -> Turn {
        let mut said = None;
        if let Some(work) = &mut self.work {
            tokio::select! {
                biased;
                Some(next) = self.said.recv() => said = Some(next),
                outcome = work => (self.work, self.outcome) = (None, outcome),
            }
        }
        let id = self.message.id().map(String::from);
        let Some(Said { method, params, asker }) = said.or_else(|| self.said.try_recv().ok())
        else {
            let Some((answer, fault)) = self.outcome.take() else { return Turn::Over(None, id) };
            return Turn::Over(Some((self.message.word(answer).await, fault)), id);
        };
        let number = asker.map(|asker| self.message.keep_asker(asker));
        let Some(number) = number.filter(|_| self.message.is_stateless()) else {
            return Turn::Said(jsonrpc::call(number, &method, &params), self);
        };
        let (state, mut request) = (format!("{STATE}{number}"), json!({ "method": method }));
        if !params.is_null() {
            request["params"] = params;
        }
        let result = json!({ "resultType": "input_required", "inputRequests": { &state: request }, "requestState": state });
        let reply = jsonrpc::response(id.as_deref().unwrap_or("null"), Ok(&result));
        let (server, endpoint) = (self.message.exchange.server.clone(), self.message.endpoint);
        self.message.exchange.link = Link::Stdio { gone: Gate::new(), waits: Gate::new() };
        server.endpoints.0.lock()[endpoint].parked.insert(number, self);
        Turn::Over(Some((Response::json(200, reply), None)), id)
    }
}

/// The bytes of a reply on a transport that has only messages, of which `frame` makes each.
pub(super) fn framed(
    (response, fault): (Response, Option<Arc<ArmedFault>>),
    id: Option<&str>,
    frame: impl Fn(&[u8]) -> Vec<u8>,
) -> Vec<u8> {
    let Some(id) = id else {
        fault.inspect(|fault| fault.report_no_effect("a notification", "it has no reply"));
        return Vec::new();
    };
    let message = match &response.body.content {
        Content::Whole(bytes) if bytes.starts_with(b"{") => bytes.to_vec(),
        _ => {
            let (code, _) = if response.status < 500 {
                jsonrpc::INVALID_REQUEST
            } else {
                jsonrpc::INTERNAL_ERROR
            };
            jsonrpc::response(id, Err(&jsonrpc::error(code, answer::outline(&response).trim_end())))
                .into()
        }
    };
    fault.map_or_else(|| frame(&message), |fault| fault.damage(&message, "an MCP call", &frame))
}
