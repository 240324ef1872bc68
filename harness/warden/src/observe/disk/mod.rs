//! Disks: folders whose programs can lose power, and with it all that they have not synced.
//!
//! The real folder is always as the programs see it. A ledger has the way back from there.
//!
//! | File | Holds |
//! |---|---|
//! | here | a disk's programs, and the cut |
//! | `calls`, `space` | what each call means to a disk, and whether it fits |
//! | `ledger` | all that is unsynced, and what a sync makes safe |
//! | `tree`, `attic` | the folder's names, and the files that have lost theirs |
//! | `versions`, `store`, `outside` | the old contents of files |
//! | `restore`, `dice` | rolling the folder back |

mod attic;
mod calls;
mod dice;
mod ledger;
mod outside;
mod ranges;
mod restore;
mod space;
mod store;
mod tree;
mod versions;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use harness_base::Scratch;
use harness_base::protocol::observe::Spool;
use harness_base::protocol::observe::disk::{BLOCK, Bystander, DiskNote, MAX_LOSSES, ToDisk};
use harness_sys::{self as sys, Call, Id, Pid, Tracee};

use super::Course;
use super::members::Member;
use calls::Running;
use ledger::{Begun, Ledger};
use space::Capacity;

#[derive(Default)]
pub(super) struct Disks(BTreeMap<usize, Disk>);

struct Disk {
    spool: Spool,
    ledger: Ledger,
    capacity: Option<Capacity>,
    /// Every live process of its commands.
    programs: HashMap<Pid, Id>,
    running: HashMap<Pid, Running>,
    /// The syncs that a fault keeps waiting, by their threads.
    delayed: HashMap<Pid, Begun>,
    /// The threads that are held until one of those calls has returned.
    waiting: Vec<Pid>,
    /// Its programs have been killed, and the folder is yet to be rolled back.
    is_off: bool,
    /// During a cut: a command on no disk, whose work a change to the folder may be.
    suspect: Option<String>,
    /// What the test itself has changed since the folder was last listed.
    own_writes: BTreeSet<PathBuf>,
    /// It has lost track for good.
    is_stopped: bool,
    /// What the body has been told: the last, of the present capacity.
    was_used: bool,
    was_touched: bool,
    was_full: bool,
    capacities: usize,
}

fn too_large(limit: String) -> io::Error {
    io::Error::new(io::ErrorKind::QuotaExceeded, limit)
}

fn changed_by_another(path: &Path) -> io::Error {
    let why = "was changed by a process that is not on the disk, while its programs ran";
    io::Error::other(format!("{} {why}", path.display()))
}

fn not_on_disk(what: &str) -> DiskNote {
    DiskNote::Blind(format!(
        "{what}; if that command keeps its data there, give it `.on_disk(&disk)`"
    ))
}

impl Disks {
    /// Returns the threads that may now try again.
    pub(super) fn serve(
        &mut self,
        number: usize,
        message: ToDisk,
        file: impl FnOnce() -> Option<OwnedFd>,
        scratch: &Scratch,
    ) -> Vec<Pid> {
        match (message, self.0.get_mut(&number)) {
            (ToDisk::Begin(folder), _) => {
                let top = scratch.top_of(folder.as_path()).unwrap_or(scratch.root());
                let ledger = Ledger::new(folder.as_path(), top.join(format!("disk-{number}")));
                self.0.insert(number, Disk::new(Spool::new(file()), ledger));
            }
            (ToDisk::Capacity(bytes), Some(disk)) => {
                disk.capacity = (bytes != u64::MAX).then_some(Capacity(bytes / BLOCK));
                (disk.was_full, disk.capacities) = (false, disk.capacities + 1);
            }
            (ToDisk::OwnWrite(path), _) => {
                self.0.values_mut().for_each(|disk| disk.note_own_write(path.as_path()))
            }
            (ToDisk::Accept, _) => self.0.values_mut().for_each(Disk::accept),
            (ToDisk::Kill(bystanders), Some(disk)) => {
                disk.kill(scratch);
                disk.check(bystanders);
            }
            (ToDisk::RollBack(seed), Some(disk)) => disk.roll_back(seed),
            (ToDisk::Finish, Some(_)) => {
                return self.0.remove(&number).map(Disk::finish).unwrap_or_default();
            }
            (_, None) => {}
        }
        Vec::new()
    }

    /// The test is ending, so a call that meets a capacity from now on proves nothing.
    pub(super) fn begin_teardown(&mut self) {
        self.0.values_mut().for_each(|disk| disk.was_full = true);
    }

    fn of(&mut self, member: &Member) -> Option<&mut Disk> {
        self.0.get_mut(&member.watch.disk?)
    }

    /// The member's disk, unless that has lost track.
    fn tracking(&mut self, member: &Member) -> Option<&mut Disk> {
        self.of(member).filter(|disk| !disk.is_stopped)
    }

    pub(super) fn wants(&mut self, member: &Member) -> bool {
        self.tracking(member).is_some()
    }

    /// `member` has just been forked, and has not run yet.
    pub(super) fn meet(&mut self, id: Id, member: &Member) {
        let Some(disk) = self.of(member) else { return };
        if disk.is_off {
            sys::kill_child(id.pid, libc::SIGKILL);
        } else if disk.programs.is_empty() {
            disk.wake();
        }
        disk.programs.insert(id.pid, id);
        if !std::mem::replace(&mut disk.was_used, true) {
            disk.note(DiskNote::Used);
        }
    }

    /// A thread has ended, or is about to be another program.
    pub(super) fn end_thread(&mut self, thread: Pid) {
        for disk in self.0.values_mut() {
            disk.waiting.retain(|it| *it != thread);
            if let Some(begun) = disk.delayed.remove(&thread) {
                disk.ledger.end_sync(begun, None);
            }
        }
    }

    /// A thread or a process has exited, and its last call has been dealt with.
    pub(super) fn forget(&mut self, thread: Pid) {
        for disk in self.0.values_mut() {
            if disk.programs.remove(&thread).is_some() && disk.programs.is_empty() {
                disk.rest();
            }
        }
    }

    /// Whether `thread` must wait for its turn.
    pub(super) fn holds_back(&mut self, thread: Pid, member: &Member, call: &Call) -> bool {
        self.tracking(member).is_some_and(|disk| disk.holds_back(thread, call))
    }

    pub(super) fn before(
        &mut self,
        thread: Pid,
        member: &Member,
        tracee: &mut Tracee,
        call: &Call,
    ) -> Course {
        let Some(disk) = self.tracking(member) else { return Course::Release };
        disk.before(thread, tracee, call).unwrap_or_else(|error| {
            disk.cannot_follow(call, &error);
            Course::Follow
        })
    }

    /// A fault is making the call wait. It comes again afterwards.
    pub(super) fn delayed(&mut self, thread: Pid, member: &Member, call: &Call) {
        if let Some(disk) = self.tracking(member) {
            disk.delayed(thread, call).unwrap_or_else(|error| disk.cannot_follow(call, &error));
        }
    }

    /// Something else is making the call fail.
    pub(super) fn refused(&mut self, thread: Pid, member: &Member, call: &Call) {
        if let Some(disk) = self.tracking(member) {
            disk.refused(thread, call).unwrap_or_else(|error| disk.cannot_follow(call, &error));
        }
    }

    /// Returns the threads that may now try again.
    pub(super) fn after(
        &mut self,
        thread: Pid,
        member: &Member,
        tracee: &Tracee,
        call: &Call,
        result: Option<Result<u64, i32>>,
    ) -> Vec<Pid> {
        let Some(disk) = self.of(member) else { return Vec::new() };
        let Some(running) = disk.running.remove(&thread) else { return Vec::new() };
        if !disk.is_stopped {
            let outcome = disk.after(running, tracee, call, result);
            outcome.unwrap_or_else(|error| disk.cannot_follow(call, &error));
        }
        std::mem::take(&mut disk.waiting)
    }

    pub(super) fn note_blind(&mut self, member: &Member, what: &str) {
        if let Some(disk) = self.of(member) {
            disk.stop(DiskNote::Blind(format!("`{}` {what}", member.name)));
        }
    }
}

impl Disk {
    fn new(spool: Spool, ledger: Ledger) -> Self {
        Self {
            spool,
            ledger,
            capacity: None,
            programs: HashMap::new(),
            running: HashMap::new(),
            delayed: HashMap::new(),
            waiting: Vec::new(),
            is_off: false,
            suspect: None,
            own_writes: BTreeSet::new(),
            is_stopped: false,
            was_used: false,
            was_touched: false,
            was_full: false,
            capacities: 0,
        }
    }

    fn note(&mut self, note: DiskNote) {
        self.spool.push_disk_note(&note);
        self.spool.flush();
    }

    fn note_touched(&mut self) {
        if !std::mem::replace(&mut self.was_touched, true) {
            self.note(DiskNote::Touched);
        }
    }

    fn note_full(&mut self) {
        if !std::mem::replace(&mut self.was_full, true) {
            self.note(DiskNote::Full(self.capacities - 1));
        }
    }

    /// Gives up, for the reason that `note` has.
    fn stop(&mut self, note: DiskNote) {
        if !std::mem::replace(&mut self.is_stopped, true) {
            self.note(note);
            self.ledger.clear();
        }
    }

    fn cannot(&mut self, what: &str, error: &io::Error) {
        self.stop(match (error.kind(), error.raw_os_error()) {
            (io::ErrorKind::QuotaExceeded, None) => DiskNote::TooLarge(error.to_string()),
            (io::ErrorKind::Other, None) => DiskNote::Blind(error.to_string()),
            _ => DiskNote::Blind(format!("cannot {what}: {error}")),
        });
    }

    fn cannot_follow(&mut self, call: &Call, error: &io::Error) {
        self.cannot(&format!("follow `{}`", super::recorder::describe(call)), error);
    }

    fn note_own_write(&mut self, path: &Path) {
        let folder = self.ledger.tree.folder();
        if !self.is_stopped && (path.starts_with(&folder) || folder.starts_with(path)) {
            self.own_writes.insert(path.into());
        }
    }

    /// Returns a path that has changed while no program ran, and not by the test's own hand.
    fn wake(&mut self) -> Option<PathBuf> {
        if self.is_stopped {
            return None;
        }
        let own = std::mem::take(&mut self.own_writes);
        let is_own = |path: &PathBuf| {
            let leads_to_one =
                own.range(path.clone()..).next().is_some_and(|it| it.starts_with(path));
            leads_to_one || path.ancestors().any(|it| own.contains(it))
        };
        let changed = self.ledger.wake().inspect_err(|error| self.cannot("read the folder", error));
        changed.ok()?.into_iter().find(|path| !is_own(path))
    }

    fn accept(&mut self) {
        if self.programs.is_empty() && !self.is_off && self.ledger.tree.folder().is_dir() {
            self.wake();
            self.ledger.outside.rest();
        }
    }

    fn rest(&mut self) {
        if !self.is_stopped {
            let outcome = match self.ledger.rest() {
                Ok(Some(path)) => Err(changed_by_another(&path)),
                outcome => outcome.map(drop),
            };
            outcome.unwrap_or_else(|error| self.cannot("read the folder", &error));
        }
    }

    /// No call that changes or sends anything gets past us meanwhile, since we have one thread.
    fn kill(&mut self, scratch: &Scratch) {
        self.is_off = true;
        // All stand still first, so that none returns from a call that tells of another's death.
        self.programs.keys().flat_map(|it| Tracee::threads_of(*it)).for_each(Tracee::interrupt);
        scratch.adopt_segments(|| self.programs.values().copied().collect());
        // A tracee keeps its PID until we have collected its exit.
        self.programs.keys().for_each(|process| sys::kill_child(*process, libc::SIGKILL));
    }

    /// A command that writes to the folder, and is not on the disk, would come through the cut unharmed.
    fn check(&mut self, bystanders: Vec<Bystander>) {
        let folder = self.ledger.tree.folder();
        for Bystander { label, processes, is_suspect } in bystanders {
            let files =
                processes.into_iter().flat_map(|it| sys::writable_files(it).unwrap_or_default());
            let files = files.filter(|it| it.is_file() && !it.is_unnamed).map(|it| it.path);
            if let Some(path) = files.filter(|path| path.starts_with(&folder)).min() {
                let path = path.display();
                self.stop(not_on_disk(&format!(
                    "{label} is not on the disk, and has {path} open for writing"
                )));
            } else if is_suspect {
                self.suspect.get_or_insert(label);
            }
        }
    }

    fn roll_back(&mut self, seed: Option<u64>) {
        self.is_off = false;
        if !self.programs.is_empty() {
            self.stop(DiskNote::Blind("a process has outlived the power cut".into()));
        }
        let suspect = self.suspect.take();
        if let Some((path, label)) = self.wake().zip(suspect.as_ref()) {
            let path = path.display();
            self.stop(not_on_disk(&format!(
                "{path} has changed while {label} ran, which is not on the disk"
            )));
        }
        if self.is_stopped {
            return;
        }
        match restore::roll_back(&mut self.ledger, seed) {
            Ok(mut losses) => {
                let more = losses.len().saturating_sub(MAX_LOSSES);
                losses.truncate(MAX_LOSSES);
                self.note(DiskNote::Lost(losses, more));
            }
            Err(error) => self.cannot("roll the folder back", &error),
        }
        self.ledger.clear();
        if suspect.is_some() {
            // So that the next cut can tell what has changed.
            self.wake();
        }
    }

    /// Returns the threads that were held back.
    fn finish(mut self) -> Vec<Pid> {
        // A call that is under way would look like another process's change.
        if !self.programs.is_empty() && self.running.is_empty() {
            self.rest();
        }
        self.ledger.clear();
        self.note(DiskNote::End);
        self.waiting
    }
}
