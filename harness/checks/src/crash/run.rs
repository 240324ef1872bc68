//! One run of the command, with the warden's recording of it.

use std::path::Path;
use std::sync::Arc;

use harness_base::evidence::{Finding, Reason};
use harness_base::protocol::FromBody;
use harness_base::protocol::observe::recording::{DiskError, MAX_BYTES, MAX_STEPS, Request, Step};
use harness_base::protocol::observe::{SpoolReader, ToObserver};
use harness_base::{Error, OnDrop, text};
use harness_core::process::command::{Endings, MAY_CRASH, Until};
use harness_sys as sys;

use super::CrashTest;

pub(super) struct Run {
    pub(super) steps: Vec<Step>,
    pub(super) stdout: Arc<[u8]>,
    /// As in `exit 1`.
    pub(super) status: String,
    /// The crash in it that has failed the test.
    pub(super) crash: Option<Error>,
}

impl Run {
    /// The folder as it was before.
    pub(super) fn start(&self) -> &[Step] {
        &self.steps[..self.steps.iter().position(|step| matches!(step, Step::Begin)).unwrap_or(0)]
    }

    /// Without an `error` the command must succeed. With one, the folder must be as at the start of the
    /// run that comes with it.
    pub(super) async fn record(
        test: &CrashTest,
        folder: &Path,
        error: Option<(DiskError, &Run)>,
    ) -> Result<Self, Finding> {
        let (scenario, number) = (test.scenario.clone(), test.scenario.next_number("observer"));
        let (mut reader, file) =
            SpoolReader::create_in(scenario.scratch().root()).map_err(|error| {
                (Reason::HarnessFault, Error::internal(format!("cannot make a recording: {error}")))
            })?;
        let request = Request { folder: folder.into(), error: error.map(|(error, _)| error) };
        scenario.send_with(&FromBody::Observe(number, ToObserver::Record(request)), vec![file]);
        let finish =
            OnDrop::new(move || scenario.send(&FromBody::Observe(number, ToObserver::Finish)));
        let mut command = test.command.clone();
        command.watch.recording = Some(number);
        test.log.progress().runs += 1;
        let began = sys::now();
        let output =
            command.complete(error.is_none().then_some(0), Until::TreeIsGone, test.caller).await;
        drop(finish);
        test.scenario.warden_is_done().await;

        let output = output.map_err(|failure| {
            (Reason::RunFailed, failure.context("the crash test's run failed").into_unproven())
        })?;
        let mut steps = error.map_or(Vec::new(), |(_, first)| first.start().to_vec());
        steps.extend(std::iter::from_fn(|| reader.next_step()));
        // The verdict is about what it left, however it ended.
        let (is_cut, _) = (output.truncated(), output.status());
        let crash =
            Endings::of(&test.scenario).crash_since(began).or_else(|| hidden_crash(test, &steps));
        let (stdout, status) = (output.stdout_bytes().into(), output.status_text());
        let mut run = Self { steps, stdout, status, crash };
        run.settle_cut_prints();
        run.ensure_whole(is_cut).map(|()| run)
    }

    /// Ends the sweep if a program has crashed. `when` says what the disk was doing.
    pub(super) fn ensure_no_crash(&self, when: &str) -> Result<(), Finding> {
        let Some(crash) = &self.crash else { return Ok(()) };
        let failure = Error::violated(format!("the crash test's run crashed, with {when}"));
        Err((Reason::Crashed, failure.note("crash", crash.message())))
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

    fn ensure_whole(&self, is_output_cut: bool) -> Result<(), Finding> {
        let blind = |what: &str| {
            (Reason::BlindSpot, Error::unproven(format!("the run cannot be recorded: {what}")))
        };
        for step in &self.steps {
            match step {
                Step::Blind(what) => return Err(blind(what)),
                Step::Full(attempt) => {
                    let limit = format!(
                        "{} MiB with all that is written, or {MAX_STEPS} files and changes",
                        MAX_BYTES >> 20
                    );
                    return Err((
                        Reason::TooLarge,
                        Error::unproven(format!(
                            "the folder is too large to record: the limit is {limit}"
                        ))
                        .note("cannot", attempt),
                    ));
                }
                _ => {}
            }
        }
        if !matches!(self.steps.last(), Some(Step::End)) {
            Err((
                Reason::HarnessFault,
                Error::internal("the recording breaks off; is the disk full?"),
            ))
        } else if is_output_cut {
            let failure = Error::unproven(
                "the command printed more than is kept, so its promises are not known",
            );
            Err((Reason::TooLarge, failure.note("help", "raise its `output_limit`")))
        } else if printed(&self.steps) != self.stdout.len() as u64 {
            Err(blind("part of its stdout was written unseen, so it is not known when"))
        } else {
            Ok(())
        }
    }
}

/// Fails the test for a crash that no status has shown, such as that of a server which a script has run.
fn hidden_crash(test: &CrashTest, steps: &[Step]) -> Option<Error> {
    let failure = steps.iter().filter(|_| !test.command.may_crash).find_map(|step| match step {
        Step::Died { pid, name, status }
            if Endings::of(&test.scenario).is_unseen_crash(&[*pid], *status) =>
        {
            let (command, ending) = (&test.command.name, text::ending(*status));
            Some(Error::violated(format!("`{command}` > `{name}` {ending}")))
        }
        _ => None,
    })?;
    let failure = failure.note("help", MAY_CRASH).at(test.caller);
    test.scenario.fail(failure.clone());
    Some(failure)
}

/// How many bytes of stdout these steps account for.
fn printed(steps: &[Step]) -> u64 {
    let bytes = |step: &Step| if let Step::Printed(bytes) = step { Some(*bytes) } else { None };
    steps.iter().rev().find_map(bytes).unwrap_or(0)
}
