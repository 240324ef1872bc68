//! Wakes waits on files. It only makes them prompt: each wait also looks again on a timer, so a
//! lost event, or no watcher at all, costs time and nothing else.

use std::collections::HashSet;
use std::future::Future;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use notify::event::{AccessKind, AccessMode};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::watch;

use super::Scenario;
use crate::base::runtime::{self, lock};

const WATCHED_LOOK: Duration = Duration::from_millis(50);
const UNWATCHED_LOOK: Duration = Duration::from_millis(5);

/// The watcher, and the folders that it has been given, each with its inode.
type Watching = (RecommendedWatcher, HashSet<(PathBuf, u64)>);

/// One watcher a test, made for the first wait.
#[derive(Default)]
pub(super) struct Watcher {
    changes: watch::Sender<()>,
    notify: OnceLock<Option<Mutex<Watching>>>,
}

impl Scenario {
    /// Ends when the file at `path` may have changed since this call. Call it before looking.
    pub(crate) fn watch_file(&self, path: &Path) -> impl Future<Output = ()> + Send + use<> {
        let Watcher { changes, notify } = &self.shared.watcher;
        let mut changed = changes.subscribe();
        let notify = notify.get_or_init(|| {
            let changes = changes.clone();
            let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
                // Our own looks open the file, and must not wake us again.
                let is_read = |kind| matches!(kind, EventKind::Access(how) if how != AccessKind::Close(AccessMode::Write));
                if !event.is_ok_and(|event| is_read(event.kind)) {
                    changes.send_replace(());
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
        let look = if notify.as_ref().zip(folder).is_some_and(watch) {
            WATCHED_LOOK
        } else {
            UNWATCHED_LOOK
        };
        async move {
            runtime::timeout(look, changed.changed()).await;
        }
    }
}
