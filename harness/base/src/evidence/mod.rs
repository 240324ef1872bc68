//! The evidence of a test: one document, in a full and a stable form.

mod artifacts;
mod events;
mod filters;
pub mod page;
mod placeholders;
mod reason;
mod report;
mod spans;
pub mod stable;
mod value;

use std::fmt;
use std::sync::{Arc, OnceLock};

use harness_sys::Backend;
use serde_core::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::{debug, secret};

pub use artifacts::Artifacts;
pub(crate) use events::Timeline;
pub use events::{Event, EventKind, EventLog, Topic, seconds};
pub use filters::Filters;
pub(crate) use placeholders::Replacement;
pub use placeholders::{DIGEST, Placeholders};
pub use reason::Reason;
pub use report::Report;
pub use report::{Finding, Findings};
pub use spans::{Span, SpanKind, SpanLog};
pub use value::to_value;

const SCHEMA: &str = "harness.evidence.v1";

/// The evidence of a test, as `Scenario::finish` returns it. Two values are equal when their stable
/// forms are. It also displays and serializes as its stable form.
///
/// [Evidence](manual/evidence/index.html) is the guide.
#[derive(Clone)]
pub struct Evidence(Arc<Forms>);

#[derive(Clone)]
struct Forms {
    /// What the stable form is made of, when it is first read. Most tests never read it.
    parts: [(&'static str, Value); 3],
    placeholders: Placeholders,
    unordered: bool,
    stable: OnceLock<Value>,
    full: Value,
}

impl Forms {
    /// Empty parts are left out, so that a part added later does not disturb a stored snapshot.
    fn render(&self) -> Value {
        let [(_, first), (_, second), (_, third)] = &self.parts;
        let rendered = stable::render(&[first, second, third], &self.placeholders, self.unordered);
        let mut stable = object(&mut [("schema", SCHEMA.into())]);
        for (index, part) in rendered.into_iter().enumerate() {
            if part != json!([]) && part != json!({}) {
                stable[self.parts[index].0] = part;
            }
        }
        // Another crate may have switched serde_json to keeping the order of insertion.
        stable.sort_all_objects();
        stable
    }
}

impl Evidence {
    #[doc(hidden)]
    pub fn new(
        parts: [(&'static str, Value); 3],
        mut full: Value,
        placeholders: &Placeholders,
        unordered: bool,
    ) -> Self {
        // A credential may stand alone in one place, and under its name in a later one.
        parts.iter().for_each(|(_, part)| secret::notice_in("", part));
        secret::notice_in("", &full);
        secret::hide_in(&mut full);
        let (placeholders, stable) = (placeholders.clone(), OnceLock::new());
        Self(Arc::new(Forms { parts, placeholders, unordered, stable, full }))
    }

    /// This evidence with one more part in its full form.
    #[doc(hidden)]
    pub fn with_full(mut self, name: &str, mut part: Value) -> Self {
        secret::hide_in(&mut part);
        Arc::make_mut(&mut self.0).full[name] = part;
        self
    }

    /// The stable form.
    pub fn stable(&self) -> &Value {
        self.0.stable.get_or_init(|| self.0.render())
    }

    /// The full form, with the timeline and the real PIDs, paths and ports.
    pub fn full(&self) -> &Value {
        &self.0.full
    }
}

impl PartialEq for Evidence {
    fn eq(&self, other: &Self) -> bool {
        self.stable() == other.stable()
    }
}

impl Serialize for Evidence {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.stable().serialize(serializer)
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.stable())
    }
}

debug!(Evidence, |it| "{}", it);

/// The start of a full document: which containment and observation were in force.
pub fn full_heading(traced: bool) -> Value {
    let containment = match Backend::get() {
        Backend::Portable => "sampled",
        Backend::Exact if crate::settings::in_process() => "commands-only",
        Backend::Exact => "subreaper",
    };
    object(&mut [
        ("schema", SCHEMA.into()),
        ("form", "full".into()),
        ("containment", containment.into()),
        ("observation", if traced { "traced" } else { "sampled" }.into()),
    ])
}

/// An object that takes the values of `fields`. `json!` would copy each through a serializer of its type.
pub fn object(fields: &mut [(&str, Value)]) -> Value {
    let mut object = serde_json::Map::new();
    for (key, value) in fields {
        object.insert((*key).into(), value.take());
    }
    Value::Object(object)
}
