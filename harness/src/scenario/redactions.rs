//! How a test gives names to values of its own that vary from run to run.

use std::fmt;

use super::Scenario;
use crate::base::{At, Error, Pattern, Result, caller, secret};
use crate::evidence::stable;

impl Scenario {
    /// Replaces a volatile `value` of your own with `[name]` throughout the stable evidence, and
    /// wherever else [placeholders](crate::Evidence#placeholders) apply.
    ///
    /// It also applies to what was gathered before the call. A value made of digits matches only
    /// a whole number.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.record("said", "queued job-8f3a");
    /// s.redact("job-8f3a", "job");
    /// assert_eq!(s.finish().await?.stable()["records"]["said"], "queued [job]");
    /// # Ok(()) }
    /// ```
    pub fn redact(&self, value: impl fmt::Display, name: &str) {
        let value = value.to_string();
        // The first name given to a value stays.
        if !secret::is_declared(&value) {
            self.placeholders().text(&value, name);
        }
    }

    /// Like [`redact`](Self::redact), for every match of a regular expression. Since `redact` is
    /// there for literal text, a string is read as a [`regex`](crate::regex) here.
    ///
    /// Patterns apply after values, in the order of these calls, and never change a part of a
    /// placeholder. One that is not valid, or that matches where there is no text, is
    /// [`Refused`](crate::ErrorKind::Refused).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.redact_pattern(r"\d+ms", "time")?;
    /// assert_eq!(s.normalize("resolved 3 packages in 41ms"), "resolved 3 packages in [time]");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn redact_pattern(&self, pattern: impl Into<Pattern>, name: &str) -> Result<(), Error> {
        let pattern = pattern.into().into_regex().and_then(Pattern::not_empty).at(caller())?;
        self.placeholders().pattern(pattern, name);
        Ok(())
    }

    /// Replaces the value of every JSON field called `key` in the stable evidence with `[key-1]`,
    /// `[key-2]` and so on. Equal values get equal numbers, and `null` and `""` stay as they are.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.redact_field("id");
    /// s.record("reply", harness::json!({ "id": 52114 }));
    /// assert_eq!(s.finish().await?.stable()["records"]["reply"]["id"], "[id-1]");
    /// # Ok(()) }
    /// ```
    pub fn redact_field(&self, key: &str) {
        self.placeholders().field(key);
    }

    /// `text` with the [placeholders](crate::Evidence#placeholders) that are known by now, for a
    /// snapshot or an assertion of your own.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("pwd").run().await?;
    /// assert_eq!(s.normalize(output.stdout()), "[dir]\n");
    /// # Ok(()) }
    /// ```
    pub fn normalize(&self, text: impl AsRef<str>) -> String {
        let unordered = self.state().unordered;
        stable::normalize(text.as_ref(), &self.placeholders(), unordered)
    }

    /// The same for a value that does not hold its scenario.
    pub(crate) fn normalize_current(text: &str) -> String {
        Self::current().map_or_else(|| text.into(), |scenario| scenario.normalize(text))
    }

    /// What to digest in place of `bytes`, which need not be text.
    pub(crate) fn normalize_for_digest(bytes: &[u8]) -> Vec<u8> {
        Self::current().map_or_else(|| bytes.into(), |it| it.placeholders().for_digest(bytes))
    }
}
