//! JSON with what a parser would lose: the digits of a long integer, and the values of a repeated key.

use serde_json::{Map, Value};

use super::jsonrpc;

/// What `text` holds. It must have been parsed already, since nothing here bounds its depth.
///
/// Such an integer reads `"[number 123..]"`, and such a key has `["[repeated]", first, second..]`.
pub fn exact_json(text: &[u8]) -> Option<Value> {
    exact(str::from_utf8(text).ok()?.trim_ascii())
}

fn exact(text: &str) -> Option<Value> {
    match text.as_bytes().first()? {
        b'[' => {
            let mut items = Vec::new();
            for member in jsonrpc::members(text) {
                items.push(exact(member)?);
            }
            Some(Value::Array(items))
        }
        b'{' => object(text),
        _ => {
            let value: Value = serde_json::from_str(text).ok()?;
            let is_rounded = value.is_f64()
                && !text.contains(['.', 'e', 'E'])
                && value.as_f64()?.to_string() != text;
            Some(if is_rounded { format!("[number {text}]").into() } else { value })
        }
    }
}

fn object(text: &str) -> Option<Value> {
    let mut fields = Map::new();
    for (key, text) in jsonrpc::fields(text)? {
        if let Value::Array(values) = fields.entry(key).or_insert(Value::Array(Vec::new())) {
            values.push(exact(text)?);
        }
    }
    for field in fields.values_mut() {
        let values = field.as_array_mut()?;
        if values[1..].iter().all(|value| *value == values[0]) {
            *field = values.pop()?;
        } else {
            values.insert(0, "[repeated]".into());
        }
    }
    // With serde_json's `preserve_order`, which any crate can turn on, they are in the client's order.
    fields.sort_keys();
    Some(Value::Object(fields))
}
