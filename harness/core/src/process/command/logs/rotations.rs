//! Accounts for the rotations of a log, so that a guard has seen every line or knows that it has not.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use harness_base::{VecMap, VecSet, regex};
use harness_sys::FileId;
use harness_sys::inotify::{Inotify, Notice, Watch};

use super::bytes::{self, Mark};
use crate::process::command::output::guard::Guard;
use crate::process::command::start::input;

const COMPRESSED: [&str; 5] = ["gz", "bz2", "xz", "zst", "zip"];
const NAMED: u32 = Notice::CREATE | Notice::MOVED_TO;
/// How many files of unknown origin are kept open, and how many marks of an emptied log.
const MAX_KEPT: usize = 100;

#[derive(Default)]
pub(crate) struct Rotations {
    /// The files beside the log from before the start, with their lengths and times then.
    before: VecMap<FileId, (u64, SystemTime)>,
    /// The end of the log from before the start.
    older: Mark,
    /// Shows each file that gets or loses the log's name, once there is a folder to watch.
    notices: Option<Inotify>,
    folder: Option<(Watch, FileId)>,
    /// Why the folder cannot be watched, on a system that could.
    error: Option<io::Error>,
    followed: VecSet<FileId>,
    /// The present names of files that have had the log's, and whether one is getting the next.
    renamed: VecSet<OsString>,
    is_renaming: bool,
    /// Where the log ended each time that it was emptied. A copy of it has such a mark.
    emptied: Vec<Mark>,
    /// What was in a new folder before that could be watched. Each may have been the log.
    unwatched: Vec<(Neighbour, File)>,
    /// How many times the log has been replaced or emptied, less the new files that were followed.
    gaps: isize,
}

struct Neighbour {
    path: PathBuf,
    id: FileId,
    /// Its length, and the time of its last write.
    state: (u64, SystemTime),
}

impl Rotations {
    /// `existing` is the log that is there by now, with its end.
    pub(crate) fn new(log: &Path, existing: Option<(FileId, Mark)>) -> Self {
        let (id, older) = existing.unzip();
        let (followed, older) = (id.into_iter().collect(), older.unwrap_or_default());
        let before = neighbours(log, 1).map(|it| (it.id, it.state)).collect();
        let mut new = Self { before, older, followed, ..Self::default() };
        match Inotify::new() {
            Ok(notices) => new.notices = Some(notices),
            Err(error) => new.error = (error.kind() != io::ErrorKind::Unsupported).then_some(error),
        }
        new.watch(log);
        new
    }

    /// Whether the folder that the log is in now has only just come to be watched.
    fn watch(&mut self, log: &Path) -> bool {
        let Some((notices, folder)) = self.notices.as_ref().zip(log.parent()) else { return false };
        let id = FileId::at(folder);
        if let Some((replaced, _)) = self.folder.take_if(|(_, watched)| Some(*watched) != id) {
            notices.unwatch(replaced);
        }
        let Some(id) = id.filter(|_| self.folder.is_none()) else { return false };
        // Without the removals between them, the kernel would merge two creations into one.
        let events = NAMED | Notice::DELETE | Notice::MOVED_FROM;
        match folder.canonicalize().and_then(|folder| notices.watch(&folder, events)) {
            Ok(watch) => (self.folder, self.error) = (Some((watch, id)), None),
            Err(error) => self.error = Some(error),
        }
        self.folder.is_some()
    }

    pub(crate) fn look(&mut self, log: &Path) {
        let notices = match &self.notices {
            Some(notices) => notices.take_queued().unwrap_or_default(),
            None => Vec::new(),
        };
        for Notice { watch, mask, name } in notices {
            let is_log = name.as_deref() == log.file_name();
            self.gaps += isize::from(mask & Notice::OVERFLOW != 0 || (mask & NAMED != 0 && is_log));
            let was_log = name.as_ref().is_some_and(|name| self.renamed.remove(name));
            if self.is_renaming
                && mask & Notice::MOVED_TO != 0
                && let Some(name) = name
            {
                self.renamed.insert(name);
            }
            self.is_renaming = mask & Notice::MOVED_FROM != 0 && (is_log || was_log);
            // A new folder may get the number of one that was removed.
            self.folder.take_if(|(ours, _)| mask & Notice::IGNORED != 0 && *ours == watch);
        }
        let first = FileId::at(log);
        if self.watch(log) {
            self.gaps += isize::from(first.is_some_and(|id| !self.followed.contains(&id)));
            let others = neighbours(log, usize::MAX).filter(|it| it.path != log);
            let open = |it: Neighbour| input::open(&it.path).ok().map(|file| (it, file));
            self.unwatched.extend(others.filter_map(open).take(MAX_KEPT - self.unwatched.len()));
        }
    }

    /// A new file has been opened under the log's name.
    pub(crate) fn follow(&mut self, id: FileId) {
        self.gaps -= isize::from(self.folder.is_some());
        self.followed.insert(id);
    }

    /// The log has been emptied in place, after this start had written it up to `end`.
    pub(crate) fn note_emptied(&mut self, end: Mark) {
        self.gaps += 1;
        self.emptied.extend((self.emptied.len() < MAX_KEPT).then_some(end));
    }

    /// Shows the guard each new rotated file that is not `open`. One must be there for each gap.
    pub(crate) fn judge(
        mut self,
        log: &Path,
        open: &[FileId],
        guard: &mut Guard,
    ) -> io::Result<()> {
        self.look(log);
        if let Some(error) = &self.error {
            return Err(io::Error::other(format!("its folder cannot be watched: {error}")));
        }
        let [name, stem, extension] = [log.file_name(), log.file_stem(), log.extension()]
            .map(|part| ::regex::escape(&part.unwrap_or_default().to_string_lossy()));
        // `app.log.1` or `app-2030-01-01.log`. A name such as `app-2.log` may be another program's.
        let date = r"20\d\d-?[01]\d-?[0-3]\d";
        let rotated = regex(format!(r"^({name}[._-](old|\d)|{stem}[._-]{date}.*\.{extension}\b)"));
        let related = regex(format!("^{stem}"));
        for neighbour in neighbours(log, 1) {
            let Neighbour { path, id, state } = &neighbour;
            let name = path.file_name().unwrap_or_default();
            let [is_named, is_related] =
                [&rotated, &related].map(|it| it.find(&name.to_string_lossy(), 0).is_some());
            let was_log = is_named || self.renamed.contains(name);
            let is_new = self.before.get(id) != Some(state) && !open.contains(id) && path != log;
            if !is_new || !(was_log || is_related) {
                continue;
            }
            if was_log && path.extension().is_some_and(|it| COMPRESSED.iter().any(|end| it == *end))
            {
                return Err(io::Error::other(format!("{} is compressed", path.display())));
            }
            match input::open(path) {
                Ok(file) if was_log || self.emptied.iter().any(|end| end.is_in(&file)) => {
                    bytes::judge(&file, &self.older, state.0, guard)?;
                    self.gaps -= isize::from(!self.followed.contains(id));
                }
                Ok(file) if self.notices.is_none() && self.unwatched.len() < MAX_KEPT => {
                    self.unwatched.push((neighbour, file));
                }
                Err(error) if was_log => return Err(error),
                _ => {}
            }
        }
        for (Neighbour { path, state, .. }, file) in &self.unwatched {
            let mut trial = guard.with_same_rules();
            bytes::judge(file, &self.older, state.0, &mut trial)?;
            if trial.has_found() {
                let doubt =
                    "has a denied line, and may have been the log before its folder was watched";
                return Err(io::Error::other(format!("{} {doubt}", path.display())));
            }
        }
        let lost =
            "it was emptied or replaced with no copy left beside it, so lines may have been lost";
        if self.gaps > 0 { Err(io::Error::other(lost)) } else { Ok(()) }
    }
}

/// The regular files in the folder of `log`, down to this depth.
fn neighbours(log: &Path, depth: usize) -> impl Iterator<Item = Neighbour> {
    let describe = |entry: walkdir::DirEntry| {
        let file = entry.metadata().ok().filter(|it| it.is_file())?;
        let state = (file.len(), file.modified().ok()?);
        Some(Neighbour { path: entry.into_path(), id: FileId::of(&file), state })
    };
    let folder = walkdir::WalkDir::new(log.parent().unwrap_or(log)).max_depth(depth);
    folder.into_iter().flatten().filter_map(describe)
}
