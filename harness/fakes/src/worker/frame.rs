//! What a worker can write, and how a fault damages it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use harness_base::text;
use serde_json::{Value, json};

use super::framing::Framing;
use super::message::{Kind, Message, Protocol};
use crate::engine::{ArmedFault, Fault, jsonrpc};

/// One thing for a [`Worker`](super::Worker) to write to its stdout.
#[derive(Clone, Debug)]
pub struct Frame(Content);

#[derive(Clone, Debug)]
enum Content {
    Reply(Value),
    /// The value of `error`.
    Error(Value),
    /// With an id, it is a request.
    Call(Option<u64>, String, Value),
    Json(Value),
    Text(String),
    Raw(Vec<u8>),
}

impl Frame {
    /// The reply to the message being answered.
    ///
    /// In JSON-RPC, `value` is the `result`, and a notification gets nothing. In other protocols
    /// it is the whole frame.
    pub fn reply(value: impl Into<Value>) -> Self {
        Self(Content::Reply(value.into()))
    }

    /// An error in reply to the message being answered.
    ///
    /// In [`Protocol::Json`] it is `{"error": {"code": .., "message": ..}}`, and in
    /// [`Protocol::Text`] the message alone.
    pub fn error(code: i64, message: &str) -> Self {
        Self(Content::Error(jsonrpc::error(code, message)))
    }

    /// An [`error`](Self::error) with a `data` field.
    pub fn error_with_data(code: i64, message: &str, data: Value) -> Self {
        Self(Content::Error(jsonrpc::error_with_data(code, message, data)))
    }

    /// A JSON-RPC notification. Null `params` are left out.
    pub fn notification(method: &str, params: impl Into<Value>) -> Self {
        Self(Content::Call(None, method.into(), params.into()))
    }

    /// Any JSON value, framed, whether or not the protocol allows it.
    pub fn json(value: impl Into<Value>) -> Self {
        Self(Content::Json(value.into()))
    }

    /// Any text, framed, whether or not the protocol allows it.
    pub fn text(text: impl Into<String>) -> Self {
        Self(Content::Text(text.into()))
    }

    /// Exactly these bytes, with no line end or header.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self(Content::Raw(bytes.into()))
    }

    pub(super) fn request(id: u64, method: String, params: Value) -> Self {
        Self(Content::Call(Some(id), method, params))
    }

    pub(super) fn is_reply(&self) -> bool {
        matches!(self.0, Content::Reply(_) | Content::Error(..))
    }

    /// The frame's body as an answer to `to`, or `None` if it is a reply that nothing asked for.
    pub(super) fn body(&self, protocol: Protocol, to: &Message) -> Option<Vec<u8>> {
        let reply = |outcome: Result<&Value, &Value>| {
            let is_asked = to.is_request() || to.kind == Kind::Invalid;
            is_asked.then(|| {
                jsonrpc::response(&jsonrpc::id_as_sent(to.text.as_bytes(), &to.value), outcome)
            })
        };
        let text = match (&self.0, protocol) {
            (Content::Reply(result), Protocol::JsonRpc) => reply(Ok(result))?,
            (Content::Error(error), Protocol::JsonRpc) => reply(Err(error))?,
            (Content::Error(error), Protocol::Text) => error["message"].as_str()?.into(),
            (Content::Reply(Value::String(text)), Protocol::Text) | (Content::Text(text), _) => {
                text.clone()
            }
            (Content::Reply(value) | Content::Json(value), _) => value.to_string(),
            (Content::Error(error), _) => json!({ "error": error }).to_string(),
            (Content::Call(id, method, params), _) => jsonrpc::call(*id, method, params),
            (Content::Raw(bytes), _) => return Some(bytes.clone()),
        };
        Some(text.into_bytes())
    }

    /// Appends `body`, framed, and damaged by `fault`. `call` is what it answers.
    pub(super) fn encode(
        &self,
        body: Vec<u8>,
        framing: Framing,
        fault: Option<(&ArmedFault, &str)>,
        out: &mut Vec<u8>,
    ) {
        let is_garbled = fault.is_some_and(|(it, _)| matches!(it.fault, Fault::Garbage));
        let frame = |bytes: &[u8]| match self.0 {
            Content::Raw(_) if !is_garbled => bytes.into(),
            _ => framing.frame(bytes),
        };
        out.append(
            &mut fault.map_or_else(|| frame(&body), |(it, call)| it.damage(&body, call, frame)),
        );
    }

    /// The frame as a transcript has it. `keep` bounds each of its values.
    pub(super) fn describe(self, keep: &dyn Fn(Value) -> Value) -> Value {
        let mut shown = json!({});
        let (key, value) = match self.0 {
            Content::Reply(value) => ("reply", value),
            Content::Error(error) => ("error", error),
            Content::Call(id, method, params) => {
                shown[if id.is_some() { "request" } else { "notify" }] = method.into();
                if params.is_null() {
                    return shown;
                }
                ("params", params)
            }
            Content::Json(value) => ("json", value),
            Content::Text(text) => ("text", text.into()),
            Content::Raw(bytes) => ("raw", text::lossless(OsStr::from_bytes(&bytes)).into()),
        };
        shown[key] = keep(value);
        shown
    }
}
