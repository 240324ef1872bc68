//! How a test, or a fixture, declares a secret.

use std::fmt::Display;

use serde_json::Value;

use super::Scenario;
use crate::base::{secret, text};
use crate::protocol::FromBody;

/// A shorter line of a secret, such as a lone brace, could be anything.
const SHORTEST_LINE: usize = 8;

impl Scenario {
    /// Has `value` read `[token]` in everything that the harness writes: reports, the test's
    /// output, logs, failure files and both forms of the evidence.
    ///
    /// It also covers what came before the call, except output that `--nocapture` has shown
    /// already. It is recognised quoted, escaped and line by line, but not once it is encoded, as
    /// in base64. An [`Output`](crate::Output) still has the real text.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.secret("sk-4f9a1c77");
    /// s.command("echo").arg("sk-4f9a1c77").run().await?;
    /// assert_eq!(s.finish().await?.stable()["commands"][0]["command"], "echo [token]");
    /// # Ok(()) }
    /// ```
    pub fn secret(&self, value: impl Display) {
        let value = value.to_string();
        for spelling in spellings(&value) {
            self.placeholders().anywhere(&spelling, "[token]");
        }
        self.hide_in_reports(&value);
        // The runner must have it before the test may print it.
        self.await_warden();
    }

    /// Hides `value` in everything but the stable evidence.
    pub(crate) fn hide_in_reports(&self, value: &str) {
        spellings(value).into_iter().for_each(|spelling| self.hide_spelling(spelling));
    }

    /// The same for one way to write a secret.
    pub(crate) fn hide_spelling(&self, spelling: String) {
        if secret::learn(&spelling) {
            self.send(&FromBody::Secret(spelling));
        }
    }
}

/// `secret` as it is, as quoting and escaping write it, and line by line, since logs label each.
fn spellings(secret: &str) -> Vec<String> {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let mut all = vec![
        secret.to_owned(),
        unquoted(format!("{secret:?}")),
        unquoted(Value::from(secret).to_string()),
        secret.replace('\'', r"'\''"),
        text::printable(secret),
    ];
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
    all.extend(lines.map(str::to_owned));
    all
}
