//! A typed builder for the script that a duplex worker finds in an open request.

use std::fmt;

use serde_json::{Map, Value, json};

/// The script for one route of a [`DuplexWorker`](super::DuplexWorker).
///
/// Its `Display` form is the string for the `providerLeaseId` of the open request.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use = "send it as the `providerLeaseId` of an open request"]
pub struct Directive(Map<String, Value>);

/// How a duplex worker answers an open request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpenMode {
    /// The reply, and 20 ms later the scripted frames in one write.
    #[default]
    Normal,
    /// Nothing at all.
    NoOpenReply,
    /// A reply with no worker id, and no frames.
    MalformedOpen,
    /// The reply twice, and then the frames.
    DuplicateOpenReply,
    /// As `Normal`, but writes on the route get no reply and no echo.
    NoWriteReply,
}

/// How a duplex worker answers a close request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CloseMode {
    /// With the route id.
    #[default]
    Ack,
    /// With the route id `mismatched-route`.
    BadAck,
    /// Not at all.
    NoAck,
}

const OPEN_MODES: [(OpenMode, &str); 5] = [
    (OpenMode::Normal, "normal"),
    (OpenMode::NoOpenReply, "no-open-reply"),
    (OpenMode::MalformedOpen, "malformed-open"),
    (OpenMode::DuplicateOpenReply, "duplicate-open-reply"),
    (OpenMode::NoWriteReply, "no-write-reply"),
];

const CLOSE_MODES: [(CloseMode, &str); 3] =
    [(CloseMode::Ack, "ack"), (CloseMode::BadAck, "bad-ack"), (CloseMode::NoAck, "no-ack")];

fn name_of<T: PartialEq>(modes: &[(T, &'static str)], mode: T) -> Option<&'static str> {
    modes.iter().find(|(known, _)| *known == mode).map(|(_, name)| *name)
}

fn mode_of<T: Copy + Default>(modes: &[(T, &str)], name: &Value) -> T {
    modes.iter().find(|(_, known)| name == known).map(|(mode, _)| *mode).unwrap_or_default()
}

impl Directive {
    /// The empty script: a route that opens, stays silent and confirms its close.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `mode`.
    pub fn mode(self, mode: OpenMode) -> Self {
        self.set("mode", name_of(&OPEN_MODES, mode).into())
    }

    /// Sets `workerSessionId`, in place of `ws-1`.
    pub fn worker_session_id(self, id: &str) -> Self {
        self.set("workerSessionId", id.into())
    }

    /// Adds a data notification. The chunk goes out unchecked, so it need not be a string.
    pub fn data(self, chunk: impl Into<Value>) -> Self {
        self.push(json!({ "chunk": chunk.into() }))
    }

    /// Adds a data notification that carries another worker id than the route's.
    pub fn data_from(self, worker_session_id: &str, chunk: impl Into<Value>) -> Self {
        self.push(json!({ "chunk": chunk.into(), "sid": worker_session_id }))
    }

    /// Adds a data notification that has no `chunk`.
    pub fn data_without_chunk(self) -> Self {
        self.push(json!({}))
    }

    /// Sets `exitCode`: an exit notification follows the data.
    pub fn exit_code(self, code: i32) -> Self {
        self.set("exitCode", code.into())
    }

    /// Sets `echoInput`: each write comes back as a chunk, after `echo:`.
    pub fn echo_input(self) -> Self {
        self.set("echoInput", true.into())
    }

    /// Sets `closeMode`.
    pub fn close_mode(self, mode: CloseMode) -> Self {
        self.set("closeMode", name_of(&CLOSE_MODES, mode).into())
    }

    /// Sets `batchWithOpenReply`: the reply and all the frames go out in one write.
    pub fn batch_with_open_reply(self) -> Self {
        self.set("batchWithOpenReply", true.into())
    }

    fn set(mut self, field: &str, value: Value) -> Self {
        self.0.insert(field.into(), value);
        self
    }

    fn push(mut self, entry: Value) -> Self {
        if let Value::Array(data) = self.0.entry("data").or_insert(json!([])) {
            data.push(entry);
        }
        self
    }
}

impl fmt::Display for Directive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        json!(self.0).fmt(f)
    }
}

impl From<Directive> for String {
    fn from(directive: Directive) -> Self {
        directive.to_string()
    }
}

/// A directive as the worker reads it, from a host in any language.
pub(super) struct RouteScript {
    pub(super) mode: OpenMode,
    pub(super) close_mode: CloseMode,
    pub(super) worker_id: Value,
    pub(super) echo: bool,
    pub(super) batch: bool,
    /// The params of each data notification.
    pub(super) data: Vec<Value>,
    /// The params of the exit notification.
    pub(super) exit: Option<Value>,
}

impl RouteScript {
    /// Whatever is not a JSON object in a string is the empty directive.
    pub(super) fn read(lease_id: &Value) -> Self {
        let directive: Value =
            lease_id.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let or =
            |given: &Value, default: Value| if given.is_null() { default } else { given.clone() };
        let worker_id = or(&directive["workerSessionId"], "ws-1".into());
        let data = directive["data"].as_array().into_iter().flatten().map(|entry| {
            let mut params = json!({ "workerSessionId": or(&entry["sid"], worker_id.clone()) });
            if let Some(chunk) = entry.get("chunk") {
                params["chunk"] = chunk.clone();
            }
            params
        });
        let code = directive["exitCode"].as_number();
        Self {
            mode: mode_of(&OPEN_MODES, &directive["mode"]),
            close_mode: mode_of(&CLOSE_MODES, &directive["closeMode"]),
            echo: directive["echoInput"] == true,
            batch: directive["batchWithOpenReply"] == true,
            data: data.collect(),
            exit: code.map(|code| json!({ "workerSessionId": worker_id, "exitCode": code })),
            worker_id,
        }
    }
}
