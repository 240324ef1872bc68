//! Crashes that only the exact journal shows, since the process's own parent collected them.

use super::journal::{journal, refresh};
use crate::base::{Error, text};
use crate::process::command::MAY_CRASH;
use crate::scenario::Scenario;

impl Scenario {
    /// Under `trace`, fails the test for each crash in the tree of one of its commands.
    pub async fn judge_traced_crashes(&self) {
        if !self.is_traced() {
            return;
        } else if let Err(failure) = refresh(self, self.root()).await {
            return self.fail(failure);
        }
        let journal = journal(self);
        for record in journal.records.iter().filter(|record| record.warden != self.root().id) {
            let Some(status) = record.status.filter(|&status| libc::WIFSIGNALED(status)) else {
                continue;
            };
            let above = journal.ancestors(record.id);
            let line = Vec::from_iter([record.id].iter().chain(&above).map(|id| id.pid));
            if self.is_unseen_crash(&line, status) {
                let parent = above.first().and_then(|&id| journal.get(id));
                let program = text::excerpt(&record.program.line(), 200);
                let failure =
                    format!("`{program}` (pid {}) {}", record.id.pid, text::ending(status));
                let failure = Error::violated(failure)
                    .note("parent", parent.map(|it| it.program.line()).unwrap_or_default());
                self.fail(failure.note("help", MAY_CRASH));
            }
        }
    }
}
