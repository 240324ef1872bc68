//! A tool, a resource or a prompt, as one rule describes it.

use serde_json::{Map, Value};

use super::path::PathPattern;
use super::request::{CallKind, RpcCall};

#[derive(Clone)]
pub(super) struct Offer {
    pub(super) kind: CallKind,
    /// For a resource, its URI or its template.
    pub(super) name: String,
    /// What the test has said for its entry in the list.
    pub(super) fields: Map<String, Value>,
}

impl Offer {
    pub(super) fn is_template(&self) -> bool {
        self.kind == CallKind::Resource && self.name.contains('{')
    }

    /// Why it cannot match as meant, if that is so.
    pub(super) fn mistake(&self) -> Option<String> {
        let (count, mut segments) =
            (self.name.split('/').count(), self.name.split('/').enumerate());
        let is_usable = |(index, segment): (usize, &str)| match segment
            .strip_prefix('{')
            .and_then(|it| it.strip_suffix('}'))
        {
            Some(name) => {
                let name = name.strip_prefix('+').filter(|_| index + 1 == count).unwrap_or(name);
                name.chars().all(|it| it.is_alphanumeric() || it == '_')
            }
            None => !segment.contains('{'),
        };
        (self.is_template() && !segments.all(is_usable)).then(|| {
            format!("in {:?}, a variable must be a whole segment: `{{name}}`, or at the end `{{+name}}`", self.name)
        })
    }

    /// What a template's variables match, if `call` is for this.
    pub(super) fn captures(&self, call: &RpcCall) -> Option<Vec<(String, String)>> {
        match call.kind == self.kind {
            true if self.is_template() => {
                PathPattern::new(&self.name.replace("{+", "{*")).captures(&call.name)
            }
            is_kind => (is_kind && call.name == self.name).then(Vec::new),
        }
    }

    /// Its entry in the list.
    pub(super) fn entry(&self) -> Value {
        let mut entry = self.fields.clone();
        match self.kind {
            CallKind::Resource => {
                entry.insert(
                    if self.is_template() { "uriTemplate" } else { "uri" }.into(),
                    self.name.clone().into(),
                );
                entry.entry("name").or_insert_with(|| self.name.clone().into());
            }
            _ => _ = entry.insert("name".into(), self.name.clone().into()),
        }
        if self.kind == CallKind::Tool {
            entry.entry("inputSchema").or_insert_with(|| serde_json::json!({ "type": "object" }));
        }
        entry.into()
    }
}
