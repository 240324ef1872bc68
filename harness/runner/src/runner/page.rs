//! What the runner adds to a failure's page: the test's output and source, and how to run it again.

use harness_base::evidence::{object, page};
use harness_base::protocol::Outcome;
use harness_base::{Secrets, Test};
use serde_json::{Map, Value};

use super::test_output::TestOutput;
use super::{index, report};

/// How many lines are shown before the one that a finding blames, and after it.
const CONTEXT: (usize, usize) = (3, 1);

/// The page is whole without these, so nothing here is an error.
pub(super) fn complete(test: &Test, outcome: &Outcome, output: &TestOutput) {
    let Some(folder) = &outcome.files else { return };
    let mut sources = Map::new();
    for cause in outcome.failures.iter().chain(&outcome.endings) {
        let blamed = cause.blamed().map_or(String::new(), |(file, line)| format!("{file}:{line}"));
        for place in [blamed.as_str(), cause.note_text("from")] {
            if let Some(source) = source(test, place, &output.secrets) {
                sources.insert(place.into(), source);
            }
        }
    }
    let run = object(&mut [
        ("place", test.place().into()),
        ("rerun", report::rerun(test, outcome).into()),
        ("name", output.secrets.hide(&index::RUN.name).into()),
        ("index", index::address().filter(|_| !outcome.failures.is_empty()).into()),
        ("output", output.text().into()),
        ("sources", sources.into()),
    ]);
    let _ = page::complete(folder.as_path(), &run);
}

/// The lines around a place.
fn source(test: &Test, place: &str, secrets: &Secrets) -> Option<Value> {
    let (text, blamed) = test.read_source(place)?;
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
