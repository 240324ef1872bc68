//! The order of a crash test: the run, each crash of it and of its recoveries, and the disk errors.

use harness_base::evidence::{Finding, Reason, Topic};
use harness_base::protocol::observe::recording::DiskError;
use harness_base::{Error, Result, echo, runtime, text};
use harness_sys::{self as sys, Place};

use super::beside::Leftovers;
use super::example::Position;
use super::judge::{Case, Judge, Origin, Outcome, Series, Stop};
use super::model::{Crash, Disk, Losses, Model};
use super::recording::{self, Rerun};
use super::run::Run;
use super::user::{Answer, Question, User};
use super::{Plan, SOURCE, proofs};
use crate::dialogue::{Asker, Dialogue};

/// How many of the states at the end of a run with a disk error are tried.
const AFTER_AN_ERROR: usize = 50;

/// Makes a kind of disk error hit the call with that number.
type AtCall = fn(usize) -> DiskError;

/// Each kind of disk error, with the words that come before its call.
const DISK_ERRORS: [(AtCall, &str); 5] = [
    (DiskError::Full, "a full disk (ENOSPC) at"),
    (DiskError::Broken, "a broken disk (EIO) from"),
    (DiskError::FailedSync, "one failed sync (EIO) at"),
    (DiskError::ShortWrite, "a short write at"),
    (DiskError::FillsUp, "a short write and then a full disk (ENOSPC) at"),
];

struct Sweep<'a> {
    plan: &'a Plan,
    judge: Judge<'a>,
    has_crashed_a_recovery: bool,
}

pub(super) fn begin(plan: &Plan) -> Dialogue<'_, Question, Answer> {
    Dialogue::new(|asker| runtime::boxed(sweep(plan, asker)))
}

async fn sweep(plan: &Plan, asker: Asker<Question, Answer>) {
    announce(plan);
    let swept = match real_folder(plan) {
        Ok(place) => {
            let judge = Judge::new(User::new(plan, asker, place));
            Box::pin(Sweep { plan, judge, has_crashed_a_recovery: false }.all()).await
        }
        Err(finding) => Err(finding.into()),
    };
    let mut progress = plan.log.progress();
    if let Err(Stop::With((code, failure))) = swept {
        progress.ending = Some((code, failure.at(plan.caller)));
    }
    progress.is_over = true;
    let verdict = format!("{:?}", progress.findings().verdict()).to_lowercase();
    let (line, accepted) =
        (format!("{verdict} after {}", progress.tally()), progress.acceptances());
    let topic = if progress.findings().is_empty() { Topic::Exit } else { Topic::Death };
    drop(progress);
    plan.scenario.event(SOURCE, topic, &line);
    echo::write(&format!("[crash test] {line}{accepted}\n"));
}

fn announce(plan: &Plan) {
    let Losses { unsynced, torn_writes, unordered_folders } = plan.losses;
    let kinds = [
        ("kill", true),
        ("power-loss", unsynced),
        ("torn-writes", torn_writes),
        ("unordered-folders", unordered_folders),
        ("disk-errors", plan.has_disk_errors),
        ("recovery", plan.crashes_recovery),
    ];
    let mut progress = plan.log.progress();
    progress.crashes = kinds.iter().filter(|(_, is_on)| *is_on).map(|(kind, _)| *kind).collect();
    progress.keeps_going = plan.keeps_going;
    progress.faults.accepts.clone_from(&plan.accepted);
}

/// The folder is emptied again and again, so it must be the test's own.
fn real_folder(plan: &Plan) -> Result<Place, Finding> {
    if let Some(why) = sys::cannot_observe() {
        return Err((
            Reason::Unsupported,
            Error::refused(format!("a crash test cannot run here: {why}")),
        ));
    }
    for pattern in plan.accepted.iter().flat_map(|it| [&it.call].into_iter().chain(&it.failure)) {
        let refusal = |error: Error| (Reason::Invalid, error.context("cannot accept every fault"));
        pattern.clone().not_empty().map_err(refusal)?;
    }
    let place =
        sys::locate(&plan.folder, true).ok().filter(|it| it.file.is_some() || it.parent.is_some());
    let refuse = |why| {
        (
            Reason::Invalid,
            Error::refused(format!("cannot crash-test {}: {why}", plan.folder.display())),
        )
    };
    let place = place.ok_or_else(|| refuse("the folder above it does not exist"))?;
    let is_ours = plan.owns(&place.path);
    is_ours.then_some(place).ok_or_else(|| refuse("it is not inside the test's own folders"))
}

/// `ending` says when a crash comes that no call follows.
fn crash_in_words(disk: &Disk<'_>, next_call: Option<&str>, ending: &str) -> String {
    let when = next_call.map_or(ending.into(), |call| format!("before `{call}`"));
    match (disk.crash(), next_call) {
        (Crash::KillInWrite, Some(call)) => format!("a kill in the middle of `{call}`"),
        (Crash::PowerCut, _) => format!("a power cut {when}"),
        _ => format!("a kill {when}"),
    }
}

fn unlike_runs(plan: &Plan) -> Finding {
    let failure = Error::unproven(format!(
        "the runs differ in the files that they write outside {}, so errors cannot be tried on those that they move in",
        plan.shown_folder()
    ));
    (
        Reason::BlindSpot,
        failure.note("help", "crash-test a folder that holds the temporary files too"),
    )
}

impl Sweep<'_> {
    async fn all(mut self) -> Result<(), Stop> {
        let run = Box::pin(recording::record(&self.judge.user, None)).await?;
        run.ensure_no_crash("a sound disk")?;
        let end = self.confirm(&run)?;
        let swept = Box::pin(self.everything_after(&run, &end)).await;
        let restored = self.judge.user.put(&end.intact());
        swept.and(restored.map_err(Stop::With))
    }

    fn confirm<'r>(&mut self, run: &'r Run) -> Result<Model<'r>, Finding> {
        let help = match self.plan.command {
            Some(_) => "only the command and its descendants may change the folder",
            None => {
                "only the commands that the workload starts may change the folder, and not its own code; \
                 prepare the folder before the crash test"
            }
        };
        self.judge.user.confirm(run, self.plan.losses, help)
    }

    async fn everything_after(&mut self, run: &Run, end: &Model<'_>) -> Result<(), Stop> {
        let plan = self.plan;
        if !end.has_changed() {
            let (subject, folder) = (plan.subject(), plan.shown_folder());
            let message = format!("{subject} changed nothing in {folder}, so no crash can harm it");
            return Err(Stop::With((Reason::ChangedNothing, Error::unproven(message))));
        }
        let leftovers = Leftovers::watch(plan, run);
        Box::pin(self.crashes(run, end)).await?;
        if plan.has_disk_errors {
            let moved_in = Box::pin(self.moved_in_by_a_rerun(run)).await?;
            for (error, words) in DISK_ERRORS {
                Box::pin(self.disk_errors(run, &moved_in, error, words)).await?;
            }
        }
        self.ensure_patterns_are_used()?;
        if !plan.log.progress().faults.unaccepted().is_empty() {
            return Ok(());
        }
        Box::pin(proofs::all(&mut self.judge.user, run, end, leftovers)).await?;
        if plan.crashes_recovery && !self.has_crashed_a_recovery {
            let failure = Error::unproven(format!(
                "no command of the check changed {}, so there was no recovery to crash",
                plan.shown_folder()
            ));
            let help =
                "have the check run the recovery as a command, or leave out `crash_recovery()`";
            return Err(Stop::With((Reason::UnfiredFault, failure.note("help", help))));
        }
        Ok(())
    }

    fn ensure_patterns_are_used(&self) -> Result<(), Finding> {
        let progress = self.plan.log.progress();
        let Some(unused) = progress.faults.accepts.iter().find(|it| !it.is_used) else {
            return Ok(());
        };
        let failure =
            Error::violated(format!("`{}` has accepted no bad state", unused.as_written()));
        let help = "if that fault has been mended, remove the line; a state is accepted once all its calls at fault are";
        Err((Reason::UnusedRule, failure.note("help", help)))
    }

    /// Tries the undamaged folder, and then each crash of the first run.
    async fn crashes(&mut self, run: &Run, end: &Model<'_>) -> Result<(), Stop> {
        let plan = self.plan;
        let count = Model::new(&run.steps, plan.losses).count_states(plan.max_states);
        self.judge.expect(count);
        plan.log.progress().points = end.points();
        let points = text::count(end.points(), "point");
        plan.scenario.event(SOURCE, Topic::Start, &format!("checking {points}"));

        let mut series = Series::new(run, Origin::FirstRun);
        let (disk, position) = (end.intact(), Position::of(end, end));
        let (promise, crash) = (end.promise(), "no crash");
        let undamaged = Case { disk: &disk, promise, crash, position: &position, next_call: None };
        let last_recovery = match self.judge.ask_and_record(&mut series, &undamaged).await? {
            Outcome::Passed(recovery) => self.confirm_recovery(recovery)?,
            Outcome::Failed(objection) => {
                let (subject, folder) = (plan.subject(), plan.shown_folder());
                let failure = Error::unproven(format!(
                    "the check fails on {folder} as {subject} left it, with no crash"
                ));
                let failure = failure.note("check", objection.cause.to_string());
                return Err(Stop::With((Reason::FailsUndamaged, failure)));
            }
        };
        plan.log.progress().states += 1;

        let ending = match plan.command {
            Some(_) => format!("after {} had exited", plan.subject()),
            None => "after the workload had ended".into(),
        };
        let mut model = Model::new(&run.steps, plan.losses);
        while model.advance() {
            let (call, promise) = (model.next_call().map(|it| plan.shown(it)), model.promise());
            let next_call = call.as_deref();
            let position = Position::of(&model, end);
            for disk in model.states() {
                let crash = crash_in_words(&disk, next_call, &ending);
                let case =
                    Case { disk: &disk, promise, crash: &crash, position: &position, next_call };
                let recovery = self.judge.judge(&mut series, &case).await?;
                if let Some(recovery) = self.confirm_recovery(recovery)? {
                    Box::pin(self.crash_recovery(&series, &case, &recovery)).await?;
                }
            }
        }
        if let Some(recovery) = last_recovery {
            let case = Case { crash: &format!("a kill {ending}"), ..undamaged };
            Box::pin(self.crash_recovery(&series, &case, &recovery)).await?;
        }
        Ok(())
    }

    /// Keeps a recovery that has changed the folder, which must still be as that left it.
    fn confirm_recovery(&mut self, recovery: Option<Run>) -> Result<Option<Run>, Finding> {
        let Some(recovery) = recovery else { return Ok(None) };
        let help = "under `crash_recovery()`, only the check's commands may change the folder, and not its own code";
        let has_changed =
            self.judge.user.confirm(&recovery, Losses::default(), help)?.has_changed();
        Ok(has_changed.then_some(recovery))
    }

    /// Tries each crash of the `recovery` from the `first` crash.
    async fn crash_recovery(
        &mut self,
        first_series: &Series<'_>,
        first: &Case<'_>,
        recovery: &Run,
    ) -> Result<(), Stop> {
        let (plan, promise) = (self.plan, first.promise);
        self.has_crashed_a_recovery = true;
        let lost = first.disk.losses(self.judge.user.folder.path());
        let mut series = Series::new(recovery, Origin::Recovery { first: first_series.run, lost });
        series.promises.clone_from(&first_series.promises);
        let new = || Model::new(&recovery.steps, plan.losses);
        let (mut model, end) = (new(), new().finished());
        // The check has passed on the state that the recovery began with.
        series.answers.insert((model.intact().fingerprint(), promise), None);
        if !self.judge.has_too_many() {
            plan.log.progress().total +=
                new().count_states(plan.max_states).states.saturating_sub(1);
        }
        while model.advance() {
            let call = model.next_call().map(|call| plan.shown(call));
            let (next_call, mut position) = (call.as_deref(), Position::of(&model, &end));
            position.words =
                format!("{}, and {} of the recovery", first.position.words, position.words);
            for disk in model.states() {
                let second = crash_in_words(&disk, next_call, "after its last call");
                let crash = format!("{}, and then in the recovery {second}", first.crash);
                let case =
                    Case { disk: &disk, promise, crash: &crash, position: &position, next_call };
                self.judge.judge(&mut series, &case).await?;
            }
        }
        Ok(())
    }

    /// The first run may have written files that later ones do not, such as a cache, so its numbers differ.
    async fn moved_in_by_a_rerun(&mut self, first: &Run) -> Result<Vec<usize>, Finding> {
        if first.moved_in.is_empty() {
            return Ok(Vec::new());
        }
        self.judge.user.put(&Model::new(&first.steps, Losses::default()).intact())?;
        let (error, words) = (DiskError::Full(usize::MAX), "a sound disk");
        let rerun = Rerun { first, error, moved_in: &[], words };
        let run = Box::pin(recording::record(&self.judge.user, Some(rerun))).await?;
        run.ensure_no_crash(words)?;
        Ok(run.moved_in)
    }

    /// Goes on until a run ends before the call that was to fail.
    async fn disk_errors(
        &mut self,
        first: &Run,
        moved_in: &[usize],
        error: AtCall,
        words: &str,
    ) -> Result<(), Stop> {
        let (start, plan) = (Model::new(&first.steps, Losses::default()), self.plan);
        for index in 0.. {
            self.judge.user.put(&start.intact())?;
            let numbered = format!("{words} call {}", index + 1);
            let rerun = Rerun { first, error: error(index), moved_in, words: &numbered };
            let run = Box::pin(recording::record(&self.judge.user, Some(rerun))).await?;
            let end = self.confirm(&run)?;
            let Some(call) = end.failed_call().map(|call| plan.shown(call)) else {
                run.ensure_no_crash("a sound disk")?;
                let is_alike = run.moved_in == moved_in && moved_in.len() == first.moved_in.len();
                return if is_alike { Ok(()) } else { Err(unlike_runs(plan).into()) };
            };
            let failure = format!("{words} `{call}`");
            run.ensure_no_crash(&failure)?;

            let words = format!("at call {}; the run ended with {}", index + 1, run.status);
            let position = Position { point: usize::MAX, words };
            let mut series = Series::new(&run, Origin::DiskError(call));
            series.promises.extend(end.promises());
            let all_lost = plan.losses.unsynced.then(|| end.without_unsynced_data());
            let others = end.states().take(AFTER_AN_ERROR);
            for disk in [end.intact()].into_iter().chain(all_lost).chain(others) {
                let crash = match disk.crash() {
                    Crash::PowerCut => format!("{failure}, and a power cut after the run"),
                    _ => failure.clone(),
                };
                let promise = end.promise();
                let case = Case {
                    disk: &disk,
                    promise,
                    crash: &crash,
                    position: &position,
                    next_call: None,
                };
                self.judge.judge(&mut series, &case).await?;
            }
        }
        Ok(())
    }
}
