//! The processes on a clock, and all their deadlines.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};

use super::program::Program;
use super::rest;
use super::stalls::{self, Stall};
use super::stamps::Stamps;
use super::time::{STEADY_CLOCKS, WALL_CLOCKS, real};
use super::timerfds::{self, Timerfd};
use super::timers::{ALARM, Timer};
use super::waits::{Phase, Wait};
use crate::intercept::Tracee;
use crate::platform::threads;
use crate::{Base, ClockNews, Due, Offsets, Pid};

/// How soon to look again whether a timer's last signal has been taken.
const RETRY: i64 = 5_000_000;

/// It lives in the tracer.
#[derive(Default)]
pub struct Timekeeper {
    /// What processes have done since this was last emptied.
    pub news: Vec<(Pid, ClockNews)>,
    offsets: Offsets,
    generation: i64,
    pub(super) stamps: Stamps,
    pub(super) programs: BTreeMap<Pid, Program>,
    /// By thread, as are the next two.
    pub(super) waits: BTreeMap<Pid, Wait>,
    pub(super) stalls: BTreeMap<Pid, Stall>,
    /// The other calls whose results we await, each with its process.
    pub(super) followed: BTreeMap<Pid, (Pid, Tracee)>,
    /// By process and id.
    pub(super) timers: BTreeMap<(Pid, i32), Timer>,
    /// The thread that is setting a timerfd. One does at a time, and the clock does not change meanwhile.
    pub(super) setter: Option<Pid>,
    pub(super) next_setters: Vec<(Pid, Tracee)>,
    /// The processes that may have a timerfd, once any has set one.
    pub(super) with_timerfds: Option<BTreeSet<Pid>>,
    pub(super) file_timeouts: stalls::Timeouts,
    /// Any program has made an io_uring, which it can pass on.
    pub(super) has_rings: bool,
    /// While [parking](Self::set_parking): the threads that are held after a timeout, and their processes.
    pub(super) parked: Option<Vec<(Pid, Pid)>>,
    /// The real time that earlier advances have taken, and when the present one began.
    slip: (Duration, Option<Instant>),
    /// No deadline that is left to us comes before this.
    next_wake: Option<Instant>,
}

impl Timekeeper {
    /// A process on the clock has made this one, which has not gone on yet.
    pub fn forked(&mut self, process: Pid, command: usize) {
        self.join(process, command, false);
    }

    /// It is held before the first instruction of its new program.
    pub fn executed(&mut self, process: Pid, command: usize) {
        let alarm = self.timers.remove(&(process, ALARM));
        self.forget(process);
        self.timers.extend(alarm.map(|alarm| ((process, ALARM), alarm)));
        self.join(process, command, true);
    }

    fn join(&mut self, process: Pid, command: usize, is_new: bool) {
        let joined = Program::open(process, command, is_new).and_then(|mut program| {
            program.publish(&self.offsets, self.generation)?;
            program.report(WALL_CLOCKS | STEADY_CLOCKS);
            Ok(program)
        });
        match joined {
            Ok(program) => _ = self.programs.insert(process, program),
            Err(error) => self.news.extend(blindness(process, "cannot be given the clock", &error)),
        }
        self.with_timerfds.as_mut().map(|processes| processes.insert(process));
    }

    /// A thread has exited. If it is the first of a process, all have.
    pub fn forget(&mut self, thread: Pid) {
        self.programs.remove(&thread);
        self.timers.retain(|(process, _), _| *process != thread);
        self.waits.retain(|it, wait| *it != thread && wait.process != thread);
        self.stalls.retain(|it, wait| *it != thread && wait.process != thread);
        self.followed.retain(|it, (process, _)| *it != thread && *process != thread);
        self.next_setters.retain(|(process, call)| call.thread != thread && *process != thread);
        self.parked.iter_mut().for_each(|all| all.retain(|it| it.0 != thread && it.1 != thread));
        self.admit_setter();
    }

    /// Whether the thread is in a call after which it will be held.
    pub fn follows(&self, thread: Pid) -> bool {
        self.followed.contains_key(&thread)
            || self.waits.get(&thread).is_some_and(|wait| wait.phase != Phase::Suspended)
    }

    /// False for the moment that a timerfd is being set.
    pub fn can_change(&self) -> bool {
        self.setter.is_none()
    }

    /// Puts other offsets in force, and ends what is due by them. The steady one must not get less.
    pub fn change(&mut self, offsets: &Offsets) {
        self.find_stalls(offsets.steady != self.offsets.steady);
        let mut gains = Vec::new();
        for timerfd in self.timerfds() {
            let program = &self.programs[&timerfd.process];
            let (new, old) = (program.share_of(offsets), program.share_of(&self.offsets));
            gains.push((timerfd, [new[0] - old[0], new[1] - old[1]]));
        }
        self.stamps.note_change(offsets);
        self.offsets.clone_from(offsets);
        self.generation += 1;
        for (&process, program) in &mut self.programs {
            if let Err(error) = program.publish(offsets, self.generation) {
                self.news.extend(blindness(process, "cannot be given the clock", &error));
            }
        }
        for (timerfd, gains) in gains {
            if let Err(error) = timerfd.pass(|base| gains[base as usize]) {
                let what = "has a timerfd that cannot be set";
                self.news.extend(blindness(timerfd.process, what, &error));
            }
        }
        self.end_what_is_due();
    }

    /// It matters for [`Due::leeway`].
    pub fn set_advancing(&mut self, advances: bool) {
        let (earlier, began) = self.slip;
        self.slip = (
            earlier + began.map_or(Duration::ZERO, |it| it.elapsed()),
            advances.then(Instant::now),
        );
    }

    /// For a wait of this length that begins now.
    pub(super) fn leeway(&self, length: i64) -> i64 {
        let (earlier, Some(began)) = self.slip else { return 0 };
        ((earlier + began.elapsed()).as_nanos() as i64).min(length / 10)
    }

    /// Has the next read by each process be [news](ClockNews::Read).
    pub fn listen(&mut self) {
        self.programs.values_mut().for_each(|it| it.report(WALL_CLOCKS | STEADY_CLOCKS));
        if let Some(processes) = &mut self.with_timerfds {
            processes.extend(self.programs.keys());
        }
    }

    /// All that is pending.
    pub fn deadlines(&mut self) -> Vec<Due> {
        self.find_stalls(false);
        let mut all = Vec::new();
        let mut add = |process, base, left, leeway| all.push(Due { process, base, left, leeway });
        for timerfd in self.timerfds() {
            timerfd.setting().inspect(|it| add(timerfd.process, it.base, it.left, 0));
        }
        self.parked.iter().flatten().for_each(|&(_, process)| add(process, Base::Steady, 0, 0));
        let left = |process, deadline| Some(self.programs.get(&process)?.left_until(deadline));
        for wait in self.waits.values() {
            // A paused process's wait stays overdue until it is resumed.
            let is_pending = |left: &i64| *left > 0 || wait.phase != Phase::Suspended;
            if let Some(left) = left(wait.process, wait.deadline).filter(is_pending) {
                add(wait.process, wait.deadline.base, left, wait.leeway);
            }
        }
        let stalls = self.stalls.values().map(|it| (it.process, it.deadline, it.leeway));
        let timers = self.timers.iter().filter_map(|(key, it)| Some((key.0, it.deadline?, 0)));
        for (process, deadline, leeway) in stalls.chain(timers) {
            left(process, deadline).inspect(|&left| add(process, deadline.base, left, leeway));
        }
        all
    }

    /// When [`Self::wake`] must next be called.
    pub fn next_wake(&self) -> Option<Instant> {
        self.next_wake.filter(|_| self.parked.is_none())
    }

    /// Ends what has come due as real time has passed.
    pub fn wake(&mut self) {
        if self.next_wake().is_some_and(|at| at <= Instant::now()) {
            self.end_what_is_due();
        }
    }

    /// While it parks, a thread whose timeout comes in real time does not go on. Otherwise programs with
    /// fast timers would never all be seen asleep.
    pub fn set_parking(&mut self, parks: bool) {
        let parked = std::mem::replace(&mut self.parked, parks.then(Vec::new));
        parked.into_iter().flatten().for_each(|(thread, _)| Tracee::release(thread));
        if self.next_wake.is_some_and(|at| at <= Instant::now()) {
            self.end_what_is_due();
        }
    }

    /// Whether a thread is parked or in a very short wait, or a signal is owed.
    pub fn has_naps(&self) -> bool {
        self.parked.as_ref().is_some_and(|parked| !parked.is_empty())
            || self.waits.values().any(|wait| wait.is_nap && wait.phase != Phase::Suspended)
            || self.timers.values().any(|timer| timer.owed > 0)
    }

    /// One of `processes` that is at work, unless all were asleep or stopped at one instant.
    pub fn first_busy(&self, processes: &[Pid]) -> Option<Pid> {
        rest::first_busy(processes, &|thread| self.waits.contains_key(&thread))
    }

    pub fn cpu_time(process: Pid) -> Option<Duration> {
        rest::cpu_time(process)
    }

    /// The machine's date, by the clock that lags most. An offset from it leaves none before the date meant.
    pub fn real_date() -> i64 {
        real(libc::CLOCK_REALTIME_COARSE).unwrap_or(0)
    }

    pub(super) fn wake_in(&mut self, time: i64) {
        let at = Instant::now() + Duration::from_nanos(time.max(0) as u64);
        self.next_wake = Some(self.next_wake.map_or(at, |next| next.min(at)));
    }

    fn end_what_is_due(&mut self) {
        let mut next = i64::MAX;
        for (&(process, id), timer) in &mut self.timers {
            let Some(program) = self.programs.get(&process) else { continue };
            timer.fire(program, id);
            next = timer.deadline.map_or(next, |deadline| next.min(program.left_until(deadline)));
            next = if timer.owed > 0 { next.min(RETRY) } else { next };
        }
        for wait in self.waits.values_mut() {
            let program = &self.programs[&wait.process];
            match program.left_until(wait.deadline) {
                _ if wait.phase != Phase::Asleep || !wait.is_ours(program) => {}
                left @ 1.. => next = next.min(left),
                _ => wait.end(),
            }
        }
        self.stalls.retain(|&thread, wait| {
            match self.programs[&wait.process].left_until(wait.deadline) {
                left @ 1.. => next = next.min(left),
                _ if !wait.goes_on(thread) => return false,
                _ if wait.is_ending => {}
                _ => {
                    wait.is_ending = true;
                    Tracee::interrupt(thread);
                }
            }
            true
        });
        self.next_wake = None;
        self.wake_in(next);
    }

    fn timerfds(&mut self) -> Vec<Timerfd> {
        let mut all = Vec::new();
        let Some(processes) = &mut self.with_timerfds else { return all };
        processes.retain(|&process| {
            let Some(program) = self.programs.get(&process) else { return false };
            timerfds::gather(program, &mut all).unwrap_or_else(|error| {
                self.news.extend(blindness(
                    process,
                    "has a timerfd that cannot be reached",
                    &error,
                ));
                false
            })
        });
        all
    }

    /// If time `passes`, that is also when a wait in an io_uring comes to matter.
    fn find_stalls(&mut self, passes: bool) {
        let (has_timeouts, minds_rings) =
            (!self.file_timeouts.is_empty(), self.has_rings && passes);
        if !has_timeouts && !minds_rings {
            return;
        }
        self.stalls.retain(|&thread, wait| wait.goes_on(thread));
        for (&process, program) in &self.programs {
            for thread in threads(process) {
                if self.waits.contains_key(&thread) || self.stalls.contains_key(&thread) {
                    continue;
                }
                let is_in_ring = |(number, _)| number == libc::SYS_io_uring_enter;
                if minds_rings && stalls::call_of(thread).is_some_and(is_in_ring) {
                    let why = "was waiting in an io_uring, whose timeouts keep real time";
                    self.news.push((process, ClockNews::Blind(why.into())));
                } else if has_timeouts
                    && let Some(mut stall) = Stall::find(program, thread, &self.file_timeouts)
                {
                    if !stall.can_be_ended() {
                        let why = "was reading a terminal with `VTIME`, which keeps real time here";
                        self.news.push((process, ClockNews::Blind(why.into())));
                        continue;
                    }
                    stall.leeway = self.leeway(stall.length);
                    self.stalls.insert(thread, stall);
                    self.news.push((process, ClockNews::Waited));
                }
            }
        }
    }
}

/// What a failure says of a process, unless only that it has exited or closed the descriptor.
fn blindness(process: Pid, what: &str, error: &io::Error) -> Option<(Pid, ClockNews)> {
    use io::ErrorKind::{NotFound, PermissionDenied, UnexpectedEof, WriteZero};
    let why = match error.kind() {
        _ if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EBADF)) => return None,
        NotFound | UnexpectedEof | WriteZero => return None,
        PermissionDenied => "it is not dumpable, or a container lacks CAP_SYS_PTRACE".into(),
        _ => error.to_string(),
    };
    Some((process, ClockNews::Blind(format!("{what}: {why}"))))
}
