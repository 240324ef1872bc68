//! Has the check judge one state, and files the state under its fault if it is a bad one.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use harness_base::evidence::{Finding, Reason};
use harness_base::protocol::observe::recording::Subject;
use harness_base::{Error, echo, scaled, text};
use harness_core::scenario::Terms;

use super::beside;
use super::example::{BadState, Position};
use super::faults::{self, Fault, MAX_GROUPS, Standing};
use super::model::{Count, Crash, Disk, Promise};
use super::recording::Recording;
use super::repair::Damage;
use super::run::Run;
use super::user::{Objection, User};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);
/// With how many of the latest earlier promises a bad state is tried, to tell lost from corrupt.
const EARLIER: usize = 8;
/// How many states are tried of a run that has too many.
const SAMPLE: usize = 300;
/// About the least that it takes to see whether one file is as a state has it.
const TIME_FOR_A_FILE: Duration = Duration::from_micros(8);

/// Why a sweep ends early.
pub(super) enum Stop {
    /// The faults say why.
    Corrupt,
    With(Finding),
}

impl From<Finding> for Stop {
    fn from(finding: Finding) -> Self {
        Self::With(finding)
    }
}

pub(super) struct Judge<'a> {
    pub(super) user: User<'a>,
    /// Set if the first run alone has more states than the test allows, or has time for.
    too_many: Option<Count>,
    last_progress: Instant,
}

/// The states of one recording.
pub(super) struct Series<'r> {
    pub(super) run: &'r Run,
    pub(super) origin: Origin<'r>,
    /// What has been promised so far, from nothing on.
    pub(super) promises: Vec<Promise>,
    /// What the check has said of each state, with each promise.
    pub(super) answers: HashMap<(u64, Promise), Option<Objection>>,
    /// The bad states that have been filed, each with the calls that led to it.
    filed: HashSet<(u64, Promise, Vec<String>)>,
    /// What is wrong with the folder as the program sees it, and since which calls.
    open_faults: Vec<Fault>,
    /// The last point at which nothing was.
    sound_point: usize,
}

pub(super) enum Origin<'r> {
    FirstRun,
    /// A run in which this call was made to fail.
    DiskError(String),
    /// The recovery from a crash of `first`, which had lost these things.
    Recovery {
        first: &'r Run,
        lost: Vec<String>,
    },
}

/// One state, with the crash that leaves it.
pub(super) struct Case<'c> {
    pub(super) disk: &'c Disk<'c>,
    pub(super) promise: Promise,
    pub(super) crash: &'c str,
    pub(super) position: &'c Position,
    /// The call that it comes before, if any.
    pub(super) next_call: Option<&'c str>,
}

/// What came of running the check.
pub(super) enum Outcome {
    /// With the recording of its recovery, if that is to be crashed.
    Passed(Option<Run>),
    Failed(Objection),
}

impl<'r> Series<'r> {
    pub(super) fn new(run: &'r Run, origin: Origin<'r>) -> Self {
        let (answers, filed, promises) = (HashMap::new(), HashSet::new(), vec![Promise::default()]);
        Self { run, origin, promises, answers, filed, open_faults: Vec::new(), sound_point: 0 }
    }

    /// The run whose promises count.
    fn promiser(&self) -> &'r Run {
        match self.origin {
            Origin::Recovery { first, .. } => first,
            _ => self.run,
        }
    }
}

impl<'a> Judge<'a> {
    pub(super) fn new(user: User<'a>) -> Self {
        Self { user, too_many: None, last_progress: Instant::now() }
    }

    /// `count` is that of the first run.
    pub(super) fn expect(&mut self, count: Count) {
        let plan = self.user.plan;
        let least_time = TIME_FOR_A_FILE.mul_f64(count.files as f64);
        match count.states > plan.max_states || least_time > scaled(plan.scenario.test().timeout) {
            true => self.too_many = Some(count),
            false => plan.log.progress().total = count.states,
        }
    }

    pub(super) fn has_too_many(&self) -> bool {
        self.too_many.is_some()
    }

    /// Returns the recording of the recovery from a sound state, if that is to be crashed.
    pub(super) async fn judge(
        &mut self,
        series: &mut Series<'_>,
        case: &Case<'_>,
    ) -> Result<Option<Run>, Stop> {
        if series.promises.last() != Some(&case.promise) {
            series.promises.push(case.promise);
        }
        let known = series.answers.get(&(case.disk.fingerprint(), case.promise)).cloned();
        let is_new = known.is_none();
        let outcome = match known {
            Some(answer) => answer.map_or(Outcome::Passed(None), Outcome::Failed),
            None => {
                self.count_state(&case.position.words)?;
                self.ask_and_record(series, case).await?
            }
        };
        match outcome {
            Outcome::Passed(recovery) => {
                if case.disk.crash() == Crash::Kill {
                    series.open_faults.clear();
                    series.sound_point = case.position.point;
                }
                Ok(recovery)
            }
            Outcome::Failed(objection) => {
                self.file(series, case, objection, is_new).await.map(|()| None)
            }
        }
    }

    fn count_state(&mut self, position: &str) -> Result<(), Finding> {
        let max_states = self.user.plan.max_states;
        let sample = self.too_many.as_ref().map(|count| SAMPLE.min(count.states - 1));
        let limit = max_states.min(sample.unwrap_or(max_states));
        let mut progress = self.user.plan.log.progress();
        if progress.states >= limit {
            let (excess, setting) = match self.too_many {
                Some(Count { states, files }) if states <= max_states => {
                    let timeout = text::duration(scaled(self.user.plan.scenario.test().timeout));
                    let each = files / states;
                    (
                        format!(
                            "{states} states of about {each} files each, too many for its timeout of {timeout}"
                        ),
                        "the `timeout`",
                    )
                }
                _ => (format!("more states than its limit of {max_states}"), "`max_states`"),
            };
            let tried = text::count(progress.states, "state");
            let failure = Error::unproven(format!(
                "the crash test has {excess}, and gave up after {tried}, {position}"
            ));
            let help = format!("give the run less to do, or raise {setting}");
            return Err((Reason::TooManyStates, failure.note("help", help)));
        } else if self.last_progress.elapsed() >= PROGRESS_EVERY {
            self.last_progress = Instant::now();
            echo::write(&format!(
                "[crash test] {} checked, {position}\n",
                progress.states_so_far()
            ));
        }
        progress.states += 1;
        Ok(())
    }

    /// Runs the check on the state with `promise`.
    async fn ask(
        &mut self,
        series: &mut Series<'_>,
        case: &Case<'_>,
        promise: Promise,
    ) -> Result<Option<Objection>, Finding> {
        self.user.put(case.disk)?;
        let state = self.user.state(series.promiser(), promise, case.crash);
        // With an earlier promise the state is known to be bad, and its programs' exits have been told.
        let terms = Terms { may_fail: promise != case.promise, ..Terms::default() };
        let answer = self.user.check(state, terms).await?;
        series.answers.insert((case.disk.fingerprint(), promise), answer.clone());
        Ok(answer)
    }

    /// Runs the check on the state, and records it if the recovery is to be crashed.
    pub(super) async fn ask_and_record(
        &mut self,
        series: &mut Series<'_>,
        case: &Case<'_>,
    ) -> Result<Outcome, Finding> {
        let plan = self.user.plan;
        if !plan.crashes_recovery || !matches!(series.origin, Origin::FirstRun) {
            let answer = self.ask(series, case, case.promise).await?;
            return Ok(answer.map_or(Outcome::Passed(None), Outcome::Failed));
        }
        self.user.put(case.disk)?;
        let recording = Recording::begin(&self.user, Subject::Recovery, None)?;
        plan.scenario.warden_is_done().await;
        let state = self.user.state(series.run, case.promise, case.crash);
        let terms = Terms { recording: Some(recording.number), ..Terms::default() };
        let outcome = match self.user.check(state, terms).await? {
            Some(objection) => Outcome::Failed(objection),
            None => match recording.finish(&[], None).await? {
                Run { crash: Some(cause), .. } => {
                    Outcome::Failed(Objection { cause, is_crash: true })
                }
                recovery => Outcome::Passed(Some(recovery)),
            },
        };
        let answer = if let Outcome::Failed(it) = &outcome { Some(it.clone()) } else { None };
        series.answers.insert((case.disk.fingerprint(), case.promise), answer);
        Ok(outcome)
    }

    /// Whether the state would have done for an earlier promise, and so is sound, and only too old.
    async fn is_sound(
        &mut self,
        series: &mut Series<'_>,
        case: &Case<'_>,
    ) -> Result<bool, Finding> {
        let earlier = series.promises.iter().rev().filter(|it| **it != case.promise).take(EARLIER);
        let earlier = Vec::from_iter(earlier.copied().chain([Promise::default()]));
        let fingerprint = case.disk.fingerprint();
        if earlier.iter().any(|it| matches!(series.answers.get(&(fingerprint, *it)), Some(None))) {
            return Ok(true);
        }
        for promise in earlier {
            let is_known = series.answers.contains_key(&(fingerprint, promise));
            if !is_known && self.ask(series, case, promise).await?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The calls at fault for a state, and the others whose work it has lost.
    fn blame(&self, series: &Series<'_>, case: &Case<'_>) -> (Vec<String>, Vec<String>) {
        let plan = self.user.plan;
        let mut calls = case.disk.blamed();
        if calls.is_empty() {
            calls.push(case.next_call.unwrap_or("exit").into());
        }
        let calls = calls.iter().map(|call| plan.shown(call));
        match &series.origin {
            Origin::FirstRun => (calls.collect(), Vec::new()),
            Origin::Recovery { .. } => {
                (calls.map(|call| faults::marked(&call, "in the recovery")).collect(), Vec::new())
            }
            Origin::DiskError(call) => {
                let lost = calls.filter(|_| case.disk.crash() == Crash::PowerCut);
                (vec![faults::marked(call, "failed")], lost.collect())
            }
        }
    }

    /// Files a bad state. One that is not new may have been reached by other calls than before.
    async fn file(
        &mut self,
        series: &mut Series<'_>,
        case: &Case<'_>,
        Objection { cause, is_crash }: Objection,
        is_new: bool,
    ) -> Result<(), Stop> {
        let plan = self.user.plan;
        let (calls, also_lost) = self.blame(series, case);
        if !series.filed.insert((case.disk.fingerprint(), case.promise, calls.clone())) {
            return Ok(());
        } else if !is_crash {
            beside::ensure_no_journal(&self.user, series.promiser(), case.crash)?;
        }
        let is_sound = !is_crash && self.is_sound(series, case).await?;
        let reason = if is_sound { Reason::Lost } else { Reason::Corrupt };
        let symptom = faults::symptom(reason, &cause);
        let failure = plan.shown(&cause.to_string());
        let mut fault = Fault { reason, calls, also_lost, symptom, failure };
        if !is_crash {
            self.trace_back(series, case, &mut fault).await?;
        }

        let bad = BadState {
            disk: case.disk,
            state: self.user.state(series.promiser(), case.promise, case.crash),
            run: series.run,
            position: case.position,
            lost_before: if let Origin::Recovery { lost, .. } = &series.origin {
                lost
            } else {
                &[]
            },
            cause: &cause,
        };
        if is_crash {
            let example = bad.describe(&self.user, &fault);
            plan.log.progress().faults.add_crash(fault, example);
            return Err(Stop::Corrupt);
        }
        if self.needs_a_group(&fault, is_new) {
            let example = bad.describe(&self.user, &fault);
            plan.log.progress().faults.add(fault, example);
        }
        self.may_go_on()
    }

    /// Blames an earlier call, if the folder is only as bad as that has left it.
    async fn trace_back(
        &mut self,
        series: &mut Series<'_>,
        case: &Case<'_>,
        fault: &mut Fault,
    ) -> Result<(), Finding> {
        let is_kill = case.disk.crash() == Crash::Kill;
        if is_kill {
            series.open_faults.retain(|open| !open.may_be_mended_by(fault));
        }
        if let Some(open) = series.open_faults.iter().rfind(|open| open.lasts_into(fault)) {
            let could_hide = open.calls != fault.calls
                && fault.reason == Reason::Corrupt
                && self.user.plan.log.progress().faults.accepts_all_calls_of(open);
            let calls = series.open_faults.iter().flat_map(|it| &it.calls).map(String::as_str);
            let damage =
                Damage { run: series.run, calls: calls.collect(), sound_point: series.sound_point };
            let state = self.user.state(series.promiser(), case.promise, case.crash);
            if !could_hide || !damage.hides_more(&mut self.user, case, state).await? {
                fault.calls.clone_from(&open.calls);
                return Ok(());
            }
        }
        if is_kill {
            series.open_faults.drain(..series.open_faults.len().saturating_sub(MAX_GROUPS));
            series.open_faults.push(fault.clone());
        }
        Ok(())
    }

    /// Counts the state if its fault has a group already.
    fn needs_a_group(&self, fault: &Fault, is_new: bool) -> bool {
        let faults = &mut self.user.plan.log.progress().faults;
        // By default one loss is told. The search goes on after it, since corruption is the worse news.
        let is_told = !self.user.plan.keeps_going
            && faults.has_found(fault.reason)
            && !matches!(faults.standing_of(fault), Standing::Accepted(_));
        !faults.count(fault, usize::from(is_new)) && !is_told
    }

    fn may_go_on(&self) -> Result<(), Stop> {
        let faults = &mut self.user.plan.log.progress().faults;
        if !self.user.plan.keeps_going && faults.has_found(Reason::Corrupt) {
            faults.forget_mixed();
            Err(Stop::Corrupt)
        } else if faults.unaccepted().len() >= MAX_GROUPS {
            let failure = Error::unproven(format!(
                "the crash test stopped at its limit of {MAX_GROUPS} faults, and there may be more"
            ));
            Err(Stop::With((Reason::Unfinished, failure)))
        } else {
            Ok(())
        }
    }
}
