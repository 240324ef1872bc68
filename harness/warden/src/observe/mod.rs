//! Decides each held call of an observed command, and tells its journals and its recording.
//!
//! The test's warden is the tracer, since a process can have only one and `trace` makes it that.

mod actions;
#[cfg_attr(not(feature = "clock"), path = "no_clock.rs")]
mod clock;
mod denied;
#[cfg_attr(not(feature = "disk"), path = "no_disk.rs")]
mod disk;
mod faults;
mod fence;
mod journal;
mod lookups;
mod members;
mod recorder;
mod region;
mod rules;
mod writable;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use harness_base::protocol::observe::journal::UNFINISHED;
use harness_base::protocol::observe::{Spool, ToObserver};
use harness_base::protocol::watch::Watch;
use harness_base::{Error, Scratch};
use harness_sys::{
    self as sys, Call, CallStop, FileId, Id, Made, Peer, Pid, Reach, Traced, Tracee,
};

use clock::Clock;
use disk::Disks;
use faults::Faults;
use fence::Fences;
use journal::Journal;
use members::{Member, Members};
use recorder::Recorder;

/// How many connected UDP sockets are remembered. Beyond that, connecting one counts as sending.
const MAX_PEERS: usize = 10_000;

#[derive(Default)]
pub(super) struct Observer {
    members: Members,
    journals: BTreeMap<usize, Journal>,
    recorders: BTreeMap<usize, Recorder>,
    clock: Clock,
    disks: Disks,
    faults: Faults,
    fences: Fences,
    /// For each thread, the call whose result is awaited.
    pending: HashMap<Pid, Pending>,
    /// For each UDP socket, where it is connected to. Resolvers connect some only to sort addresses.
    peers: HashMap<FileId, Peer>,
    /// A file is mapped that `mprotect` could make writable.
    may_unprotect: bool,
}

struct Pending {
    tracee: Tracee,
    call: Call,
    member: Member,
}

/// What a disk wants done with a call.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "disk"), allow(dead_code))]
enum Course {
    /// It need not know the result.
    Release,
    Follow,
    Fail(i32),
}

impl Observer {
    pub(super) fn serve(
        &mut self,
        number: usize,
        message: ToObserver,
        file: impl FnOnce() -> Option<OwnedFd>,
        scratch: &Scratch,
    ) {
        match (message, self.journals.get_mut(&number)) {
            (ToObserver::Journal, _) => {
                _ = self.journals.insert(number, Journal::new(Spool::new(file()), scratch))
            }
            (ToObserver::Record(request), _) => {
                self.recorders.insert(number, Recorder::new(Spool::new(file()), &request));
            }
            (ToObserver::Cue(cue), _) => {
                let waiting = self.recorders.get_mut(&number).map(|recorder| recorder.cue(cue));
                waiting.into_iter().flatten().for_each(|thread| self.before_call(thread));
            }
            (ToObserver::Rule(rule), Some(journal)) => {
                journal.add_rule(rule, self.members.of_journal(number))
            }
            (ToObserver::Faults(order), _) => self.order_faults(number, order, file),
            #[cfg(feature = "clock")]
            (ToObserver::Clock(message), _) => self.clock.serve(message, file()),
            #[cfg(feature = "disk")]
            (ToObserver::Disk(message), _) => {
                let waiting = self.disks.serve(number, message, file, scratch);
                waiting.into_iter().for_each(|thread| self.before_call(thread));
            }
            (ToObserver::Finish, Some(journal)) => {
                let unfinished =
                    self.pending.values().filter(|it| it.member.watch.journals.contains(&number));
                unfinished.for_each(|it| journal.log(&it.member, &it.call, UNFINISHED));
                self.journals.remove(&number).into_iter().for_each(Journal::finish);
            }
            (ToObserver::Finish, None) => {
                let waiting =
                    self.recorders.remove(&number).map(Recorder::finish).unwrap_or_default();
                waiting.into_iter().for_each(|thread| self.before_call(thread));
            }
            (_, None) => {}
        }
        self.flush();
    }

    /// `warden` is about to start a command that has `stdout`.
    pub(super) fn adopt(&mut self, warden: Pid, watch: Watch, stdout: Option<FileId>) {
        each(&mut self.journals, &watch).for_each(Journal::refresh);
        self.faults.refresh();
        if let Some(recorder) = recorder(&mut self.recorders, &watch) {
            recorder.stdout = stdout;
        }
        self.members.adopt(warden, watch);
    }

    pub(super) fn follow(&mut self, id: Id, event: &Traced) {
        match event {
            Traced::Fork { parent } => {
                self.members.fork(parent.pid, id.pid);
                if let Some(member) = self.members.get(id.pid) {
                    self.disks.meet(id, member);
                    self.clock.forked(member);
                }
                self.follow_reads(id.pid);
            }
            Traced::Exec { name, executable, arguments } => {
                // It has ended every other thread, one of which may have had this PID.
                self.members
                    .threads_of(id.pid)
                    .into_iter()
                    .for_each(|thread| self.end_thread(thread));
                let path = executable.as_ref().map(|(path, _)| path.as_path());
                self.clock.hear_news(&self.members);
                if let Some((member, image)) = self.members.exec(id.pid, name, path, arguments) {
                    self.clock.executed(&member);
                    each(&mut self.journals, &member.watch)
                        .for_each(|journal| journal.add_image(&image));
                }
                self.follow_reads(id.pid);
            }
            Traced::Exit { status } => {
                if let Some(member) = self.members.get(id.pid)
                    && let Some(recorder) = recorder(&mut self.recorders, &member.watch)
                {
                    recorder.exited(member, *status);
                }
            }
        }
    }

    /// A thread or a process has exited.
    pub(super) fn forget(&mut self, thread: Pid) {
        self.end_thread(thread);
        self.clock.forget(thread, &self.members);
        self.members.remove(thread);
        self.disks.forget(thread);
    }

    /// A thread has stopped with this wait status, and is about to be held or to go on.
    pub(super) fn stopped(&mut self, thread: Pid, status: i32) {
        self.clock.stopped(thread, status);
    }

    pub(super) fn hold(&mut self, thread: Pid, stop: CallStop) {
        match stop {
            CallStop::Before => self.before_call(thread),
            CallStop::After if self.clock.after(thread) => {}
            CallStop::After => match self.pending.remove(&thread) {
                Some(pending) => {
                    let result = pending.tracee.result();
                    self.after_call(thread, pending, result);
                }
                None => self.at_other_stop(thread),
            },
        }
    }

    pub(super) fn flush(&mut self) {
        self.journals.values_mut().for_each(Journal::flush);
        self.faults.flush();
        self.clock.flush(&mut self.members, &self.faults);
    }

    /// When [`Self::flush`] must next be called, though nothing has happened.
    pub(super) fn next_flush(&self) -> Option<Instant> {
        self.faults.holds.next_end().into_iter().chain(self.clock.next_flush()).min()
    }

    /// Whether [`Self::flush`] is more urgent than to stay awake for the next stop. So it is if only the
    /// clock stops calls, since those are too far apart to be worth a core.
    pub(super) fn cannot_wait(&self) -> bool {
        self.clock.cannot_wait()
            || self.members.all().any(|member| member.watch.clock.number().is_some())
                && !self.members.all().any(|member| member.watch.is_observed())
    }

    /// The processes that sleep in a call which will go on by itself.
    pub(super) fn delayed(&mut self) -> Vec<Pid> {
        let threads = self.faults.holds.passing();
        threads.filter_map(|thread| Some(self.members.of_thread(thread)?.pid)).collect()
    }

    /// Lets every slow or hung call go on, so that its process can heed a signal.
    pub(super) fn release_held_calls(&mut self) {
        self.faults.release();
    }

    /// What the fences have found since this was last called.
    pub(super) fn take_failures(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.fences.failures)
    }

    fn end_thread(&mut self, thread: Pid) {
        self.members.end_thread(thread);
        self.faults.end_thread(thread);
        self.disks.end_thread(thread);
        self.recorders
            .values_mut()
            .for_each(|recorder| recorder.waiting.retain(|it| *it != thread));
        if let Some(pending) = self.pending.remove(&thread) {
            self.after_call(thread, pending, None);
        }
    }

    fn before_call(&mut self, thread: Pid) {
        let (tracee, member) = (Tracee::before_call(thread), self.members.of_thread(thread));
        let Some(member) = member else {
            // Its command's warden was killed before we met it. It gets what an untraced one would.
            return tracee.map_or_else(|_| Tracee::release(thread), |it| it.fail(libc::ENOSYS));
        };
        let mut tracee = match tracee {
            Ok(tracee) => tracee,
            Err(error) => {
                self.cannot_see(&member, &error, Reach::Unknown);
                return Tracee::release(thread);
            }
        };
        if self.faults.holds.keeps(thread, &mut tracee) || self.clock.before(&member, &tracee) {
            return;
        }
        let call = self.call_of(&tracee, &member);
        if !matches!(call, Ok(Some(_))) {
            self.faults.holds.has_waited(thread);
        }
        match call {
            Ok(Some(call)) => self.decide(thread, Pending { tracee, call, member }),
            Ok(None) => Tracee::release(thread),
            Err(error) => {
                self.cannot_see(&member, &error, tracee.reach());
                match member.watch.fence.is_some() && tracee.reach() == Reach::Anywhere {
                    true => tracee.fail(libc::EACCES),
                    false => Tracee::release(thread),
                }
            }
        }
    }

    fn limits_contacts(&mut self, member: &Member) -> bool {
        member.watch.fence.is_some()
            || each(&mut self.journals, &member.watch).any(|it| it.limits_contacts())
    }

    /// The call, if anyone wants to know of it.
    fn call_of(&mut self, tracee: &Tracee, member: &Member) -> io::Result<Option<Call>> {
        let is_recorded = recorder(&mut self.recorders, &member.watch).is_some();
        let may_leave = match tracee.reach() {
            Reach::None => false,
            Reach::Connected => !self.peers.is_empty(),
            Reach::Anywhere | Reach::Unknown => true,
        };
        let is_wanted = is_recorded
            || self.disks.wants(member)
            || self.faults.apply_to(member)
            || each(&mut self.journals, &member.watch).next().is_some()
            || (member.watch.fence.is_some() && may_leave);
        if !is_wanted {
            return Ok(None);
        }
        Ok(match tracee.call()? {
            // A fake's own workings are not the subject's doing. What it writes for the subject is.
            Some(Call::Open { writes: false, .. } | Call::Connect(..)) if member.is_fake => None,
            Some(Call::Map { is_writable: false, .. }) => {
                self.may_unprotect = true;
                None
            }
            Some(Call::Unprotect(addresses)) if self.may_unprotect => tracee
                .mapping(&addresses)?
                .map(|it| Call::Map { place: it.place, is_writable: true }),
            Some(Call::Unprotect(_)) => None,
            Some(Call::Connect(peer, Some(socket))) if self.peers.len() < MAX_PEERS => {
                self.peers.insert(socket, peer.clone());
                Some(Call::Connect(peer, Some(socket)))
            }
            Some(Call::Connect(peer, _)) => Some(Call::Connect(peer, None)),
            Some(Call::Send(channel, peers)) if peers.is_empty() => {
                let peer = self.peers.get(&channel).cloned();
                let recorder = recorder(&mut self.recorders, &member.watch);
                (peer.is_some()
                    || recorder.is_some_and(|recorder| recorder.hears(channel))
                    || self.faults.need_reads_of(member))
                .then(|| Call::Send(channel, Vec::from_iter(peer)))
            }
            call => call,
        })
    }

    fn decide(&mut self, thread: Pid, mut pending: Pending) {
        let Pending { tracee, call, member } = &mut pending;
        if lookups::goes_unanswered(tracee, call) && self.limits_contacts(member) {
            return tracee.fail(libc::ECONNREFUSED);
        }
        let mut recorder = recorder(&mut self.recorders, &member.watch);
        if recorder.as_mut().is_some_and(|recorder| recorder.holds_back(thread, member, call)) {
            return;
        }
        if self.disks.holds_back(thread, member, call) {
            return;
        } else if self.faults.holds(thread, member, Some(call), tracee) {
            return self.disks.delayed(thread, member, call);
        }
        let mut errno = None;
        for journal in each(&mut self.journals, &member.watch) {
            errno = journal.forbids(member, call, true).then_some(libc::EACCES).or(errno);
        }
        errno = errno.or_else(|| self.fences.forbids(member, tracee, call).then_some(libc::EACCES));
        errno = errno.or_else(|| self.faults.harm(member, Some(call), tracee));
        errno = errno.or_else(|| recorder?.before(thread, member, tracee, call));
        let course = match errno {
            Some(errno) => {
                self.disks.refused(thread, member, call);
                Course::Fail(errno)
            }
            None => self.disks.before(thread, member, tracee, call),
        };
        if let Course::Fail(errno) = course {
            tracee.fail(errno);
            return each(&mut self.journals, &member.watch)
                .for_each(|it| it.log(member, call, errno));
        }
        let Watch { journals, recording, fence, .. } = &*member.watch;
        let is_only_on_disk = journals.is_empty() && recording.is_none() && fence.is_none();
        if course == Course::Release && is_only_on_disk && !self.faults.apply_to(member) {
            return Tracee::release(thread);
        }
        tracee.follow();
        self.pending.insert(thread, pending);
    }

    /// With no `result`, the thread was killed, and the call may have done any part of its work.
    fn after_call(&mut self, thread: Pid, pending: Pending, result: Option<Result<u64, i32>>) {
        let Pending { tracee, mut call, member } = pending;
        match (result, &call) {
            (Some(Ok(returned)), _) => self.confirm(&tracee, &mut call, &member, returned),
            // With no route to its name server, a resolver would give up before it has asked.
            (Some(Err(libc::ENETUNREACH | libc::EHOSTUNREACH)), Call::Connect(peer, Some(_)))
                if lookups::is_name_server(peer) && self.limits_contacts(&member) =>
            {
                tracee.pretend_success();
            }
            _ => {}
        }
        let waiting = recorder(&mut self.recorders, &member.watch)
            .map(|it| it.after(thread, &tracee, &call, result));
        let next_on_disk = self.disks.after(thread, &member, &tracee, &call, result);
        if result.is_some() {
            Tracee::release(thread);
        }
        let errno = result.map_or(UNFINISHED, |result| result.err().unwrap_or(0));
        each(&mut self.journals, &member.watch)
            .for_each(|journal| journal.log(&member, &call, errno));
        waiting
            .into_iter()
            .flatten()
            .chain(next_on_disk)
            .for_each(|thread| self.before_call(thread));
    }

    /// Checks that a successful call did what it was taken for. Another thread can change where a
    /// path leads at the last moment.
    fn confirm(&mut self, tracee: &Tracee, call: &mut Call, member: &Member, returned: u64) {
        let place = match call {
            Call::Unseen(what) => return self.note_blind(member, what),
            Call::Open { place, .. } | Call::Create { place, made: Made::Open } => place,
            _ => return,
        };
        if tracee.has_open(returned as i32, place) {
            return;
        }
        match tracee.descriptor(returned as i32) {
            Ok(opened) if opened.path == place.path || opened.id() == place.id() => {}
            Ok(opened) => {
                *place =
                    sys::Place { file: place.file.as_ref().and(opened.file.clone()), ..opened };
                each(&mut self.journals, &member.watch)
                    .for_each(|it| _ = it.forbids(member, call, false));
            }
            Err(error) => self.cannot_see(member, &error, Reach::None),
        }
    }

    fn cannot_see(&mut self, member: &Member, error: &io::Error, reach: Reach) {
        let Some(why) = blindness(error) else { return };
        self.note_blind(member, &why);
        if matches!(reach, Reach::Anywhere | Reach::Unknown) {
            self.fences.note_blind(member, &why);
        }
    }

    fn note_blind(&mut self, member: &Member, what: &str) {
        each(&mut self.journals, &member.watch)
            .for_each(|journal| journal.note_blind(member, what));
        self.disks.note_blind(member, what);
        if let Some(recorder) = recorder(&mut self.recorders, &member.watch) {
            recorder.note_blind(format!("`{}` {what}", member.name));
        }
    }
}

/// What a failed look into a process says of it, unless only that it has been killed.
fn blindness(error: &io::Error) -> Option<String> {
    match error.kind() {
        _ if error.raw_os_error() == Some(libc::ESRCH) => None,
        io::ErrorKind::NotFound => None,
        io::ErrorKind::Unsupported => Some("made a system call of a foreign architecture".into()),
        io::ErrorKind::PermissionDenied => {
            Some("is not dumpable, which hides its memory and descriptors from its tracer".into())
        }
        _ => Some(format!("made a call that could not be followed: {error}")),
    }
}

fn each<'a>(
    journals: &'a mut BTreeMap<usize, Journal>,
    watch: &'a Watch,
) -> impl Iterator<Item = &'a mut Journal> {
    journals
        .iter_mut()
        .filter(|(number, _)| watch.journals.contains(number))
        .map(|(_, journal)| journal)
}

fn recorder<'a>(
    recorders: &'a mut BTreeMap<usize, Recorder>,
    watch: &Watch,
) -> Option<&'a mut Recorder> {
    recorders.get_mut(&watch.recording?)
}
