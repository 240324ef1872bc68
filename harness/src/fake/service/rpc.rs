//! JSON-RPC 2.0 over HTTP.

use std::sync::Arc;

use hyper::http::request::Parts;
use serde_json::Value;

use super::exchange::{Delivery, Exchange};
use super::request::{Request, RpcCall};
use super::response::{Answer, Response};
use crate::fake::engine::jsonrpc;

/// The call that `message` makes, if it is a JSON-RPC 2.0 request or notification.
pub(super) fn call(message: &Value) -> Option<RpcCall> {
    let name = jsonrpc::classify(message).ok().and(message["method"].as_str())?.into();
    let (id, params) = (message.get("id").cloned(), message["params"].clone());
    Some(RpcCall { is_tool: false, name, id, params })
}

/// Serves a call or a batch of them. Anything else is served as a plain request.
pub(super) async fn serve(exchange: &Exchange, mut request: Request) -> Delivery {
    let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let batch = message.as_array().filter(|batch| !batch.is_empty());
    if let Some(batch) = batch.and_then(|batch| split(&request.head, batch)) {
        return serve_batch(exchange, batch).await;
    }
    request.call = call(&message).map(Arc::new);
    serve_call(exchange, request, 204).await
}

/// Serves one request. A notification gets the status `accepted`, and no body.
pub(super) async fn serve_call(exchange: &Exchange, request: Request, accepted: u16) -> Delivery {
    let id = request.call.as_ref().and_then(|call| call.id.clone());
    let (answer, fault) = exchange.serve(request).await?;
    let response = match (answer, id) {
        (Answer::Http(response), _) => response,
        (Answer::Rpc(result), Some(id)) => Response::new(200, result.message(&id)),
        _ => Response::new(accepted, ""),
    };
    Some((response, fault))
}

fn split(head: &Arc<Parts>, batch: &[Value]) -> Option<Vec<Request>> {
    let request = |message: &Value| {
        Some(Request::new(head.clone(), message.to_string().into(), Some(call(message)?)))
    };
    batch.iter().map(request).collect()
}

/// Serves the calls in turn. They share one response, so one that is answered in plain HTTP, such
/// as with a 401, is the last.
async fn serve_batch(exchange: &Exchange, batch: Vec<Request>) -> Delivery {
    let (mut messages, mut reply_fault) = (Vec::new(), None);
    for request in batch {
        let id = request.call.as_ref().and_then(|call| call.id.clone());
        let (answer, fault) = exchange.serve(request.clone()).await?;
        if let (Some(_), Some(second)) = (&reply_fault, &fault) {
            second.report_no_effect(
                &request.title(),
                "an earlier call of the batch has a fault of its own",
            );
        }
        reply_fault = reply_fault.or(fault);
        match (answer, id) {
            (Answer::Http(response), _) => return Some((response, reply_fault)),
            (Answer::Rpc(result), Some(id)) => messages.push(result.message(&id)),
            _ => {}
        }
    }
    let status = if messages.is_empty() { 204 } else { 200 };
    Some((Response::new(status, Value::from(messages)), reply_fault))
}
