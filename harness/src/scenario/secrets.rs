//! How a test, or a fixture, declares a secret.

use std::fmt::Display;

use super::Scenario;
use crate::base::{runtime, secret};
use crate::protocol::FromBody;

impl Scenario {
    /// Has `value` read `[token]` in everything that the harness writes: reports, the test's
    /// output, logs, failure files and both forms of the evidence.
    ///
    /// It also covers what came before the call, except output that `--nocapture` has shown
    /// already. It is recognised quoted, escaped and line by line, but not once it is encoded, as
    /// in base64. An [`Output`](crate::Output) still has the real text.
    ///
    /// ```
    /// # fn example(s: harness::Scenario) -> harness::Command {
    /// let key = "sk-4f9a1c77";
    /// s.secret(key);
    /// s.command("deploy").args(["--key", key]) // `deploy --key [token]` in the evidence
    /// # }
    /// ```
    pub fn secret(&self, value: impl Display) {
        let value = value.to_string();
        for spelling in secret::spellings(&value) {
            self.placeholders().anywhere(&spelling, "[token]");
        }
        self.hide_in_reports(&value);
        self.await_secrets();
    }

    /// Hides `value` in everything but the stable evidence.
    pub(crate) fn hide_in_reports(&self, value: &str) {
        for spelling in secret::spellings(value).into_iter().filter(|it| secret::learn(it)) {
            self.tell(&FromBody::Secret(spelling));
        }
    }

    /// Blocks until the runner has been sent every secret, so that the test may print them.
    pub(crate) fn await_secrets(&self) {
        let (scenario, (done, wait)) = (self.clone(), std::sync::mpsc::channel());
        runtime::core().spawn(async move { done.send(scenario.ask(&FromBody::Ping).await) });
        let _ = wait.recv();
    }
}
