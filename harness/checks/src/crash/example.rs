//! The report of one bad state, and the copy of it that is kept.

use harness_base::Error;
use harness_base::evidence::{Reason, Topic};
use serde_json::json;

use super::faults::{Example, Fault};
use super::model::{Disk, Model};
use super::run::Run;
use super::user::User;
use super::{SOURCE, State, folder, history};

const SHOWN_LOSSES: usize = 12;
const SHOWN_PROMISES: usize = 5;

/// Where in a run a crash comes.
pub(super) struct Position {
    /// The number of the call that it comes before or in, from 1.
    pub(super) point: usize,
    pub(super) words: String,
}

impl Position {
    /// Where `model` is, in a run that has this `end`.
    pub(super) fn of(model: &Model<'_>, end: &Model<'_>) -> Self {
        Self {
            point: if model.next_call().is_some() { model.points() } else { usize::MAX },
            words: format!("at point {} of {}", model.points().min(end.points()), end.points()),
        }
    }
}

pub(super) struct BadState<'a> {
    pub(super) disk: &'a Disk<'a>,
    pub(super) state: State,
    /// The run that was crashed, which may be a recovery.
    pub(super) run: &'a Run,
    pub(super) position: &'a Position,
    /// If so, what the first crash had lost.
    pub(super) lost_before: &'a [String],
    pub(super) cause: &'a Error,
}

impl BadState<'_> {
    pub(super) fn describe(&self, user: &User<'_>, fault: &Fault) -> Example {
        let (plan, state, code) = (user.plan, &self.state, fault.reason);
        let folder = plan.shown_folder();
        let message = match code {
            Reason::Lost => {
                format!("{state} can undo work in {folder} that had been reported done")
            }
            _ => format!("{state} can leave {folder} corrupt"),
        };
        let losses = self.disk.losses(user.folder.path());
        let lost = Vec::from_iter(self.lost_before.iter().chain(&losses).map(|it| plan.shown(it)));
        let name = format!("crash-{}-{code}", plan.scenario.next_number("crash state"));
        let copy = plan.scenario.keep_for_report(&name, |copy| folder::keep(self.disk, copy));
        let copy = copy.unwrap_or_else(|error| format!("cannot be kept: {error}"));
        let [before, after] = history::around(self.run, self.position.point)
            .map(|steps| Vec::from_iter(steps.iter().map(|it| plan.shown(it))));
        plan.scenario.event(SOURCE, Topic::Fault, &format!("{code} after {state}"));
        let mut facts = json!({
            "reason": code.code(), "crash": state.crash, "lost": lost, "stdout": &*state.stdout, "exited": state.exited,
            "error": self.cause.to_string(), "copy": copy, "before": before, "after": after,
        });
        if plan.command.is_none() {
            facts["promises"] = state.promises.to_vec().into();
        }

        let found = format!("in state {}, {}", plan.log.progress().states, self.position.words);
        let failure = Error::violated(message)
            .note("lost", first_lines(&lost))
            .note("printed", last_lines(Vec::from_iter(state.stdout.lines())))
            .note("promised", last_lines(state.promises.iter().map(String::as_str).collect()))
            .note("check", self.cause.to_string())
            .note("at fault", first_lines(&fault.calls))
            .note("state", copy)
            .note("found", found);
        Example { failure: failure.at(plan.caller), facts }
    }
}

fn first_lines(lines: &[String]) -> String {
    match lines.split_at_checked(SHOWN_LOSSES) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{}\nand {} more", shown.join("\n"), rest.len())
        }
        _ => lines.join("\n"),
    }
}

fn last_lines(lines: Vec<&str>) -> String {
    lines[lines.len().saturating_sub(SHOWN_PROMISES)..].join("\n")
}
