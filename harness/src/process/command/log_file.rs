//! Follows a log file by its name: one that appears late, is renamed, or is emptied in place.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::guard::Guard;
use super::lines::WholeLines;
use super::{Command, Launch, input};
use crate::base::{Error, regex};
use crate::sys::FileId;
use crate::sys::inotify::{Inotify, Notice};

const CHUNK: usize = 64 << 10;
/// How much of what was read last is compared, to tell a file that has been written anew.
const REMEMBERED: usize = 256;
/// How many renamed files are followed, since a program writes to one until it reopens its log.
const MAX_OPEN: usize = 4;
const COMPRESSED: [&str; 5] = ["gz", "bz2", "xz", "zst", "zip"];

impl Command {
    /// Has the lines that each start adds to this file count as its stderr: for readiness, waits,
    /// [`deny_output`](Self::deny_output) and reports. A relative `path` is under
    /// [`Scenario::dir`](crate::Scenario::dir).
    ///
    /// The file may appear late, and may be rotated. [Logs](crate::manual::logs) has the details.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let server = s.command("sh").args(["-c", "echo listening >> server.log; exec cat"]);
    /// server.log_file("server.log").ready(harness::Ready::line("listening")).start().await?;
    /// # Ok(()) }
    /// ```
    pub fn log_file(mut self, path: impl AsRef<Path>) -> Self {
        self.log_files.push(self.scenario.dir().join(path));
        self
    }
}

pub(super) struct LogFile {
    path: PathBuf,
    /// Oldest first.
    open: Vec<OpenLog>,
    /// The rotated files from before the start, with their lengths and times then.
    rotated: HashMap<FileId, (u64, SystemTime)>,
    /// Why it could not be read, until it has been.
    error: Option<io::Error>,
}

struct OpenLog {
    file: File,
    id: FileId,
    offset: u64,
    before_offset: Vec<u8>,
    lines: WholeLines,
    /// Until something new has been read: shows a rewrite of the very same bytes.
    writes: Option<Inotify>,
}

impl LogFile {
    /// Call it before the program starts, since what the file has by now is left out.
    pub(super) fn new(path: &Path) -> Self {
        let rotated = rotated(path).into_iter().map(|(_, id, state)| (id, state)).collect();
        let mut log = Self { path: path.into(), open: Vec::new(), rotated, error: None };
        log.reopen();
        log.error = log.open.iter_mut().try_for_each(|open| open.skip(path)).err().or(log.error);
        log
    }

    /// Opens the file that has the name now, if that is a new one.
    fn reopen(&mut self) {
        let opened = input::open(&self.path).and_then(|file| {
            let metadata = file.metadata()?;
            let irregular = || io::Error::other("it is not a regular file");
            metadata.is_file().then(|| (file, FileId::of(&metadata))).ok_or_else(irregular)
        });
        match opened {
            Ok((file, id)) if self.open.iter().all(|open| open.id != id) => {
                let (offset, before_offset, lines, writes) = Default::default();
                self.open.push(OpenLog { file, id, offset, before_offset, lines, writes });
                self.error = None;
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => self.error = Some(error),
            _ => {}
        }
    }

    /// Reads once; `None` if there is nothing new, and otherwise the lines that are whole now.
    pub(super) fn read(&mut self) -> Option<Vec<u8>> {
        // First, so that an old file has all its lines by the time that the new one is read.
        if FileId::at(&self.path).is_none_or(|id| self.open.iter().all(|open| open.id != id)) {
            self.reopen();
        }
        match self.open.iter_mut().find_map(|open| open.read().transpose()) {
            Some(read) => read.map_err(|error| self.error = Some(error)).ok(),
            None => {
                (self.open.len() > MAX_OPEN).then(|| self.open.remove(0).lines.after(&[], true))
            }
        }
    }

    /// How many reads it takes to reach the end that the files have now.
    pub(super) fn reads_left(&self) -> usize {
        let lengths =
            self.open.iter().map(|open| open.file.metadata()).chain([self.path.metadata()]);
        lengths.flatten().map(|file| file.len() as usize / CHUNK + 2).sum()
    }

    /// The unfinished last lines.
    pub(super) fn rest(&mut self) -> Vec<u8> {
        self.open.iter_mut().flat_map(|open| open.lines.after(&[], true)).collect()
    }

    /// Shows the guard the rotated files, which can have come and gone between two reads.
    fn judge_rotated(&self, guard: &mut Guard) -> io::Result<()> {
        for (path, id, state) in rotated(&self.path) {
            let before = self.rotated.get(&id);
            if before == Some(&state) || self.open.iter().any(|open| open.id == id) {
                continue;
            } else if path.extension().is_some_and(|it| COMPRESSED.iter().any(|known| it == *known))
            {
                return Err(io::Error::other(format!("{} is compressed", path.display())));
            }
            let (mut file, mut lines) = (File::open(&path)?.take(state.0), WholeLines::default());
            let mut chunk = vec![0; CHUNK];
            while let count @ 1.. = file.read(&mut chunk)? {
                guard.judge(&lines.after(&chunk[..count], false));
            }
            guard.judge(&lines.after(&[], true));
        }
        Ok(())
    }
}

impl OpenLog {
    fn skip(&mut self, path: &Path) -> io::Result<()> {
        self.offset = self.file.metadata()?.len();
        self.before_offset = vec![0; REMEMBERED.min(self.offset as usize)];
        let watch =
            |writes: Inotify| writes.watch(&path.canonicalize()?, Notice::MODIFY).map(|_| writes);
        self.writes = (self.offset > 0).then(|| Inotify::new().and_then(watch).ok()).flatten();
        let start = self.offset - self.before_offset.len() as u64;
        self.file.read_exact_at(&mut self.before_offset, start)
    }

    fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        // A write is announced once it is done, so one that was only an addition shows below.
        let was_written =
            self.writes.iter().flat_map(Inotify::take_queued).any(|it| !it.is_empty());
        let (known, mut bytes) = (self.before_offset.len(), vec![0; CHUNK]);
        let count = self.file.read_at(&mut bytes, self.offset - known as u64)?;
        let read = &bytes[..count];
        if !read.starts_with(&self.before_offset) || (was_written && count == known) {
            (self.offset, self.before_offset, self.writes) = Default::default();
            return Ok(Some(self.lines.after(&[], true)));
        } else if count == known {
            return Ok(None);
        }
        self.offset += (count - known) as u64;
        (self.before_offset, self.writes) = (read[count.saturating_sub(REMEMBERED)..].into(), None);
        Ok(Some(self.lines.after(&read[known..], false)))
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

impl Launch {
    /// Closes the log files of a tree that has ended. A guard that may have missed lines has no proof.
    pub(super) fn close_log_files(&self) {
        let unread = self.unread_log_files();
        let (logs, mut guard) = {
            let mut state = self.state();
            state.unread_log_files = unread;
            (std::mem::take(&mut state.log_files), std::mem::take(&mut state.guard))
        };
        for mut log in logs {
            let missing = log.open.is_empty().then(|| io::Error::other("it never appeared"));
            let rotated = guard.is_on().then(|| log.judge_rotated(&mut guard).err()).flatten();
            let error = log.error.take().or(missing).or(rotated);
            if let Some(why) = error.filter(|_| guard.is_on() && self.state().started.is_some()) {
                let (label, path) = (self.label(), log.path.display());
                let failure = Error::unproven(format!(
                    "`deny_output` cannot judge the log of {label}: {why}"
                ));
                self.command
                    .scenario
                    .fail(failure.note("log file", path.to_string()).at(self.caller));
            }
        }
        self.state().guard = guard;
    }

    /// Names the log files that could not be read so far, for a report.
    pub(super) fn unread_log_files(&self) -> String {
        let describe = |log: &LogFile| match &log.error {
            Some(error) => format!("{} cannot be read: {error}\n", log.path.display()),
            None if log.open.is_empty() => format!("{} does not exist\n", log.path.display()),
            None => String::new(),
        };
        let state = self.state();
        state.log_files.iter().map(describe).collect::<String>() + &state.unread_log_files
    }
}
