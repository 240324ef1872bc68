//! Builds the stable form.
//!
//! A fixture describes itself in plain JSON with real values, plus the marked values made here.
//! They are resolved when the test ends, so that a redaction added late applies to everything, and
//! so that nothing is quoted or sorted by a value that varies.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::Placeholders;
use crate::sys::Id;
use crate::text;

const NUMBERED: &str = "\0numbered";
const LINE: &str = "\0line";
const CALLS: &str = "\0calls";

/// A process, which becomes `[pid-1]`, `[pid-2]`... in order of appearance.
pub(crate) fn pid(id: Id) -> Value {
    numbered("pid", json!(id))
}

/// A volatile value, which becomes `[kind-1]`, `[kind-2]`... Equal values get equal numbers.
pub(crate) fn numbered(kind: &str, value: Value) -> Value {
    json!({ NUMBERED: [kind, value] })
}

/// An argument list, which becomes one line, quoted where a word needs it.
pub(crate) fn line(words: impl IntoIterator<Item = String>) -> Value {
    json!({ LINE: words.into_iter().collect::<Vec<_>>() })
}

/// Calls, each with the times at which it began and ended (`u64::MAX` if it has not). They become
/// a list in order of time, in which calls that overlapped are sorted by their content.
pub(crate) fn calls(calls: impl IntoIterator<Item = (u64, u64, Value)>) -> Value {
    json!({ CALLS: calls.into_iter().collect::<Vec<_>>() })
}

pub(super) struct Renderer<'a> {
    placeholders: &'a Placeholders,
    /// For each kind of numbered value, the number of each value so far.
    numbers: HashMap<String, HashMap<String, usize>>,
    /// Leaves the numbers out, for a sort key that does not depend on the order being decided.
    for_sorting: bool,
}

impl<'a> Renderer<'a> {
    pub(super) fn new(placeholders: &'a Placeholders) -> Self {
        Self { placeholders, numbers: HashMap::new(), for_sorting: false }
    }

    pub(super) fn render(&mut self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.placeholders.apply(text).into(),
            Value::Number(number) if number.is_u64() => {
                let digits = number.to_string();
                let replaced = self.placeholders.apply(&digits);
                if replaced == digits { value.clone() } else { replaced.into() }
            }
            Value::Array(items) => items.iter().map(|item| self.render(item)).collect(),
            Value::Object(fields) => self.object(fields),
            _ => value.clone(),
        }
    }

    fn object(&mut self, fields: &Map<String, Value>) -> Value {
        if let Some(pair) = fields.get(NUMBERED) {
            return self.number(pair[0].as_str().unwrap_or_default(), &pair[1]);
        }
        if let Some(Value::Array(words)) = fields.get(LINE) {
            let words =
                words.iter().map(|word| self.placeholders.apply(word.as_str().unwrap_or_default()));
            return words
                .map(|word| text::display_word(&word))
                .collect::<Vec<_>>()
                .join(" ")
                .into();
        }
        if let Some(Value::Array(calls)) = fields.get(CALLS) {
            return self.calls(calls);
        }
        let mut sorted: Vec<_> =
            fields.iter().map(|(key, value)| (self.placeholders.apply(key), value)).collect();
        sorted.sort_by(|a, b| a.0.cmp(&b.0));
        let mut rendered = Map::new();
        for (mut key, value) in sorted {
            let value = if self.placeholders.has_field(&key) {
                self.number(&key, value)
            } else {
                self.render(value)
            };
            // Two keys that became the same placeholder must both stay.
            while rendered.contains_key(&key) {
                key.push('\'');
            }
            rendered.insert(key, value);
        }
        rendered.into()
    }

    fn number(&mut self, kind: &str, value: &Value) -> Value {
        if self.for_sorting {
            return kind.into();
        }
        let numbers = self.numbers.entry(kind.into()).or_default();
        let next = numbers.len() + 1;
        format!("[{kind}-{}]", numbers.entry(value.to_string()).or_insert(next)).into()
    }

    fn calls(&mut self, calls: &[Value]) -> Value {
        let time = |value: &Value| value.as_u64().unwrap_or(u64::MAX);
        let mut by_time: Vec<&Value> = calls.iter().collect();
        by_time.sort_by_key(|call| time(&call[0]));
        let mut groups: Vec<Vec<&Value>> = Vec::new();
        let mut busy_until = 0;
        for call in by_time {
            match groups.last_mut() {
                Some(group) if time(&call[0]) < busy_until => group.push(&call[2]),
                _ => groups.push(vec![&call[2]]),
            }
            busy_until = busy_until.max(time(&call[1]));
        }
        let mut sorter = Renderer { for_sorting: true, ..Renderer::new(self.placeholders) };
        for group in &mut groups {
            group.sort_by_cached_key(|call| sorter.render(call).to_string());
        }
        groups.into_iter().flatten().map(|call| self.render(call)).collect()
    }
}
