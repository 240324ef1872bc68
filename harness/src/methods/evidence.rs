//! What a test adds to its evidence, and what it keeps out.

use std::fmt::Display;

use serde_core::Serialize;

use crate::{Error, Pattern, Result, Scenario};

impl Scenario {
    /// Says that the order of what this test does means nothing, as when it joins helpers that each
    /// run several commands or lease ports.
    ///
    /// The stable evidence then sorts commands, fixtures, their calls and the values of a repeated
    /// record by content, and numbers ports in order of appearance.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.unordered();
    /// s.command("true").run().await?;
    /// s.command("echo").run().await?;
    /// assert_eq!(s.finish().await?.stable()["commands"][0]["command"], "echo");
    /// # Ok(()) }
    /// ```
    pub fn unordered(&self) {
        self.0.unordered()
    }

    /// Logs a named event now, for the timeline and for [`assert_order`](Self::assert_order).
    pub fn mark(&self, name: &str) {
        self.0.mark(name)
    }

    /// Proves that the event named `first` came before the one named `second`.
    ///
    /// [Order of events](crate::manual::tests#order-of-events) lists the names and the limits. The
    /// error's [verdict](Error::verdict) is `Violated` if they came the other way round, and
    /// `Unproven` if one has not been seen or the observations cannot order them.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("true").name("migrate").run().await?;
    /// s.mark("migrated");
    /// s.command("cat").name("api").start().await?;
    /// s.assert_order("migrate.exit", "api.start")?;
    /// s.assert_order("migrated", "api.start")?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn assert_order(&self, first: &str, second: &str) -> Result<(), Error> {
        self.0.assert_order(first, second)
    }

    /// Adds a value to the evidence, in both forms. A key's second value is stored as `key#2`.
    ///
    /// A number that JSON lacks is stored as `"NaN"`, `"inf"` or `"-inf"`. Inside a repeated check,
    /// only the records of the last round stay. A test fails if it makes more than 10,000 records,
    /// or one that is nested more than 256 deep.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let listing = s.command("printf").arg("a\nb\n").run().await?;
    /// s.record("files", listing.stdout().lines().collect::<Vec<_>>());
    /// assert_eq!(s.finish().await?.stable()["records"]["files"], harness::json!(["a", "b"]));
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn record(&self, key: &str, value: impl Serialize) {
        self.0.record(key, value)
    }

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
    pub fn redact(&self, value: impl Display, name: &str) {
        self.0.redact(&value, name)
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
        self.0.redact_pattern(pattern.into(), name)
    }

    /// Replaces each match of a regular expression in what programs wrote, as insta's filters do.
    ///
    /// In the `replacement`, `$1` or `${name}` stands for a group and `$$` for a dollar sign. An empty
    /// one deletes the match. `^` and `$` match at the ends of lines. An expression that is not valid,
    /// or a group that it lacks, is [`Refused`](crate::ErrorKind::Refused): write `${1}ms`, not `$1ms`.
    ///
    /// Filters apply in the order of these calls, and after the placeholders, so they see `[dir]` and
    /// `[token]`. They change the text of a displayed [`Output`](crate::Output) or screen, the names and
    /// contents in a displayed [`Tree`](crate::files::Tree), the result of [`normalize`](Self::normalize),
    /// recorded output, and the strings in [records](Self::record), even those that were filtered before.
    /// They never change a status, a verdict, a command line or a fixture's entry in the evidence. For a
    /// value that varies there, use [`redact_pattern`](Self::redact_pattern).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.filter(r"(\s|\()\d+ms", "$1[TIME]")?;
    /// s.filter(r"^Downloading .*\n", "")?;
    /// assert_eq!(s.normalize("Downloading serde\nDone (41ms)\n"), "Done ([TIME])\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn filter(&self, regex: impl Into<Pattern>, replacement: &str) -> Result<(), Error> {
        self.0.filter(regex.into(), replacement)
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
        self.0.redact_field(key)
    }

    /// `text` with the [placeholders](crate::Evidence#placeholders) and the [filters](Self::filter) that
    /// are known by now, for a snapshot or an assertion of your own.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("pwd").run().await?;
    /// assert_eq!(s.normalize(output.stdout()), "[dir]\n");
    /// # Ok(()) }
    /// ```
    pub fn normalize(&self, text: impl AsRef<str>) -> String {
        self.0.normalize(text.as_ref())
    }

    /// Has `value` read `[token]` in everything that the harness writes: reports, the test's
    /// output, logs, failure files and both forms of the evidence.
    ///
    /// A value that stands [under a credential's name](crate::Evidence#secrets) needs no such call.
    /// This also covers what came before it, except output that `--nocapture` has shown already.
    /// The value is recognised quoted, percent-encoded, in base64, in colour and wrapped. An
    /// [`Output`](crate::Output) still has the real text.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.secret("sk-4f9a1c77");
    /// s.command("echo").arg("sk-4f9a1c77").run().await?;
    /// assert_eq!(s.finish().await?.stable()["commands"][0]["command"], "echo [token]");
    /// # Ok(()) }
    /// ```
    pub fn secret(&self, value: impl Display) {
        self.0.secret(&value)
    }

    /// Says that `value` is harmless, so that it shows even under a credential's name.
    ///
    /// Call it before the value is used: a message that has been written keeps its `[token]`.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.reveal("demo-key");
    /// s.command("true").args(["--api-key", "demo-key", "--password", "hunter2"]).run().await?;
    /// let command = &s.finish().await?.stable()["commands"][0]["command"].clone();
    /// assert_eq!(command, "true --api-key demo-key --password [token]");
    /// # Ok(()) }
    /// ```
    pub fn reveal(&self, value: impl Display) {
        self.0.reveal(&value)
    }
}
