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
    /// These events have names:
    ///
    /// - each [`mark`](Self::mark);
    /// - a command's `name.start`, `name.ready`, `name.pause`, `name.resume` and `name.exit`;
    /// - those of a fake's rule that has a `name`, and those that a fixture's type lists.
    ///
    /// A number picks a repeat, so `api.start#2` is the second start. `name.start` is the instant before
    /// the program is launched, and `name.ready` the moment when the harness saw that it was ready. The
    /// first and the last 50,000 named events are kept.
    ///
    /// The error's [verdict](Error::verdict) is `Violated` if the events came the other way round. It is
    /// `Unproven` if one has not happened, or if they were too close to tell apart: the harness knows only
    /// that an exit fell between two polls.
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
    /// For a readable diff of a long text, record its lines as a list.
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
    /// wherever else [placeholders](crate::manual::evidence#placeholders) apply.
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
    /// [`normalize`](Self::normalize) does not apply it.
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

    /// `text` with the [placeholders](crate::manual::evidence#placeholders) and the [filters](Self::filter) that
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
    /// This also covers what came before it, except output that `--nocapture` has shown already.
    /// [`Output::stdout`](crate::Output::stdout) still has the real text. The manual lists the other
    /// [places where a secret is not hidden](crate::manual::evidence#secrets).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.secret("sk-4f9a1c77");
    /// s.command("echo").arg("sk-4f9a1c77").run().await?;
    /// assert_eq!(s.finish().await?.stable()["commands"][0]["command"], "echo [token]");
    /// # Ok(()) }
    /// ```
    ///
    /// # Values that need no call
    ///
    /// A value that stands under a credential's name is a secret anyway. That counts in any fixture, in
    /// what programs print, and in what the test passes to `write`, `stdin` or `write_stdin`.
    ///
    /// | Where | For example |
    /// |---|---|
    /// | an option | `--password x`, `--api-key=x`, `curl -u`, `redis-cli -a`, `mysql -p`, `sshpass -p`, `docker login -p` |
    /// | a variable from `env` or `pass_env`, or in a script | `GITHUB_TOKEN`, `PGPASSWORD=x psql` |
    /// | a header | `Authorization: Bearer x`, `X-Auth-Key`, `Cookie`, `Set-Cookie` |
    /// | a query or a form | `?api_key=x`, `client_secret=x` |
    /// | a field of JSON, TOML or YAML, or a record | `"password": "x"`, `accessToken` |
    /// | a URL's user part | `postgres://bob:x@db` |
    /// | a private key in PEM | what follows `-----BEGIN PRIVATE KEY-----` |
    /// | a terminal | a line that is typed with the echo off, or after a prompt such as `Password: ` |
    /// | a stub's stdin | the input of `--password-stdin` |
    ///
    /// A name is a credential's if it ends in `password`, `passphrase`, `secret`, `token`,
    /// `authorization`, `cookie`, or a kind of key such as `api_key`. `--token-file`, `max_tokens`,
    /// `next_page_token` and `--no-password` are not. Some names have other meanings too: under `pass`,
    /// `auth` or a field that is just `token`, a plain word does not count. Under a lone `token` or `pass`,
    /// neither does an identifier such as `l_paren`.
    ///
    /// An empty value, a boolean, a path, a version, `$VARIABLE`, `<TOKEN>` and what follows `PASS:` never
    /// count. Nor does a value that the program has masked, such as `sk-****v7Lw`, so a snapshot shows when
    /// the program stops masking it. In a program's output, what reads like a help text or a message does
    /// not count either, as in `--password PASSWORD` or `password: too short`.
    ///
    /// # How far a value is hidden
    ///
    /// A value that is passed to this method is hidden anywhere. For the others, that depends on how likely
    /// they are to mean something else:
    ///
    /// - A value of under 6 characters, a word or number of under 8, and a stock word such as `postgres` are
    ///   hidden only under a credential's name.
    /// - Any other word or number of under 16 characters is hidden wherever it is a whole word. So is a word
    ///   of 5 or more letters that was typed or comes from `pass_env`.
    /// - Anything else is hidden anywhere. A long random value from `pass_env` is a secret under any name.
    ///
    /// The harness follows the first 200 values that it finds in messages and output, and another 200 from
    /// command lines and variables. It hides later ones only under their names.
    ///
    /// A secret is recognised when it is quoted, escaped, percent-encoded, in base64 of either alphabet and
    /// any alignment, in UTF-16, a list of bytes, divided by colours or at its `&`, wrapped, or cut short.
    /// Where no `…` marks the cut, that takes 12 characters of a random secret's start or end, and three
    /// quarters (at least 16 characters) of any other.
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
