//! Crashes that only the exact journal shows, since the process's own parent collected them.

use super::journal::{journal, refresh};
use crate::base::{Error, text};
use crate::process::command::{Endings, MAY_CRASH};
use crate::scenario::Scenario;

/// Under `trace`, fails the test for each crash in the tree of one of its commands.
pub async fn judge_traced_crashes(scenario: &Scenario) {
    if !scenario.is_traced() {
        return;
    } else if let Err(failure) = refresh(scenario, scenario.root()).await {
        return scenario.fail(failure);
    }
    let journal = journal(scenario);
    for record in journal.records.iter().filter(|record| record.warden != scenario.root().id) {
        let Some(status) = record.status.filter(|&status| libc::WIFSIGNALED(status)) else {
            continue;
        };
        let above = journal.ancestors(record.id);
        let line = Vec::from_iter([record.id].iter().chain(&above).map(|id| id.pid));
        if Endings::of(scenario).is_unseen_crash(&line, status) {
            let parent = above.first().and_then(|&id| journal.get(id));
            let program = text::excerpt(&record.program.line(), 200);
            let failure = format!("`{program}` (pid {}) {}", record.id.pid, text::ending(status));
            let failure = Error::violated(failure)
                .note("parent", parent.map(|it| it.program.line()).unwrap_or_default());
            scenario.fail(failure.note("help", MAY_CRASH));
        }
    }
}
