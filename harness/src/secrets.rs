//! Values, such as bearer tokens, that no report, log or evidence may show.
//!
//! The list belongs to the process: the body and its warden each serve one test.

use std::sync::Mutex;

use serde_json::Value;

use crate::runtime::lock;
use crate::sys;

/// Each secret with its placeholder, longest first, since one may contain another.
static SECRETS: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

pub(crate) fn add(secret: &str, name: &str) {
    let mut secrets = lock(&SECRETS);
    if !secret.is_empty() && !secrets.iter().any(|(known, _)| known == secret) {
        secrets.push((secret.into(), format!("[{name}]")));
        secrets.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.len()));
    }
}

/// `text` with each secret replaced by its placeholder.
pub(crate) fn hide(text: &str) -> String {
    lock(&SECRETS)
        .iter()
        .fold(text.into(), |text: String, (secret, placeholder)| text.replace(secret, placeholder))
}

pub(crate) fn hide_in_bytes(bytes: &[u8]) -> Vec<u8> {
    lock(&SECRETS).iter().fold(bytes.into(), |bytes: Vec<u8>, (secret, placeholder)| {
        let (mut hidden, mut rest) = (Vec::new(), &bytes[..]);
        while let Some(found) = sys::find(rest, secret.as_bytes()) {
            hidden.extend([&rest[..found], placeholder.as_bytes()].concat());
            rest = &rest[found + secret.len()..];
        }
        [&hidden, rest].concat()
    })
}

/// Replaces secrets in every string of `value`.
pub(crate) fn hide_in_json(value: &mut Value) {
    match value {
        _ if lock(&SECRETS).is_empty() => {}
        Value::String(text) => *text = hide(text),
        Value::Array(items) => items.iter_mut().for_each(hide_in_json),
        Value::Object(fields) => {
            *fields = std::mem::take(fields)
                .into_iter()
                .map(|(key, value)| (hide(&key), value))
                .collect();
            fields.values_mut().for_each(hide_in_json);
        }
        _ => {}
    }
}
