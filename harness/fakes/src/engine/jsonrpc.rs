//! JSON-RPC 2.0 messages, whatever carries them.

use std::fmt;

use serde_core::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub const PARSE_ERROR: (i64, &str) = (-32700, "Parse error");
pub const INVALID_REQUEST: (i64, &str) = (-32600, "Invalid Request");
pub const METHOD_NOT_FOUND: (i64, &str) = (-32601, "Method not found");
pub const INVALID_PARAMS: (i64, &str) = (-32602, "Invalid params");
pub const INTERNAL_ERROR: (i64, &str) = (-32603, "Internal error");
/// The first code for an error of the server's own.
pub const REFUSED: i64 = -32000;

/// Why a second fault on the replies to a batch has no effect.
pub const ONE_FAULT: &str = "an earlier call of the batch has a fault of its own";

/// Why a refusal has no effect on a notification whose rule does nothing but reply.
pub const NO_REPLY: &str = "it is a notification, so the client gets no error";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RpcKind {
    Request,
    Notification,
    Response,
}

/// What kind of message this is, or why it is none.
pub fn classify(message: &Value) -> Result<RpcKind, &'static str> {
    let has = |key| message.get(key).is_some();
    Err(match (message.get("method"), message.get("id")) {
        _ if message.as_array().is_some_and(Vec::is_empty) => "it is an empty batch",
        _ if !message.is_object() => "it is not an object",
        _ if message["jsonrpc"] != "2.0" => "it has no `\"jsonrpc\": \"2.0\"`",
        (_, Some(Value::Bool(_) | Value::Array(_) | Value::Object(_))) => {
            "its `id` is not a number, a string or null"
        }
        (Some(Value::String(_)), Some(_)) => return Ok(RpcKind::Request),
        (Some(Value::String(_)), None) => return Ok(RpcKind::Notification),
        (Some(_), _) => "its `method` is not a string",
        (None, Some(_)) if has("result") != has("error") => return Ok(RpcKind::Response),
        (None, _) => "it has no `method`, nor an `id` with one of `result` and `error`",
    })
}

/// The text of each member, if `text` is an array.
pub fn members(text: &str) -> Vec<&str> {
    let members: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
    members.into_iter().map(RawValue::get).collect()
}

/// The key and the text of each field in its order, if `text` is an object.
pub(super) fn fields(text: &str) -> Option<Vec<(String, &str)>> {
    serde_json::Deserializer::from_str(text).deserialize_map(Fields).ok()
}

struct Fields;

impl<'a> Visitor<'a> for Fields {
    type Value = Vec<(String, &'a str)>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, text)) = object.next_entry::<_, &RawValue>()? {
            fields.push((key, text.get()));
        }
        Ok(fields)
    }
}

/// The id of `message` as it stands in its `text`, or `null` if it has none that is valid.
///
/// Parsing and printing would change `1e3`, `1.10` and an integer of more than 64 bits.
pub fn id_as_sent(text: &[u8], message: &Value) -> String {
    match &message["id"] {
        Value::Number(id) if id.is_u64() => id.to_string(),
        id @ (Value::Number(_) | Value::String(_)) => {
            let mut fields = str::from_utf8(text).ok().and_then(fields).unwrap_or_default();
            while let Some((key, sent)) = fields.pop() {
                if key == "id" {
                    return sent.into();
                }
            }
            id.to_string()
        }
        _ => "null".into(),
    }
}

/// The value of a response's `error`, with `data`.
pub fn error_with_data(code: i64, message: &str, data: Value) -> Value {
    json!({ "code": code, "message": message, "data": data })
}

/// The value of a response's `error`.
pub fn error(code: i64, message: &str) -> Value {
    json!({ "code": code, "message": message })
}

/// The response to the request `id`, with a result or an error.
pub fn response(id: &str, outcome: Result<&Value, &Value>) -> String {
    let (field, value) = outcome.map_or_else(|error| ("error", error), |result| ("result", result));
    format!(r#"{{"jsonrpc":"2.0","id":{id},"{field}":{value}}}"#)
}

/// A request, or without an `id` a notification. Null `params` are left out.
pub fn call(id: Option<u64>, method: &str, params: &Value) -> String {
    let id = id.map_or(String::new(), |id| format!(r#","id":{id}"#));
    let params = if params.is_null() { String::new() } else { format!(r#","params":{params}"#) };
    format!(r#"{{"jsonrpc":"2.0"{id},"method":{}{params}}}"#, json!(method))
}
