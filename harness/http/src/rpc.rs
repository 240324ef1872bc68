//! JSON-RPC 2.0 over HTTP.

use std::sync::Arc;

use harness_base::Error;
use harness_base::evidence::Reason;
use harness_fakes::engine::jsonrpc::{self, RpcKind};
use serde_json::Value;

use super::exchange::{Delivery, Exchange};
use super::matcher;
use super::request::{CallKind, Request, RpcCall};
use super::response::{Answer, Response};

/// The call that `message` makes in `text`, or why it is no JSON-RPC 2.0 request or notification.
pub(super) fn call(text: &[u8], message: &Value) -> Result<RpcCall, &'static str> {
    let id = match jsonrpc::classify(message)? {
        RpcKind::Request => Some(jsonrpc::id_as_sent(text, message)),
        RpcKind::Notification => None,
        RpcKind::Response => return Err("it is a response, and the service has asked nothing"),
    };
    let name = message["method"].as_str().unwrap_or_default().into();
    Ok(RpcCall { kind: CallKind::Rpc, name, id, params: message["params"].clone() })
}

/// Serves a call or a batch of them. A body with no call in it can still be a plain request.
pub(super) async fn serve(exchange: &Exchange, mut request: Request) -> Delivery {
    let parsed = serde_json::from_slice::<Value>(&request.body);
    let message = parsed.as_ref().unwrap_or(&Value::Null);
    let flaw = match call(&request.body, message) {
        Ok(call) => {
            if let Some(refusal) = exchange.forbid(&request) {
                return Some(refusal);
            }
            request.call = Some(Arc::new(call));
            return serve_call(exchange, request, 204).await;
        }
        Err(flaw) => flaw,
    };
    let batch = message.as_array().map_or(&[][..], Vec::as_slice);
    let has_call = batch.iter().any(|member| call(b"", member).is_ok());
    if !has_call && !matcher::fitting(&exchange.server.engine, &request).is_empty() {
        return serve_call(exchange, request, 204).await;
    } else if let Some(refusal) = exchange.forbid(&request) {
        return Some(refusal);
    }
    let error = match &parsed {
        Err(error) => reject(
            exchange,
            request,
            "null",
            jsonrpc::PARSE_ERROR,
            &format!("it is not JSON: {error}"),
        ),
        Ok(_) if !batch.is_empty() => return serve_batch(exchange, &request, batch).await,
        Ok(_) => {
            let id = jsonrpc::id_as_sent(&request.body, message);
            reject(exchange, request, &id, jsonrpc::INVALID_REQUEST, flaw)
        }
    };
    Some((Response::json(200, error), None))
}

/// Fails the test for a message that is not JSON-RPC, and returns the response to it.
fn reject(
    exchange: &Exchange,
    request: Request,
    id: &str,
    error: (i64, &str),
    why: &str,
) -> String {
    let message =
        format!("the service got `{}`, which is no JSON-RPC call: {why}", request.title());
    let failure = Error::violated(message).note("sent", request.excerpt(500));
    exchange
        .server
        .engine
        .reporter
        .add(Reason::MalformedRequest, failure.note("help", request.coding_help()));
    exchange.reject(request, error).message(id)
}

/// Serves one request. A notification gets the status `accepted`, and no body.
pub(super) async fn serve_call(exchange: &Exchange, request: Request, accepted: u16) -> Delivery {
    let id = request.call.as_ref().and_then(|call| call.id.clone());
    let (answer, fault) = exchange.serve(request).await?;
    Some((response(answer, id.as_deref(), accepted), fault))
}

pub(super) fn response(answer: Answer, id: Option<&str>, accepted: u16) -> Response {
    match (answer, id) {
        (Answer::Http(response), _) => response,
        (Answer::Rpc(result), Some(id)) => Response::json(200, result.message(id)),
        _ => Response::new(accepted, ""),
    }
}

/// Serves the calls in turn. They share one response, so one that is answered in plain HTTP, such
/// as with a 401, is the last.
async fn serve_batch(exchange: &Exchange, whole: &Request, batch: &[Value]) -> Delivery {
    let (mut messages, mut reply_fault, text) = (Vec::new(), None, whole.text());
    for (index, (text, message)) in jsonrpc::members(&text).into_iter().zip(batch).enumerate() {
        let request = |call| Request::new(whole.head.clone(), text.to_owned().into(), call);
        let (id, request) = match call(text.as_bytes(), message) {
            Ok(call) => (call.id.clone(), request(Some(call))),
            Err(flaw) => {
                let (id, why) = (
                    jsonrpc::id_as_sent(text.as_bytes(), message),
                    format!("as to member {} of its batch, {flaw}", index + 1),
                );
                messages.push(reject(exchange, request(None), &id, jsonrpc::INVALID_REQUEST, &why));
                continue;
            }
        };
        let (answer, fault) = exchange.serve(request.clone()).await?;
        if let (Some(_), Some(second)) = (&reply_fault, &fault) {
            second.report_no_effect(&request.title(), jsonrpc::ONE_FAULT);
        }
        reply_fault = reply_fault.or(fault);
        match (answer, id) {
            (Answer::Http(response), _) => return Some((response, reply_fault)),
            (Answer::Rpc(result), Some(id)) => messages.push(result.message(&id)),
            _ => {}
        }
    }
    let status = if messages.is_empty() { 204 } else { 200 };
    Some((Response::json(status, format!("[{}]", messages.join(","))), reply_fault))
}
