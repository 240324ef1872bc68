//! Wakes waits on files. It only makes them prompt: each wait also checks again on a timer, so a
//! lost event, or a system without inotify, costs time and nothing else.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use harness_base::{Watched, runtime};
use harness_sys as sys;
use harness_sys::inotify::{Inotify, Notice};
use tokio::io::unix::AsyncFd;
use tokio::sync::futures::Notified;

use super::Scenario;

const WATCHED_PAUSE: Duration = Duration::from_millis(50);
const UNWATCHED_PAUSE: Duration = Duration::from_millis(5);

/// Reads are left out, since our own checks must not wake us again.
const CHANGES: u32 = Notice::CREATE
    | Notice::MODIFY
    | Notice::CLOSE_WRITE
    | Notice::ATTRIB
    | Notice::MOVED_FROM
    | Notice::MOVED_TO
    | Notice::DELETE
    | Notice::MOVE_SELF
    | Notice::DELETE_SELF;

/// One for a test, made for the first wait.
struct FileWatcher {
    inotify: Inotify,
    changes: Watched<()>,
    /// A wait is listening. Otherwise events stay in the kernel's queue, and a busy folder costs nothing.
    is_wanted: Watched<bool>,
}

impl Scenario {
    /// Asks `is_done` now, and whenever the file at `path` may have changed, until it says yes.
    pub(crate) async fn until_file(&self, path: &Path, is_done: &mut (dyn FnMut() -> bool + Send)) {
        let watcher: &OnceLock<Option<Arc<FileWatcher>>> = self.extension();
        let watcher = watcher.get_or_init(|| FileWatcher::start().ok());
        loop {
            let changed = match watcher {
                Some(watcher) if watcher.watch(path) => Some(watcher.next_change()),
                _ => None,
            };
            if is_done() {
                return;
            }
            match changed {
                Some(changed) => _ = runtime::timeout(WATCHED_PAUSE, changed).await,
                None => runtime::sleep(UNWATCHED_PAUSE).await,
            }
        }
    }
}

impl FileWatcher {
    fn start() -> io::Result<Arc<Self>> {
        let _core = runtime::core().enter();
        let watcher = Arc::new(Self {
            inotify: Inotify::new()?,
            changes: Watched::default(),
            is_wanted: Watched::default(),
        });
        let queue = sys::readable(watcher.inotify.fd().try_clone_to_owned()?)?;
        runtime::spawn(watcher.clone().announce_changes(queue));
        Ok(watcher)
    }

    async fn announce_changes(self: Arc<Self>, queue: AsyncFd<OwnedFd>) {
        while let Ok(mut ready) = queue.readable().await {
            self.is_wanted.until_it_is(true).await;
            ready.clear_ready();
            let _ = self.inotify.take_queued();
            self.is_wanted.set(false);
            self.changes.notify();
        }
    }

    fn next_change(&self) -> Notified<'_> {
        let changed = self.changes.changed();
        self.is_wanted.set(true);
        changed
    }

    /// Watches the nearest folder above `path` that exists, and says whether it could.
    fn watch(&self, path: &Path) -> bool {
        let Some(folder) = path.ancestors().skip(1).find(|folder| folder.is_dir()) else {
            return false;
        };
        folder.canonicalize().is_ok_and(|real| self.inotify.watch(&real, CHANGES).is_ok())
    }
}
