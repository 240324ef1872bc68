//! What tools, resources and prompts answer with.

use base64::Engine;
use harness_base::debug;
use serde_json::{Value, json};

use super::response::Answer;

fn encode(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

/// One block of a [`ToolResult`], or one message of a [`PromptResult`]. Text converts into it.
#[derive(Clone)]
pub struct Content(Value);

impl Content {
    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        Self(json!({ "type": "text", "text": text.into() }))
    }

    /// An image, from its bytes and a media type such as `image/png`.
    pub fn image(bytes: impl AsRef<[u8]>, media_type: &str) -> Self {
        Self(json!({ "type": "image", "data": encode(bytes.as_ref()), "mimeType": media_type }))
    }

    /// Sound, from its bytes and a media type such as `audio/wav`.
    pub fn audio(bytes: impl AsRef<[u8]>, media_type: &str) -> Self {
        Self(json!({ "type": "audio", "data": encode(bytes.as_ref()), "mimeType": media_type }))
    }

    /// The resource at `uri`, embedded. If `contents` has several items, it is the first.
    pub fn resource(uri: &str, contents: ResourceResult) -> Self {
        let mut resource = contents.0.into_iter().next().unwrap_or_else(|| json!({ "text": "" }));
        resource["uri"] = uri.into();
        Self(json!({ "type": "resource", "resource": resource }))
    }

    /// A link to a resource, which the client may read.
    pub fn link(uri: &str, name: &str) -> Self {
        Self(json!({ "type": "resource_link", "uri": uri, "name": name }))
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

debug!(Content, |it| "Content({})", it.0["type"].as_str().unwrap_or_default());

/// What a tool answers with: text, images, other content, a structured value, or an error.
#[derive(Clone, Default)]
#[must_use = "a result does nothing until a tool answers with it"]
pub struct ToolResult {
    content: Vec<Value>,
    structured: Option<Value>,
    is_error: bool,
}

impl ToolResult {
    /// One block of any kind.
    pub fn content(content: Content) -> Self {
        Self { content: vec![content.0], ..Self::default() }
    }

    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::content(Content::text(text))
    }

    /// An image, from its bytes and a media type such as `image/png`.
    pub fn image(bytes: impl AsRef<[u8]>, media_type: &str) -> Self {
        Self::content(Content::image(bytes, media_type))
    }

    /// Structured content, with the same JSON as text for clients that know none.
    pub fn structured(value: Value) -> Self {
        let text = Self::text(value.to_string());
        Self { structured: Some(value), ..text }
    }

    /// The tool's own failure: a block of text, marked `isError`.
    pub fn error(message: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(message) }
    }

    /// Both results in one, which is an error if either is.
    pub fn and(mut self, other: Self) -> Self {
        self.content.extend(other.content);
        self.structured = other.structured.or(self.structured);
        self.is_error |= other.is_error;
        self
    }

    pub(super) fn into_answer(self) -> Answer {
        let mut result = json!({ "content": self.content, "isError": self.is_error });
        if let Some(structured) = self.structured {
            result["structuredContent"] = structured;
        }
        Answer::Mcp(result)
    }
}

debug!(ToolResult, |it| [("blocks", it.content.len()), ("is_error", it.is_error)]);

/// What reading a resource gives: text or bytes.
#[derive(Clone, Default)]
#[must_use = "a result does nothing until a resource answers with it"]
pub struct ResourceResult(Vec<Value>);

impl ResourceResult {
    /// Text, with a media type such as `text/plain`.
    pub fn text(text: impl Into<String>, media_type: &str) -> Self {
        Self(vec![json!({ "text": text.into(), "mimeType": media_type })])
    }

    /// Bytes, with a media type such as `image/png`.
    pub fn blob(bytes: impl AsRef<[u8]>, media_type: &str) -> Self {
        Self(vec![json!({ "blob": encode(bytes.as_ref()), "mimeType": media_type })])
    }

    /// The items of both.
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Each item has yet to get the URI that was asked for.
    pub(super) fn into_answer(self) -> Answer {
        Answer::Mcp(json!({ "contents": self.0 }))
    }
}

debug!(ResourceResult, |it| [("items", it.0.len())]);

/// What a prompt answers with: messages.
#[derive(Clone, Default)]
#[must_use = "a result does nothing until a prompt answers with it"]
pub struct PromptResult(Vec<Value>);

impl PromptResult {
    /// One message from the user.
    pub fn user(content: impl Into<Content>) -> Self {
        Self(vec![json!({ "role": "user", "content": content.into().0 })])
    }

    /// One message from the assistant.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self(vec![json!({ "role": "assistant", "content": content.into().0 })])
    }

    /// The messages of both.
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub(super) fn into_answer(self) -> Answer {
        Answer::Mcp(json!({ "messages": self.0 }))
    }
}

debug!(PromptResult, |it| [("messages", it.0.len())]);
