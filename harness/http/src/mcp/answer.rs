//! Who answers a message: one of the test's rules, or the SDK.

use std::sync::Arc;

use harness_base::evidence::{Reason, Topic};
use harness_base::{Error, text};
use harness_fakes::engine::jsonrpc::{self, RpcKind};
use hyper::body::Bytes;
use serde_json::Value;

use super::catalog::Catalog;
use super::sdk;
use crate::client::LEVELS;
use crate::endpoints::SESSION;
use crate::exchange::{Delivery, Exchange};
use crate::guard::Trusted;
use crate::request::{CallKind, Listing, Request, RpcCall};
use crate::response::{Answer, Content, Response, RpcResult};
use crate::{matcher, rpc};

const MAX_SESSIONS: usize = 10_000;

/// One message to one server.
#[derive(Clone)]
pub(super) struct Message {
    pub(super) exchange: Exchange,
    pub(super) endpoint: usize,
    /// With the call as JSON-RPC has it, if it is one.
    pub(super) request: Request,
    catalog: Arc<Catalog>,
}

impl Message {
    pub(super) fn new(
        exchange: Exchange,
        endpoint: usize,
        mut request: Request,
        json: &Value,
    ) -> Self {
        request.call = rpc::call(&request.body, json).ok().map(Arc::new);
        let catalog = Catalog::of(&exchange.server, endpoint, request.path()).into();
        Self { exchange, endpoint, request, catalog }
    }

    pub(super) fn id(&self) -> Option<&str> {
        self.request.call.as_ref()?.id.as_deref()
    }

    /// The 401 for it, if the server's guards refuse it.
    pub(super) fn refusal(&self) -> Delivery {
        let (server, head) = (&self.exchange.server, &self.request.head);
        let (guards, refusal) = {
            let endpoint = &mut server.endpoints.0.lock()[self.endpoint];
            let refusal = endpoint.guards.refusal(head);
            endpoint.has_admitted |=
                refusal.is_none() && head.extensions.get::<Trusted>().is_none();
            (endpoint.guards.clone(), refusal?)
        };
        for rule in matcher::for_calls_to(&server.engine, self.request.path()) {
            matcher::note_refusal(&rule, &guards, head);
        }
        // What a client says in its handshake differs from one to the next.
        let shown = self.for_offer().unwrap_or_else(|| {
            let mut bare = Request::new(self.request.head.clone(), Bytes::new(), None);
            bare.listing = Listing::Merged;
            bare
        });
        self.exchange.turn_away(shown, "unauthorized", refusal)
    }

    /// Does the work. [`Self::word`] makes a response of the answer.
    pub(super) async fn answer(self) -> Delivery<Answer> {
        let (exchange, for_offer) = (&self.exchange, self.for_offer());
        let first_rule = |request| {
            matcher::fitting(&exchange.server.engine, request).first().map(|rule| rule.index)
        };
        let for_method = self.request.call.as_ref().and_then(|_| first_rule(&self.request));
        let is_for_method = match (&self.request.call, &for_offer) {
            (_, Some(request)) => {
                for_method.is_some_and(|rule| first_rule(request).is_none_or(|it| rule < it))
            }
            (Some(call), None) => for_method.is_some() || !self.is_protocol(call),
            (None, None) => false,
        };
        if is_for_method {
            return exchange.serve(self.request.clone()).await;
        } else if self.request.call.is_some() && for_offer.is_none() {
            return Some((Answer::Rpc(RpcResult::ok(Value::Null)), None));
        }
        let (response, is_valid_call) = sdk::ask(&self.request, &self.catalog, None).await;
        let request = for_offer.unwrap_or_else(|| self.request.clone());
        if request.method() != "POST" {
            return Some((Answer::Http(response), None));
        } else if is_valid_call {
            return exchange.serve(request).await;
        }
        let json = serde_json::from_slice(&request.body).unwrap_or_default();
        let why = match jsonrpc::classify(&json) {
            _ if json.is_array() => "MCP has no batches",
            Ok(RpcKind::Response) => "it answers no request that the server is waiting on",
            Ok(RpcKind::Notification) => "it has no `id`",
            Ok(RpcKind::Request) => "",
            Err(flaw) => flaw,
        };
        self.report_malformed(&request, why, &response);
        exchange
            .turn_away(request, "malformed", response)
            .map(|(response, _)| (Answer::Http(response), None))
    }

    fn report_malformed(&self, request: &Request, why: &str, response: &Response) {
        let message = format!("the service got `{}`, which is not valid MCP", request.title());
        let failure = Error::violated(message).note("why", why).note("sent", request.excerpt(500));
        let failure = failure.note("answer", outline(response));
        self.exchange.server.engine.reporter.add(Reason::MalformedRequest, failure);
    }

    /// The SDK's own answer. A client may try a version, or probe for a capability, and be refused.
    async fn usual_answer(&self, call: &RpcCall) -> Response {
        let response = sdk::ask(&self.request, &self.catalog, None).await.0;
        // The SDK takes a method whose parameters it cannot read for one that it does not know.
        let is_unknown = |body: &[u8]| {
            let json: Value = serde_json::from_slice(body).unwrap_or_default();
            json["error"]["code"] == jsonrpc::METHOD_NOT_FOUND.0
        };
        if [406, 415].contains(&response.status) {
            self.report_malformed(&self.request, "", &response);
        } else if ["initialize", "tools/list"].contains(&call.name.as_str())
            && matches!(&response.body.content, Content::Whole(body) if is_unknown(body))
        {
            self.report_malformed(
                &self.request,
                "its parameters are not those of that method",
                &response,
            );
        }
        response
    }

    /// No result in MCP is null, so that stands for what the SDK would say.
    pub(super) async fn word(&self, answer: Answer) -> Response {
        let call = self.request.call.as_deref().filter(|call| self.is_protocol(call));
        let response = match (answer, call) {
            (Answer::Mcp(mut result), _) => {
                for item in
                    result.get_mut("contents").and_then(Value::as_array_mut).into_iter().flatten()
                {
                    item["uri"] = self.request.params()["uri"].clone();
                }
                sdk::ask(&self.request, &self.catalog, Some(result)).await.0
            }
            (Answer::Rpc(RpcResult(Ok(Value::Null))), Some(call)) => self.usual_answer(call).await,
            (answer, _) => rpc::response(answer, self.id(), 202),
        };
        match call {
            Some(call) => self.take_note(call, response),
            None => response,
        }
    }

    /// The request as a call of a tool, a resource or a prompt, if it is one.
    fn for_offer(&self) -> Option<Request> {
        let RpcCall { name: method, id, params, .. } = self.request.call.as_deref()?;
        let (kind, key) = match method.as_str() {
            "tools/call" => (CallKind::Tool, "name"),
            "resources/read" => (CallKind::Resource, "uri"),
            "prompts/get" => (CallKind::Prompt, "name"),
            _ => return None,
        };
        let name = params[key].as_str().unwrap_or_default().into();
        let call = RpcCall { kind, name, id: id.clone(), params: params["arguments"].clone() };
        let mut request = self.request.clone();
        request.call = Some(call.into());
        (kind == CallKind::Tool || self.catalog.offers(kind)).then_some(request)
    }

    /// Whether any client may send it without a rule: the handshake, a notification, or a probe for
    /// what else there is.
    fn is_protocol(&self, call: &RpcCall) -> bool {
        match call.name.as_str() {
            "initialize"
            | "server/discover"
            | "ping"
            | "logging/setLevel"
            | "subscriptions/listen" => true,
            "tools/list"
            | "prompts/list"
            | "resources/list"
            | "resources/templates/list"
            | "tasks/list" => true,
            "resources/subscribe" | "resources/unsubscribe" => {
                self.catalog.offers(CallKind::Resource)
            }
            name => call.id.is_none() && name.starts_with("notifications/"),
        }
    }

    fn take_note(&self, call: &RpcCall, response: Response) -> Response {
        let server = &self.exchange.server;
        if response.status >= 400 {
            server.event(Topic::Fault, &format!("mcp {}: {}", call.name, outline(&response)));
            return response;
        }
        match call.name.as_str() {
            // A session only tells whose call a cancellation means, and whose level of logging it is.
            "initialize" => {
                let sessions = &mut server.endpoints.0.lock()[self.endpoint].sessions;
                *sessions += 1;
                return response.header(SESSION, &format!("session-{sessions}"));
            }
            "notifications/cancelled" => server.endpoints.cancel(
                self.endpoint,
                &self.request,
                call.params["requestId"].clone(),
            ),
            "logging/setLevel" => {
                let levels = &mut server.endpoints.0.lock()[self.endpoint].levels;
                let level = LEVELS.iter().position(|level| call.params["level"] == *level);
                let session = self.request.header(SESSION).map(String::from);
                levels.extend(
                    level.filter(|_| levels.len() < MAX_SESSIONS).map(|level| (session, level)),
                );
            }
            _ => {}
        }
        response
    }
}

/// `406 Not Acceptable: ...`.
pub(super) fn outline(response: &Response) -> String {
    let body = match &response.body.content {
        Content::Whole(bytes) => String::from_utf8_lossy(bytes),
        Content::Fed(_) => "".into(),
    };
    format!("{} {}", response.status, text::excerpt(&body, 300))
}
