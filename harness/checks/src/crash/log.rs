//! How far a crash test has got, and its report.

use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use harness_base::evidence::{Finding, Findings, Reason, Report};
use harness_base::{Caller, Error, lock, text};
use harness_core::scenario::Fixture;
use serde_json::{Value, json};

use super::accept::Accept;
use super::faults::{Faults, Group};

const ANOTHER_SYMPTOM: &str = "this call is accepted, but for another failure of the check\n\
                               if this one is known too, name it with `accept_if(call, failure)`";

pub(super) struct CrashLog {
    folder: String,
    caller: Caller,
    progress: Mutex<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The kinds of crash, once the test has begun.
    pub(super) crashes: Vec<&'static str>,
    /// It goes past the first corrupt state, so the counts of the groups mean something.
    pub(super) keeps_going: bool,
    pub(super) points: usize,
    pub(super) states: usize,
    /// How many states are known of. Each disk error and each recovery adds some. 0 for too many.
    pub(super) total: usize,
    pub(super) runs: usize,
    pub(super) faults: Faults,
    /// What has ended the sweep early, or has left it without a proof.
    pub(super) ending: Option<Finding>,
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
        let (mut findings, groups) = (Findings::default(), self.faults.unaccepted());
        let crash = self.ending.as_ref().filter(|(code, _)| *code == Reason::Crashed);
        let mut time = crash.map_or(0, |(_, failure)| failure.time());
        for (index, group) in groups.iter().enumerate() {
            let mut failure = group.example.failure.clone();
            if !group.is_crash && self.faults.accepts_all_calls_of(&group.fault) {
                failure = failure.note("help", ANOTHER_SYMPTOM);
            }
            if self.keeps_going && index == 0 {
                let all = Vec::from_iter(groups.iter().map(|group| summary(group)));
                failure = failure.note("faults", all.join("\n"));
            }
            time = failure.time().max(time + 1);
            findings.add(group.fault.reason, failure.seen_at(time));
        }
        self.ending.clone().into_iter().for_each(|(code, failure)| findings.add(code, failure));
        findings
    }

    /// `64 states, at 76 points`, or `12 of 64 states, at 76 points`.
    pub(super) fn tally(&self) -> String {
        let reruns = match self.runs {
            0 | 1 => String::new(),
            runs => format!(" and in {} with disk errors", text::count(runs - 1, "run")),
        };
        format!("{}, at {}{reruns}", self.states_so_far(), text::count(self.points, "point"))
    }

    pub(super) fn states_so_far(&self) -> String {
        match self.is_over || self.total < self.states {
            true => text::count(self.states, "state"),
            false => format!("{} of {}", self.states, text::count(self.total, "state")),
        }
    }

    /// A line for each accepted fault, each after a line break.
    pub(super) fn acceptances(&self) -> String {
        let accepted = self.faults.groups.iter().filter(|group| group.is_accepted());
        accepted.map(|group| format!("\n[accepted] {}", summary(group))).collect()
    }
}

/// ``3 corrupt states, by `write /a` ``.
fn summary(group: &Group) -> String {
    let states = text::count(group.states, &format!("{} state", group.fault.reason));
    format!("{states}, by `{}`", group.fault.calls.join("` and `"))
}

fn facts(group: &Group) -> Value {
    let mut facts = group.example.facts.clone();
    facts["calls"] = group.fault.calls.clone().into();
    facts["states"] = group.states.into();
    facts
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
        let Faults { accepts, groups } = &progress.faults;
        let mut stable = json!({ "folder": self.folder, "crashes": progress.crashes });
        if !accepts.is_empty() {
            stable["accepts"] = accepts.iter().map(Accept::for_evidence).collect();
        }
        let mut details = stable.clone();
        for (name, count) in
            [("points", progress.points), ("states", progress.states), ("runs", progress.runs)]
        {
            details[name] = count.into();
        }
        details["bad"] = groups.iter().filter(|it| !it.is_accepted()).map(facts).collect();
        if !accepts.is_empty() {
            details["accepted"] = groups.iter().filter(|it| it.is_accepted()).map(facts).collect();
        }
        let mut report = findings.report(stable, details);
        report.remarks = progress.acceptances();
        report
    }
}
