//! The test's handle on an MCP server, and what it can say of tools, resources and prompts.

use std::sync::Arc;

use harness_base::debug;
use harness_fakes::worker::Worker;
use serde_json::{Value, json};

use super::{catalog, stdio};
use crate::content::{PromptResult, ResourceResult, ToolResult};
use crate::guard::{Guard, Guards, guard_methods};
use crate::matcher::Target;
use crate::offer::Offer;
use crate::request::CallKind;
use crate::response::{Answer, Body, RpcResult};
use crate::route::Route;
use crate::server::Server;

/// An MCP server at one path of a `Service`. Clones are the same server.
///
/// [Fake HTTP services](manual/http/index.html) is the guide.
///
/// It speaks the protocol versions 2024-11-05, 2025-03-26, 2025-06-18, 2025-11-25 and 2026-07-28, which all
/// give the same stable evidence. Each works with the official TypeScript and Python SDKs. The server passes 31
/// of the 32 server scenarios of the official conformance suite (0.1.16). The other, `server-sse-polling`,
/// gives only warnings, since a stream cannot be resumed.
///
/// Adding a guard to a server that has answered a request fails the test, since that request went unchecked.
///
/// # Methods with no rule
///
/// Any client may send `initialize`, `server/discover`, `ping`, `logging/setLevel`, `subscriptions/listen`,
/// `notifications/*` and the `list` methods. If there are resources, it may also send `resources/subscribe` and
/// `resources/unsubscribe`. A rule from `service.on_rpc("/mcp", method)` takes any method, these included. If
/// such a rule gives one of these no answer, the usual answer is sent.
///
/// Any other call fails the test (`unexpected-request`). An unknown tool or prompt gets error -32602, an
/// unknown resource -32002, and an unknown method -32601.
///
/// These fail the test as a `malformed-request`:
///
/// - a POST that is not one JSON-RPC message, or that has the wrong `Accept` or `Content-Type`;
/// - a tool call that the SDK rejects;
/// - a handshake or a `tools/list` with the wrong parameters.
///
/// # Evidence
///
/// The service's journal has the calls that meet a rule, the unexpected calls and the refusals. The handshake,
/// `tools/list` and the like differ by client, and are left out. Each call of a tool has a line of its own in
/// the stable evidence, unless its rule is [`polled`](Route::polled). Equal reads of a resource or a prompt
/// share a line.
///
/// # Limits
///
/// - The server speaks only during a call, and a handler may send 100,000 messages for one call. A GET or a
///   DELETE gets a 405.
/// - It takes no batches, and lacks the older transport with a separate SSE endpoint.
/// - The `Host` header must name the loopback address or `localhost`, except through a proxy's tunnel.
#[derive(Clone)]
pub struct Mcp {
    server: Arc<Server>,
    path: String,
    index: usize,
}

impl Mcp {
    #[track_caller]
    pub(crate) fn new(server: &Arc<Server>, path: &str) -> Self {
        let is_plain = path.starts_with('/') && !path.contains(['?', '{']);
        server.misuse((!is_plain).then(|| format!("{path:?} is not a plain path like /mcp")));
        let index = server.endpoints.find_or_add(path);
        Self { server: server.clone(), path: path.into(), index }
    }

    /// The address to give a client.
    pub fn url(&self) -> String {
        self.server.url() + &self.path
    }

    /// A new [`Worker`] that is this same server over stdio. Give its [`path`](Worker::path) to a client
    /// as the command to launch.
    ///
    /// It needs no rules of its own. Its calls are in the service's journal and evidence as if they had been
    /// posted, but no guard applies to them. Messages are served in order, and only one that has to wait is
    /// overtaken.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let mcp = s.service().await?.mcp("/mcp");
    /// mcp.on("click").answer(harness::ToolResult::text("clicked"));
    ///
    /// let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"click"}}"#;
    /// let output = s.command(mcp.stdio().path()).stdin(call).run().await?;
    /// assert!(output.stdout().contains("clicked"));
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn stdio(&self) -> Worker {
        stdio::worker(&self.server, self.index, &self.path)
    }

    /// Offers a tool, and expects calls of it. Unless told otherwise, its result has no content.
    ///
    /// Several rules for one tool list it once. [`with_json`](Route::with_json) matches on the arguments.
    #[track_caller]
    pub fn on(&self, tool: &str) -> Route<ToolResult> {
        self.offer(CallKind::Tool, tool, ToolResult::into_answer)
    }

    /// Offers a resource, and expects it to be read.
    ///
    /// With `{name}` for a segment, or a final `{+name}` for the rest, `uri` is a template, and
    /// [`Request::capture`](crate::Request::capture) has what they matched.
    #[track_caller]
    pub fn on_resource(&self, uri: &str) -> Route<ResourceResult> {
        self.offer(CallKind::Resource, uri, ResourceResult::into_answer)
    }

    /// Offers a prompt, and expects it to be asked for.
    #[track_caller]
    pub fn on_prompt(&self, name: &str) -> Route<PromptResult> {
        self.offer(CallKind::Prompt, name, PromptResult::into_answer)
    }

    /// Expects a handshake, by `initialize` or `server/discover`, so that it can be counted or given a
    /// [fault](Route::fault). Unless told otherwise, it is answered as without this rule.
    ///
    /// A client that fails with one of the two may try the other, so give a fault `always()` to refuse it for
    /// good.
    #[track_caller]
    pub fn on_handshake(&self) -> Route<RpcResult> {
        Route::declare(
            &self.server,
            Target::Handshake,
            &self.path,
            Answer::Rpc,
            RpcResult::ok(Value::Null),
        )
    }

    /// Announces a capability beyond those that its rules imply, such as `"logging"` with `json!({})`.
    ///
    /// The rules imply those for tools, resources, prompts and completions.
    #[track_caller]
    pub fn capability(&self, name: &str, settings: Value) -> Self {
        self.server.misuse(catalog::unusable_capability(name, &settings));
        self.server.endpoints.0.lock()[self.index].capabilities.insert(name.into(), settings);
        self.clone()
    }

    guard_methods!();

    /// Fails the test if it adds a guard after a call has been served without that.
    #[track_caller]
    fn guard(&self, change: &dyn Fn(&mut Guards)) -> Self {
        let is_late = {
            let endpoint = &mut self.server.endpoints.0.lock()[self.index];
            let before = endpoint.guards.all().len();
            change(&mut endpoint.guards);
            endpoint.has_admitted && endpoint.guards.all().len() > before
        };
        self.server.misuse(is_late.then(|| {
            let mistake = "has served a call without this guard; add it before the client starts";
            format!("the MCP server at {} {mistake}", self.path)
        }));
        self.clone()
    }

    #[track_caller]
    fn offer<A: Default + 'static>(
        &self,
        kind: CallKind,
        name: &str,
        wrap: fn(A) -> Answer,
    ) -> Route<A> {
        let offer = Offer { kind, name: name.into(), fields: Default::default() };
        self.server.misuse(offer.mistake());
        Route::declare(&self.server, Target::Offer(offer), &self.path, wrap, A::default())
    }
}

debug!(Mcp, |it| [("url", it.url())]);

macro_rules! listed {
    ($($answer:ty),*) => {$(
        impl Route<$answer> {
            /// Describes it in the server's list.
            #[track_caller]
            pub fn description(&self, description: &str) -> Self {
                self.listed_with("description", description)
            }

            /// Sets any field of its entry in that list, by MCP's name for it, such as `title`,
            /// `annotations` or `mimeType`. A field or a value that MCP does not know fails the test.
            #[track_caller]
            pub fn listed_with(&self, field: &str, value: impl Into<Value>) -> Self {
                self.list(field, |known| *known = value.into())
            }
        }
    )*};
}

listed!(ToolResult, ResourceResult, PromptResult);

impl Route<ToolResult> {
    /// Lists this JSON Schema for its arguments, in place of `{"type": "object"}`. Calls are not
    /// checked against it.
    ///
    /// # Panics
    ///
    /// If `schema` is not a JSON object.
    #[track_caller]
    pub fn input_schema(&self, schema: Value) -> Self {
        assert!(schema.is_object(), "a tool's schema is a JSON object");
        self.listed_with("inputSchema", schema)
    }
}

impl Route<PromptResult> {
    /// Lists an argument. Calls are not checked against that.
    #[track_caller]
    pub fn argument(&self, name: &str, is_required: bool) -> Self {
        self.list("arguments", |known| {
            let earlier = known.as_array().cloned().unwrap_or_default();
            *known = earlier
                .into_iter()
                .chain([json!({ "name": name, "required": is_required })])
                .collect();
        })
    }
}

impl<A: 'static> Route<A> {
    #[track_caller]
    fn list(&self, field: &str, change: impl FnOnce(&mut Value)) -> Self {
        let (mut change, mut mistake) = (Some(change), None);
        let route = self.edit(&mut |matcher| {
            if let Target::Offer(offer) = &mut matcher.target
                && let Some(change) = change.take()
            {
                change(offer.fields.entry(field).or_insert(Value::Null));
                mistake = catalog::unusable_field(offer, field);
                mistake.iter().for_each(|_| drop(offer.fields.remove(field)));
            }
        });
        self.server.misuse(mistake);
        route
    }
}
