//! A test's warden: owns the deadline, the scratch folder and the last sweep, and has the last
//! word on the outcome.

use std::io;
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use super::account::Account;
use super::deadline::Deadline;
use super::keeper::Keeper;
use super::serial::Turn;
use super::{Became, command, leaks};
use crate::base::scratch::folder::Lock;
use crate::base::{Error, Scratch, scaled, scratch, secret, settings, text};
use crate::protocol::{Brief, FromBody, GRACE, Outcome, Seen, ToBody, ToRunner, Welcome};
use crate::sys::{self, BeforeMain, Channel, Marker, Pid, Word};

/// How long a body has to say what it was doing when its time ran out. A thread of the harness's
/// answers, so this is a wait for a core.
const LAST_WORDS: Duration = Duration::from_secs(10);

struct Warden<'a> {
    keeper: Keeper,
    runner: &'a mut Channel,
    brief: Brief,
    scratch: Scratch,
    began: u64,
    link: Channel,
    /// `None` when the runner is the body.
    body: Option<Pid>,
    deadline: Deadline,
    account: Account,
}

/// Why the watch ended.
enum End {
    BodyGone,
    TimedOut,
    Interrupted,
}

pub(super) fn supervise(early: BeforeMain, mut runner: Channel) -> Became {
    let Some(brief) = runner.receive::<Brief>(None) else { return Became::Finished };
    let (mut turn, mut scratch) = (None, None);
    let outcome = match run(early, &mut runner, brief, &mut turn, &mut scratch) {
        Ok(ControlFlow::Break(became)) => return became,
        Ok(ControlFlow::Continue(outcome)) => outcome,
        Err(failure) => {
            scratch.inspect(|(scratch, _)| drop(scratch.remove()));
            failure.into()
        }
    };
    turn.into_iter().for_each(Turn::end);
    let _ = runner.send(&ToRunner::Outcome(Box::new(outcome)));
    Became::Finished
}

/// Takes the turn, makes the scratch folder, forks the body and sees the test to its end. What must
/// be undone after a failure is left in `turn` and `made`. `Break` is the way out for a forked child.
fn run(
    early: BeforeMain,
    runner: &mut Channel,
    brief: Brief,
    turn: &mut Option<Turn>,
    made: &mut Option<(Scratch, Vec<Lock>)>,
) -> Result<ControlFlow<Became, Outcome>, Error> {
    let fault = |what: &'static str| {
        move |error: io::Error| Error::fault(format!("cannot {what}: {error}"))
    };
    let mut keeper =
        Keeper::new(early, Marker::TEST, brief.trace).map_err(fault("start the test's warden"))?;
    while let Some(key) = brief.serial.as_ref().filter(|_| turn.is_none()) {
        *turn = Turn::try_take(key).map_err(fault("take the `serial` lock"))?;
        if turn.is_none() {
            keeper.wait(&[runner.as_fd()], Some(Instant::now() + Duration::from_millis(5)));
        }
        if keeper.interrupted() || runner_left(runner) {
            return Err(Error::unproven("interrupted while waiting for its `serial` turn"));
        }
    }
    brief.artifacts.clear();
    let scratch = made.insert(Scratch::create()?).0.clone();
    keeper.scratch = Some(scratch.clone());
    let _ = runner.send(&ToRunner::Scratch(scratch.clone()));
    let (root, began) = (keeper.root(), sys::now());
    let welcome = Welcome { brief: brief.clone(), scratch: scratch.clone(), root, began };
    let (link, body) = if brief.in_process {
        let link =
            Channel::new(runner.take_fd().ok_or_else(|| Error::fault("no link to the body"))?);
        link.send(&ToBody::Welcome(welcome.into())).map_err(fault("reach the test"))?;
        (link, None)
    } else {
        let (link, theirs) = Channel::pair().map_err(fault("make a link to the test"))?;
        let Some(body) = keeper.fork().map_err(fault("start the test's process"))? else {
            sys::reset_signals();
            sys::die_with_parent(welcome.root.id.pid);
            sys::lead_new_group();
            sys::set_name("harness-body");
            return Ok(ControlFlow::Break(Became::Body(Box::new((Channel::new(theirs), welcome)))));
        };
        keeper.watch(body);
        (link, Some(body))
    };
    // A body that is stopped or wedged must not hold us past the deadline.
    let _ = link.limit_sends(scaled(Duration::from_secs(5)));
    let (deadline, account) =
        (Deadline::new(brief.timeout, sys::peer_pid(runner).ok()), Account::default());
    let mut warden =
        Warden { keeper, runner, brief, scratch, began, link, body, deadline, account };
    Ok(warden
        .watch()
        .map_or_else(ControlFlow::Break, |end| ControlFlow::Continue(warden.conclude(end))))
}

/// The runner says nothing after the brief, so its link only ever closes.
fn runner_left(runner: &mut Channel) -> bool {
    runner.try_receive::<()>();
    runner.is_closed()
}

impl Warden<'_> {
    /// Serves the body until it is gone or its time is up. `Err` is the way out for a forked child.
    fn watch(&mut self) -> Result<End, Became> {
        loop {
            self.keeper.reap();
            let gone = self.body.is_some_and(|body| self.keeper.status(body).is_some());
            let overdue =
                |warden: &mut Self| warden.body.is_some() && !gone && warden.deadline.has_passed();
            while let Some(message) = self.link.try_receive() {
                self.serve(message)?;
                if overdue(self) || self.keeper.interrupted() {
                    break;
                }
            }
            if gone || (self.body.is_none() && (self.account.done || self.link.is_closed())) {
                return Ok(End::BodyGone);
            }
            if self.keeper.interrupted() || runner_left(self.runner) {
                return Ok(End::Interrupted);
            }
            if overdue(self) {
                return Ok(End::TimedOut);
            }
            let fds = [self.runner.as_fd(), self.link.as_fd()];
            let open = if self.link.is_closed() { &fds[..1] } else { &fds[..] };
            self.keeper.wait(open, self.body.map(|_| self.deadline.next_check()));
        }
    }

    fn serve(&mut self, message: FromBody) -> Result<(), Became> {
        match message {
            FromBody::Entered => self.account.entered = true,
            FromBody::Event(event) => self.account.events.push(event),
            FromBody::Failure(failure) => self.account.fail(failure),
            FromBody::Panic(panic) => self.account.add_panic(panic),
            FromBody::Secret(token) => {
                // A runner that is the body knows it, and reads nothing until the test has ended.
                if secret::learn(&token) && self.body.is_some() {
                    let _ = self.runner.send(&ToRunner::Secret(token));
                }
            }
            FromBody::Ping => drop(self.link.send(&ToBody::Pong)),
            FromBody::Ended(key, ending) => drop(self.account.endings.insert(key, ending)),
            FromBody::Taken(key, was_success) => self.account.take_ending(key, was_success),
            FromBody::LastLines(lines) => self.account.outcome.last_lines = lines,
            FromBody::Skipped(reason) => self.account.outcome.skipped = Some(reason),
            FromBody::Launch => self.launch()?,
            FromBody::Remove(folder) => {
                self.account.extra_folders.push(folder.to_os().into());
                let _ = self.runner.send(&ToRunner::Folder(folder));
            }
            FromBody::Allow(time) => self.deadline.allow(time),
            FromBody::Resume => self.deadline.resume(),
            FromBody::Settle { allow_leaks, stopped, commands } => {
                self.account.stopped += stopped;
                let failures = self.settle(allow_leaks, &commands);
                let _ = self.link.send(&ToBody::Settled(failures));
            }
            FromBody::Trace(from) => {
                self.keeper.reap();
                let _ = self.link.send(&ToBody::Trace(self.keeper.journal.page(from)));
            }
            FromBody::Handover(handover, timeline) => {
                (self.account.handover, self.account.events) = (Some(handover), timeline.into());
            }
            FromBody::Done => self.account.done = true,
        }
        Ok(())
    }

    fn launch(&mut self) -> Result<(), Became> {
        let fds = [(); 4].map(|()| self.link.take_fd());
        let [Some(control), Some(stdin), Some(stdout), Some(stderr)] = fds else { return Ok(()) };
        let scratch = self.scratch.clone();
        match self.keeper.fork() {
            Ok(None) => return Err(Became::Command([control, stdin, stdout, stderr], scratch)),
            Ok(Some(_)) => {}
            Err(error) => command::refuse(&Channel::new(control), &error),
        }
        Ok(())
    }

    /// Names what has leaked, and ends whatever is still there.
    fn settle(&mut self, allow_leaks: bool, commands: &[(Pid, String)]) -> Vec<Error> {
        let leak =
            if allow_leaks { None } else { leaks::find(&mut self.keeper, self.body, commands) };
        let survivors = self.keeper.sweep(self.body, libc::SIGTERM, scaled(GRACE));
        leak.into_iter().chain(survived(&survivors)).collect()
    }

    /// Says why an unfinished body failed, before the sweep destroys the scene.
    fn diagnose(&mut self, end: End) -> Option<Error> {
        let status = self.body.and_then(|body| self.keeper.status(body)).map(|(status, _)| status);
        let failure = match end {
            End::Interrupted => Error::unproven("the test was interrupted"),
            End::TimedOut => {
                let timeout = text::duration(self.brief.timeout);
                let failure = Error::unproven(format!("timed out after {timeout}"));
                let alive = Seen::all(&self.keeper.subjects(self.body));
                self.request_handover();
                let handover = self.account.handover.as_ref();
                let waits = match handover.map(|it| &it.waits[..]) {
                    None => "unknown: the test's process does not answer".into(),
                    Some([]) => "nothing of the harness's: the test's own code".into(),
                    Some(waits) => waits.join("\n"),
                };
                let alive = if alive.is_empty() { "no process".into() } else { Seen::list(&alive) };
                let failure = failure.note("waiting", waits).note("alive", alive);
                handover.and_then(|it| it.place.clone()).into_iter().fold(failure, Error::at_place)
            }
            End::BodyGone if self.account.done && status.is_none_or(|status| status == 0) => {
                return leaks::find(&mut self.keeper, None, &[]);
            }
            End::BodyGone => {
                let how = status.map_or("left".into(), text::ending);
                Error::unproven(match (self.account.entered, self.account.done) {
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
        self.account.handover = None;
        let until = Instant::now() + scaled(LAST_WORDS);
        let _ = self.link.send(&ToBody::TimedOut);
        let body = self.body.and_then(sys::inspect);
        // Under `trace`, each fork and signal stops it for a moment.
        if !self.brief.trace && body.is_some_and(|row| row.state == sys::State::Stopped) {
            return;
        }
        while self.account.handover.is_none() && Instant::now() < until {
            if self.link.is_closed() || self.keeper.interrupted() {
                break;
            }
            match self.link.try_receive() {
                Some(FromBody::Launch | FromBody::Settle { .. }) => {}
                Some(message) => drop(self.serve(message)),
                None => self.keeper.wait(&[self.link.as_fd()], Some(until)),
            }
            self.keeper.reap();
        }
    }

    fn conclude(mut self, end: End) -> Outcome {
        let failure = self.diagnose(end);
        self.account.outcome.failures.extend(failure);
        if !self.account.done {
            // Counted now, since the commands' wardens begin to sweep as soon as the body is gone.
            self.keeper.count_as_ended(self.body);
        }
        let body = self.body.filter(|&body| self.keeper.status(body).is_none());
        if let Some(body) = body {
            // First, and with no warning, so that it cannot react to the sweep.
            sys::kill_child(body, libc::SIGKILL);
            let until = Instant::now() + scaled(GRACE);
            while !self.keeper.reap()
                && self.keeper.status(body).is_none()
                && self.keeper.pause(until)
            {}
        }
        let survivors = self.keeper.sweep(None, libc::SIGTERM, scaled(GRACE));
        self.account.outcome.failures.extend(survived(&survivors));
        self.account.sum_up(self.began);
        self.account.outcome.cleanup = Some(format!(
            "{} ended, {} left",
            text::count(self.account.stopped + self.keeper.ended(self.body), "process"),
            if survivors.is_empty() { "none".into() } else { survivors.len().to_string() },
        ));
        let keep = settings::keep();
        let has_failed = !self.account.outcome.failures.is_empty();
        if keep || has_failed {
            self.write_files();
        }
        if keep {
            self.account.outcome.kept = Some(self.scratch.root().into());
            self.scratch.keep();
        } else {
            self.account.outcome.failures.extend(self.scratch.remove());
        }
        let Account { outcome, extra_folders, .. } = &mut self.account;
        outcome.failures.extend(extra_folders.iter().flat_map(|it| scratch::remove(it)));
        if !has_failed && !self.account.outcome.failures.is_empty() {
            self.account.sum_up(self.began);
            self.write_files();
        }
        self.account.outcome
    }

    fn write_files(&mut self) {
        let trace = self.brief.trace.then_some((&self.keeper.journal.trace, self.began));
        let mut document = self.account.document(&self.brief.test, trace);
        self.account.events.timeline().write_to(&mut document, self.began);
        secret::hide_in(&mut document);
        match self.brief.artifacts.write(&document, &self.scratch) {
            Ok(folder) => self.account.outcome.files = Some(Word::from(folder)),
            Err(error) => self.account.outcome.failures.push(Error::fault(format!(
                "cannot write the evidence to {}: {error}",
                self.brief.artifacts.usual_folder().display()
            ))),
        }
    }
}

fn survived(survivors: &[Seen]) -> Option<Error> {
    let count = text::count(survivors.len(), "process");
    let failure = || {
        Error::unproven(format!("{count} survived SIGKILL")).note("alive", Seen::list(survivors))
    };
    (!survivors.is_empty()).then(failure)
}
