//! What the runner adds to a failure's page: the test's output and source, and how to run it again.

use serde_json::{Map, json};

use super::report;
use super::test_output::TestOutput;
use crate::base::{Error, Test};
use crate::evidence::page;
use crate::protocol::Outcome;

/// How many lines are shown before the one that a finding blames, and after it.
const CONTEXT: (usize, usize) = (3, 1);

/// The page is whole without these, so nothing here is an error.
pub(super) fn complete(test: &Test, outcome: &Outcome, output: &TestOutput) {
    let Some(folder) = &outcome.files else { return };
    let source = |cause: &Error| {
        let (file, line) = cause.blamed()?;
        let text = std::fs::read_to_string(test.workspace()?.join(file)).ok()?;
        let first = (line as usize).saturating_sub(CONTEXT.0).max(1);
        let lines = text.lines().take(line as usize + CONTEXT.1).skip(first - 1);
        let lines = Vec::from_iter(lines.map(|line| output.secrets.hide(line)));
        Some((format!("{file}:{line}"), json!({ "first": first, "blamed": line, "lines": lines })))
    };
    let causes = outcome.failures.iter().chain(&outcome.endings);
    let run = json!({
        "place": test.place(),
        "rerun": report::rerun(test),
        "output": output.text(),
        "sources": Map::from_iter(causes.filter_map(source)),
    });
    let _ = page::complete(folder.as_path(), &run);
}
