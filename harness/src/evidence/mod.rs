//! The evidence of a test: one document, in a full and a stable form.

mod artifacts;
mod events;
pub(crate) mod page;
mod placeholders;
mod report;
pub(crate) mod stable;
mod value;

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::base::debug;
use crate::sys::Backend;

pub(crate) use artifacts::Artifacts;
pub(crate) use events::{Event, EventKind, EventLog, Timeline, Topic, seconds};
pub(crate) use placeholders::{DIGEST, Placeholders, Replacement};
pub use report::Report;
pub(crate) use report::{Finding, Findings};
pub(crate) use value::to_value;

const SCHEMA: &str = "harness.evidence.v1";

/// The evidence of a test, as [`Scenario::finish`](crate::Scenario::finish) returns it. Two values
/// are equal when their stable forms are.
#[cfg_attr(doc, doc = harness_macros::manual_page!("evidence"))]
#[derive(Clone)]
pub struct Evidence(Arc<Forms>);

#[derive(Clone)]
struct Forms {
    stable: Value,
    full: Value,
}

impl Evidence {
    /// Empty parts are left out, so that a part added later does not disturb a stored snapshot.
    pub(crate) fn new(
        parts: [(&str, Value); 3],
        mut full: Value,
        placeholders: &Placeholders,
        unordered: bool,
    ) -> Self {
        let render = |renderer: &mut stable::Renderer<'_>| {
            let mut stable = json!({ "schema": SCHEMA });
            for (name, part) in &parts {
                let part = renderer.render(part);
                if part != json!([]) && part != json!({}) {
                    stable[name] = part;
                }
            }
            // Another crate may have switched serde_json to keeping the order of insertion.
            stable.sort_all_objects();
            stable
        };
        let mut renderer = stable::Renderer::new(placeholders, unordered);
        let mut stable = render(&mut renderer);
        if let Some(roles) = renderer.roles(parts.iter().map(|(_, part)| part)) {
            stable = render(&mut renderer.with_roles(&roles));
        }
        crate::base::secret::hide_in(&mut full);
        Self(Arc::new(Forms { stable, full }))
    }

    /// This evidence with one more part in its full form.
    pub(crate) fn with_full(mut self, name: &str, mut part: Value) -> Self {
        crate::base::secret::hide_in(&mut part);
        Arc::make_mut(&mut self.0).full[name] = part;
        self
    }

    /// The stable form.
    pub fn stable(&self) -> &Value {
        &self.0.stable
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
pub(crate) fn full_heading(traced: bool) -> Value {
    let containment = match Backend::get() {
        Backend::Portable => "sampled",
        Backend::Exact if crate::base::settings::in_process() => "commands-only",
        Backend::Exact => "subreaper",
    };
    json!({
        "schema": SCHEMA,
        "form": "full",
        "containment": containment,
        "observation": if traced { "traced" } else { "sampled" },
    })
}
