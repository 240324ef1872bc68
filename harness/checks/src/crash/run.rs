//! What one run has done, from the warden's recording of it.

use std::path::PathBuf;
use std::sync::Arc;

use harness_base::Error;
use harness_base::evidence::{Finding, Reason};
use harness_base::protocol::observe::recording::{Aside, Step};

use super::model::Promise;

pub(super) struct Run {
    /// For a workload, [`Step::Printed`] counts its notes.
    pub(super) steps: Vec<Step>,
    pub(super) stdout: Arc<[u8]>,
    /// `None` unless it is a workload's.
    pub(super) notes: Option<Vec<String>>,
    /// Where it has written outside the folder.
    pub(super) beside: Vec<Beside>,
    /// The numbers of the files that it has written outside the folder and then moved in.
    pub(super) moved_in: Vec<usize>,
    /// As in `exit 1`.
    pub(super) status: String,
    /// The crash in it that has failed the test.
    pub(super) crash: Option<Error>,
}

pub(super) struct Beside {
    pub(super) path: PathBuf,
    pub(super) is_synced: bool,
}

impl Run {
    /// Puts each promise among the steps where it was made.
    pub(super) fn new(recorded: Vec<Step>, stdout: &[u8], notes: Option<Vec<String>>) -> Self {
        let (mut steps, mut beside, mut moved_in) = (Vec::new(), Vec::new(), Vec::new());
        // The places among the steps of each thing said, and of each promise.
        let (mut said, mut promises) = (Vec::new(), Vec::<(usize, Step)>::new());
        for step in recorded {
            // Nobody knows of a sync before it has returned, so what is said meanwhile comes before it.
            let is_syncing =
                matches!(steps.last(), Some(Step::Point { call, .. }) if call.starts_with("sync "));
            let now = steps.len() - usize::from(is_syncing);
            let (place, promise) = match step {
                Step::Aside(Aside::Said) => {
                    said.push(now);
                    continue;
                }
                Step::Aside(Aside::Beside { path, is_synced }) => {
                    beside.push(Beside { path: path.as_path().into(), is_synced });
                    continue;
                }
                Step::Aside(Aside::MovedIn(number)) => {
                    moved_in.push(number);
                    continue;
                }
                Step::Aside(Aside::Noted(number)) => {
                    let place = number.and_then(|number| said.get(number).copied()).unwrap_or(now);
                    match promises.len() < notes.as_ref().map_or(0, Vec::len) {
                        true => (place, Step::Printed(promises.len() as u64 + 1)),
                        false => (place, Step::Exited),
                    }
                }
                Step::Printed(_) | Step::PrintCut | Step::Exited => (now, step),
                _ => {
                    steps.push(step);
                    continue;
                }
            };
            promises.push((place.max(promises.last().map_or(0, |(last, _)| *last)), promise));
        }
        let (steps, status) = (merge(steps, promises), String::new());
        let mut run =
            Self { steps, stdout: stdout.into(), notes, beside, moved_in, status, crash: None };
        run.settle_cut_prints();
        run
    }

    /// The folder as it was before.
    pub(super) fn start(&self) -> &[Step] {
        &self.steps[..self.steps.iter().position(|step| matches!(step, Step::Begin)).unwrap_or(0)]
    }

    /// The part of its stdout, and the notes, that `promise` stands for.
    pub(super) fn promised(&self, promise: Promise) -> (Arc<str>, Arc<[String]>) {
        match &self.notes {
            Some(notes) => ("".into(), notes[..promise.printed].into()),
            None => (String::from_utf8_lossy(&self.stdout[..promise.printed]).into(), [].into()),
        }
    }

    /// Ends the sweep if a program has crashed. `when` says what the disk was doing.
    pub(super) fn ensure_no_crash(&self, when: &str) -> Result<(), Finding> {
        let Some(crash) = &self.crash else { return Ok(()) };
        let failure = Error::violated(format!("the crash test's run crashed, with {when}"));
        Err((Reason::Crashed, failure.note("crash", crash.message())))
    }

    /// Whether the steps say when each byte of its stdout was written.
    pub(super) fn has_all_prints(&self) -> bool {
        printed(&self.steps) == self.stdout.len() as u64
    }

    /// Puts what is not accounted for down to the last write that was cut, so that no promise is too early.
    fn settle_cut_prints(&mut self) {
        let Some(cut) = self.steps.iter().rposition(|step| matches!(step, Step::PrintCut)) else {
            return;
        };
        let missing = (self.stdout.len() as u64).saturating_sub(printed(&self.steps));
        self.steps[cut] = Step::Printed(printed(&self.steps[..cut]));
        for step in &mut self.steps[cut..] {
            if let Step::Printed(bytes) = step {
                *bytes += missing;
            }
        }
    }
}

/// Puts each of the `promises` before the step that has its index.
fn merge(steps: Vec<Step>, promises: Vec<(usize, Step)>) -> Vec<Step> {
    let (mut merged, mut promises) = (Vec::new(), promises.into_iter().peekable());
    for (index, step) in steps.into_iter().enumerate() {
        while let Some((_, promise)) = promises.next_if(|(place, _)| *place <= index) {
            merged.push(promise);
        }
        merged.push(step);
    }
    merged
}

/// How many bytes of stdout these steps account for.
fn printed(steps: &[Step]) -> u64 {
    let bytes = |step: &Step| if let Step::Printed(bytes) = step { Some(*bytes) } else { None };
    steps.iter().rev().find_map(bytes).unwrap_or(0)
}
