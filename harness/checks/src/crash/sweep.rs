//! Puts the folder into each state in turn, and has the user's check judge it.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use harness_base::evidence::{Finding, Reason, Topic};
use harness_base::protocol::observe::recording::DiskError;
use harness_base::{Error, Result, echo, runtime, text};
use harness_core::process::command::{Endings, stopping};
use harness_core::scenario::Probe;
use harness_sys as sys;
use serde_json::json;

use super::folder::{self, Folder};
use super::model::{Crash, Disk, Losses, Model, Promise};
use super::run::Run;
use super::{CrashTest, State, history};
use crate::dialogue::{Asker, Dialogue};

/// Its name in the timeline.
const SOURCE: &str = "crash test";
const PROGRESS_EVERY: Duration = Duration::from_secs(2);
/// With how many of the latest earlier promises a bad state is tried, to tell lost from corrupt.
const EARLIER: usize = 8;

/// The folder is in `state`, and the check is to run on it as a round of `probe`.
pub(super) struct Question {
    pub(super) state: State,
    pub(super) probe: Arc<Probe>,
}

/// From the outside in: whether the check ran out of time, whether it panicked, and what it returned.
type Answer = Result<Result<Result, Error>, Error>;

struct Sweep<'a> {
    test: &'a CrashTest,
    check: Asker<Question, Answer>,
    probe: Arc<Probe>,
    folder: Folder,
    /// For the run under way: whether the check has passed on each state with each promise.
    passed: HashMap<(u64, Promise), bool>,
    /// What that run has promised so far, from nothing on.
    promises: Vec<Promise>,
    last_progress: Instant,
}

/// Where in a run a crash comes.
struct Position {
    /// The number of the call that it comes before or in, from 1.
    point: usize,
    words: String,
}

pub(super) fn begin(test: &CrashTest) -> Dialogue<'_, Question, Answer> {
    Dialogue::new(|check| runtime::boxed(sweep(test, check)))
}

async fn sweep(test: &CrashTest, check: Asker<Question, Answer>) {
    let Losses { unsynced, torn_writes, unordered_folders } = test.losses;
    let kinds = [
        ("kill", true),
        ("power-loss", unsynced),
        ("torn-writes", torn_writes),
        ("unordered-folders", unordered_folders),
        ("disk-errors", test.has_disk_errors),
    ];
    test.log.progress().crashes =
        kinds.iter().filter(|(_, is_on)| *is_on).map(|(kind, _)| *kind).collect();
    let swept = match real_folder(test) {
        Ok(path) => {
            let (probe, folder) = (Arc::new(Probe::new(&test.scenario)), Folder::new(path));
            let (passed, promises, last_progress) = (HashMap::new(), Vec::new(), Instant::now());
            Sweep { test, check, probe, folder, passed, promises, last_progress }.all().await
        }
        Err(finding) => Err(finding),
    };
    let mut progress = test.log.progress();
    if let Err((code, failure)) = swept {
        progress.ending = Some((code, failure.at(test.caller)));
    }
    progress.is_over = true;
    let line =
        format!("{:?} after {}", progress.findings().verdict(), progress.tally()).to_lowercase();
    let topic = if progress.findings().is_empty() { Topic::Exit } else { Topic::Death };
    drop(progress);
    test.scenario.event(SOURCE, topic, &line);
    echo::write(&format!("[crash test] {line}\n"));
}

/// The folder is emptied again and again, so it must be the test's own.
fn real_folder(test: &CrashTest) -> Result<PathBuf, Finding> {
    if let Some(why) = sys::cannot_observe() {
        return Err((
            Reason::Unsupported,
            Error::refused(format!("a crash test cannot run here: {why}")),
        ));
    }
    let place =
        sys::locate(&test.folder, true).ok().filter(|it| it.file.is_some() || it.parent.is_some());
    let refuse = |why| {
        (
            Reason::Invalid,
            Error::refused(format!("cannot crash-test {}: {why}", test.folder.display())),
        )
    };
    let path = place.ok_or_else(|| refuse("the folder above it does not exist"))?.path;
    let is_ours = test.scenario.scratch().private().iter().any(|ours| path.starts_with(ours));
    is_ours.then_some(path).ok_or_else(|| refuse("it is not inside the test's own folders"))
}

fn cannot_restore(error: io::Error) -> Finding {
    (Reason::HarnessFault, Error::internal(format!("cannot put the folder into a state: {error}")))
}

impl Sweep<'_> {
    async fn all(mut self) -> Result<(), Finding> {
        let run = Box::pin(Run::record(self.test, self.folder.path(), None)).await?;
        run.ensure_no_crash("a sound disk")?;
        let end = self.confirm(&run)?;
        let swept = self.crashes(&run, &end).await;
        let restored = self.folder.put(&end.intact()).map_err(cannot_restore);
        swept.and(restored)
    }

    /// The model at the end of `run`, which must be what the folder has.
    fn confirm<'r>(&mut self, run: &'r Run) -> Result<Model<'r>, Finding> {
        let end = Model::new(&run.steps, self.test.losses).finished();
        (self.passed, self.promises) = (HashMap::new(), vec![Promise::default()]);
        let Some(path) = self.folder.first_difference(&end.intact()).map_err(cannot_restore)?
        else {
            return Ok(end);
        };
        let path = self.shown(&text::lossless(path.as_os_str()));
        let failure = Error::unproven(format!(
            "{path} has changed in a way that the recording does not have"
        ));
        Err((
            Reason::BlindSpot,
            failure.note("help", "only the command and its descendants may change the folder"),
        ))
    }

    async fn crashes(&mut self, run: &Run, end: &Model<'_>) -> Result<(), Finding> {
        let (name, folder) =
            (&self.test.command.name, self.shown(&text::lossless(self.test.folder.as_os_str())));
        if !end.has_changed() {
            return Err((
                Reason::ChangedNothing,
                Error::unproven(format!(
                    "`{name}` changed nothing in {folder}, so no crash can harm it"
                )),
            ));
        }
        self.test.log.progress().points = end.points();
        let points = text::count(end.points(), "point");
        self.test.scenario.event(SOURCE, Topic::Start, &format!("checking {points}"));
        if let Some(cause) = self.ask(&end.intact(), run, end.promise(), "no crash").await? {
            let failure = Error::unproven(format!(
                "the check fails on {folder} as `{name}` left it, with no crash"
            ));
            return Err((Reason::FailsUndamaged, failure.note("check", cause.to_string())));
        }
        self.test.log.progress().states += 1;

        let mut model = Model::new(&run.steps, self.test.losses);
        while model.advance() {
            let call = model.next_call().map(|call| self.shown(call));
            let when = match &call {
                Some(call) => format!("before `{call}`"),
                None => format!("after `{name}` had exited"),
            };
            let position = Position {
                point: if call.is_some() { model.points() } else { usize::MAX },
                words: format!("at point {} of {}", model.points().min(end.points()), end.points()),
            };
            for disk in model.states() {
                let crash = match (disk.crash(), &call) {
                    (Crash::KillInWrite, Some(call)) => format!("a kill in the middle of `{call}`"),
                    (Crash::PowerCut, _) => format!("a power cut {when}"),
                    _ => format!("a kill {when}"),
                };
                self.try_state(&disk, run, model.promise(), &crash, &position).await?;
            }
        }
        if self.test.has_disk_errors {
            self.disk_errors(run, DiskError::Full, "a full disk (ENOSPC) at").await?;
            self.disk_errors(run, DiskError::Broken, "a broken disk (EIO) from").await?;
        }
        Ok(())
    }

    /// Goes on until a run ends before the call that was to fail.
    async fn disk_errors(
        &mut self,
        first: &Run,
        error: fn(usize) -> DiskError,
        words: &str,
    ) -> Result<(), Finding> {
        let (start, test) = (Model::new(&first.steps, Losses::default()), self.test);
        for index in 0.. {
            self.folder.put(&start.intact()).map_err(cannot_restore)?;
            let record =
                || Box::pin(Run::record(test, self.folder.path(), Some((error(index), first))));
            let what = format!("`{}` to end, with {words} call {}", test.command.name, index + 1);
            let run =
                test.scenario.bounded_local(&what, test.caller, self.probe.round(record)).await;
            stopping::end_commands_of(&self.probe, &test.scenario).await;
            let run = run.map_err(|timeout| (Reason::RunFailed, timeout))??;
            let end = self.confirm(&run)?;
            let Some(call) = end.failed_call() else { return run.ensure_no_crash("a sound disk") };
            let crash = format!("{words} `{}`", self.shown(call));
            run.ensure_no_crash(&crash)?;
            let words = format!("at call {}; the run ended with {}", index + 1, run.status);
            let ending = Position { point: usize::MAX, words };
            self.promises.extend(end.promises());
            self.try_state(&end.intact(), &run, end.promise(), &crash, &ending).await?;
            if test.losses.unsynced {
                let crash = format!("{crash}, and a power cut after the run");
                self.try_state(&end.without_unsynced_data(), &run, end.promise(), &crash, &ending)
                    .await?;
            }
        }
        Ok(())
    }

    async fn try_state(
        &mut self,
        disk: &Disk<'_>,
        run: &Run,
        promise: Promise,
        crash: &str,
        position: &Position,
    ) -> Result<(), Finding> {
        if self.promises.last() != Some(&promise) {
            self.promises.push(promise);
        }
        let fingerprint = disk.fingerprint();
        if self.passed.contains_key(&(fingerprint, promise)) {
            return Ok(());
        }
        self.count_state(&position.words)?;
        let began = sys::now();
        let Some(cause) = self.ask(disk, run, promise, crash).await? else { return Ok(()) };
        let cause = if cause.has_note("command") { cause } else { self.probe.explain(cause) };

        // If it would have done for an earlier promise, it is sound, and only too old. One on
        // which a program crashes is not.
        let earlier = self.promises.iter().rev().filter(|it| **it != promise).take(EARLIER);
        let mut earlier = Vec::from_iter(earlier.copied().chain([Promise::default()]));
        if Endings::of(&self.test.scenario).crash_since(began).is_some() {
            earlier.clear();
        }
        let mut is_sound =
            earlier.iter().any(|it| self.passed.get(&(fingerprint, *it)) == Some(&true));
        for promise in earlier {
            if !is_sound && !self.passed.contains_key(&(fingerprint, promise)) {
                is_sound = self.ask(disk, run, promise, crash).await?.is_none();
            }
        }
        if is_sound && self.test.log.progress().loss.is_some() {
            return Ok(());
        }
        let state = self.state(run, promise, crash);
        let (code, failure) = self.report(disk, &state, is_sound, (run, position), &cause);
        // After a loss the search goes on, since corruption is the worse news.
        if !is_sound {
            return Err((code, failure));
        }
        self.test.log.progress().loss = Some(failure.at(self.test.caller));
        Ok(())
    }

    fn count_state(&mut self, position: &str) -> Result<(), Finding> {
        let mut progress = self.test.log.progress();
        if progress.states >= self.test.max_states {
            let failure = Error::unproven(format!(
                "the crash test gave up after {}, {position}",
                text::count(progress.states, "state")
            ));
            return Err((
                Reason::TooManyStates,
                failure.note("help", "give the command less to do, or raise `max_states`"),
            ));
        } else if self.last_progress.elapsed() >= PROGRESS_EVERY {
            self.last_progress = Instant::now();
            echo::write(&format!(
                "[crash test] {} checked, {position}\n",
                text::count(progress.states, "state")
            ));
        }
        progress.states += 1;
        Ok(())
    }

    fn state(&self, run: &Run, promise: Promise, crash: &str) -> State {
        let stdout = String::from_utf8_lossy(&run.stdout[..promise.printed]).into();
        State { stdout, exited: promise.exited, crash: crash.into() }
    }

    /// Runs the check on `disk`, and returns why it has failed.
    async fn ask(
        &mut self,
        disk: &Disk<'_>,
        run: &Run,
        promise: Promise,
        crash: &str,
    ) -> Result<Option<Error>, Finding> {
        self.folder.put(disk).map_err(cannot_restore)?;
        let (state, scenario) = (self.state(run, promise, crash), &self.test.scenario);
        self.probe.forget_commands();
        let began = sys::now();
        let ended = self.check.ask(Question { state, probe: self.probe.clone() }).await;
        stopping::end_commands_of(&self.probe, scenario).await;
        let cause =
            match ended.map_err(|timeout| (Reason::CheckHung, self.probe.explain(timeout)))? {
                Ok(checked) => checked.err().map(|failure| failure.0),
                Err(panic) => Some(panic),
            };
        // A check that expects a refusal would take a crash for one.
        let cause = Endings::of(scenario).crash_since(began).or(cause);
        self.passed.insert((disk.fingerprint(), promise), cause.is_none());
        Ok(cause)
    }

    fn report(
        &self,
        disk: &Disk<'_>,
        state: &State,
        is_sound: bool,
        (run, Position { point, words: position }): (&Run, &Position),
        cause: &Error,
    ) -> Finding {
        let folder = self.shown(&text::lossless(self.test.folder.as_os_str()));
        let (code, message) = match is_sound {
            true => (
                Reason::Lost,
                format!("{state} can undo work in {folder} that had been reported done"),
            ),
            false => (Reason::Corrupt, format!("{state} can leave {folder} corrupt")),
        };
        let lost = Vec::from_iter(disk.losses(self.folder.path()).iter().map(|it| self.shown(it)));
        let name = format!("crash-{}-{code}", self.test.scenario.next_number("crash state"));
        let copy = self.test.scenario.keep_for_report(&name, |copy| folder::keep(disk, copy));
        let copy = copy.unwrap_or_else(|error| format!("cannot be kept: {error}"));
        let lines = Vec::from_iter(state.stdout().lines());
        let [before, after] = history::around(run, *point)
            .map(|steps| Vec::from_iter(steps.iter().map(|it| self.shown(it))));
        self.test.scenario.event(SOURCE, Topic::Fault, &format!("{code} after {state}"));
        let progress = &mut *self.test.log.progress();
        progress.bad.push(json!({
            "reason": code.code(), "crash": state.crash, "lost": lost, "stdout": state.stdout(), "exited": state.exited,
            "error": cause.to_string(), "copy": copy, "before": before, "after": after,
        }));
        let more = (lost.len() > 12).then(|| format!("and {} more", lost.len() - 12));
        let failure = Error::violated(message)
            .note("lost", Vec::from_iter(lost.into_iter().take(12).chain(more)).join("\n"))
            .note("printed", lines[lines.len().saturating_sub(5)..].join("\n"))
            .note("check", cause.to_string())
            .note("state", copy)
            .note("found", format!("in state {}, {position}", progress.states));
        (code, failure)
    }

    fn shown(&self, text: &str) -> String {
        self.test.scenario.with_placeholders(text)
    }
}
