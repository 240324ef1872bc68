//! Wakes waits on files. It only makes them prompt: each wait also checks again on a timer, so a
//! lost event, or no watcher at all, costs time and nothing else.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use notify::event::{AccessKind, AccessMode};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::Scenario;
use crate::base::{Watched, lock, runtime};

const WATCHED_PAUSE: Duration = Duration::from_millis(50);
const UNWATCHED_PAUSE: Duration = Duration::from_millis(5);

/// The watcher, and the folders that it has been given, each with its inode.
type Watching = (RecommendedWatcher, HashSet<(PathBuf, u64)>);

/// One watcher a test, made for the first wait.
#[derive(Default)]
struct FileWaker {
    changes: Arc<Watched<()>>,
    notify: OnceLock<Option<Mutex<Watching>>>,
}

impl Scenario {
    /// Runs `check` now, and whenever the file at `path` may have changed, until it returns something.
    pub(crate) async fn until_file<T>(
        &self,
        path: &Path,
        mut check: impl FnMut() -> Option<T>,
    ) -> T {
        let watcher: &FileWaker = self.extension();
        loop {
            let changed = watcher.changes.changed();
            let pause = if watcher.watch(path) { WATCHED_PAUSE } else { UNWATCHED_PAUSE };
            if let Some(found) = check() {
                return found;
            }
            runtime::timeout(pause, changed).await;
        }
    }
}

impl FileWaker {
    /// Watches the nearest folder above `path` that exists, and says whether it could.
    fn watch(&self, path: &Path) -> bool {
        let Self { changes, notify } = self;
        let notify = notify.get_or_init(|| {
            let changes = changes.clone();
            let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
                // Our own checks open the file, and must not wake us again.
                let is_read = |kind| matches!(kind, EventKind::Access(how) if how != AccessKind::Close(AccessMode::Write));
                if !event.is_ok_and(|event| is_read(event.kind)) {
                    changes.notify();
                }
            });
            watcher.ok().map(|watcher| Mutex::new((watcher, HashSet::new())))
        });
        let folder = path.ancestors().skip(1).find_map(|folder| {
            Some((folder.to_owned(), folder.metadata().ok().filter(|found| found.is_dir())?.ino()))
        });
        let watch = |(notify, folder): (&Mutex<Watching>, (PathBuf, u64))| {
            let (notify, watched) = &mut *lock(notify);
            watched.contains(&folder)
                || (notify.watch(&folder.0, RecursiveMode::NonRecursive).is_ok()
                    && watched.insert(folder))
        };
        notify.as_ref().zip(folder).is_some_and(watch)
    }
}
