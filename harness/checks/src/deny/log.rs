//! What a watcher has seen of one target.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use harness_base::evidence::Topic;
use harness_base::{lock, text};
use harness_core::scenario::Scenario;
use harness_sys as sys;

const MAX_JOURNAL: usize = 100;

/// What an event means for the claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sign {
    Changed,
    OpenedForWriting,
    ParentCreated,
    ParentReplaced,
    Overflow,
    WatchLost,
}

#[derive(Clone, Debug)]
pub(super) struct FileEvent {
    pub(super) at: u64,
    pub(super) sign: Sign,
    pub(super) path: PathBuf,
    /// Completes a sentence that begins with the path.
    pub(super) what: &'static str,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Observed {
    /// The first events, and beyond the limit still the first of each sign.
    pub(super) journal: Vec<FileEvent>,
    pub(super) truncated: bool,
}

impl Observed {
    pub(super) fn first(&self, sign: Sign) -> Option<&FileEvent> {
        self.journal.iter().find(|event| event.sign == sign)
    }
}

pub(super) struct TargetLog {
    scenario: Scenario,
    target: PathBuf,
    seen: Mutex<Observed>,
}

impl TargetLog {
    pub(super) fn new(scenario: &Scenario, target: PathBuf) -> Self {
        Self { scenario: scenario.clone(), target, seen: Mutex::default() }
    }

    pub(super) fn target(&self) -> &Path {
        &self.target
    }

    pub(super) fn seen(&self) -> Observed {
        lock(&self.seen).clone()
    }

    pub(super) fn has(&self, sign: Sign) -> bool {
        lock(&self.seen).first(sign).is_some()
    }

    /// Whether no further event could alter the report.
    pub(super) fn is_settled(&self) -> bool {
        let seen = lock(&self.seen);
        seen.truncated && seen.first(Sign::Changed).is_some()
    }

    pub(super) fn add(&self, sign: Sign, path: &Path, what: &'static str) {
        let mut seen = lock(&self.seen);
        let is_first = seen.first(sign).is_none();
        if is_first || seen.journal.len() < MAX_JOURNAL {
            seen.journal.push(FileEvent { at: sys::now(), sign, path: path.into(), what });
        } else {
            seen.truncated = true;
        }
        drop(seen);
        if is_first {
            self.scenario.event(
                &text::lossless(path.file_name().unwrap_or_default()),
                Topic::Fault,
                what,
            );
        }
    }
}
