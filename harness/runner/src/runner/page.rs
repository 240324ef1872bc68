//! What the runner adds to a failure's page: the test's output and source, and how to run it again.

use harness_base::evidence::{object, page};
use harness_base::protocol::Outcome;
use harness_base::{Secrets, Test};
use serde_json::{Map, Value};

use super::report;
use super::test_output::TestOutput;

/// How many lines are shown before the one that a finding blames, and after it.
const CONTEXT: (usize, usize) = (3, 1);

/// The page is whole without these, so nothing here is an error.
pub(super) fn complete(test: &Test, outcome: &Outcome, output: &TestOutput) {
    let Some(folder) = &outcome.files else { return };
    let mut sources = Map::new();
    for cause in outcome.failures.iter().chain(&outcome.endings) {
        if let Some((file, line)) = cause.blamed()
            && let Some(source) = source(test, file, line as usize, &output.secrets)
        {
            sources.insert(format!("{file}:{line}"), source);
        }
    }
    let run = object(&mut [
        ("place", test.place().into()),
        ("rerun", report::rerun(test, outcome).into()),
        ("output", output.text().into()),
        ("sources", sources.into()),
    ]);
    let _ = page::complete(folder.as_path(), &run);
}

/// The lines around the one that is `blamed`.
fn source(test: &Test, file: &str, blamed: usize, secrets: &Secrets) -> Option<Value> {
    let text = std::fs::read_to_string(test.workspace()?.join(file)).ok()?;
    let first = blamed.saturating_sub(CONTEXT.0).max(1);
    let mut lines = Vec::new();
    for line in text.lines().take(blamed + CONTEXT.1).skip(first - 1) {
        lines.push(Value::from(secrets.hide(line)));
    }
    Some(object(&mut [
        ("first", first.into()),
        ("blamed", blamed.into()),
        ("lines", Value::Array(lines)),
    ]))
}
