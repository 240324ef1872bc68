//! What both kinds of warden do: adopt orphans, reap, and sweep.
//!
//! A sweep is one polite signal with SIGCONT for each process, a grace period that ends as soon as
//! the tree is empty and stretches for a process that waits for a core, then SIGKILL repeated until
//! `waitpid` says there are no children. A listing can miss a process, so on the exact back end
//! only that answer proves a tree empty.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use harness_base::protocol::trace::TraceJournal;
use harness_base::protocol::{GRACE, KILL_LIMIT, ProcessLabel};
use harness_base::{Bounded, Keep, Scratch, VecMap, scaled};
use harness_sys::{
    self as sys, Activity, Backend, BeforeMain, Id, Level, Pid, Proc, Root, Signals, Tracer, Tree,
};

use super::member::Member;
use super::observe::Observer;

/// How often to scan for what no SIGCHLD announces.
const SCAN_EVERY: Duration = Duration::from_millis(10);
/// How often the portable back end samples a tree that it is not waiting for.
const SAMPLE_EVERY: Duration = Duration::from_millis(100);
/// A tracee's stops come in bursts, and each waits for us. Staying awake is cheaper than waking.
const SPIN_TIME: Duration = Duration::from_millis(2);
const KEPT_ORPHANS: usize = 256;
/// How many orphans that end with the same status are worth reporting.
pub(super) const ALIKE: usize = 4;
/// The CPU time, in 10 ms ticks, that a process may use after the grace period.
const EXTRA_CPU_TICKS: u64 = 10;

/// The processes that are still alive after a grace period.
pub(super) struct Lingering {
    pub(super) members: Vec<Proc>,
    /// Something is known to be alive, though a scan may have missed it.
    pub(super) certain: bool,
}

pub(super) struct Reaper {
    early: BeforeMain,
    /// The test's folders, once there are any.
    pub(super) scratch: Option<Scratch>,
    signals: Signals,
    tree: Tree,
    /// Children whose status is wanted, with it and the time once they are reaped.
    watched: VecMap<Pid, Option<(i32, u64)>>,
    /// The latest children that were reaped and not watched, each with the time.
    orphans: Bounded<(Pid, u64)>,
    /// Every live process that a sweep or stop has met.
    ended: HashSet<Id>,
    /// The orphans that have exited since these were last taken, each with its status and the time.
    pub(super) exits: Vec<(Pid, i32, u64)>,
    keeps_exits: bool,
    /// The child whose own children's exits are wanted.
    parent: Option<Pid>,
    /// Those that have failed since these were last taken, each with its status and name.
    pub(super) failed_children: Vec<(Pid, i32, String)>,
    /// The latest of them, since one may be met again until it is collected.
    known_children: Bounded<Pid>,
    /// A grace period has run out on a process.
    pub(super) grace_expired: bool,
    tracer: Tracer,
    /// Every child is traced, and not only the wardens of observed commands.
    traces_all: bool,
    pub(super) journal: TraceJournal,
    pub(super) observer: Observer,
}

impl Reaper {
    /// Turns this process into a warden.
    pub(super) fn new(early: BeforeMain, level: Level, trace: bool) -> io::Result<Self> {
        // To its program, a command's warden is an ordinary parent, which it may signal.
        let signals = Signals::install(level == Level::Command)?;
        let tree = Tree::own(early, level)?;
        Ok(Self {
            early,
            scratch: None,
            signals,
            tree,
            watched: VecMap::default(),
            orphans: Bounded::of(Keep::Last, KEPT_ORPHANS),
            ended: HashSet::new(),
            exits: Vec::new(),
            keeps_exits: level == Level::Command,
            parent: None,
            failed_children: Vec::new(),
            known_children: Bounded::of(Keep::Last, KEPT_ORPHANS),
            grace_expired: false,
            tracer: Tracer::default(),
            traces_all: trace,
            observer: Observer::default(),
            journal: TraceJournal::default(),
        })
    }

    pub(super) fn root(&self) -> Root {
        self.tree.root()
    }

    pub(super) fn interrupted(&self) -> bool {
        self.signals.interrupted()
    }

    /// How many processes were alive when they were told to end, not counting `except`.
    pub(super) fn ended(&self, except: Option<Pid>) -> usize {
        self.ended.iter().filter(|id| Some(id.pid) != except).count()
    }

    pub(super) fn count_as_ended(&mut self, except: Option<Pid>) {
        let subjects = self.subjects(except);
        self.ended.extend(subjects.iter().map(|row| row.id));
    }

    /// Starts a helper. One that is to be traced does nothing until the tracer is attached.
    pub(super) fn start(
        &mut self,
        role: Member,
        is_observed: bool,
    ) -> io::Result<sys::Start<Member>> {
        if !self.traces_all && !is_observed {
            return sys::start_member(self.early, role, None);
        }
        let refused = |error| {
            let what = if is_observed { "observing it" } else { "`trace`" };
            io::Error::other(format!(
                "{what} needs ptrace, which is refused here: {error}. The usual causes are a \
                 debugger, strace or another traced test above this one, kernel.yama.ptrace_scope \
                 above 1, and a container's seccomp profile"
            ))
        };
        let mut attach = |child| self.tracer.seize(child, is_observed).map_err(refused);
        sys::start_member(self.early, role, Some(&mut attach))
    }

    pub(super) fn watch(&mut self, child: Pid) {
        self.watched.insert(child, None);
    }

    /// Learns the exits that `child` collects, where ptrace is to be had.
    pub(super) fn watch_children_of(&mut self, child: Pid) {
        self.parent = self.tracer.seize_alone(child).is_ok().then_some(child);
    }

    /// The wait status of a watched child that has been reaped, and when it was.
    pub(super) fn status(&self, child: Pid) -> Option<(i32, u64)> {
        self.watched.get(&child).copied().flatten()
    }

    /// Whether `child` is watched, and has not been reaped.
    pub(super) fn is_unreaped(&self, child: Pid) -> bool {
        self.watched.get(&child) == Some(&None)
    }

    /// Sleeps until a signal, input on one of `fds`, or `until`.
    pub(super) fn wait(&mut self, fds: &[BorrowedFd<'_>], until: Option<Instant>) {
        let sample = (Backend::get() == Backend::Portable).then(|| Instant::now() + SAMPLE_EVERY);
        let all = [&[self.signals.as_fd()], fds].concat();
        // Only the portable back end samples, and it observes nothing.
        let own = sample.or(self.observer.next_flush());
        let woken = sys::wait_readable(&all, until.into_iter().chain(own).min());
        self.signals.clear();
        if woken == 0 && sample.is_some() {
            self.tree.members();
        }
    }

    /// Sleeps until a signal, the next scan, or `until`; false once `until` has passed.
    pub(super) fn pause(&mut self, until: Instant) -> bool {
        let now = Instant::now();
        if now < until {
            self.wait(&[], Some(until.min(now + SCAN_EVERY)));
        }
        now < until
    }

    /// Collects waiting statuses; true if there are no children at all.
    pub(super) fn reap(&mut self) -> bool {
        let mut spin_until = None;
        let is_childless = self.collect(&mut spin_until);
        if spin_until.is_some() {
            self.signals.hold_back_children(false);
        }
        self.observer.flush();
        is_childless
    }

    fn collect(&mut self, spin_until: &mut Option<Instant>) -> bool {
        // Bounded, so that a storm of exits cannot starve the deadline. Each leaves a wake-up.
        for _ in 0..4096 {
            let (pid, status) = match sys::reap_one() {
                Ok(Some(reaped)) => reaped,
                Ok(None) if self.observer.cannot_wait() => return false,
                Ok(None) if spin_until.is_some_and(|until| Instant::now() < until) => {
                    std::thread::yield_now();
                    continue;
                }
                Ok(None) => return false,
                Err(error) => return error == nix::errno::Errno::ECHILD,
            };
            self.record(pid, status);
            if spin_until.is_none() && (self.traces_all || libc::WIFSTOPPED(status)) {
                self.signals.hold_back_children(true);
                *spin_until = Some(Instant::now() + SPIN_TIME);
            }
            if let Some(slot @ None) = self.watched.get_mut(&pid)
                && !libc::WIFSTOPPED(status)
            {
                *slot = Some((status, sys::now()));
            } else if !libc::WIFSTOPPED(status) {
                self.orphans.push((pid, sys::now()), 0);
                self.keep_exit(pid, status);
            }
        }
        self.signals.wake();
        false
    }

    /// Keeps the latest exit, and the first few of each unsuccessful status.
    fn keep_exit(&mut self, pid: Pid, status: i32) {
        if !self.keeps_exits || self.known_children.iter().any(|&known| known == pid) {
            return;
        }
        if let Some((&(_, latest, _), earlier)) = self.exits.split_last()
            && (latest == 0 || earlier.iter().filter(|exit| exit.1 == latest).count() >= ALIKE)
        {
            self.exits.pop();
        }
        self.exits.push((pid, status, sys::now()));
    }

    fn record(&mut self, pid: Pid, status: i32) {
        if self.parent == Some(pid) {
            for child in Tracer::failed_children(pid, status) {
                if self.known_children.iter().all(|&known| known != child.0) {
                    self.known_children.push(child.0, 0);
                    self.failed_children.push(child);
                }
            }
        }
        let (journal, observer) = (&mut self.journal, &mut self.observer);
        if libc::WIFSTOPPED(status) {
            observer.stopped(pid, status);
        }
        let stop = self.tracer.step(pid, status, |id, event| {
            observer.follow(id, &event);
            if self.traces_all {
                journal.push(id, event);
            }
        });
        match stop {
            Some(stop) => observer.hold(pid, stop),
            None if !libc::WIFSTOPPED(status) => observer.forget(pid),
            None => {}
        }
    }

    /// The members, zombies included, other than `except`.
    pub(super) fn members(&mut self, except: Option<Pid>) -> Vec<Proc> {
        let mut members = self.tree.members();
        // The system may hide a process that has become another user. Our own child is still ours.
        let is_hidden =
            |pid: &Pid| self.is_unreaped(*pid) && members.iter().all(|it| it.id.pid != *pid);
        let hidden = Vec::from_iter(self.watched.keys().copied().filter(is_hidden));
        members.extend(hidden.into_iter().map(|pid| Proc::hidden_child(pid, self.root().id.pid)));
        members.retain(|row| Some(row.id.pid) != except);
        members
    }

    /// The live members that are neither wardens nor `except`.
    pub(super) fn subjects(&mut self, except: Option<Pid>) -> Vec<Proc> {
        let mut members = self.members(except);
        members.retain(|row| row.is_alive() && !row.is_warden());
        members
    }

    /// Reaps, and says whether nothing is left but the child `except`.
    pub(super) fn is_empty(&mut self, except: Option<Pid>) -> bool {
        let childless = self.reap();
        match (Backend::get(), except) {
            (Backend::Portable, None) if !childless => false,
            (Backend::Portable, _) => !self.members(except).iter().any(Proc::is_alive),
            (Backend::Exact, None) => childless,
            // A dying process hands its children to us before it becomes a zombie. So check the
            // children of `except` first, and then ours, which stay listed until we reap.
            (Backend::Exact, Some(except)) => {
                let theirs = Tree::children(except, 0).into_iter().filter_map(sys::inspect);
                !theirs.into_iter().any(|row| row.is_alive())
                    && self.children().iter().all(|&child| child == except)
            }
        }
    }

    /// The orphans that were reaped lately, and those that are still to be, each with the time.
    pub(super) fn orphans(&self) -> Vec<(Pid, u64)> {
        let waiting = self.children().into_iter().map(|child| (child, sys::now()));
        self.orphans.iter().copied().chain(waiting).collect()
    }

    fn children(&self) -> Vec<Pid> {
        Tree::children(self.root().id.pid, 1)
    }

    /// Has the members' shared memory removed with the test's folders. Call it before a signal.
    pub(super) fn adopt_segments(&mut self) {
        if let Some(scratch) = &self.scratch {
            scratch.adopt_segments(|| self.tree.members().iter().map(|row| row.id).collect());
        }
    }

    /// Sends `signal` and SIGCONT to each of `rows`, and counts them as ended by us.
    pub(super) fn ask_to_end(&mut self, rows: &[Proc], signal: i32) {
        for row in rows {
            self.send(row, &[signal, libc::SIGCONT]);
            if !row.is_warden() {
                self.ended.insert(row.id);
            }
        }
    }

    /// True if the signals reached `row`, which must have been listed since the last reap.
    pub(super) fn send(&self, row: &Proc, signals: &[i32]) -> bool {
        if row.parent != self.root().id.pid {
            return sys::signal(row.id, signals).unwrap_or(false);
        }
        signals.iter().for_each(|&signal| sys::kill_child(row.id.pid, signal));
        true
    }

    /// Ends everything but the child `except`, and returns what even SIGKILL did not end.
    pub(super) fn sweep(
        &mut self,
        except: Option<Pid>,
        signal: i32,
        grace: Duration,
    ) -> Vec<ProcessLabel> {
        if self.is_empty(except) {
            return Vec::new();
        }
        self.adopt_segments();
        let mut deadline = Instant::now() + grace;
        let mut asked = HashSet::new();
        let mut next_scan = Instant::now();
        while !self.is_empty(except) {
            if Instant::now() >= next_scan {
                self.ask_newcomers(except, signal, &mut asked);
                next_scan = Instant::now() + SCAN_EVERY;
            }
            if self.interrupted() {
                deadline = deadline.min(Instant::now() + scaled(GRACE));
            }
            if signal == libc::SIGKILL {
                return self.kill_all(except);
            } else if !self.pause(deadline) {
                self.grace_expired |= self.wait_until_empty(except, Duration::ZERO).is_some();
                return self.kill_all(except);
            }
        }
        Vec::new()
    }

    /// Signals each process once. A child born to one that was already asked is left alone,
    /// since it may be that one's cleanup; and another warden passes the signal down itself.
    fn ask_newcomers(&mut self, except: Option<Pid>, signal: i32, asked: &mut HashSet<Id>) {
        let mut sheltering = HashSet::new();
        let mut delegated = HashSet::new();
        for row in self.members(except).into_iter().filter(Proc::is_alive) {
            let under_a_warden = delegated.contains(&row.parent);
            if under_a_warden || row.is_warden() {
                delegated.insert(row.id.pid);
            }
            if under_a_warden {
                // Should its warden die first, it must not be asked a second time.
                asked.insert(row.id);
                self.ended.extend((!row.is_warden()).then_some(row.id));
            } else if sheltering.contains(&row.parent) || !asked.insert(row.id) {
                sheltering.insert(row.id.pid);
            } else {
                let signal = if row.is_warden() { libc::SIGTERM } else { signal };
                self.ask_to_end(&[row], signal);
            }
        }
    }

    fn kill_all(&mut self, except: Option<Pid>) -> Vec<ProcessLabel> {
        let deadline = Instant::now() + scaled(KILL_LIMIT);
        let mut next_scan = Instant::now();
        loop {
            // Our own children need no check, which makes this quick enough to catch a process
            // that keeps forking and exiting. Each death hands us the next generation.
            for child in self.children().into_iter().filter(|&child| Some(child) != except) {
                sys::kill_child(child, libc::SIGKILL);
            }
            if Instant::now() >= next_scan {
                for row in self.members(except).iter().filter(|row| row.is_alive()) {
                    self.send(row, &[libc::SIGKILL]);
                }
                next_scan = Instant::now() + SCAN_EVERY;
            }
            let in_time = self.pause(deadline);
            if self.is_empty(except) {
                return Vec::new();
            }
            if !in_time {
                return ProcessLabel::all(&self.members(except));
            }
        }
    }

    /// Waits until nothing is left but the child `except`, or returns what is alive after `grace`.
    ///
    /// After the grace period, a process counts as staying once all its threads sleep, it has used some
    /// more CPU time, or it keeps forking. So a loaded machine, on which an exiting process can wait long
    /// for a core, makes the check slower but not wrong.
    pub(super) fn wait_until_empty(
        &mut self,
        except: Option<Pid>,
        grace: Duration,
    ) -> Option<Lingering> {
        let settled = Instant::now() + scaled(grace);
        let give_up_at = settled + scaled(KILL_LIMIT);
        let mut work = Activity::default();
        while !self.is_empty(except) {
            if self.pause(settled) {
                continue;
            }
            let mut members = sys::scan_for_work(|| self.members(except));
            members.retain(|row| row.is_alive() || Some(row.parent) != except);
            let (starved, forking) =
                (work.goes_on(&members, EXTRA_CPU_TICKS), work.keeps_forking());
            // A starved warden may have yet to pass a signal down, but it is never itself left over.
            members.retain(|row| !row.is_warden());
            // One may have ended while its threads were being looked at.
            members.retain(|row| row.threads <= 1 || row.id.is_alive());
            let alive = members.iter().any(Proc::is_alive);
            if forking || (alive && !starved) || !self.pause(give_up_at) {
                members.retain(|row| row.is_alive() || !alive);
                return Some(Lingering { members, certain: alive || forking });
            }
        }
        None
    }
}
