//! How a test gives names to values of its own that vary from run to run.

use std::fmt;

use harness_base::evidence::{Filters, stable};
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

    #[track_caller]
    pub fn filter(&self, pattern: Pattern, replacement: &str) -> Result<(), Error> {
        self.placeholders().filters.add(pattern, replacement).at(caller())
    }

    /// A program's own `text`, with the placeholders and then the filters.
    pub fn normalize(&self, text: &str) -> String {
        let shown = self.with_placeholders(text);
        self.placeholders().filters.apply(&shown)
    }

    /// For the harness's own words, which no filter may change.
    pub fn with_placeholders(&self, text: &str) -> String {
        let unordered = self.state().unordered;
        stable::normalize(text, &self.placeholders(), unordered)
    }

    /// [`normalize`](Self::normalize) for a value that does not hold its scenario.
    pub fn normalize_current(text: &str) -> String {
        Self::current().map_or_else(|| text.into(), |scenario| scenario.normalize(text))
    }

    /// The same for [`with_placeholders`](Self::with_placeholders).
    pub(crate) fn with_current_placeholders(text: &str) -> String {
        Self::current().map_or_else(|| text.into(), |scenario| scenario.with_placeholders(text))
    }

    pub(crate) fn current_filters() -> Filters {
        Self::current().map(|scenario| scenario.placeholders().filters.clone()).unwrap_or_default()
    }

    /// What to digest in place of `bytes`, which need not be text.
    pub(crate) fn normalize_for_digest(bytes: &[u8]) -> Vec<u8> {
        let Some(scenario) = Self::current() else { return bytes.into() };
        let placeholders = scenario.placeholders();
        let normal = placeholders.for_digest(bytes);
        match str::from_utf8(&normal) {
            Ok(text) if !text.contains('\0') => placeholders.filters.apply(text).into(),
            _ => normal,
        }
    }
}
