//! The test's clock: carries out the body's changes, each between two rests, and notes who has seen them.
//!
//! `sys::Timekeeper` serves the programs' calls. The steps of a change are taken here, and not in the body,
//! since only the tracer can tell cheaply that a stopped thread is about to go on.

mod delays;
mod proof;
mod rest;

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Instant;

use harness_base::protocol::observe::clock::{Care, Change, Outcome, ToClock};
use harness_sys::{self as sys, Channel, Offsets, Pid, Timekeeper, Tracee};

use super::faults::Faults;
use super::members::{Member, Members};
use delays::Delays;
use proof::Proof;
use rest::Rest;

#[derive(Default)]
pub(super) struct Clock {
    keeper: Timekeeper,
    offsets: Offsets,
    proof: Proof,
    delays: Option<Delays>,
    /// The changes that wait for no rest.
    jolts: Vec<(Change, Channel)>,
    /// The others. The first is under way.
    jobs: VecDeque<Job>,
}

struct Job {
    change: Change,
    care: Care,
    reply: Channel,
    began: Instant,
    rest: Rest,
    steps: i64,
    /// What the steps have added, and when the first was taken.
    added: i64,
    first_step: Option<Instant>,
    is_complete: bool,
    /// Whose deadline the latest step went to.
    pacer: Option<Rc<str>>,
}

impl Clock {
    pub(super) fn serve(&mut self, message: ToClock, file: Option<OwnedFd>) {
        let Some(file) = file else { return };
        match message {
            ToClock::Begin => self.proof.file = Some(File::from(file)),
            ToClock::Bell => {
                self.delays = self.proof.file.as_ref().and_then(|state| Delays::new(state, file));
            }
            ToClock::FileTime(time, is_chosen) => {
                if is_chosen {
                    self.keeper.choose_file_time(time);
                }
                let _ = Channel::new(file).send(&self.keeper.date_of_file(time));
            }
            ToClock::Change(change, None) => self.jolts.push((change, Channel::new(file))),
            ToClock::Change(change, Some(care)) => {
                self.proof.note_request(care.number, change);
                self.jobs.push_back(Job::new(change, care, Channel::new(file)));
            }
        }
    }

    pub(super) fn forked(&mut self, member: &Member) {
        // Until it executes, a command's program has its warden's memory.
        if let Some(command) = member.watch.clock.number().filter(|_| !member.is_program) {
            self.keeper.forked(member.pid, command);
        }
    }

    pub(super) fn executed(&mut self, member: &Member) {
        if let Some(command) = member.watch.clock.number() {
            self.keeper.executed(member.pid, command);
            self.proof.note_use();
        }
    }

    pub(super) fn forget(&mut self, thread: Pid, members: &Members) {
        self.hear_news(members);
        self.keeper.forget(thread);
    }

    pub(super) fn stopped(&mut self, thread: Pid, status: i32) {
        self.keeper.stopped(thread, status);
    }

    /// Returns whether the call was the clock's to see to.
    pub(super) fn before(&mut self, member: &Member, tracee: &Tracee) -> bool {
        self.keeper.before(member.pid, tracee)
    }

    pub(super) fn after(&mut self, thread: Pid) -> bool {
        self.keeper.after(thread)
    }

    pub(super) fn follows(&self, thread: Pid) -> bool {
        self.keeper.follows(thread)
    }

    pub(super) fn next_flush(&self) -> Option<Instant> {
        self.jobs.front().map(|job| job.rest.next_look()).or(self.keeper.next_wake())
    }

    /// Whether [`Self::flush`] is more urgent than to wait for the next stop.
    pub(super) fn cannot_wait(&self) -> bool {
        !self.jobs.is_empty() || self.keeper.next_wake().is_some_and(|at| at <= Instant::now())
    }

    pub(super) fn flush(&mut self, members: &mut Members, faults: &Faults) {
        self.keeper.wake();
        self.hear_news(members);
        while self.keeper.can_change() && !self.jolts.is_empty() {
            let (change, reply) = self.jolts.remove(0);
            self.apply(change);
            let _ = reply.send(&Outcome::Done);
        }
        if let Some(mut job) = self.jobs.pop_front() {
            match self.go_on_with(&mut job, members, faults) {
                None => self.jobs.push_front(job),
                Some(outcome) => {
                    self.keeper.set_parking(false);
                    self.keeper.set_advancing(false);
                    self.hear_news(members);
                    let _ = job.reply.send(&outcome);
                }
            }
        }
    }

    /// Call it before a process leaves `members`, or gets another name there.
    pub(super) fn hear_news(&mut self, members: &Members) {
        for (process, news) in std::mem::take(&mut self.keeper.news) {
            members.get(process).inspect(|member| self.proof.hear(member, news));
        }
    }

    /// Takes the next step, if all is at rest.
    fn go_on_with(
        &mut self,
        job: &mut Job,
        members: &mut Members,
        faults: &Faults,
    ) -> Option<Outcome> {
        if sys::has_hung_up(&job.reply) {
            return Some(Outcome::Done);
        }
        let is_edge = job.is_complete || job.steps == 0;
        let busy = job.rest.look(&mut self.keeper, members, faults, is_edge);
        if busy.is_none() && job.is_complete {
            return Some(Outcome::Done);
        } else if job.began.elapsed() >= job.care.limit {
            return Some(job.failure(busy));
        } else if busy.is_none() && self.keeper.can_change() {
            self.step(job, members);
        }
        None
    }

    fn step(&mut self, job: &mut Job, members: &Members) {
        if job.steps == 0 {
            self.keeper.listen();
        }
        let mut deadlines = self.keeper.deadlines();
        deadlines
            .extend(self.delays.as_ref().and_then(|it| it.first(job.care.body, &self.offsets)));
        if job.steps == 0 {
            self.proof.expect(job.care.number, job.change, &deadlines, members);
        }
        let mut change = job.change;
        job.is_complete = true;
        if let Change::Pass { time, step } = &mut change
            && step < time
        {
            self.keeper.set_advancing(true);
            let left = *time - job.passed();
            // A loop of sleeps falls behind by the real time of each turn, and must not lose its last for that.
            let late = deadlines.iter().filter(|due| due.left.saturating_sub(due.leeway) <= left);
            let left = late.fold(left.max(0), |left, due| left.max(due.left));
            let next = deadlines.iter().min_by_key(|due| due.left);
            *time = next.map_or(left, |due| due.left.max(*step).min(left));
            job.is_complete = *time == left;
            job.pacer =
                next.map(|due| members.get(due.process).map_or("".into(), |it| it.name.clone()));
        }
        if let Change::Pass { time, .. } = change {
            job.added += time;
            job.first_step.get_or_insert_with(Instant::now);
        }
        job.steps += 1;
        self.apply(change);
        job.rest.begin_again(&mut self.keeper);
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Set(date) => self.offsets.wall = date - Timekeeper::real_date(),
            Change::Skew(command, skew) => _ = self.offsets.skews.insert(command, skew),
            Change::Pass { time, .. } => {
                self.offsets.wall += time;
                self.offsets.steady += time;
            }
        }
        // First, so that no fake answers a program with an earlier date than the program has.
        self.proof.note_offsets(&self.offsets);
        self.keeper.change(&self.offsets);
        self.delays.iter().for_each(Delays::ring);
    }
}

impl Job {
    fn new(change: Change, care: Care, reply: Channel) -> Self {
        Self {
            change,
            rest: Rest::new(care.body),
            care,
            reply,
            began: Instant::now(),
            steps: 0,
            added: 0,
            first_step: None,
            is_complete: matches!(change, Change::Pass { time: 0, .. }),
            pacer: None,
        }
    }

    /// How far the clock has moved since the first step, with the real time beneath it.
    fn passed(&self) -> i64 {
        self.added + self.first_step.map_or(0, |it| it.elapsed().as_nanos() as i64)
    }

    /// Why it has run out of time.
    fn failure(&self, busy: Option<Pid>) -> Outcome {
        if let Some(pacer) = &self.pacer
            && !self.is_complete
            && self.rest.has_lasted() < self.care.limit / 2
        {
            let (steps, passed) = (self.steps, self.passed());
            return Outcome::Slow { program: pacer.to_string(), steps, passed };
        }
        let busy = self.rest.busiest().or(busy).and_then(sys::inspect);
        let name = busy.map_or("a program".into(), |it| String::from_utf8_lossy(&it.name).into());
        Outcome::Restless(name, (self.steps > 0).then(|| self.passed()))
    }
}
