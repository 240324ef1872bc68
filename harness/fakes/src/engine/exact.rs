//! JSON with what a parser would lose: the digits of a long integer, and the values of a repeated key.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::jsonrpc;

/// What `text` holds. It must have been parsed already, since nothing here bounds its depth.
///
/// Such an integer reads `"[number 123..]"`, and such a key has `["[repeated]", first, second..]`.
pub fn exact_json(text: &[u8]) -> Option<Value> {
    exact(str::from_utf8(text).ok()?.trim_ascii())
}

fn exact(text: &str) -> Option<Value> {
    match text.as_bytes().first()? {
        b'[' => jsonrpc::members(text).into_iter().map(exact).collect(),
        b'{' => serde_json::Deserializer::from_str(text).deserialize_map(Fields).ok()?,
        _ => {
            let value: Value = serde_json::from_str(text).ok()?;
            let is_rounded = value.is_f64()
                && !text.contains(['.', 'e', 'E'])
                && value.as_f64()?.to_string() != text;
            Some(if is_rounded { format!("[number {text}]").into() } else { value })
        }
    }
}

struct Fields;

impl<'a> Visitor<'a> for Fields {
    type Value = Option<Value>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut fields = BTreeMap::<String, Vec<&str>>::new();
        while let Some((key, text)) = object.next_entry::<_, &RawValue>()? {
            fields.entry(key).or_default().push(text.get());
        }
        let field = |(key, texts): (String, Vec<&str>)| {
            let mut values: Vec<_> = texts.into_iter().map(exact).collect::<Option<_>>()?;
            if values[1..].iter().all(|it| *it == values[0]) {
                return Some((key, values.pop()?));
            }
            values.insert(0, json!("[repeated]"));
            Some((key, values.into()))
        };
        Ok(fields.into_iter().map(field).collect())
    }
}
