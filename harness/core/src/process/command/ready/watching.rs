//! Whether a command's tree has begun to watch a path for changes.

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::Path;
use std::time::Duration;

use harness_base::{Error, FAST, Result, poll_until, runtime};
use harness_sys::inotify::{Inotify, Notice};
use harness_sys::{self as sys, Backend, Pid};

use crate::process::command::Launch;

const QUIET: Duration = Duration::from_millis(75);
const QUIET_ATTEMPTS: usize = 4;

/// Waits until a change at `path` would be reported to a process of the tree.
pub(super) async fn until_watched(launch: &Launch, path: &Path) -> Result<(), Error> {
    if Backend::get() == Backend::Portable {
        return Err(Error::unproven("`Ready::watching` needs Linux's inotify, and its back end")
            .note("help", "wait for what the program prints once it is watching"));
    }
    let blind =
        |error| Error::unproven(format!("cannot see who watches {}: {error}", path.display()));
    let inotify = Inotify::new().map_err(blind)?;
    let watched = poll_until!(
        FAST,
        is_watched(launch, &inotify, path).map(|it| it.then_some(())).transpose()
    )
    .await;
    // Closing it takes milliseconds.
    runtime::core().run_blocking(move || drop(inotify));
    watched.map_err(blind)?;
    until_quiet(launch).await;
    Ok(())
}

/// A watch is not always enough: a recursive watcher has more folders to add, and entr discards the
/// events of its first 50 ms. Both are done once they sleep without a break. A program with a timer
/// never does, so reaching the limit is no error.
async fn until_quiet(launch: &Launch) {
    let sleeps =
        || Vec::from_iter(launch.members().iter().map(|row| (row.id, sys::sleeps(row.id.pid))));
    launch.until_written().await;
    for _ in 0..QUIET_ATTEMPTS {
        let before = sleeps();
        runtime::sleep(QUIET).await;
        launch.until_written().await;
        if sleeps() == before {
            return;
        }
    }
}

/// A folder needs a watch of its own. For anything else, one on its folder will do.
fn is_watched(launch: &Launch, inotify: &Inotify, path: &Path) -> std::io::Result<bool> {
    let pids: Vec<Pid> = launch.members().iter().map(|row| row.id.pid).collect();
    let events = |path: &Path| match inotify.watched_by(&pids, path) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(0),
        events => events,
    };
    let through_folder = match path.metadata() {
        Ok(found) if found.is_dir() => 0,
        Ok(_) => Notice::MODIFY | Notice::CLOSE_WRITE,
        Err(_) => Notice::CREATE | Notice::MOVED_TO | Notice::CLOSE_WRITE,
    };
    Ok(events(path)? != 0 || events(path.parent().unwrap_or(path))? & through_folder != 0)
}
