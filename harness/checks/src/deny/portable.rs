//! Watches with `notify`, for the portable back end. What it reports did happen, but nothing says
//! that it reports everything, so it can show a violation and never the lack of one.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;
use std::{fs, io};

use harness_base::{Error, Result, files, lock, scaled};
use harness_core::scenario::Scenario;
use harness_sys as sys;
use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Config, Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::log::{Sign, TargetLog};
use super::scan::{Met, Scan};
use super::{Watcher, no_watch, no_watcher};

const SENTINEL_LIMIT: Duration = Duration::from_secs(2);

pub(super) struct NotifyWatcher {
    notify: Mutex<RecommendedWatcher>,
    /// The folders that are watched with all below them.
    trees: Mutex<Vec<PathBuf>>,
    inbox: Arc<Receiver>,
}

#[derive(Default)]
struct Receiver {
    /// Each with how its target stood at first.
    logs: Mutex<Vec<(Arc<TargetLog>, Scan)>>,
    /// Where the sentinels are made, each named by its number.
    folder: PathBuf,
    sentinels: Mutex<Sentinels>,
    arrived: Condvar,
}

#[derive(Default)]
struct Sentinels {
    made: u64,
    arrived: u64,
}

impl NotifyWatcher {
    pub(super) fn start(scenario: &Scenario) -> Result<Arc<Self>, Error> {
        let folder = scenario.scratch().root().join("sentinels");
        files::create_private_dir(&folder).map_err(|error| no_watcher(&error))?;
        let inbox = Arc::new(Receiver { folder, ..Receiver::default() });
        let receiver = inbox.clone();
        let receive = move |event: notify::Result<Event>| {
            event.iter().for_each(|event| receiver.receive(event));
        };
        let notify =
            RecommendedWatcher::new(receive, Config::default().with_follow_symlinks(false))
                .map_err(|error| no_watcher(&cause(error)))?;
        let watcher = Self { notify: Mutex::new(notify), trees: Mutex::default(), inbox };
        watcher.watch(&watcher.inbox.folder, RecursiveMode::NonRecursive)?;
        Ok(Arc::new(watcher))
    }

    fn watch(&self, folder: &Path, mode: RecursiveMode) -> Result<(), Error> {
        let mut trees = lock(&self.trees);
        // A second watch on a folder replaces the first.
        if mode == RecursiveMode::NonRecursive && trees.iter().any(|tree| tree == folder) {
            return Ok(());
        }
        lock(&self.notify).watch(folder, mode).map_err(|error| no_watch(folder, &cause(error)))?;
        trees.extend((mode == RecursiveMode::Recursive).then(|| folder.into()));
        Ok(())
    }
}

impl Watcher for NotifyWatcher {
    fn arm(&self, log: &Arc<TargetLog>) -> Result<Scan, Error> {
        let before = Scan::first(log.target(), &mut |path, met| match met {
            Met::Folder if path == log.target() => self.watch(path, RecursiveMode::Recursive),
            Met::File | Met::Absent(_) if log.target().starts_with(path) => {
                self.watch(path.parent().unwrap_or(path), RecursiveMode::NonRecursive)
            }
            _ => Ok(()),
        })?;
        // Events from before the call may still be on their way.
        self.inbox.catch_up();
        lock(&self.inbox.logs).push((log.clone(), before.clone()));
        Ok(before)
    }

    fn disarm(&self, log: &Arc<TargetLog>) -> bool {
        self.inbox.catch_up();
        lock(&self.inbox.logs).retain(|(other, _)| !Arc::ptr_eq(other, log));
        false
    }
}

impl Receiver {
    /// Makes an event and waits for it, by when earlier ones have most likely arrived too.
    fn catch_up(&self) {
        let mut sentinels = lock(&self.sentinels);
        sentinels.made += 1;
        let number = sentinels.made;
        let sentinel = self.folder.join(number.to_string());
        if fs::File::create_new(&sentinel).is_ok() {
            let is_due = |sentinels: &mut Sentinels| sentinels.arrived < number;
            drop(self.arrived.wait_timeout_while(sentinels, scaled(SENTINEL_LIMIT), is_due));
            let _ = fs::remove_file(sentinel);
        }
    }

    fn receive(&self, event: &Event) {
        let (sign, what) = match event.kind {
            EventKind::Create(_) => (Sign::Changed, "was created"),
            EventKind::Remove(_) => (Sign::Changed, "was removed"),
            EventKind::Modify(ModifyKind::Name(_)) => (Sign::Changed, "was moved"),
            EventKind::Modify(ModifyKind::Data(_)) => (Sign::Changed, "was written to"),
            EventKind::Modify(_) => (Sign::Changed, "had its attributes changed"),
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => {
                (Sign::OpenedForWriting, "was open for writing")
            }
            _ => return,
        };
        for path in &event.paths {
            for (log, before) in
                lock(&self.logs).iter().filter(|it| path.starts_with(it.0.target()))
            {
                if sys::EVENTS_ARE_CHANGES || !before.has_unchanged(path) {
                    log.add(sign, path, what);
                }
            }
            let name = path.strip_prefix(&self.folder).ok().and_then(Path::to_str);
            if let Some(number) = name.and_then(|name| name.parse().ok()) {
                let arrived = &mut lock(&self.sentinels).arrived;
                *arrived = (*arrived).max(number);
                self.arrived.notify_all();
            }
        }
    }
}

fn cause(error: notify::Error) -> io::Error {
    match error.kind {
        notify::ErrorKind::Io(error) => error,
        notify::ErrorKind::MaxFilesWatch => io::Error::from_raw_os_error(libc::ENOSPC),
        _ => io::Error::other(error),
    }
}
