//! What a route answers with.

use harness_base::{debug, secret};
use harness_fakes::engine::jsonrpc;
use hyper::body::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::feed::Feed;

/// An HTTP response, for [`Route::answer`](super::Route::answer) or for a handler to return.
#[derive(Clone)]
#[must_use = "a response does nothing until a route answers with it"]
pub struct Response {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) body: Body,
    /// Why it cannot be sent.
    mistake: Option<String>,
}

/// The body of a [`Response`]. It comes from text, bytes, a JSON [`Value`] or a [`Feed`], which
/// also sets the `Content-Type` unless the response names one.
#[derive(Clone)]
pub struct Body {
    pub(super) content: Content,
    pub(super) media_type: &'static str,
}

#[derive(Clone)]
pub(super) enum Content {
    Whole(Bytes),
    Fed(Feed),
}

/// What a JSON-RPC method answers with: a result or an error.
#[derive(Clone, Debug)]
#[must_use = "a result does nothing until a route answers with it"]
pub struct RpcResult(pub(super) Result<Value, Value>);

impl RpcResult {
    /// A result.
    pub fn ok(result: impl Into<Value>) -> Self {
        Self(Ok(result.into()))
    }

    /// An error.
    pub fn error(code: i64, message: &str) -> Self {
        Self(Err(jsonrpc::error(code, message)))
    }

    /// An error with a `data` field.
    pub fn error_with_data(code: i64, message: &str, data: Value) -> Self {
        Self(Err(jsonrpc::error_with_data(code, message, data)))
    }

    pub(super) fn code(&self) -> Option<i64> {
        self.0.as_ref().err()?["code"].as_i64()
    }

    /// The whole response to the call with this id.
    pub(super) fn message(&self, id: &str) -> String {
        jsonrpc::response(id, self.0.as_ref())
    }
}

/// The outcome of any kind of rule.
#[derive(Clone)]
pub(super) enum Answer {
    Http(Response),
    Rpc(RpcResult),
    /// The result of a tool, a resource or a prompt.
    #[cfg(feature = "mcp")]
    Mcp(Value),
}

impl Response {
    /// A response with a status from 200 to 999.
    pub fn new(status: u16, body: impl Into<Body>) -> Self {
        let mistake = (!(200..1000).contains(&status))
            .then(|| format!("{status} is not the status of a final response"));
        Self { status, headers: HeaderMap::new(), body: body.into(), mistake }
    }

    /// Adds a header. One that HTTP does not allow fails the test, and so do `Content-Length` and
    /// `Transfer-Encoding`, which the service sets.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        secret::notice(name, value.as_bytes());
        match (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_bytes())) {
            (Ok(name @ (header::CONTENT_LENGTH | header::TRANSFER_ENCODING)), _) => {
                self.mistake = Some(format!(
                    "the service sets `{name}` itself; to cut a body short, use `Fault::Truncate`"
                ));
            }
            (Ok(name), Ok(value)) => drop(self.headers.append(name, value)),
            (Err(_), _) => self.mistake = Some(format!("{name:?} is not a header's name")),
            (_, Err(_)) => {
                self.mistake = Some(format!("the value of `{name}` has a control character"));
            }
        }
        self
    }

    pub(super) fn json(status: u16, text: String) -> Self {
        Self::new(status, Body::whole(text, "application/json"))
    }
}

impl Answer {
    /// Why it cannot be sent.
    pub(super) fn mistake(&self) -> Option<&str> {
        match self {
            Self::Http(response) => response.mistake.as_deref(),
            _ => None,
        }
    }

    /// Its status and its error, as the journal has them.
    pub(super) fn summary(&self) -> (u16, Option<Value>) {
        match self {
            Self::Http(response) => (response.status, None),
            Self::Rpc(result) => (200, result.code().map(Value::from)),
            #[cfg(feature = "mcp")]
            Self::Mcp(result) => (200, (result["isError"] == true).then_some(true.into())),
        }
    }
}

impl Body {
    pub(super) fn whole(bytes: impl Into<Bytes>, media_type: &'static str) -> Self {
        let bytes = bytes.into();
        secret::notice_text(&bytes);
        Self { content: Content::Whole(bytes), media_type }
    }
}

macro_rules! bodies {
    ($($media_type:literal: $($kind:ty => $bytes:expr),*;)*) => {$($(
        impl From<$kind> for Body {
            fn from(body: $kind) -> Self {
                Self::whole($bytes(body), $media_type)
            }
        }
    )*)*};
}

bodies! {
    "text/plain; charset=utf-8": String => Bytes::from, &str => String::from, &String => String::from;
    "application/octet-stream": Vec<u8> => Bytes::from, &[u8] => Vec::from;
    "application/json": Value => |value: Value| value.to_string();
}

impl<const N: usize> From<&[u8; N]> for Body {
    fn from(bytes: &[u8; N]) -> Self {
        bytes.to_vec().into()
    }
}

impl From<&Feed> for Body {
    fn from(feed: &Feed) -> Self {
        Self { content: Content::Fed(feed.clone()), media_type: feed.media_type() }
    }
}

debug!(Response, |it| [("status", it.status)]);

debug!(Body, |it| [("media_type", it.media_type)]);
