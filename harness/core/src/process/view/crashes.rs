//! Crashes that only the exact journal shows, since the process's own parent collected them.

use harness_base::protocol::trace;
use harness_base::{Error, text};
use harness_sys::Id;

use super::journal::{ProcessJournal, journal, refresh};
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
    for record in &journal.records {
        if let Some(status) = record.status {
            judge_exit(scenario, &journal, record.id, status);
        }
    }
    for &(id, status) in &journal.late_crashes {
        judge_exit(scenario, &journal, id, status);
    }
    if journal.late_crashes.len() >= trace::MAX_LATE_CRASHES {
        let context = format!("cannot judge more than {} crashes", trace::MAX_LATE_CRASHES);
        scenario.fail(trace::overflow().context(&context));
    }
}

fn judge_exit(scenario: &Scenario, journal: &ProcessJournal, id: Id, status: i32) {
    // A process that was born once the trace was full may descend from more than is known.
    let record = journal.get(id).filter(|record| record.traced || record.status.is_some());
    if !libc::WIFSIGNALED(status) || record.is_some_and(|it| it.warden == scenario.root().id) {
        return;
    }
    let above = journal.ancestors(id);
    let mut line = vec![id.pid];
    for ancestor in &above {
        line.push(ancestor.pid);
    }
    if !Endings::of(scenario).is_unseen_crash(&line, status) {
        return;
    }
    let ending = text::ending(status);
    let Some(record) = record else {
        let context = format!("process {} {ending}, and whose it was is not known", id.pid);
        let help = "start fewer processes in this test, so that the trace holds them all";
        return scenario.fail(trace::overflow().context(&context).note("help", help));
    };
    let parent = above.first().and_then(|&id| journal.get(id));
    let program = text::excerpt(&record.program.line(), 200);
    let failure = Error::violated(format!("`{program}` (pid {}) {ending}", id.pid))
        .note("parent", parent.map(|parent| parent.program.line()).unwrap_or_default());
    scenario.fail(failure.note("help", MAY_CRASH));
}
