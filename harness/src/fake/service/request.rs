//! A request, as handlers and the journal have it.

use std::sync::{Arc, Mutex};

use hyper::body::Bytes;
use hyper::http::request::Parts;
use serde_json::Value;

use crate::base::{Error, Result, caller, debug, lock, text};

/// How much of a body the journal keeps.
pub(super) const KEPT_BODY: usize = 64 << 10;

/// A request to a [`Service`](super::Service): a plain one, a JSON-RPC call or a tool call.
///
/// A handler gets its whole body, and the journal keeps the first 64 KiB. What became of it, such
/// as its [`status`](Self::status), is read at the moment you ask.
#[derive(Clone)]
pub struct Request {
    pub(super) head: Arc<Parts>,
    pub(super) body: Bytes,
    /// The length of the body as it was sent.
    pub(super) size: usize,
    pub(super) call: Option<Arc<RpcCall>>,
    pub(super) captures: Vec<(String, String)>,
    pub(super) progress: Arc<Mutex<Progress>>,
}

/// What a JSON-RPC message asks for.
pub(super) struct RpcCall {
    pub(super) is_tool: bool,
    pub(super) name: String,
    /// A notification has none.
    pub(super) id: Option<Value>,
    pub(super) params: Value,
}

/// What has become of a request.
#[derive(Clone, Default)]
pub(super) struct Progress {
    pub(super) fault: Option<&'static str>,
    pub(super) status: Option<u16>,
    /// A JSON-RPC error's code, or `true` for a tool's error.
    pub(super) error: Option<Value>,
    pub(super) ran: bool,
    pub(super) cancelled: bool,
}

impl Request {
    /// Whether nothing more can become of it.
    pub(super) fn is_over(&self) -> bool {
        let progress = lock(&self.progress);
        progress.status.is_some() || progress.cancelled || progress.fault == Some("crash")
    }

    /// The HTTP method.
    pub fn method(&self) -> &str {
        self.head.method.as_str()
    }

    /// The path as it was sent, without the query.
    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    /// What `{name}` or `{*name}` in the route's path matched, decoded.
    pub fn capture(&self, name: &str) -> Option<&str> {
        self.captures.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The first value of a query parameter, decoded.
    pub fn query(&self, name: &str) -> Option<String> {
        self.query_pairs().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    /// The first value of a header, if that is UTF-8. The case of `name` does not matter.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.head.headers.get(name)?.as_bytes()).ok()
    }

    /// The body.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The body as text, with U+FFFD for anything that is not UTF-8.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    /// The body as JSON.
    #[track_caller]
    pub fn json(&self) -> Result<Value, Error> {
        let failure = match serde_json::from_slice(&self.body) {
            _ if self.truncated() => Error::unproven(format!(
                "the journal has only the first 64 KiB of the body of `{}`; a handler gets it all",
                self.title()
            )),
            Ok(value) => return Ok(value),
            Err(error) => {
                Error::violated(format!("the body of `{}` is not JSON: {error}", self.title()))
                    .note("body", self.excerpt(300))
            }
        };
        Err(failure.at(caller()))
    }

    /// Whether this is the journal's copy of a longer body. Its [`params`](Self::params) are `null`.
    pub fn truncated(&self) -> bool {
        self.body.len() < self.size
    }

    /// The JSON-RPC method or the tool that was called.
    pub fn name(&self) -> Option<&str> {
        self.call.as_ref().map(|call| call.name.as_str())
    }

    /// A JSON-RPC call's parameters or a tool's arguments, as sent; `null` if there are none.
    pub fn params(&self) -> &Value {
        self.call.as_ref().map_or(&Value::Null, |call| &call.params)
    }

    /// The status of its answer once there is one, whether or not the client got it.
    pub fn status(&self) -> Option<u16> {
        lock(&self.progress).status
    }

    /// The fault that it met, by its name in the evidence, such as `drop-reply`.
    pub fn fault(&self) -> Option<&str> {
        lock(&self.progress).fault
    }

    /// Whether its work has been done: its handler has ended, or its fixed answer was taken.
    pub fn ran(&self) -> bool {
        lock(&self.progress).ran
    }

    /// Whether the client gave up during a [`Fault::Delay`](crate::Fault::Delay), so that no work was done.
    pub fn cancelled(&self) -> bool {
        lock(&self.progress).cancelled
    }
}

impl Request {
    pub(super) fn new(head: Arc<Parts>, body: Bytes, call: Option<RpcCall>) -> Self {
        let (size, call) = (body.len(), call.map(Arc::new));
        Self { head, body, size, call, captures: Vec::new(), progress: Arc::default() }
    }

    /// The journal's copy.
    pub(super) fn capped(&self) -> Self {
        let mut copy = self.clone();
        if self.body.len() > KEPT_BODY {
            copy.body = Bytes::copy_from_slice(&self.body[..KEPT_BODY]);
            copy.call = self.call.as_ref().map(|call| {
                let name = text::excerpt(&call.name, 1000);
                Arc::new(RpcCall { is_tool: call.is_tool, name, id: None, params: Value::Null })
            });
        }
        copy
    }

    pub(super) fn query_pairs(&self) -> impl Iterator<Item = (String, String)> {
        form_pairs(self.head.uri.query().unwrap_or_default())
    }

    /// `POST /pay?retry=1`, `rpc state.get` or `tool click`.
    pub(super) fn title(&self) -> String {
        let title = match (&self.call, self.head.uri.query()) {
            (Some(call), _) => format!("{} {}", call.kind(), call.name),
            (None, None) => format!("{} {}", self.method(), decode(self.path())),
            (None, Some(query)) => {
                format!("{} {}?{}", self.method(), decode(self.path()), decode(query))
            }
        };
        text::excerpt(&title, 300)
    }

    /// The start of the parameters or the body, fit to be shown.
    pub(super) fn excerpt(&self, limit: usize) -> String {
        let is_form = self.header("content-type").is_some_and(|kind| kind.contains("urlencoded"));
        let shown = match &self.call {
            Some(call) if !call.params.is_null() => call.params.to_string(),
            Some(_) if !self.truncated() => String::new(),
            _ => String::from_utf8_lossy(&self.body[..self.body.len().min(KEPT_BODY)]).into(),
        };
        text::excerpt(&if is_form { decode(&shown) } else { shown }, limit)
    }
}

impl RpcCall {
    pub(super) fn kind(&self) -> &'static str {
        if self.is_tool { "tool" } else { "rpc" }
    }
}

debug!(Request, |it| [
    ("to", it.title()),
    ("body", it.excerpt(300)),
    ("status", it.status()),
    ("fault", it.fault())
]);

/// The decoded fields of a query or a form.
pub(super) fn form_pairs(form: &str) -> impl Iterator<Item = (String, String)> {
    form.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        (decode(&name.replace('+', " ")), decode(&value.replace('+', " ")))
    })
}

/// Undoes percent-encoding. A `%` that begins no escape stays.
pub(super) fn decode(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| !digits.starts_with('+'));
        let escaped = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(escaped.unwrap_or(b'%'));
        bytes.extend(&piece.as_bytes()[if escaped.is_some() { 2 } else { 0 }..]);
    }
    String::from_utf8_lossy(&bytes).into()
}
