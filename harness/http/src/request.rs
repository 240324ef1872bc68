//! A request, as handlers and the journal have it.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use harness_base::{Error, Result, caller, debug, files, lock, text};
use harness_fakes::engine::exact_json;
use hyper::body::Bytes;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{coding, fields};

/// How much of a body the journal keeps.
pub(super) const KEPT_BODY: usize = 64 << 10;
/// How much of it the full evidence shows.
pub(super) const SHOWN_BODY: usize = 2000;

/// A request to a [`Service`](super::Service): a plain one, a JSON-RPC call or a tool call.
///
/// A handler gets its whole body, and the journal keeps the first 64 KiB. What became of it, such
/// as its [`status`](Self::status), is read at the moment you ask.
#[derive(Clone)]
pub struct Request {
    pub(super) head: Arc<Parts>,
    /// With any compression undone, and its whole length.
    pub(super) body: Bytes,
    pub(super) size: usize,
    /// The same as it was sent, if that was compressed.
    pub(super) compressed: Option<(Bytes, usize)>,
    /// Of the whole body, if this has only its start.
    pub(super) checksum: Option<u32>,
    /// The way back to the client of an MCP call.
    #[cfg(feature = "mcp")]
    pub(super) client: Option<Arc<super::client::Client>>,
    pub(super) call: Option<Arc<RpcCall>>,
    pub(super) captures: Vec<(String, String)>,
    pub(super) progress: Arc<Mutex<Progress>>,
    pub(super) listing: Listing,
}

/// Marks a request that has come to the service as the proxy for this host and port, or under that name.
#[derive(Clone)]
pub(super) struct Proxied(pub(super) String);

/// Marks a request that has come under a served name, with `http` or `https`.
#[derive(Clone)]
pub(super) struct Scheme(pub(super) &'static str);

/// How a request shows in the stable evidence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Listing {
    /// As its method has it.
    Usual,
    /// It shares a line with its like, since how often it is made says nothing of the subject.
    Merged,
    /// No client has sent it, so it shows only if it is refused or meets a fault.
    Implied,
}

/// What a JSON-RPC message asks for.
pub(super) struct RpcCall {
    pub(super) kind: CallKind,
    pub(super) name: String,
    /// As it was sent. A notification has none.
    pub(super) id: Option<String>,
    pub(super) params: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "mcp"), expect(dead_code))]
pub(super) enum CallKind {
    Rpc,
    Tool,
    Resource,
    Prompt,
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
    pub(super) has_crashed: bool,
}

impl Request {
    /// Whether nothing more can become of it.
    pub(super) fn is_over(&self) -> bool {
        let progress = lock(&self.progress);
        progress.status.is_some() || progress.cancelled || progress.has_crashed
    }

    /// The HTTP method.
    pub fn method(&self) -> &str {
        self.head.method.as_str()
    }

    /// The path as it was sent, without the query. For a `CONNECT` it is the target, such as `example.com:443`.
    pub fn path(&self) -> &str {
        let target =
            self.head.uri.authority().filter(|_| self.head.method == hyper::Method::CONNECT);
        target.map_or(self.head.uri.path(), |target| target.as_str())
    }

    /// What `{name}` or `{*name}` in the route's path matched, decoded.
    pub fn capture(&self, name: &str) -> Option<&str> {
        self.captures.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The first value of a query parameter, decoded.
    pub fn query(&self, name: &str) -> Option<String> {
        self.query_all(name).into_iter().next()
    }

    /// Every value of a query parameter, decoded.
    pub fn query_all(&self, name: &str) -> Vec<String> {
        values_of(name, self.query_pairs())
    }

    /// The first value of a field of the form in its body, decoded.
    #[track_caller]
    pub fn form(&self, name: &str) -> Result<Option<String>, Error> {
        Ok(self.form_all(name)?.into_iter().next())
    }

    /// Every value of such a field. It is an error if the body is no form, or is [truncated](Self::truncated).
    ///
    /// A `multipart/form-data` body needs the feature `multipart`.
    #[track_caller]
    pub fn form_all(&self, name: &str) -> Result<Vec<String>, Error> {
        Ok(values_of(name, self.read("a form", Self::form_fields)?))
    }

    /// The fields and files of a `multipart/form-data` body. It needs the feature `multipart`.
    ///
    /// It is an error if the body is something else, or is [truncated](Self::truncated).
    #[cfg(feature = "multipart")]
    #[track_caller]
    pub fn parts(&self) -> Result<Vec<super::multipart::Part>, Error> {
        self.read("multipart", Self::split_parts)
    }

    /// The members of a header that is a list, whether they came on one line or on several.
    pub fn header_all(&self, name: &str) -> Vec<&str> {
        fields::members(&self.head.headers, name)
    }

    /// The first value of a header, if that is UTF-8. The case of `name` does not matter.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.head.headers.get(name)?.as_bytes()).ok()
    }

    /// The body as it was sent.
    pub fn body(&self) -> &[u8] {
        self.compressed.as_ref().map_or(&self.body, |(body, _)| body)
    }

    /// The body with its `Content-Encoding` undone, which is what the rules and all other methods read.
    ///
    /// The service decodes gzip and deflate. It decodes `br` with the feature `brotli`, and `zstd` with the
    /// feature `zstd`.
    pub fn decoded_body(&self) -> &[u8] {
        &self.body
    }

    /// The body as text, with U+FFFD for anything that is not UTF-8.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    /// The body as JSON.
    #[track_caller]
    pub fn json(&self) -> Result<Value, Error> {
        self.read("JSON", |it| serde_json::from_slice(&it.body).map_err(|error| error.to_string()))
    }

    /// Whether this is the journal's copy of a longer body. Then [`json`](Self::json) is an error, and
    /// [`params`](Self::params) is `null`.
    pub fn truncated(&self) -> bool {
        self.body.len() < self.size
            || self.compressed.as_ref().is_some_and(|(body, size)| body.len() < *size)
    }

    /// The JSON-RPC method, the tool or the prompt that was called, or the URI of the resource.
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

    /// Whether the client gave up during a [`Fault::Delay`](harness_fakes::engine::Fault::Delay), so that no work was done.
    pub fn cancelled(&self) -> bool {
        lock(&self.progress).cancelled
    }
}

impl Request {
    pub(super) fn new(head: Arc<Parts>, body: Bytes, call: Option<RpcCall>) -> Self {
        Self {
            head,
            size: body.len(),
            body,
            compressed: None,
            checksum: None,
            #[cfg(feature = "mcp")]
            client: None,
            call: call.map(Arc::new),
            captures: Vec::new(),
            progress: Arc::default(),
            listing: Listing::Usual,
        }
    }

    /// The same, with `body` as what its body decodes to.
    pub(super) fn decoded(self, body: Bytes) -> Self {
        Self { compressed: Some((self.body, self.size)), size: body.len(), body, ..self }
    }

    /// `None` unless it has come under a served name.
    pub(super) fn scheme(&self) -> Option<&'static str> {
        self.head.extensions.get().map(|Scheme(scheme)| *scheme)
    }

    /// Whether making it again changes nothing, by its method.
    pub(super) fn is_safe(&self) -> bool {
        match &self.call {
            Some(call) => matches!(call.kind, CallKind::Resource | CallKind::Prompt),
            // How many tunnels a client opens is up to its pool of connections.
            None => self.head.method.is_safe() || self.head.method == hyper::Method::CONNECT,
        }
    }

    /// The same, without what differs from one client's handshake to the next.
    #[cfg(feature = "mcp")]
    pub(super) fn as_handshake(&self) -> Self {
        let call = RpcCall {
            kind: CallKind::Rpc,
            name: "handshake".into(),
            id: Some(String::new()),
            params: Value::Null,
        };
        Self {
            progress: self.progress.clone(),
            listing: Listing::Merged,
            ..Self::new(self.head.clone(), Bytes::new(), Some(call))
        }
    }

    /// Its parameters, or else its body, with nothing lost to the parser. That must have taken the body.
    pub(super) fn exact_json(&self) -> Option<Value> {
        let mut json = exact_json(&self.body)?;
        let pointer = match self.call.as_ref().map(|call| call.kind) {
            None => "",
            Some(CallKind::Rpc) => "/params",
            Some(_) => "/params/arguments",
        };
        json.pointer_mut(pointer).map(Value::take)
    }

    /// Its parameters as the stable evidence has them.
    pub(super) fn exact_params(&self) -> Value {
        self.exact_json().unwrap_or_else(|| self.params().clone())
    }

    /// The journal's copy.
    pub(super) fn capped(&self) -> Self {
        let mut copy = self.clone();
        #[cfg(feature = "mcp")]
        drop(copy.client.take());
        if let Some((body, _)) = copy.compressed.as_mut().filter(|(body, _)| body.len() > KEPT_BODY)
        {
            *body = Bytes::copy_from_slice(&body[..KEPT_BODY]);
        }
        if self.body.len() > KEPT_BODY {
            // Unoptimised, SHA-256 would hold up a large upload for seconds.
            let mut checksum = flate2::Crc::new();
            checksum.update(&self.body);
            (copy.body, copy.checksum) =
                (Bytes::copy_from_slice(&self.body[..KEPT_BODY]), Some(checksum.sum()));
            copy.call = self.call.as_ref().map(|call| {
                let name = text::excerpt(&call.name, 1000);
                Arc::new(RpcCall { kind: call.kind, name, id: None, params: Value::Null })
            });
        }
        copy
    }

    pub(super) fn kept_bytes(&self) -> usize {
        self.body.len() + self.compressed.as_ref().map_or(0, |(body, _)| body.len())
    }

    /// What tells its body from another, where the start of that as text would not.
    pub(super) fn digest(&self) -> Option<String> {
        let is_shown = self.size <= SHOWN_BODY && str::from_utf8(&self.body).is_ok();
        match self.checksum {
            Some(checksum) => Some(format!("crc32:{checksum:08x}")),
            None if is_shown => None,
            None => Some(format!("sha256:{}", files::sha256(&self.body[..]).ok()?)),
        }
    }

    /// Has `parse` read the body as `what`.
    #[track_caller]
    fn read<T>(&self, what: &str, parse: fn(&Self) -> Result<T, String>) -> Result<T, Error> {
        let (title, caller) = (self.title(), caller());
        if self.body.len() < self.size {
            let why = format!(
                "the journal has only the first 64 KiB of the body of `{title}`; a handler gets it all"
            );
            return Err(Error::unproven(why).at(caller));
        }
        parse(self).map_err(|why| {
            let failure = Error::violated(format!("the body of `{title}` is not {what}: {why}"));
            failure.note("body", self.excerpt(300)).note("help", self.coding_help()).at(caller)
        })
    }

    /// Empty, unless its body has stayed compressed.
    pub(super) fn coding_help(&self) -> String {
        let unlabelled = match self.body.starts_with(b"\x1f\x8b") {
            true => "its body looks like gzip, and no `Content-Encoding` says so",
            false => "",
        };
        coding::unknown(&self.head.headers).map_or(unlabelled.into(), |coding| {
            format!("its body is still in the coding `{coding}`; `br` needs the feature `brotli`, and `zstd` the feature `zstd`")
        })
    }

    #[cfg(feature = "multipart")]
    pub(super) fn split_parts(&self) -> Result<Vec<super::multipart::Part>, String> {
        super::multipart::parse(self.header("content-type").unwrap_or_default(), self.body.clone())
    }

    pub(super) fn form_fields(&self) -> Result<Vec<(String, String)>, String> {
        let media_type = self.header("content-type").unwrap_or("missing");
        match media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str()
        {
            "application/x-www-form-urlencoded" => Ok(form_pairs(&self.text(), decode)),
            #[cfg(feature = "multipart")]
            "multipart/form-data" => {
                let field = |part: super::multipart::Part| {
                    (part.name().into(), String::from_utf8_lossy(part.body()).into())
                };
                Ok(self.split_parts()?.into_iter().map(field).collect())
            }
            #[cfg(not(feature = "multipart"))]
            "multipart/form-data" => Err("it has parts, which need the feature `multipart`".into()),
            other => Err(format!("its Content-Type is {other}")),
        }
    }

    pub(super) fn query_pairs(&self) -> Vec<(String, String)> {
        form_pairs(self.head.uri.query().unwrap_or_default(), decode)
    }

    /// `POST /pay?retry=1`, `rpc state.get` or `tool click`.
    pub(super) fn title(&self) -> String {
        let title = match (&self.call, self.head.uri.query()) {
            (Some(call), _) => format!("{} {}", call.kind.word(), call.name),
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

impl CallKind {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Rpc => "rpc",
            Self::Tool => "tool",
            Self::Resource => "resource",
            Self::Prompt => "prompt",
        }
    }
}

debug!(Request, |it| [
    ("to", it.title()),
    ("body", it.excerpt(300)),
    ("status", it.status()),
    ("fault", it.fault())
]);

/// `host` or `host:port`, without the port.
pub(super) fn host_of(target: &str) -> &str {
    target
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(target, |it| it.0)
}

/// The decoded fields of a query or a form.
pub(super) fn form_pairs(form: &str, decode: fn(&str) -> String) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for pair in form.replace('+', " ").split('&') {
        if !pair.is_empty() {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            pairs.push((decode(name), decode(value)));
        }
    }
    pairs
}

fn values_of(name: &str, pairs: Vec<(String, String)>) -> Vec<String> {
    let mut values = Vec::new();
    for (known, value) in pairs {
        if known == name {
            values.push(value);
        }
    }
    values
}

/// Undoes percent-encoding. A `%` that begins no escape stays.
pub(super) fn decode(text: &str) -> String {
    String::from_utf8_lossy(&decode_bytes(text)).into()
}

pub(super) fn decode_bytes(text: &str) -> Cow<'_, [u8]> {
    // The decoder goes a byte at a time, which is slow unoptimised, and most text has no escape.
    if text.contains('%') { percent_decode_str(text).into() } else { text.as_bytes().into() }
}
