//! Has rmcp answer one request, with no state of its own.

use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::base::lock;
use crate::fake::service::request::Request;
use crate::fake::service::response::Response;
use crate::fake::service::tool::ToolResult;

#[derive(Clone)]
struct Tools {
    listed: Arc<[Tool]>,
    /// Taken by the call.
    result: Arc<Mutex<Option<ToolResult>>>,
}

/// The SDK's response if a tool would give `result`, and whether it did call a tool.
pub(super) async fn ask(request: &Request, tools: &[Tool], result: ToolResult) -> (Response, bool) {
    let result = Arc::new(Mutex::new(Some(result)));
    let tools = Tools { listed: tools.into(), result: result.clone() };
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(usize::MAX);
    let sessions = Arc::new(NeverSessionManager::default());
    let sdk = StreamableHttpService::new(move || Ok(tools.clone()), sessions, config);
    let body = Full::new(request.body.clone());
    let asked = hyper::Request::from_parts((*request.head).clone(), body);
    let (head, body) = sdk.handle(asked).await.into_parts();
    let bytes = body.collect().await.map_or(Vec::new(), |body| body.to_bytes().into());
    let mut response = Response::new(head.status.as_u16(), bytes);
    response.headers = head.headers;
    let called = lock(&result).is_none();
    (response, called)
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("harness", "1"))
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.listed.iter().find(|tool| tool.name == name).cloned()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.listed.to_vec()))
    }

    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(lock(&self.result).take().unwrap_or_default().into_sdk().into())
    }
}
