//! Accounts for the rotations of a log, so that a guard has seen every line or knows that it has not.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::guard::Guard;
use super::lines::WholeLines;
use crate::base::regex;
use crate::sys::FileId;
use crate::sys::inotify::{Inotify, Notice};

const COMPRESSED: [&str; 5] = ["gz", "bz2", "xz", "zst", "zip"];
const NAMED: u32 = Notice::CREATE | Notice::MOVED_TO;

pub(super) struct Rotations {
    /// The rotated files from before the start, with their lengths and times then.
    before: HashMap<FileId, (u64, SystemTime)>,
    /// Shows each file that gets the log's name, once there is a folder to watch.
    folder: Option<Inotify>,
    is_watching: bool,
    /// How many times the log has been replaced or emptied, less the new files that were followed.
    pub(super) gaps: isize,
}

impl Rotations {
    pub(super) fn new(log: &Path) -> Self {
        let before = rotated(log).into_iter().map(|(_, id, state)| (id, state)).collect();
        let mut new = Self { before, folder: Inotify::new().ok(), is_watching: false, gaps: 0 };
        new.look(log);
        new
    }

    pub(super) fn look(&mut self, log: &Path) {
        let Some(folder) = &self.folder else { return };
        if !self.is_watching {
            // Without the removals between them, the kernel would merge two creations into one.
            let watch =
                |path: PathBuf| folder.watch(&path, NAMED | Notice::DELETE | Notice::MOVED_FROM);
            self.is_watching =
                log.parent().is_some_and(|it| it.canonicalize().and_then(watch).is_ok());
        }
        let is_gap = |it: &Notice| {
            it.mask & Notice::OVERFLOW != 0
                || (it.mask & NAMED != 0 && it.name.as_deref() == log.file_name())
        };
        self.gaps += folder.take_queued().into_iter().flatten().filter(is_gap).count() as isize;
    }

    /// A new file has been opened under the log's name.
    pub(super) fn follow(&mut self) {
        self.gaps -= isize::from(self.is_watching);
    }

    /// Shows the guard each new rotated file that has not been `followed`. One must be there for each gap.
    pub(super) fn judge(
        mut self,
        log: &Path,
        followed: &[FileId],
        guard: &mut Guard,
    ) -> io::Result<()> {
        self.look(log);
        for (path, id, state) in rotated(log) {
            if self.before.get(&id) == Some(&state) || followed.contains(&id) {
                continue;
            } else if path.extension().is_some_and(|it| COMPRESSED.iter().any(|known| it == *known))
            {
                return Err(io::Error::other(format!("{} is compressed", path.display())));
            }
            let (mut file, mut lines) = (File::open(&path)?.take(state.0), WholeLines::default());
            let mut chunk = vec![0; 64 << 10];
            while let count @ 1.. = file.read(&mut chunk)? {
                guard.judge(&lines.after(&chunk[..count], false));
            }
            guard.judge(&lines.after(&[], true));
            self.gaps -= 1;
        }
        let lost =
            "it was emptied or replaced with no copy left beside it, so lines may have been lost";
        if self.gaps > 0 { Err(io::Error::other(lost)) } else { Ok(()) }
    }
}

/// The files beside `app.log` that are named as `app.log.1`, `app.1.log` or `app-2030-01-01.log` is,
/// each with its length and the time of its last write.
fn rotated(path: &Path) -> Vec<(PathBuf, FileId, (u64, SystemTime))> {
    let [name, stem, extension] = [path.file_name(), path.file_stem(), path.extension()]
        .map(|part| ::regex::escape(&part.unwrap_or_default().to_string_lossy()));
    let pattern =
        regex(format!(r"^({name}[._-](old|\d)|{stem}(\.\d+|[._-]r?\d{{4}}.*)\.{extension}\b)"));
    let entries = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten();
    let is_rotated =
        |entry: &std::fs::DirEntry| pattern.find(&entry.file_name().to_string_lossy(), 0).is_some();
    let describe = |entry: std::fs::DirEntry| {
        let file = entry.metadata().ok().filter(|it| it.is_file())?;
        Some((entry.path(), FileId::of(&file), (file.len(), file.modified().ok()?)))
    };
    entries.flatten().filter(is_rotated).filter_map(describe).collect()
}
