//! Secrets that no report, log or evidence may show.
//!
//! The body and its warden each keep the list, and hide them in what they describe. The runner,
//! which serves many tests, keeps a list for each, and hides them in that test's output.

use std::borrow::Cow;
use std::sync::Mutex;

use serde_json::Value;

use super::mutex::lock;

const HIDDEN: &str = "[token]";
/// Where text has been cut, this much of a secret is recognised beside the cut.
const SHORTEST_PART: usize = 4;

static KNOWN: Mutex<Secrets> = Mutex::new(Secrets(Vec::new()));

/// Longest first, so that one which begins with another is hidden whole.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// Adds one, and says whether it was new.
    pub(crate) fn learn(&mut self, secret: &str) -> bool {
        let is_new = !secret.is_empty() && !self.0.iter().any(|known| known == secret);
        if is_new {
            let place = self.0.partition_point(|known| known.len() > secret.len());
            self.0.insert(place, secret.into());
        }
        is_new
    }

    /// `text` without any of them, nor any part of one beside an ellipsis that marks a cut.
    pub(crate) fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let whole = self.0.iter().fold(Cow::from(text), |text, secret| {
            // A secret may be part of the placeholder itself, which must survive a second pass.
            let pieces = text.split(HIDDEN).map(|piece| piece.replace(secret, HIDDEN));
            if text.contains(secret) {
                pieces.collect::<Vec<_>>().join(HIDDEN).into()
            } else {
                text
            }
        });
        if self.0.is_empty() || !whole.contains('…') {
            return whole;
        }
        let mut hidden = String::new();
        for (index, piece) in whole.split('…').enumerate() {
            let mut rest = piece;
            if index > 0 {
                if let part @ SHORTEST_PART.. = self.begun(&hidden) {
                    hidden.replace_range(hidden.len() - part.., HIDDEN);
                }
                hidden.push('…');
                if let part @ SHORTEST_PART.. = self.ended(piece.as_bytes()) {
                    hidden += HIDDEN;
                    rest = &piece[part..];
                }
            }
            hidden += rest;
        }
        hidden.into()
    }

    /// The same for text in colour. A line loses its colours if they divide a secret.
    pub(crate) fn hide_in_colour<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.0.is_empty() || !text.contains('\x1b') {
            return self.hide(text);
        }
        let line = |line: &str| {
            let plain = console::strip_ansi_codes(line);
            let hidden = self.hide(&plain);
            if hidden == plain { line.to_owned() } else { hidden.into_owned() }
        };
        self.hide(text).split_inclusive('\n').map(line).collect()
    }

    /// How many bytes at the end of `text` are the beginning of a secret.
    pub(crate) fn begun(&self, text: &str) -> usize {
        let starts = self.0.iter().flat_map(|it| it.char_indices().map(|(cut, _)| &it[..cut]));
        starts.filter(|start| text.ends_with(start)).map(str::len).max().unwrap_or(0)
    }

    /// How many bytes at the start of `bytes` are the end of a secret.
    fn ended(&self, bytes: &[u8]) -> usize {
        let ends = self.0.iter().flat_map(|it| it.char_indices().map(|(cut, _)| &it[cut..]));
        ends.filter(|end| bytes.starts_with(end.as_bytes())).map(str::len).max().unwrap_or(0)
    }

    /// The same as [`hide`](Self::hide), for the end of a stream that need not be UTF-8.
    pub(crate) fn hide_in_end<'a>(&self, mut bytes: &'a [u8], is_cut: bool) -> Cow<'a, [u8]> {
        if self.0.is_empty() {
            return bytes.into();
        }
        let mut hidden = Vec::with_capacity(bytes.len());
        if is_cut && let part @ SHORTEST_PART.. = self.ended(bytes) {
            hidden.extend_from_slice(HIDDEN.as_bytes());
            bytes = &bytes[part..];
        }
        for chunk in bytes.utf8_chunks() {
            hidden.extend_from_slice(self.hide(chunk.valid()).as_bytes());
            hidden.extend_from_slice(chunk.invalid());
        }
        hidden.into()
    }

    fn hide_in(&self, document: &mut Value) {
        match document {
            Value::String(text) => {
                if let Cow::Owned(hidden) = self.hide(text) {
                    *text = hidden;
                }
            }
            Value::Number(number) if self.0.contains(&number.to_string()) => {
                *document = HIDDEN.into()
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(fields) => {
                for (key, mut value) in std::mem::take(fields) {
                    self.hide_in(&mut value);
                    let mut key = self.hide(&key).into_owned();
                    while fields.contains_key(&key) {
                        key.push('\'');
                    }
                    fields.insert(key, value);
                }
            }
            _ => {}
        }
    }
}

/// Adds to this process's list, and says whether it was new.
pub(crate) fn learn(secret: &str) -> bool {
    lock(&KNOWN).learn(secret)
}

/// Empties it, for a warden's next test.
pub(crate) fn forget_all() {
    lock(&KNOWN).0.clear();
}

/// This process's list.
pub(crate) fn all() -> Vec<String> {
    lock(&KNOWN).0.clone()
}

/// A copy of it, so that a large text does not keep other threads from the list.
pub(crate) fn known() -> Secrets {
    lock(&KNOWN).clone()
}

/// `text` without any secret that this process knows.
pub(crate) fn hide(text: &str) -> Cow<'_, str> {
    lock(&KNOWN).hide(text)
}

/// The same for text in colour.
pub(crate) fn hide_in_colour(text: &str) -> Cow<'_, str> {
    lock(&KNOWN).hide_in_colour(text)
}

/// The same for bytes that need not be UTF-8.
pub(crate) fn hide_bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    hide_in_end(bytes, false)
}

/// The same for the end of a file or stream, which `is_cut` if it lacks its start.
pub(crate) fn hide_in_end(bytes: &[u8], is_cut: bool) -> Cow<'_, [u8]> {
    known().hide_in_end(bytes, is_cut)
}

/// Hides them in every string, key and number of a document.
pub(crate) fn hide_in(document: &mut Value) {
    let known = known();
    if !known.0.is_empty() {
        known.hide_in(document);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_leaves_more_than_three_bytes_of_a_secret() {
        let (mut secrets, secret) = (Secrets::default(), "Zq9-ésecret-Xw7");
        secrets.learn(secret);
        let text = format!("<{secret}>");
        for (cut, _) in text.char_indices() {
            let (start, end) = text.split_at(cut);
            let marked = format!("{start}… …{end}");
            let tail = String::from_utf8(secrets.hide_in_end(end.as_bytes(), true).into()).unwrap();
            for hidden in [secrets.hide(&marked).into(), tail] {
                assert!(!hidden.contains("Zq9-") && !hidden.contains("-Xw7"), "{hidden}");
            }
        }
    }
}
