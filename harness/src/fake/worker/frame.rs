//! What a worker can write, and how a fault bends it.

use serde_json::{Value, json};

use super::message::{Kind, Message};
use super::{Framing, Protocol};
use crate::base::text;
use crate::fake::fault::Fault;

/// The most that [`Fault::Pad`] may add.
const MAX_PAD: usize = 256 << 20;

/// One thing for a [`Worker`](super::Worker) to write to its stdout.
#[derive(Clone, Debug)]
pub struct Frame(Content);

#[derive(Clone, Debug)]
enum Content {
    Reply(Value),
    Error(i64, String),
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
        Self(Content::Error(code, message.into()))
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
        const RPC: &str = r#""jsonrpc":"2.0""#;
        let reply = |key: &str, value: &Value| {
            let id = match to.kind {
                Kind::Request | Kind::Invalid => &to.value["id"],
                _ => return None,
            };
            Some(format!(r#"{{{RPC},"id":{id},"{key}":{value}}}"#))
        };
        let text = match (&self.0, protocol) {
            (Content::Reply(result), Protocol::JsonRpc) => reply("result", result)?,
            (Content::Error(code, message), Protocol::JsonRpc) => {
                reply("error", &error(*code, message))?
            }
            (Content::Reply(Value::String(text)) | Content::Error(_, text), Protocol::Text)
            | (Content::Text(text), _) => text.clone(),
            (Content::Reply(value) | Content::Json(value), _) => value.to_string(),
            (Content::Error(code, message), _) => {
                json!({ "error": error(*code, message) }).to_string()
            }
            (Content::Call(id, method, params), _) => {
                let id = id.map_or(String::new(), |id| format!(r#","id":{id}"#));
                let params =
                    if params.is_null() { String::new() } else { format!(r#","params":{params}"#) };
                format!(r#"{{{RPC}{id},"method":{}{params}}}"#, json!(method))
            }
            (Content::Raw(bytes), _) => return Some(bytes.clone()),
        };
        Some(text.into_bytes())
    }

    /// Appends `body`, framed and bent by `fault`. The error says why the fault changed nothing.
    pub(super) fn encode(
        &self,
        mut body: Vec<u8>,
        framing: Framing,
        fault: Option<&Fault>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let put = |body: &[u8], out: &mut Vec<u8>| match self.0 {
            Content::Raw(_) => out.extend_from_slice(body),
            _ => framing.encode(body, out),
        };
        let start = out.len();
        match fault {
            Some(Fault::DropReply) => {}
            Some(Fault::Duplicate) => (0..2).for_each(|_| put(&body, out)),
            Some(Fault::Garbage) => framing.encode(Fault::GARBAGE.trim_ascii_end(), out),
            Some(&Fault::Pad(bytes)) if bytes > MAX_PAD => {
                put(&body, out);
                return Err("a worker pads by at most 256 MiB".into());
            }
            Some(&Fault::Pad(bytes)) => {
                body.append(&mut vec![b' '; bytes]);
                put(&body, out);
            }
            Some(&Fault::Truncate(bytes)) => {
                put(&body, out);
                if out.len() - start <= bytes {
                    return Err(format!("the reply has only {} bytes", out.len() - start));
                }
                out.truncate(start + bytes);
            }
            _ => put(&body, out),
        }
        Ok(())
    }

    /// The frame as a transcript has it. `keep` bounds each of its values.
    pub(super) fn describe(self, mut keep: impl FnMut(Value) -> Value) -> Value {
        match self.0 {
            Content::Reply(value) => json!({ "reply": keep(value) }),
            Content::Error(code, message) => json!({ "error": keep(error(code, &message)) }),
            Content::Call(id, method, params) => {
                let mut call = json!({ if id.is_some() { "request" } else { "notify" }: method });
                if !params.is_null() {
                    call["params"] = keep(params);
                }
                call
            }
            Content::Json(value) => json!({ "json": keep(value) }),
            Content::Text(text) => json!({ "text": keep(text.into()) }),
            Content::Raw(bytes) => {
                let bytes = std::os::unix::ffi::OsStrExt::from_bytes(&bytes);
                json!({ "raw": keep(text::lossless(bytes).into()) })
            }
        }
    }
}

fn error(code: i64, message: &str) -> Value {
    json!({ "code": code, "message": message })
}
