//! A test's warden: owns the deadline, the scratch folder and the last sweep, and decides
//! the outcome.

use std::io;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use harness_base::protocol::watch::Watch;
use harness_base::protocol::{
    FromBody, GRACE, Outcome, ProcessLabel, Setup, TestSpec, ToBody, ToRunner,
};
use harness_base::scratch::folder::Lock;
use harness_base::{Error, Scratch, scaled, secret, settings, text};
use harness_sys::{self as sys, BeforeMain, Channel, FileId, Level, Pid, Start};

use super::deadline::{Deadline, Runner};
use super::member::Member;
use super::reaper::Reaper;
use super::record::TestRecord;
use super::serial::Turn;
use super::{command, deferred, leaks};

/// How long a body has to say what it was doing when its time ran out. A thread of the harness's
/// answers, so this is a wait for a core.
const HANDOVER_LIMIT: Duration = Duration::from_secs(10);

/// Sets up the network of an isolated test whose scratch folder is this, and tells the body.
pub type Wire = fn(&Scratch, &Channel);

struct TestWarden<'a> {
    reaper: &'a mut Reaper,
    runner: &'a mut Channel,
    spec: TestSpec,
    scratch: Scratch,
    began: u64,
    link: Channel,
    /// `None` when the runner is the body.
    body: Option<Pid>,
    deadline: Deadline,
    record: TestRecord,
}

/// Why the watch ended.
enum Finish {
    BodyGone,
    TimedOut,
    Interrupted,
}

/// Returns a role only in a process that has been started for it.
pub(super) fn supervise(early: BeforeMain, mut runner: Channel, wire: Wire) -> Option<Member> {
    let spec: TestSpec = runner.receive(None)?;
    let process = match take_place(early, &spec, sys::peer_pid(&runner).ok()) {
        Ok(process) => process,
        Err(outcome) => {
            let _ = runner.send(&ToRunner::Outcome(outcome));
            return None;
        }
    };
    let mut reaper = match Reaper::new(early, Level::Test, spec.trace) {
        Ok(reaper) => reaper,
        Err(error) => {
            let failure = Error::internal(format!("cannot start the test's warden: {error}"));
            let _ = runner.send(&ToRunner::Outcome(Box::new(failure.into())));
            return None;
        }
    };
    let (mut turn, mut scratch) = (None, None);
    let outcome = match run(&mut reaper, &mut runner, process, spec, wire, &mut turn, &mut scratch)
    {
        Ok(ControlFlow::Break(role)) => return Some(role),
        Ok(ControlFlow::Continue(outcome)) => outcome,
        Err(failure) => {
            if let Some((scratch, _)) = &scratch {
                scratch.remove();
            }
            failure.into()
        }
    };
    if let Some(turn) = turn {
        turn.end();
    }
    drop(scratch);
    let _ = runner.send(&ToRunner::Outcome(Box::new(outcome)));
    None
}

/// Enters the test's own namespaces, if it is to have any. Returns how the `runner` is seen from there.
#[cfg_attr(not(feature = "isolated"), expect(unused_variables))]
fn take_place(
    early: BeforeMain,
    spec: &TestSpec,
    runner: Option<Pid>,
) -> Result<Option<Runner>, Box<Outcome>> {
    #[cfg(feature = "isolated")]
    if spec.isolated {
        let runner = runner.and_then(sys::Outsider::of);
        super::isolation::enter(early, spec)?;
        return Ok(runner.map(Runner::Outside));
    }
    Ok(runner.map(Runner::Beside))
}

/// Takes the turn, makes the scratch folder, starts the body and sees the test to its end. What must
/// be undone after a failure is left in `turn` and `made`. `Break` is the way out for a new member.
fn run(
    reaper: &mut Reaper,
    runner: &mut Channel,
    process: Option<Runner>,
    spec: TestSpec,
    wire: Wire,
    turn: &mut Option<Turn>,
    made: &mut Option<(Scratch, Vec<Lock>)>,
) -> Result<ControlFlow<Member, Outcome>, Error> {
    let internal = |what: &'static str| {
        move |error: io::Error| Error::internal(format!("cannot {what}: {error}"))
    };
    while let Some(key) = spec.serial.as_ref().filter(|_| turn.is_none()) {
        *turn = Turn::try_take(key).map_err(internal("take the `serial` lock"))?;
        if turn.is_none() {
            reaper.wait(&[runner.as_fd()], Some(Instant::now() + Duration::from_millis(5)));
        }
        if reaper.interrupted() || runner_left(runner) {
            return Err(Error::unproven("interrupted while waiting for its `serial` turn"));
        }
    }
    spec.artifacts.clear();
    #[cfg(feature = "isolated")]
    let temp = super::isolation::temp_folder(&spec);
    #[cfg(not(feature = "isolated"))]
    let temp = std::env::temp_dir();
    let scratch = made.insert(Scratch::create(&temp)?).0.clone();
    if spec.set_up.is_some() {
        scratch.lend().map_err(internal("open the set-up's folders to its tests"))?;
    }
    reaper.scratch = Some(scratch.clone());
    let _ = runner.send(&ToRunner::Scratch(scratch.clone()));
    let (root, began) = (reaper.root(), sys::now());
    let setup = Setup { spec: spec.clone(), scratch: scratch.clone(), root, began };
    let (link, body) = if spec.in_process {
        let link =
            Channel::new(runner.take_fd().ok_or_else(|| Error::internal("no link to the body"))?);
        link.send(&ToBody::Setup(setup.into())).map_err(internal("reach the test"))?;
        (link, None)
    } else {
        let (link, theirs) = Channel::pair().map_err(internal("make a link to the test"))?;
        let started = reaper.start(Member::Body(setup.into(), theirs), false);
        let body = match started.map_err(internal("start the test's process"))? {
            Start::Started(body) => body,
            Start::ThisProcess(role) => return Ok(ControlFlow::Break(role)),
        };
        reaper.watch(body);
        // Now, since the body has a way to go before it needs its network. Without a line, it fails or times out.
        if spec.isolated
            && let Ok(line) = line_for_wiring(&link)
        {
            wire(&scratch, &line);
        }
        (link, Some(body))
    };
    // A body that is stopped or wedged must not hold us past the deadline.
    let _ = link.limit_sends(scaled(Duration::from_secs(5)));
    let (deadline, record) = (Deadline::new(spec.timeout, process), TestRecord::default());
    let mut warden =
        TestWarden { reaper, runner, spec, scratch, began, link, body, deadline, record };
    Ok(warden
        .watch()
        .map_or_else(ControlFlow::Break, |end| ControlFlow::Continue(warden.conclude(end))))
}

/// A second link to a body, which gets its end as the first message on `link`. On the portable back
/// end, this waits until the body has taken it.
fn line_for_wiring(link: &Channel) -> io::Result<Channel> {
    let (ours, theirs) = Channel::pair()?;
    link.send_with(&(), &[theirs.as_raw_fd()]).map(|()| ours)
}

/// The runner says nothing during a test, so its link only ever closes.
fn runner_left(runner: &mut Channel) -> bool {
    runner.try_receive::<()>();
    runner.is_closed()
}

impl TestWarden<'_> {
    /// Serves the body until it is gone or its time is up. `Err` is the way out for a new member.
    fn watch(&mut self) -> Result<Finish, Member> {
        loop {
            self.reaper.reap();
            let gone = self.body.is_some_and(|body| self.reaper.status(body).is_some());
            let overdue =
                |warden: &mut Self| warden.body.is_some() && !gone && warden.deadline.has_passed();
            while let Some(message) = self.link.try_receive() {
                self.serve(message)?;
                if overdue(self) || self.reaper.interrupted() {
                    break;
                }
            }
            if gone || (self.body.is_none() && (self.record.done || self.link.is_closed())) {
                return Ok(Finish::BodyGone);
            }
            if self.reaper.interrupted() || runner_left(self.runner) {
                return Ok(Finish::Interrupted);
            }
            if overdue(self) {
                return Ok(Finish::TimedOut);
            }
            let fds = [self.runner.as_fd(), self.link.as_fd()];
            let open = if self.link.is_closed() { &fds[..1] } else { &fds[..] };
            self.reaper.wait(open, self.body.map(|_| self.deadline.next_check()));
        }
    }

    fn serve(&mut self, message: FromBody) -> Result<(), Member> {
        match message {
            FromBody::Entered => self.record.entered = true,
            FromBody::Event(event) => self.record.events.push(event),
            FromBody::Span(key, at, next) => _ = self.record.spans.change(&key, at, next),
            FromBody::Failure(failure) => self.record.fail(failure),
            FromBody::Panic(panic) => self.record.add_panic(panic),
            FromBody::Secret(token) => {
                // A runner that is the body knows it, and reads nothing until the test has ended.
                if secret::learn(&token) && self.body.is_some() {
                    let _ = self.runner.send(&ToRunner::Secret(token));
                }
            }
            FromBody::Ping => drop(self.link.send(&ToBody::Pong)),
            FromBody::Ended(key, ending) => drop(self.record.endings.insert(key, ending)),
            FromBody::Taken(key, was_success) => self.record.take_ending(key, was_success),
            FromBody::LastLines(lines) => self.record.outcome.last_lines = lines,
            FromBody::Skipped(reason) => self.record.outcome.skipped = Some(reason),
            FromBody::Seed(seed) => self.record.outcome.seed = Some(seed),
            #[cfg(feature = "chaos")]
            FromBody::Schedule(schedule) => self.record.add_schedule(schedule),
            FromBody::Launch(watch) => self.launch(watch)?,
            #[cfg(feature = "observe")]
            FromBody::Observe(number, message) => {
                self.reaper.observer.serve(number, message, || self.link.take_fd(), &self.scratch);
            }
            #[cfg(feature = "observe")]
            FromBody::Delayed => {
                drop(self.link.send(&ToBody::Delayed(self.reaper.observer.delayed())))
            }
            FromBody::SetUpRequest(request) => {
                if let Some(channel) = self.link.take_fd() {
                    let _ = self
                        .runner
                        .send_with(&ToRunner::SetUpRequest(request), &[channel.as_raw_fd()]);
                }
            }
            FromBody::SpareLogs => self.record.spare_logs = self.link.take_fd().map(Into::into),
            FromBody::Defer(command) => self.record.deferred.push(*command),
            FromBody::ExtendDeadline(time) => self.deadline.extend(time),
            FromBody::Resume => self.deadline.resume(),
            FromBody::Settle { allow_leaks, stopped, commands } => {
                self.record.stopped += stopped;
                let mut failures = self.settle(allow_leaks, &commands);
                failures.extend(self.reaper.observer.take_failures());
                let _ = self.link.send(&ToBody::Settled(failures));
            }
            FromBody::Trace(from) => {
                self.reaper.reap();
                let _ = self.link.send(&ToBody::Trace(self.reaper.journal.page(from)));
            }
            FromBody::Handover(handover, timeline) => {
                #[cfg(feature = "chaos")]
                if self.spec.trial.is_some() || !self.record.outcome.schedules.is_empty() {
                    self.record.outcome.findings = handover.exhibits.findings.clone();
                }
                (self.record.handover, self.record.events) = (Some(handover), timeline.into());
            }
            FromBody::Done => self.record.done = true,
        }
        Ok(())
    }

    fn launch(&mut self, watch: Watch) -> Result<(), Member> {
        let Some(fds) = self.link.take_fds() else { return Ok(()) };
        let is_observed = !watch.is_empty();
        let [control, _, stdout, _] = &fds;
        let stdout = is_observed.then(|| FileId::of_open(stdout.as_fd())).flatten();
        let control = control.try_clone();
        match self.reaper.start(Member::Command(self.scratch.clone(), fds), is_observed) {
            Ok(Start::ThisProcess(role)) => return Err(role),
            Ok(Start::Started(warden)) if is_observed => {
                self.reaper.observer.adopt(warden, watch, stdout)
            }
            Ok(Start::Started(_)) => {}
            Err(error) => {
                if let Ok(control) = control {
                    command::refuse(&Channel::new(control), &error);
                }
            }
        }
        Ok(())
    }

    /// Names what has leaked, and ends whatever is still there.
    fn settle(&mut self, allow_leaks: bool, commands: &[(Pid, String)]) -> Vec<Error> {
        if self.reaper.is_empty(self.body) {
            return Vec::new();
        }
        let leak = if allow_leaks { None } else { leaks::find(self.reaper, self.body, commands) };
        let survivors = self.reaper.sweep(self.body, libc::SIGTERM, scaled(GRACE));
        leak.into_iter().chain(survived(&survivors)).collect()
    }

    /// Says why an unfinished body failed, before the sweep ends its processes.
    fn diagnose(&mut self, end: Finish) -> Option<Error> {
        let status = self.body.and_then(|body| self.reaper.status(body)).map(|(status, _)| status);
        let failure = match end {
            Finish::Interrupted => Error::unproven("the test was interrupted"),
            Finish::TimedOut => {
                let timeout = text::duration(self.spec.timeout);
                let failure = Error::unproven(format!("timed out after {timeout}"));
                let alive = ProcessLabel::all(&self.reaper.subjects(self.body));
                self.request_handover();
                let handover = self.record.handover.as_ref();
                let waits = match handover.map(|it| &it.waits[..]) {
                    None => "unknown: the test's process does not answer".into(),
                    Some([]) => "nothing of the harness's: the test's own code".into(),
                    Some(waits) => waits.join("\n"),
                };
                let alive =
                    if alive.is_empty() { "no process".into() } else { ProcessLabel::list(&alive) };
                let failure = failure.note("waiting", waits).note("alive", alive);
                handover.and_then(|it| it.place.clone()).into_iter().fold(failure, Error::at_place)
            }
            Finish::BodyGone if self.record.done && status.is_none_or(|status| status == 0) => {
                return leaks::find(self.reaper, None, &[]);
            }
            Finish::BodyGone => {
                let how = status.map_or("left".into(), text::ending);
                Error::unproven(match (self.record.entered, self.record.done) {
                    (_, true) => format!("the test's process {how} after the test had ended"),
                    (true, _) => {
                        format!("the test's process {how} before the test reached its end")
                    }
                    (false, _) => format!("the test's process {how} without running the test"),
                })
            }
        };
        Some(failure)
    }

    fn request_handover(&mut self) {
        self.record.handover = None;
        let until = Instant::now() + scaled(HANDOVER_LIMIT);
        let _ = self.link.send(&ToBody::TimedOut);
        let body = self.body.and_then(sys::inspect);
        // Under `trace`, each fork and signal stops it for a moment.
        if !self.spec.trace && body.is_some_and(|row| row.state == sys::RunState::Stopped) {
            return;
        }
        while self.record.handover.is_none() && Instant::now() < until {
            if self.link.is_closed() || self.reaper.interrupted() {
                break;
            }
            match self.link.try_receive() {
                Some(FromBody::Launch(_) | FromBody::SetUpRequest(_) | FromBody::Settle { .. }) => {
                }
                #[cfg(feature = "observe")]
                Some(FromBody::Observe(..)) => {}
                Some(message) => drop(self.serve(message)),
                None => self.reaper.wait(&[self.link.as_fd()], Some(until)),
            }
            self.reaper.reap();
        }
    }

    fn conclude(mut self, end: Finish) -> Outcome {
        let failure = self.diagnose(end);
        self.record.outcome.failures.extend(failure);
        if !self.record.done {
            // Counted now, since the commands' wardens begin to sweep as soon as the body is gone.
            self.reaper.count_as_ended(self.body);
        }
        let body = self.body.filter(|&body| self.reaper.status(body).is_none());
        if let Some(body) = body {
            // First, and with no warning, so that it cannot react to the sweep.
            sys::kill_child(body, libc::SIGKILL);
            let until = Instant::now() + scaled(GRACE);
            while !self.reaper.reap()
                && self.reaper.status(body).is_none()
                && self.reaper.pause(until)
            {}
        }
        self.reaper.observer.release_held_calls();
        let survivors = self.reaper.sweep(None, libc::SIGTERM, scaled(GRACE));
        self.record.outcome.failures.extend(survived(&survivors));
        self.record.outcome.failures.extend(self.reaper.observer.take_failures());
        while let Some(command) = self.record.deferred.pop() {
            self.record.outcome.failures.extend(deferred::run(self.reaper, command));
        }
        self.record.sum_up(self.began);
        self.record.outcome.cleanup = Some(format!(
            "{} ended, {} left",
            text::count(self.record.stopped + self.reaper.ended(self.body), "process"),
            if survivors.is_empty() { "none".into() } else { survivors.len().to_string() },
        ));
        let keep = settings::keep();
        let has_failed = !self.record.outcome.failures.is_empty();
        if keep || has_failed {
            self.write_files();
        }
        if keep {
            self.record.outcome.kept = Some(self.scratch.root().into());
            self.scratch.keep();
        } else {
            self.record.outcome.failures.extend(self.scratch.remove());
        }
        if !has_failed && !self.record.outcome.failures.is_empty() {
            self.record.sum_up(self.began);
            self.write_files();
        }
        self.record.outcome
    }

    fn write_files(&mut self) {
        let trace = self.spec.trace.then_some(&self.reaper.journal.trace);
        match self.record.write_files(&self.spec, &self.scratch, self.began, trace) {
            Ok(folder) => self.record.outcome.files = Some(folder),
            Err(error) => self.record.outcome.failures.push(Error::internal(format!(
                "cannot write the evidence to {}: {error}",
                self.spec.artifacts.usual_folder().display()
            ))),
        }
    }
}

fn survived(survivors: &[ProcessLabel]) -> Option<Error> {
    let count = text::count(survivors.len(), "process");
    let failure = || {
        Error::unproven(format!("{count} survived SIGKILL"))
            .note("alive", ProcessLabel::list(survivors))
    };
    (!survivors.is_empty()).then(failure)
}
