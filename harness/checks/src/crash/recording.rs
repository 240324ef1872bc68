//! Has the warden record the command, the workload, or the recovery in a check.

use std::sync::Arc;

use harness_base::evidence::{Finding, Reason};
use harness_base::protocol::FromBody;
use harness_base::protocol::observe::recording::{
    DiskError, MAX_BYTES, MAX_STEPS, Request, Step, Subject,
};
use harness_base::protocol::observe::{SpoolReader, ToObserver};
use harness_base::{Error, OnDrop, text};
use harness_core::process::command::{Command, Commands, Endings, MAY_CRASH, Until, stopping};
use harness_core::scenario::{Probe, Terms};
use harness_sys as sys;

use super::run::Run;
use super::user::{Question, Task, User};
use super::{Plan, Promises};

/// A run after the first, on the folder as that one found it.
#[derive(Clone, Copy)]
pub(super) struct Rerun<'a> {
    pub(super) first: &'a Run,
    pub(super) error: DiskError,
    /// The files outside the folder that the error can hit too.
    pub(super) moved_in: &'a [usize],
    /// As in `a full disk (ENOSPC) at call 3`.
    pub(super) words: &'a str,
}

/// One that is under way.
pub(super) struct Recording<'a> {
    pub(super) number: usize,
    plan: &'a Plan,
    rerun: Option<Rerun<'a>>,
    reader: SpoolReader,
    began: u64,
    finish: OnDrop,
}

impl<'a> Recording<'a> {
    pub(super) fn begin(
        user: &User<'a>,
        subject: Subject,
        rerun: Option<Rerun<'a>>,
    ) -> Result<Self, Finding> {
        let plan = user.plan;
        let (scenario, number) = (plan.scenario.clone(), plan.scenario.next_number("observer"));
        let (reader, file) =
            SpoolReader::create_in(scenario.scratch().root()).map_err(|error| {
                (Reason::HarnessFault, Error::internal(format!("cannot make a recording: {error}")))
            })?;
        let request = Request {
            folder: user.folder.path().into(),
            error: rerun.map(|rerun| rerun.error),
            moved_in: rerun.map_or(Vec::new(), |rerun| rerun.moved_in.into()),
            subject,
            links: user.links.iter().map(Into::into).collect(),
        };
        scenario.send_with(&FromBody::Observe(number, ToObserver::Record(request)), vec![file]);
        let finish =
            OnDrop::new(move || scenario.send(&FromBody::Observe(number, ToObserver::Finish)));
        Ok(Self { number, plan, rerun, reader, began: sys::now(), finish })
    }

    /// Its commands must have ended.
    pub(super) async fn finish(
        mut self,
        stdout: &[u8],
        notes: Option<Vec<String>>,
    ) -> Result<Run, Finding> {
        let scenario = &self.plan.scenario;
        drop(self.finish);
        scenario.warden_is_done().await;
        let mut steps = self.rerun.map_or(Vec::new(), |rerun| rerun.first.start().to_vec());
        steps.extend(std::iter::from_fn(|| self.reader.next_step()));
        let may_crash = Commands::of(scenario).recording_with_crashes == Some(self.number);
        let crash = Endings::of(scenario).crash_since(self.began);
        let crash = crash.or_else(|| hidden_crash(self.plan, if may_crash { &[] } else { &steps }));
        ensure_whole(self.plan, &steps)?;
        Ok(Run { crash, ..Run::new(steps, stdout, notes) })
    }
}

/// Runs the command or the workload. It must succeed, unless it is a `rerun`.
pub(super) async fn record(user: &User<'_>, rerun: Option<Rerun<'_>>) -> Result<Run, Finding> {
    let plan = user.plan;
    plan.log.progress().runs += 1;
    let Some(command) = &plan.command else { return record_workload(user, rerun).await };
    let Some(Rerun { words, .. }) = rerun else { return record_command(user, command, None).await };
    user.probe.set_terms(Terms::default());
    let round = user.probe.round(|| Box::pin(record_command(user, command, rerun)));
    let what = format!("{} to end, with {words}", plan.subject());
    let run = plan.scenario.bounded_local(&what, plan.caller, round).await;
    stopping::end_commands_of(&user.probe, &plan.scenario).await;
    run.map_err(|timeout| (Reason::RunFailed, timeout))?
}

fn run_failed(failure: Error) -> Finding {
    (Reason::RunFailed, failure.context("the crash test's run failed").into_unproven())
}

async fn record_command(
    user: &User<'_>,
    command: &Command,
    rerun: Option<Rerun<'_>>,
) -> Result<Run, Finding> {
    let recording = Recording::begin(user, Subject::Command, rerun)?;
    let mut command = command.clone();
    command.watch.recording = Some(recording.number);
    let code = rerun.is_none().then_some(0);
    let output = command.complete(code, Until::TreeIsGone, user.plan.caller).await;
    let output = output.map_err(run_failed)?;
    // The verdict is about what it left, however it ended.
    let (is_cut, _) = (output.truncated(), output.status());
    let run = recording.finish(output.stdout_bytes(), None).await?;
    if is_cut {
        let failure =
            Error::unproven("the command printed more than is kept, so its promises are not known");
        Err((Reason::TooLarge, failure.note("help", "raise its `output_limit`")))
    } else if !run.has_all_prints() {
        Err(blind(user.plan, "part of its stdout was written unseen, so it is not known when"))
    } else {
        Ok(Run { status: output.status_text(), ..run })
    }
}

async fn record_workload(user: &User<'_>, rerun: Option<Rerun<'_>>) -> Result<Run, Finding> {
    let scenario = &user.plan.scenario;
    let recording = Recording::begin(user, Subject::Workload, rerun)?;
    // The workload's own code starts at once, and must not change the folder before it has been read.
    scenario.warden_is_done().await;
    let promises = Promises::new(scenario, recording.number);
    let task = Task::Workload(promises.clone());
    let question = match rerun {
        // With a probe of its own, what it gives to `Scenario::record` is kept.
        None => Question {
            task,
            probe: Arc::new(Probe::new(scenario)),
            scenario: scenario.within(scenario.timeout()),
            what: "the crash test's workload".into(),
        },
        Some(Rerun { words, .. }) => Question {
            task,
            probe: user.probe.clone(),
            scenario: scenario.clone(),
            what: format!("the workload to end, with {words}"),
        },
    };
    let (probe, may_fail) = (question.probe.clone(), rerun.is_some());
    probe.set_terms(Terms { recording: Some(recording.number), may_fail, may_crash: false });

    let rests = promises.report_rests();
    let ended = user.call(question).await;
    let notes = promises.close(matches!(ended, Ok(None))).await;
    // What a server does just after its last reply belongs to the run.
    stopping::catch_up(scenario).await;
    stopping::end_commands_of(&probe, scenario).await;
    drop(rests);

    let status = match ended.map_err(|timeout| (Reason::RunFailed, timeout))? {
        Some(failure) if !may_fail => return Err(run_failed(failure)),
        Some(_) => "an error",
        None => "success",
    };
    Ok(Run { status: status.into(), ..recording.finish(&[], Some(notes)).await? })
}

fn blind(plan: &Plan, what: &str) -> Finding {
    let what = plan.shown(what);
    (Reason::BlindSpot, Error::unproven(format!("the run cannot be recorded: {what}")))
}

fn ensure_whole(plan: &Plan, steps: &[Step]) -> Result<(), Finding> {
    for step in steps {
        match step {
            Step::Blind(what) => return Err(blind(plan, what)),
            Step::Full(attempt) => {
                let limit = format!(
                    "{} MiB with all that is written, or {MAX_STEPS} files and changes",
                    MAX_BYTES >> 20
                );
                let failure = Error::unproven(format!(
                    "the folder is too large to record: the limit is {limit}"
                ));
                return Err((Reason::TooLarge, failure.note("cannot", attempt)));
            }
            _ => {}
        }
    }
    match steps.last() {
        Some(Step::End) => Ok(()),
        _ => Err((
            Reason::HarnessFault,
            Error::internal("the recording breaks off; is the disk full?"),
        )),
    }
}

/// Fails the test for a crash that no status has shown, such as that of a server which a script has run.
fn hidden_crash(plan: &Plan, steps: &[Step]) -> Option<Error> {
    let failure = steps.iter().find_map(|step| match step {
        Step::Died { pid, name, status }
            if Endings::of(&plan.scenario).is_unseen_crash(&[*pid], *status) =>
        {
            let (subject, ending) = (plan.subject(), text::ending(*status));
            Some(Error::violated(format!("{subject} > `{name}` {ending}")))
        }
        _ => None,
    })?;
    let failure = failure.note("help", MAY_CRASH).at(plan.caller);
    plan.scenario.fail(failure.clone());
    Some(failure)
}
