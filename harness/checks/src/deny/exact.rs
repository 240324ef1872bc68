//! Watches with inotify, whose queue is its own barrier: an event is queued before the system call
//! that caused it returns.
//!
//! It does not go through `notify`, which has one mask for all watches and hides a lost one. Here
//! a folder above the target reports only its own move or removal, and an existing target is
//! watched by its inodes, so its siblings queue nothing. Only new names beside an absent target
//! do, and a thread keeps reading those.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use harness_base::{Error, Result, lock, runtime};
use harness_sys as sys;
use harness_sys::inotify::{Inotify, Notice, Watch};
use nix::unistd::{AccessFlags, access};

use super::log::{Sign, TargetLog};
use super::scan::{self, Met, Scan};
use super::{Watcher, no_watch, no_watcher};

pub(super) struct InotifyWatcher {
    inotify: Inotify,
    /// Held from reading the queue until its events are logged, or the barrier could pass them.
    state: Mutex<Watches>,
}

#[derive(Default)]
struct Watches {
    watches: HashMap<Watch, Vec<Interest>>,
    /// The queue could not be read, so nothing is seen any more.
    broken: bool,
}

/// Why one target needs one watch.
struct Interest {
    log: Arc<TargetLog>,
    role: Role,
    path: PathBuf,
}

#[derive(Clone, Copy)]
enum Role {
    /// A folder above the target.
    Parent,
    /// A folder above the target that may not be read, watched from the folder that holds it.
    ClosedParent,
    /// A name that must not appear, watched from the folder that would hold it.
    Absent(Sign),
    Folder,
    File,
}

/// An event, what it means, and its words in the journal.
type Meaning = (u32, Sign, &'static str);

impl Role {
    /// The events about the watched inode itself.
    fn own_events(self) -> &'static [Meaning] {
        match self {
            Self::Parent => &[
                (Notice::MOVE_SELF, Sign::ParentReplaced, "was moved"),
                (Notice::DELETE_SELF, Sign::ParentReplaced, "was removed"),
            ],
            Self::ClosedParent | Self::Absent(_) => &[],
            Self::Folder => &[
                (Notice::MOVE_SELF, Sign::Changed, "was moved"),
                (Notice::DELETE_SELF, Sign::Changed, "was removed"),
                (Notice::ATTRIB, Sign::Changed, "had its attributes changed"),
            ],
            Self::File => &[
                (Notice::MOVE_SELF, Sign::Changed, "was moved"),
                (Notice::DELETE_SELF, Sign::Changed, "was removed"),
                (Notice::ATTRIB, Sign::Changed, "had its attributes or links changed"),
                (Notice::MODIFY, Sign::Changed, "was written to"),
                (Notice::CLOSE_WRITE, Sign::OpenedForWriting, "was open for writing"),
            ],
        }
    }

    /// The events about the names in a watched folder.
    fn entry_events(self) -> &'static [Meaning] {
        match self {
            Self::Parent | Self::File => &[],
            Self::ClosedParent => &[(Notice::MOVED_FROM, Sign::ParentReplaced, "was moved")],
            Self::Absent(_) => &[
                (Notice::CREATE, Sign::Changed, "was created"),
                (Notice::MOVED_TO, Sign::Changed, "was moved into place"),
            ],
            Self::Folder => &[
                (Notice::CREATE, Sign::Changed, "was created"),
                (Notice::MOVED_TO, Sign::Changed, "was moved into place"),
                (Notice::MOVED_FROM, Sign::Changed, "was moved"),
                (Notice::DELETE, Sign::Changed, "was removed"),
            ],
        }
    }
}

impl InotifyWatcher {
    /// It is never closed, since that blocks for longer than a short test takes.
    pub(super) fn start() -> Result<Arc<Self>, Error> {
        let inotify = Inotify::new().map_err(|error| no_watcher(&error))?;
        let watcher = Arc::new(Self { inotify, state: Mutex::default() });
        let reader = watcher.clone();
        let keep_reading = move || {
            while !reader.caught_up().broken {
                sys::wait_readable(&[reader.inotify.fd()], None);
            }
        };
        runtime::spawn_thread("deny", keep_reading).map(|()| watcher)
    }

    fn watch_parent(&self, log: &Arc<TargetLog>, path: &Path) -> io::Result<()> {
        let Some(holder) = path.parent() else { return Ok(()) };
        let is_refusal = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        match self.watch(log, Role::Parent, path) {
            // Nobody with our rights can move it out of a folder that we may not write to.
            Err(error) if is_refusal(&error) => match self.watch(log, Role::ClosedParent, path) {
                Err(error) if is_refusal(&error) && access(holder, AccessFlags::W_OK).is_err() => {
                    Ok(())
                }
                other => other,
            },
            other => other,
        }
    }

    fn watch_absent(&self, log: &Arc<TargetLog>, path: &Path, sign: Sign) -> io::Result<()> {
        self.watch(log, Role::Absent(sign), path)?;
        // It may have appeared between the scan and the watch.
        if scan::inspect(path)?.is_some() {
            log.add(sign, path, "was created");
        }
        Ok(())
    }

    fn watch(&self, log: &Arc<TargetLog>, role: Role, path: &Path) -> io::Result<()> {
        let watched = match role {
            Role::ClosedParent | Role::Absent(_) => path.parent().unwrap_or(path),
            _ => path,
        };
        let events = role.own_events().iter().chain(role.entry_events());
        let mask = events.fold(0, |mask, (event, ..)| mask | event);
        // Another target may have this watch already, and what it has queued is not this one's.
        let mut state = self.caught_up();
        let watch = self.inotify.watch(watched, mask)?;
        let interest = Interest { log: log.clone(), role, path: path.into() };
        state.watches.entry(watch).or_default().push(interest);
        Ok(())
    }

    /// The state, with all that was queued at the call logged.
    fn caught_up(&self) -> MutexGuard<'_, Watches> {
        let mut state = lock(&self.state);
        match self.inotify.take_queued() {
            Ok(notices) => notices.iter().for_each(|notice| self.deliver(&mut state, notice)),
            Err(_) => state.broken = true,
        }
        state
    }

    fn deliver(&self, state: &mut Watches, notice: &Notice) {
        if notice.mask & Notice::OVERFLOW != 0 {
            let logs = state.watches.values().flatten().map(|interest| &interest.log);
            for log in logs.filter(|log| !log.has(Sign::Overflow)) {
                log.add(Sign::Overflow, log.target(), "may have lost events to a full queue");
            }
            return;
        }
        let Some(interests) = state.watches.get_mut(&notice.watch) else { return };
        // A flood on a target that has failed already must not fill the queue for the others.
        interests.retain(|interest| !(interest.log_notice(notice) && interest.log.is_settled()));
        let is_last = notice.mask & (Notice::DELETE_SELF | Notice::UNMOUNT | Notice::IGNORED) != 0;
        if is_last || interests.is_empty() {
            state.watches.remove(&notice.watch);
            self.inotify.unwatch(notice.watch);
        }
    }
}

impl Watcher for InotifyWatcher {
    fn arm(&self, log: &Arc<TargetLog>) -> Result<Scan, Error> {
        lock(&self.state).watches.retain(|&watch, interests| {
            if interests.is_empty() {
                self.inotify.unwatch(watch);
            }
            !interests.is_empty()
        });
        let mut watch = |path: &Path, met| {
            let watched = match met {
                Met::Parent => self.watch_parent(log, path),
                Met::Absent(sign) => self.watch_absent(log, path, sign),
                Met::Folder => self.watch(log, Role::Folder, path),
                Met::File => self.watch(log, Role::File, path),
            };
            watched.map_err(|error| no_watch(path, &error))
        };
        Scan::first(log.target(), &mut watch).inspect_err(|_| lock(&self.state).release(log))
    }

    /// Its watches go at their next event or the next arming. Removing them just before the
    /// process exits would double the time that the exit takes.
    fn disarm(&self, log: &Arc<TargetLog>) -> bool {
        let mut state = self.caught_up();
        state.release(log);
        if state.broken {
            log.add(Sign::WatchLost, log.target(), "has events that could not be read");
        }
        !state.broken
    }
}

impl Watches {
    fn release(&mut self, log: &Arc<TargetLog>) {
        for interests in self.watches.values_mut() {
            interests.retain(|interest| !Arc::ptr_eq(&interest.log, log));
        }
    }
}

impl Interest {
    /// Logs the event if it concerns the target, and says whether it did.
    fn log_notice(&self, notice: &Notice) -> bool {
        let Self { log, role, path } = self;
        if notice.mask & (Notice::UNMOUNT | Notice::IGNORED) != 0 {
            log.add(Sign::WatchLost, path, "is no longer watched");
            return true;
        }
        let (events, path) = match (&notice.name, role) {
            (None, _) => (role.own_events(), path.clone()),
            (Some(name), Role::Folder) => (role.entry_events(), path.join(name)),
            (Some(name), _) if path.file_name() == Some(name) => {
                (role.entry_events(), path.clone())
            }
            _ => return false,
        };
        let Some(&(_, sign, what)) = events.iter().find(|(event, ..)| notice.mask & event != 0)
        else {
            return false;
        };
        let sign = match role {
            // The watch has moved with its folder, so this name may be somewhere else.
            Role::Absent(_) if log.has(Sign::ParentReplaced) => return false,
            // Following a new parent down is a race, which would make the verdict depend on load.
            Role::Absent(sign) => *sign,
            _ => sign,
        };
        log.add(sign, &path, what);
        true
    }
}
