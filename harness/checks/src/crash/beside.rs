//! Files that the run has written outside the folder. A crash would reach those too, and no state does.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use harness_base::evidence::{Finding, Reason};
use harness_base::{Error, text};
use harness_sys::inotify::{Inotify, Notice};
use walkdir::WalkDir;

use super::Plan;
use super::model::Model;
use super::run::{Beside, Run};
use super::user::User;

const MAX_FILES: usize = 1000;
/// How many states the check is tried on without those files.
const MAX_TRIALS: usize = 300;
const HELP: &str = "crash-test a folder that holds both";

/// A bad state proves nothing if the program kept a journal next to the folder, which the state lacks.
pub(super) fn ensure_no_journal(user: &User<'_>, run: &Run, crash: &str) -> Result<(), Finding> {
    let folder = user.folder.path();
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    let is_journal = |file: &&Beside| {
        let own_name = file.path.file_name().unwrap_or_default().as_encoded_bytes();
        let suffix = own_name.strip_prefix(name).and_then(<[u8]>::first);
        let is_named_after_it = suffix.is_some_and(u8::is_ascii_punctuation);
        let is_journal = match file.is_synced {
            true => is_named_after_it || !folder.is_dir(),
            // A log that is named after the folder is still there at the end.
            false => is_named_after_it && !file.path.exists(),
        };
        is_journal && file.path.parent() == folder.parent()
    };
    let Some(journal) = run.beside.iter().find(is_journal) else { return Ok(()) };
    let (plan, journal) = (user.plan, text::lossless(journal.path.as_os_str()));
    let failure = Error::unproven(format!(
        "the check fails after {crash}, but the run also kept {}, which is outside {} and so in no state",
        plan.shown(&journal),
        plan.shown_folder()
    ));
    Err((Reason::BlindSpot, failure.note("help", HELP)))
}

/// The files that the run has left outside the folder, in the test's own folders.
pub(super) struct Leftovers {
    files: Vec<PathBuf>,
    /// `None` if they cannot be watched.
    reads: Option<Inotify>,
}

impl Leftovers {
    pub(super) fn watch(plan: &Plan, run: &Run) -> Self {
        let tops = run.beside.iter().map(|it| &it.path).filter(|path| plan.owns(path));
        let entries = tops.flat_map(|top| WalkDir::new(top).follow_root_links(false)).flatten();
        let files = entries.filter(|it| it.file_type().is_file()).take(MAX_FILES);
        let mut files = Vec::from_iter(files.map(walkdir::DirEntry::into_path));
        harness_base::sort::ascending(&mut files);
        files.dedup();
        let uses = Notice::ACCESS | Notice::CLOSE_NOWRITE | Notice::MOVE_SELF | Notice::DELETE_SELF;
        let reads = files.first().and_then(|_| Inotify::new().ok());
        let reads = reads.filter(|reads| files.iter().all(|file| reads.watch(file, uses).is_ok()));
        Self { files, reads }
    }

    fn may_have_been_read(&self) -> bool {
        let notices = self.reads.as_ref().and_then(|reads| reads.take_queued().ok());
        !self.files.is_empty() && notices.is_none_or(|notices| !notices.is_empty())
    }

    /// Every state has passed. That proves nothing if one of them needed these files, as they were at the end.
    pub(super) async fn ensure_no_rescue(
        self,
        user: &mut User<'_>,
        run: &Run,
        end: &Model<'_>,
    ) -> Result<(), Finding> {
        if !self.may_have_been_read() {
            return Ok(());
        }
        let hidden = Hidden::new(user.plan.scenario.scratch().root(), &self.files)?;
        user.put(&end.intact())?;
        // What it needs even then is no rescue, but something like a list of what to expect.
        if !user.passes_quickly(user.state(run, end.promise(), "no crash")).await {
            return Ok(());
        }
        let (mut model, mut tried) = (Model::new(&run.steps, user.plan.losses), HashSet::new());
        while tried.len() < MAX_TRIALS && model.advance() {
            for disk in model.states() {
                if tried.len() >= MAX_TRIALS || !tried.insert((disk.fingerprint(), model.promise()))
                {
                    continue;
                }
                hidden.clear_their_places();
                user.put(&disk)?;
                let state = user.state(
                    run,
                    model.promise(),
                    "a crash, without the files beside the folder",
                );
                if !user.passes_trial(state).await {
                    return Err(self.rescue(user.plan));
                }
            }
        }
        Ok(())
    }

    fn rescue(&self, plan: &Plan) -> Finding {
        let files = self.files.iter().take(5).map(|it| plan.shown(&text::lossless(it.as_os_str())));
        let failure = Error::unproven(format!(
            "some states pass only with what the run wrote outside {}, which no crash has touched",
            plan.shown_folder()
        ));
        let failure = failure.note("outside", Vec::from_iter(files).join("\n"));
        (Reason::BlindSpot, failure.note("help", HELP))
    }
}

/// Files that have been moved away, until this is dropped.
struct Hidden<'a> {
    /// Each file's own path, and where it is now.
    moved: Vec<(&'a Path, PathBuf)>,
    _folder: tempfile::TempDir,
}

impl<'a> Hidden<'a> {
    fn new(scratch: &Path, files: &'a [PathBuf]) -> Result<Self, Finding> {
        let folder = tempfile::tempdir_in(scratch).map_err(|error| {
            (Reason::HarnessFault, Error::internal(format!("cannot make a folder: {error}")))
        })?;
        let mut moved = Vec::new();
        for (index, file) in files.iter().enumerate() {
            let away = folder.path().join(index.to_string());
            if has_no_link_above(file) && fs::rename(file, &away).is_ok() {
                moved.push((file.as_path(), away));
            }
        }
        Ok(Self { moved, _folder: folder })
    }

    /// The check may have made them anew.
    fn clear_their_places(&self) {
        for (file, _) in self.moved.iter().filter(|(file, _)| has_no_link_above(file)) {
            let _ = fs::remove_file(file);
        }
    }
}

impl Drop for Hidden<'_> {
    fn drop(&mut self) {
        for (file, away) in self.moved.iter().filter(|(file, _)| has_no_link_above(file)) {
            let _ = fs::rename(away, file);
        }
    }
}

/// A link that the check has made could lead out of the test's folders.
pub(super) fn has_no_link_above(file: &Path) -> bool {
    file.parent().is_some_and(|above| above.canonicalize().is_ok_and(|real| real == above))
}
