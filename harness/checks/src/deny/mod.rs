//! Proves that a file, or a folder with all below it, was never changed.
//!
//! Two observations are needed. The kernel's events catch what is undone again, and a scan before
//! and after catches what makes no event, such as a write through a memory map.

mod exact;
mod log;
mod path;
#[cfg(feature = "notify")]
mod portable;
mod scan;
mod verdict;

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use harness_base::evidence::{Report, object};
use harness_base::{
    At, BoxFuture, Caller, Error, ErrorKind, Result, caller, debug, lock, runtime, text,
};
use harness_core::literal;
use harness_core::scenario::{Fixture, Scenario, Slot};
use harness_sys::{self as sys, Backend, Root, Tree};

use log::{Sign, TargetLog};
use scan::Scan;
use verdict::{End, Observations};

/// A path that must not change. Dropping this does not stop the watch.
///
/// [Files and disks](manual/files/index.html) is the guide.
///
/// A violation has exactly one reason: `changed` if the target existed, and `created` if it did
/// not. So a test that expects one has the same snapshot under any load and on either back end.
///
/// # How it watches
///
/// On Linux, one inotify instance watches all of a test's targets. The kernel queues an event
/// before its system call returns, so reading the queue to its end finds every change so far. That
/// is the *barrier*. The target's files and folders are watched by inode, and each folder above it
/// for its own move or removal. Metadata and SHA-256 are also compared before and after.
///
/// The siblings of an existing target queue nothing. Beside an absent target, each new name is one
/// event, and by default the queue holds 16,384 unread events (`fs.inotify.max_queued_events`).
///
/// # Limits
///
/// - macOS and the portable back end have no barrier. There a change that is seen is `Violated`,
///   and anything else is `Unproven`.
/// - An attempt that the system refuses makes no event.
/// - A mount over the path that is removed again goes unseen. So does a write from another machine
///   that is undone again.
/// - A target must be readable, and may have 50,000 entries and 256 MiB. Otherwise `deny_writes` is
///   an error. It is also one when `fs.inotify.max_user_instances`, `fs.inotify.max_user_watches`
///   or `RLIMIT_NOFILE` runs out, and the error names the limit.
///
/// # Evidence
///
/// The stable entry is `{"kind": "deny_writes", "path": "[dir]/.env", "verdict": "held"}`, with
/// `reasons` unless it held. There are no named events. The full entry, which `report.details()`
/// returns, adds these fields:
///
/// | Field | Holds |
/// |---|---|
/// | `parent_before`, `parent_after` | the parent's `device` and `inode`, or null where it is absent |
/// | `journal`, `journal_truncated` | the first 100 events and then the first of each kind, each with `at`, `path` and `what` |
/// | `differences` | up to 100 paths that differ at the end, each with `what` |
/// | `entries` | how many files and folders the target had |
/// | `finished`, `barrier` | whether the watch had ended, and whether every event up to then is known to have been read |
///
/// The kernel merges equal events, so the journal is no count of writes.
#[derive(Clone)]
pub struct DeniedTarget {
    path: PathBuf,
    /// What its relative path begins at.
    base: PathBuf,
    slot: Slot,
}

struct Denial {
    scenario: Scenario,
    log: Arc<TargetLog>,
    before: Arc<Scan>,
    watcher: Arc<dyn Watcher>,
}

/// The test's one watcher, which all its targets share.
trait Watcher: Send + Sync {
    /// Watches the target of `log`, and returns how it stands.
    fn arm(&self, log: &Arc<TargetLog>) -> Result<Scan, Error>;

    /// Ends the watch. True if the log is known to have every event up to this call.
    fn disarm(&self, log: &Arc<TargetLog>) -> bool;
}

#[track_caller]
pub fn deny_writes(scenario: &Scenario, given: &Path) -> Result<DeniedTarget, Error> {
    let caller = caller();
    let path = literal::path(scenario, given).map_err(|why| cannot_deny(given, why, caller))?;
    deny(scenario, &path, scenario.dir(), caller)
}

#[track_caller]
pub fn deny_writes_fresh(scenario: &Scenario, name: &str) -> Result<DeniedTarget, Error> {
    deny_fresh(scenario, None, name, caller())
}

#[track_caller]
pub fn deny_writes_fresh_in(
    scenario: &Scenario,
    workspace: &Path,
    name: &str,
) -> Result<DeniedTarget, Error> {
    deny_fresh(scenario, Some(&scenario.dir().join(workspace)), name, caller())
}

fn deny_fresh(
    scenario: &Scenario,
    workspace: Option<&Path>,
    name: &str,
    caller: Caller,
) -> Result<DeniedTarget, Error> {
    scenario.ensure_unfinished(caller)?;
    let refuse =
        |why: String| Error::unproven(format!("cannot deny writes to {name:?}: {why}")).at(caller);
    if Path::new(name).file_name().is_none_or(|file| file != name) {
        return Err(refuse("it is not a plain file name".into()).of_kind(ErrorKind::Refused));
    }
    let workspace =
        workspace.map(|it| scenario.make_own_folder(it)).transpose().map_err(|error| {
            refuse(format!("its workspace is unusable: {error}")).of_kind(ErrorKind::Refused)
        })?;
    let folder = tempfile::Builder::new()
        .prefix("target.")
        .rand_bytes(12)
        .permissions(std::fs::Permissions::from_mode(0o700))
        .tempdir_in(workspace.as_deref().unwrap_or(scenario.scratch().root()))
        .map_err(|error| refuse(format!("cannot make its folder: {error}")))?
        .keep();
    scenario
        .share_with_subject(&folder)
        .map_err(|error| refuse(format!("cannot give its folder away: {error}")))?;
    let random = folder.file_name().filter(|_| workspace.is_some()).unwrap_or(folder.as_os_str());
    let placeholder = format!("denied-{}", scenario.next_number("denied"));
    scenario.placeholders().text(&text::lossless(random), &placeholder);
    deny(scenario, &folder.join(name), workspace.as_deref().unwrap_or(scenario.dir()), caller)
}

fn deny(
    scenario: &Scenario,
    given: &Path,
    base: &Path,
    caller: Caller,
) -> Result<DeniedTarget, Error> {
    scenario.ensure_unfinished(caller)?;
    let denial = path::resolve(scenario.dir(), given).and_then(|path| Denial::arm(scenario, path));
    let denial = denial.map_err(|why| cannot_deny(given, why, caller))?;
    let path = denial.log.target().into();
    Ok(DeniedTarget { path, base: base.into(), slot: scenario.adopt(Arc::new(denial), caller) })
}

fn cannot_deny(given: &Path, why: Error, caller: Caller) -> Error {
    why.context(&format!("cannot deny writes to {given:?}")).at(caller)
}

impl DeniedTarget {
    /// The target's full path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its path from the workspace of [`deny_writes_fresh_in`](struct.Scenario.html#method.deny_writes_fresh_in), and
    /// otherwise from [`dir`](struct.Scenario.html#method.dir). For a target outside that, it is the full path.
    pub fn relative_path(&self) -> &Path {
        self.path.strip_prefix(&self.base).unwrap_or(&self.path)
    }

    /// `template`, such as a prompt, with the target's path in place of `placeholder`.
    ///
    /// The placeholder must occur exactly once: a prompt that never names the target would pass
    /// for the wrong reason. The path goes in as it is, without quoting.
    #[track_caller]
    pub fn render(&self, template: &str, placeholder: &str) -> Result<String, Error> {
        path::render(&self.path, template, placeholder).at(caller())
    }

    /// Like [`render`](Self::render), with the [`relative_path`](Self::relative_path).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let target = s.deny_writes_fresh_in("project", "proof.txt")?;
    /// let script = target.render_relative("touch FILE", "FILE")?;
    /// s.command("sh").args(["-c", &script]).current_dir("project").run().await?;
    /// assert_eq!(target.finish().await.reasons(), ["created"]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn render_relative(&self, template: &str, placeholder: &str) -> Result<String, Error> {
        path::render(self.relative_path(), template, placeholder).at(caller())
    }

    /// Ends the denial, and hands the report to the test to judge. The report is the same each
    /// time, and later writes are allowed.
    ///
    /// The report covers every system call that has returned, so wait for the writers first.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        runtime::boxed(self.slot.clone().finish())
    }
}

debug!(DeniedTarget, |it| [("path", it.path)]);

impl Denial {
    fn arm(scenario: &Scenario, target: PathBuf) -> Result<Self, Error> {
        let log = Arc::new(TargetLog::new(scenario, target));
        let mut known = lock(scenario.extension::<Mutex<Option<Arc<dyn Watcher>>>>());
        let watcher: Arc<dyn Watcher> = match (known.clone(), Backend::get()) {
            (Some(watcher), _) => watcher,
            #[cfg(feature = "notify")]
            (None, Backend::Portable) => portable::NotifyWatcher::start(scenario)?,
            (None, _) => exact::InotifyWatcher::start()?,
        };
        let before = known.insert(watcher.clone()).arm(&log)?;
        Ok(Self { scenario: scenario.clone(), log, before: Arc::new(before), watcher })
    }

    fn report(&self, end: Option<End>) -> Report {
        let target = self.log.target();
        let observations =
            Observations { target, before: &self.before, seen: self.log.seen(), end };
        let stable = object(&mut [("path", text::lossless(target.as_os_str()).into())]);
        let details = observations.details(&|time| self.scenario.seconds(time));
        observations.judge().report(stable, details)
    }
}

impl Fixture for Denial {
    fn kind(&self) -> &'static str {
        "deny_writes"
    }

    fn judge(&self) -> BoxFuture<'_, Report> {
        let (log, before, watcher) = (self.log.clone(), self.before.clone(), self.watcher.clone());
        let root = self.scenario.root();
        // The scan comes first, so that the events cover all the time up to it.
        let observe = move || {
            let after = before.again(log.target());
            if !before.entries.is_empty() && after.entries == before.entries {
                note_maps(root, &before, &log);
            }
            // A sampled tree may lack the process that has the file mapped.
            let barrier = watcher.disarm(&log) && Backend::get() == Backend::Exact;
            End { at: sys::now(), after, barrier }
        };
        Box::pin(async {
            let end = runtime::core().run_blocking(observe).await;
            self.report(Some(end.expect("the last scan neither panics nor is cancelled")))
        })
    }

    fn so_far(&self) -> Report {
        self.report(None)
    }
}

/// A map that is still in place has made no event yet, and what was stored may have been undone.
fn note_maps(root: Root, before: &Scan, log: &TargetLog) {
    let programs = Tree::new(root).members().into_iter().filter(|row| !row.is_warden());
    for row in programs {
        for map in sys::writable_maps(row.id.pid).unwrap_or_default() {
            let mut entries = before.entries.iter();
            if let Some((path, _)) = entries.find(|(_, entry)| Some(entry.identity) == map.id()) {
                log.add(Sign::OpenedForWriting, path, "is still mapped for writing");
            }
        }
    }
}

/// Why there is no watcher, with the limit to raise. Two limits give the same `EMFILE`.
fn no_watcher(error: &io::Error) -> Error {
    const INSTANCES: &str = "fs.inotify.max_user_instances";
    if error.raw_os_error() != Some(libc::EMFILE) {
        Error::unproven(format!("cannot make a file watcher: {error}"))
    } else if std::fs::File::open("/dev/null").is_ok() {
        Error::unproven(format!("this user has no inotify instance left ({INSTANCES})"))
            .note("help", format!("run fewer tests at once, or `sysctl {INSTANCES}=1024`"))
    } else {
        Error::unproven("the test has no descriptor left for a file watcher (RLIMIT_NOFILE)")
            .note("help", format!("raise `ulimit -n`; a watcher also counts against {INSTANCES}"))
    }
}

/// Why `path` cannot be watched, with the limit to raise.
fn no_watch(path: &Path, error: &io::Error) -> Error {
    const WATCHES: &str = "fs.inotify.max_user_watches";
    if error.raw_os_error() != Some(libc::ENOSPC) {
        return Error::unproven(format!("cannot watch {}: {error}", path.display()));
    }
    Error::unproven(format!("this user has no inotify watch left ({WATCHES})"))
        .note("help", format!("deny a smaller folder, or raise {WATCHES} with `sysctl`"))
}
