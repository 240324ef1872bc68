//! How far a crash test has got, and its report.

use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use harness_base::evidence::{Finding, Findings, Reason, Report};
use harness_base::{Caller, Error, lock, text};
use harness_core::scenario::Fixture;
use serde_json::{Value, json};

pub(super) struct CrashLog {
    folder: String,
    caller: Caller,
    progress: Mutex<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The kinds of crash, once the test has begun.
    pub(super) crashes: Vec<&'static str>,
    pub(super) points: usize,
    pub(super) states: usize,
    pub(super) runs: usize,
    /// The first state that has lost work, and what has ended the sweep early.
    pub(super) loss: Option<Error>,
    pub(super) ending: Option<Finding>,
    /// For each bad state that is reported, its facts.
    pub(super) bad: Vec<Value>,
    pub(super) is_over: bool,
}

impl CrashLog {
    pub(super) fn new(folder: &Path, caller: Caller) -> Self {
        Self { folder: text::lossless(folder.as_os_str()), caller, progress: Mutex::default() }
    }

    pub(super) fn progress(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }
}

impl Progress {
    /// The worst comes first, since `held()` gives only that.
    pub(super) fn findings(&self) -> Findings {
        let mut findings = Findings::default();
        if let Some(loss) = self.loss.clone() {
            let corruption = self
                .ending
                .as_ref()
                .filter(|(code, _)| matches!(*code, Reason::Corrupt | Reason::Crashed));
            let time = corruption.map_or(loss.time(), |(_, failure)| failure.time() + 1);
            findings.add(Reason::Lost, loss.seen_at(time));
        }
        self.ending.clone().into_iter().for_each(|(code, failure)| findings.add(code, failure));
        findings
    }

    /// `64 states, at 76 points`.
    pub(super) fn tally(&self) -> String {
        let reruns = match self.runs {
            0 | 1 => String::new(),
            runs => format!(" and in {} with disk errors", text::count(runs - 1, "run")),
        };
        format!(
            "{}, at {}{reruns}",
            text::count(self.states, "state"),
            text::count(self.points, "point")
        )
    }
}

impl Fixture for CrashLog {
    fn kind(&self) -> &'static str {
        "crash"
    }

    fn so_far(&self) -> Report {
        let progress = self.progress();
        let mut findings = progress.findings();
        if !progress.is_over {
            let failure = match progress.crashes.is_empty() {
                true => Error::unproven("the crash test was never run")
                    .note("help", "await its `check`"),
                false => Error::unproven("the crash test did not reach its end")
                    .note("checked", progress.tally()),
            };
            findings.add(Reason::Unfinished, failure.at(self.caller));
        }
        let stable = json!({ "folder": self.folder, "crashes": progress.crashes });
        let mut details = stable.clone();
        for (name, count) in
            [("points", progress.points), ("states", progress.states), ("runs", progress.runs)]
        {
            details[name] = count.into();
        }
        details["bad"] = progress.bad.clone().into();
        findings.report(stable, details)
    }
}
