//! Tokens that no report or evidence may show.
//!
//! The body and its warden each keep the list, and hide them in what they describe. The runner,
//! which serves many tests, is sent the list, and hides them in the test's captured output.

use std::borrow::Cow;
use std::sync::Mutex;

use serde_json::Value;

use crate::runtime::lock;

/// Longest first, so that one which begins with another is hidden whole.
static KNOWN: Mutex<Vec<String>> = Mutex::new(Vec::new());

#[cfg(feature = "http")]
impl crate::Scenario {
    /// Has `token` read `[token]` from now on, in reports and in both forms of the evidence.
    pub(crate) fn conceal(&self, token: &str) {
        if learn(token) {
            self.placeholders().text(token, "token");
            self.tell(&crate::warden::protocol::FromBody::Secret(token.into()));
        }
    }
}

/// Adds to this process's list, and says whether that was news.
pub(crate) fn learn(token: &str) -> bool {
    let mut known = lock(&KNOWN);
    let is_new = !token.is_empty() && !known.iter().any(|known| known == token);
    if is_new {
        let place = known.partition_point(|known| known.len() > token.len());
        known.insert(place, token.into());
    }
    is_new
}

pub(crate) fn known() -> Vec<String> {
    lock(&KNOWN).clone()
}

/// `text` without any token that this process knows.
pub(crate) fn hide(text: &str) -> Cow<'_, str> {
    hide_these(&lock(&KNOWN), text)
}

pub(crate) fn hide_these<'a>(tokens: &[String], text: &'a str) -> Cow<'a, str> {
    tokens.iter().fold(text.into(), |text, token| {
        // A token may be part of the placeholder itself, which must survive a second pass.
        let pieces = text.split("[token]").map(|piece| piece.replace(token, "[token]"));
        if text.contains(token) { pieces.collect::<Vec<_>>().join("[token]").into() } else { text }
    })
}

/// The same for a program's output, which need not be UTF-8.
pub(crate) fn hide_bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    let tokens = known();
    if tokens.is_empty() {
        return bytes.into();
    }
    let mut hidden = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        hidden.extend_from_slice(hide_these(&tokens, chunk.valid()).as_bytes());
        hidden.extend_from_slice(chunk.invalid());
    }
    hidden.into()
}

/// Hides them in every string of a document.
pub(crate) fn hide_in(document: &mut Value) {
    match document {
        Value::String(text) => {
            if let Cow::Owned(hidden) = hide(text) {
                *text = hidden;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(hide_in),
        Value::Object(fields) => fields.values_mut().for_each(hide_in),
        _ => {}
    }
}
