//! What the test must have read by its end, lest it pass on something that went wrong.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, MutexGuard};

use harness_base::{Error, ErrorKind, Read, Reading, lock};

use crate::process::command::Command;
use crate::scenario::Scenario;

const MAX_UNREAD: usize = 10_000;

/// Something that fails the test unless that has read one of the things `wanted`.
struct Unread {
    reading: Reading,
    wanted: &'static [Read],
    /// It came from a wait's attempt that turned out to be "not yet".
    is_void: Option<Arc<AtomicBool>>,
    failure: Error,
}

fn all_unread(scenario: &Scenario) -> MutexGuard<'_, Vec<Unread>> {
    lock(scenario.extension())
}

fn has_read_one(reading: &Reading, wanted: &[Read]) -> bool {
    wanted.iter().any(|&read| reading.has(read))
}

impl Unread {
    fn is_settled(&self) -> bool {
        has_read_one(&self.reading, self.wanted)
            || self.is_void.as_ref().is_some_and(|is_void| is_void.load(SeqCst))
    }
}

impl Scenario {
    /// Fails the test at its end unless it has read one of the things `wanted`.
    pub fn require(&self, reading: &Reading, wanted: &'static [Read], failure: Error) {
        let is_void = self.probing().and_then(|probing| probing.is_not_yet());
        let new = Unread { reading: reading.clone(), wanted, is_void, failure };
        let unread = &mut all_unread(self);
        while unread.pop_if(|last| last.is_settled()).is_some() {}
        if unread.len() >= MAX_UNREAD {
            unread.retain(|it| !it.is_settled());
        }
        if unread.len() < MAX_UNREAD {
            unread.push(new);
        } else {
            let limit = format!("{MAX_UNREAD} results are unread");
            self.fail(new.failure.note("limit", limit));
        }
    }
}

impl Command {
    /// [`Scenario::require`], unless this command may fail.
    pub(crate) fn require(
        &self,
        reading: &Reading,
        wanted: &'static [Read],
        failure: &dyn Fn() -> Error,
    ) {
        if self.is_tool || self.terms().may_fail || has_read_one(reading, wanted) {
            return;
        }
        self.scenario.require(reading, wanted, failure());
    }

    /// The program never ran, or it hung, which a test that only asks `is_err()` would take for its refusal.
    pub(crate) fn require_reading_of(&self, error: &Error) {
        let help = "that is no refusal by the program; if it is meant, check the error's `kind()`";
        self.require_reading(error, help);
    }

    /// Fails the test at its end if it has dropped `error` unread.
    pub(crate) fn require_reading(&self, error: &Error, help: &str) {
        let wanted: &[Read] = match error.is(ErrorKind::NoSuchProgram) {
            true => &[Read::Kind],
            false => &[Read::Kind, Read::Message],
        };
        self.require(error.reading(), wanted, &|| error.clone().note("help", help));
    }
}

/// Fails the test for what it had to read, and has not. A skipped test never got to that.
pub fn judge_unread(scenario: &Scenario) {
    let unread = std::mem::take(&mut *all_unread(scenario));
    for it in unread.into_iter().filter(|it| !it.is_settled()) {
        let is_due = !matches!(it.wanted, [Read::Truncated]) || it.reading.has(Read::CutText);
        if is_due && scenario.skipped_at().is_none() {
            scenario.fail_unless_told(it.failure);
        }
    }
}
