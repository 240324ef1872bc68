//! Has rmcp answer one request, with no state of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use http_body_util::{BodyExt, Full};
use hyper::header::{HOST, HeaderValue};
use rmcp::model::{self, PaginatedRequestParams, ServerConfig, Tool};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::catalog::Catalog;
use crate::guard::Trusted;
use crate::request::{CallKind, Proxied, Request};
use crate::response::Response;

type Context = rmcp::service::RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;
type Answered<T> = Result<T, ErrorData>;

#[derive(Clone)]
struct Handler(Arc<Asked>);

struct Asked {
    catalog: Arc<Catalog>,
    is_over_http: bool,
    result: Option<Value>,
    was_called: AtomicBool,
}

/// The SDK's response if a tool, a resource or a prompt would give `result`, or an empty one; and
/// whether it did call one.
pub(super) async fn ask(
    request: &Request,
    catalog: &Arc<Catalog>,
    result: Option<Value>,
) -> (Response, bool) {
    let is_over_http = request.head.extensions.get::<Trusted>().is_none();
    let asked = Arc::new(Asked {
        catalog: catalog.clone(),
        is_over_http,
        result,
        was_called: false.into(),
    });
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(usize::MAX);
    let (handler, sessions) = (Handler(asked.clone()), Arc::new(NeverSessionManager::default()));
    let sdk = StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);
    let body = Full::new(request.body.clone());
    let mut head = (*request.head).clone();
    if head.extensions.get::<Proxied>().is_some() {
        // The SDK serves no other host.
        head.headers.insert(HOST, HeaderValue::from_static("localhost"));
    }
    let (head, body) = sdk.handle(hyper::Request::from_parts(head, body)).await.into_parts();
    let bytes = body.collect().await.map_or(Vec::new(), |body| body.to_bytes().into());
    let mut response = Response::new(head.status.as_u16(), bytes);
    response.headers = head.headers;
    (response, asked.was_called.load(SeqCst))
}

impl Handler {
    /// `list` is the field that even an empty result has.
    fn result<T: DeserializeOwned>(&self, list: &str) -> Answered<T> {
        self.0.was_called.store(true, SeqCst);
        let result = self.0.result.clone().unwrap_or_else(|| json!({ list: [] }));
        serde_json::from_value(result)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    fn needs<M: model::ConstString>(&self, capability: &str) -> Answered<()> {
        self.0.catalog.has(capability).then_some(()).ok_or_else(ErrorData::method_not_found::<M>)
    }
}

// Subscribing and setting a level are deprecated for the newest clients, and the older ones use them.
#[allow(deprecated)]
impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(self.0.catalog.capabilities())
            .with_server_info(model::Implementation::new("harness", "1"))
    }

    /// The SDK checks a call's headers against its schema.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let tools = self.0.catalog.list::<Tool>(CallKind::Tool, false);
        tools.into_iter().find(|tool| tool.name == name && self.0.is_over_http)
    }

    async fn list_tools(&self, _: Page, _: Context) -> Answered<model::ListToolsResult> {
        Ok(model::ListToolsResult::with_all_items(self.0.catalog.list(CallKind::Tool, false)))
    }

    async fn list_prompts(&self, _: Page, _: Context) -> Answered<model::ListPromptsResult> {
        self.needs::<model::ListPromptsRequestMethod>("prompts")?;
        Ok(model::ListPromptsResult::with_all_items(self.0.catalog.list(CallKind::Prompt, false)))
    }

    async fn list_resources(&self, _: Page, _: Context) -> Answered<model::ListResourcesResult> {
        self.needs::<model::ListResourcesRequestMethod>("resources")?;
        Ok(model::ListResourcesResult::with_all_items(
            self.0.catalog.list(CallKind::Resource, false),
        ))
    }

    async fn list_resource_templates(
        &self,
        _: Page,
        _: Context,
    ) -> Answered<model::ListResourceTemplatesResult> {
        self.needs::<model::ListResourceTemplatesRequestMethod>("resources")?;
        Ok(model::ListResourceTemplatesResult::with_all_items(
            self.0.catalog.list(CallKind::Resource, true),
        ))
    }

    async fn call_tool(
        &self,
        _: model::CallToolRequestParams,
        _: Context,
    ) -> Answered<model::CallToolResponse> {
        self.result::<model::CallToolResult>("content").map(Into::into)
    }

    async fn read_resource(
        &self,
        _: model::ReadResourceRequestParams,
        _: Context,
    ) -> Answered<model::ReadResourceResponse> {
        self.result::<model::ReadResourceResult>("contents").map(Into::into)
    }

    async fn get_prompt(
        &self,
        _: model::GetPromptRequestParams,
        _: Context,
    ) -> Answered<model::GetPromptResponse> {
        self.result::<model::GetPromptResult>("messages").map(Into::into)
    }

    async fn set_level(&self, _: model::SetLevelRequestParams, _: Context) -> Answered<()> {
        self.needs::<model::SetLevelRequestMethod>("logging")
    }

    async fn subscribe(&self, _: model::SubscribeRequestParams, _: Context) -> Answered<()> {
        self.needs::<model::SubscribeRequestMethod>("resources")
    }

    async fn unsubscribe(&self, _: model::UnsubscribeRequestParams, _: Context) -> Answered<()> {
        self.needs::<model::UnsubscribeRequestMethod>("resources")
    }
}
