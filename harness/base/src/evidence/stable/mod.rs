//! The stable form.
//!
//! A fixture describes itself in plain JSON with real values, plus the marks of `marks.rs`.
//! `render.rs` resolves them when the test ends, so that a redaction added late applies to everything,
//! and so that nothing is quoted or sorted by a value that varies.

mod marks;
mod render;

use serde_json::Value;

use crate::{Bounded, Keep, VecSet};

pub use marks::{calls, filtered, is_mark, line, lines, pid, set, unordered};
pub(super) use render::render;
pub use render::{normalize, sort_key};

pub fn sorted_once(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    VecSet::from_iter(lines).into_vec()
}

/// What a test did to a program: the first 10,000 things, and then `more`.
pub struct Steps(Bounded<String>);

impl Default for Steps {
    fn default() -> Self {
        Self(Bounded::of(Keep::First, 10_000))
    }
}

impl Steps {
    pub fn push(&mut self, step: String) {
        self.0.push(step, 0);
    }

    /// Puts them into `entry`, and says whether there were any.
    pub fn write_to(&self, entry: &mut Value) -> bool {
        let mut steps = Vec::new();
        for step in self.0.iter() {
            steps.push(step.as_str().into());
        }
        if self.0.dropped() > 0 {
            steps.push("more".into());
        }
        if !steps.is_empty() {
            entry["steps"] = Value::Array(steps);
        }
        self.0.total() > 0
    }
}
