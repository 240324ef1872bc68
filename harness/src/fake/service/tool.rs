//! How a tool is listed, and what it answers with.

use base64::Engine;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Map, Value};

use crate::base::debug;

/// What a tool answers with: text, images, a structured value, or an error.
#[derive(Clone, Default)]
#[must_use = "a result does nothing until a tool answers with it"]
pub struct ToolResult {
    content: Vec<ContentBlock>,
    structured: Option<Value>,
    is_error: bool,
}

impl ToolResult {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![ContentBlock::text(text)], ..Self::default() }
    }

    /// An image, from its bytes and a media type such as `image/png`.
    pub fn image(bytes: impl AsRef<[u8]>, media_type: &str) -> Self {
        let data = base64::engine::general_purpose::STANDARD.encode(bytes);
        Self { content: vec![ContentBlock::image(data, media_type)], ..Self::default() }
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

    pub(super) fn is_error(&self) -> bool {
        self.is_error
    }

    pub(super) fn into_sdk(self) -> CallToolResult {
        let mut result = CallToolResult::success(self.content);
        (result.structured_content, result.is_error) = (self.structured, Some(self.is_error));
        result
    }
}

debug!(ToolResult, |it| [("blocks", it.content.len()), ("is_error", it.is_error)]);

/// A tool, as one rule describes it.
#[derive(Clone)]
pub(super) struct Listing {
    pub(super) name: String,
    pub(super) description: Option<String>,
    pub(super) schema: Option<Map<String, Value>>,
}

impl Listing {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), description: None, schema: None }
    }
}
