//! What a frame from the host means, and which patterns it fits.

use std::sync::Arc;

use harness_base::text;
use serde_json::Value;

use crate::engine::includes;
use crate::engine::jsonrpc::{self, RpcKind};

/// How many arrays and objects may enclose a value.
pub(super) const MAX_DEPTH: usize = 100;

/// What the frames between a [`Worker`](super::Worker) and its host hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// A JSON-RPC 2.0 request, notification or response, or a batch of them. Blank lines are skipped.
    #[default]
    JsonRpc,
    /// Any one JSON value. Blank lines are skipped.
    Json,
    /// Any text.
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Rpc(RpcKind),
    /// A message of a protocol other than JSON-RPC.
    Plain,
    Invalid,
    /// No message, but a launch, a signal or the end of input.
    Event,
}

#[derive(Debug)]
pub(super) struct Message {
    pub(super) kind: Kind,
    pub(super) text: String,
    /// A string in [`Protocol::Text`], and null if the frame was not JSON.
    pub(super) value: Value,
    /// The frame, if it is not UTF-8.
    raw: Option<Vec<u8>>,
}

/// Why a frame is invalid.
pub(super) enum Flaw {
    NotJson(String),
    NotRpc(&'static str),
    TooDeep,
}

impl Message {
    pub(super) fn event(name: &str) -> Self {
        Self { kind: Kind::Event, text: name.into(), value: Value::Null, raw: None }
    }

    pub(super) fn parse(protocol: Protocol, frame: Vec<u8>) -> (Self, Option<Flaw>) {
        let (text, raw) = match String::from_utf8(frame) {
            Ok(text) => (text, None),
            Err(error) => {
                (String::from_utf8_lossy(error.as_bytes()).into(), Some(error.into_bytes()))
            }
        };
        let parsed = match protocol {
            Protocol::Text => Ok(text.as_str().into()),
            _ if raw.is_some() => Err(Flaw::NotJson("it is not UTF-8".into())),
            _ => parse_json(&text),
        };
        let (kind, value) = match parsed {
            Ok(value) if protocol == Protocol::JsonRpc => {
                (jsonrpc::classify(&value).map(Kind::Rpc).map_err(Flaw::NotRpc), value)
            }
            Ok(value) => (Ok(Kind::Plain), value),
            Err(flaw) => (Err(flaw), Value::Null),
        };
        (Self { kind: *kind.as_ref().unwrap_or(&Kind::Invalid), text, value, raw }, kind.err())
    }

    /// What it holds if it is a JSON-RPC batch, which as a whole is invalid.
    pub(super) fn members(&self) -> Vec<(Self, Option<Flaw>)> {
        let is_batch = self.kind == Kind::Invalid && self.value.is_array();
        let members = if is_batch { jsonrpc::members(&self.text) } else { Vec::new() };
        members.into_iter().map(|text| Self::parse(Protocol::JsonRpc, text.into())).collect()
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.raw.as_deref().unwrap_or(self.text.as_bytes())
    }

    pub(super) fn is_request(&self) -> bool {
        self.kind == Kind::Rpc(RpcKind::Request)
    }

    /// The method of a request or a notification.
    pub(super) fn method(&self) -> Option<&str> {
        self.value["method"]
            .as_str()
            .filter(|_| matches!(self.kind, Kind::Rpc(RpcKind::Request | RpcKind::Notification)))
    }

    /// What a string pattern is compared with.
    pub(super) fn name(&self) -> Option<&str> {
        self.method().or(self.value.as_str())
    }

    /// The message in a few words, for a report.
    pub(super) fn label(&self) -> String {
        text::excerpt(self.name().unwrap_or(&self.text), 100)
    }
}

fn parse_json(text: &str) -> Result<Value, Flaw> {
    let parsed = serde_json::from_str(text);
    match parsed.or_else(|_| serde_json::from_str(&mend_surrogates(text))) {
        Ok(value) if text.len() > 2 * MAX_DEPTH && depth(&value) > MAX_DEPTH => Err(Flaw::TooDeep),
        Ok(value) => Ok(value),
        Err(error) if error.to_string().starts_with("recursion limit") => Err(Flaw::TooDeep),
        Err(error) => Err(Flaw::NotJson(error.to_string())),
    }
}

/// Replaces each escaped half of a surrogate pair that stands alone with U+FFFD. JavaScript and
/// Python write them for a string cut inside a character, and a Rust string cannot hold one.
fn mend_surrogates(mut rest: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::new();
    while let Some(at) = rest.find('\\') {
        mended += &rest[..at];
        rest = &rest[at..];
        let length = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                mended += "\\ufffd";
                rest = &rest[6..];
                continue;
            }
            _ => 1 + usize::from(rest.starts_with("\\\\")),
        };
        mended += &rest[..length];
        rest = &rest[length..];
    }
    mended + rest
}

pub(super) fn depth(value: &Value) -> usize {
    let mut deepest = 0;
    match value {
        Value::Array(items) => {
            for item in items {
                deepest = deepest.max(depth(item));
            }
        }
        Value::Object(fields) => {
            for field in fields.values() {
                deepest = deepest.max(depth(field));
            }
        }
        _ => return 0,
    }
    1 + deepest
}

/// Which messages a rule or a wait is for.
#[derive(Clone)]
pub(super) enum MessagePattern {
    Any,
    Value(Value),
    Closure(Arc<dyn Fn(&Value) -> bool + Send + Sync>),
}

impl MessagePattern {
    pub(super) fn fits(&self, message: &Message) -> bool {
        match self {
            _ if matches!(message.kind, Kind::Invalid | Kind::Event) => false,
            Self::Any => true,
            Self::Value(Value::String(name)) => message.name() == Some(name),
            Self::Value(part) => includes(&message.value, part),
            Self::Closure(fits) => fits(&message.value),
        }
    }

    /// Whether it is sure to fit every message that `other` fits.
    pub(super) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, _) => true,
            (Self::Value(ours), Self::Value(theirs)) => {
                includes(theirs, ours) || (ours.is_string() && theirs["method"] == *ours)
            }
            _ => false,
        }
    }

    pub(super) fn label(&self) -> String {
        match self {
            Self::Value(Value::String(name)) => text::excerpt(name, 200),
            Self::Value(part) => text::excerpt(&part.to_string(), 200),
            Self::Any => "<any message>".into(),
            Self::Closure(_) => "<closure>".into(),
        }
    }
}
