//! How a test gives names to values of its own that vary from run to run.

use std::fmt;

use harness_base::evidence::stable;
use harness_base::{At, Error, Pattern, Result, caller, secret};

use super::Scenario;

impl Scenario {
    pub fn redact(&self, value: &dyn fmt::Display, name: &str) {
        let value = value.to_string();
        // The first name given to a value stays.
        if !secret::is_declared(&value) {
            self.placeholders().text(&value, name);
        }
    }

    #[track_caller]
    pub fn redact_pattern(&self, pattern: Pattern, name: &str) -> Result<(), Error> {
        let pattern = pattern.into_regex().and_then(Pattern::not_empty).at(caller())?;
        self.placeholders().pattern(pattern, name);
        Ok(())
    }

    pub fn redact_field(&self, key: &str) {
        self.placeholders().field(key);
    }

    pub fn normalize(&self, text: &str) -> String {
        let unordered = self.state().unordered;
        stable::normalize(text, &self.placeholders(), unordered)
    }

    /// The same for a value that does not hold its scenario.
    pub fn normalize_current(text: &str) -> String {
        Self::current().map_or_else(|| text.into(), |scenario| scenario.normalize(text))
    }

    /// What to digest in place of `bytes`, which need not be text.
    pub(crate) fn normalize_for_digest(bytes: &[u8]) -> Vec<u8> {
        Self::current().map_or_else(|| bytes.into(), |it| it.placeholders().for_digest(bytes))
    }
}
