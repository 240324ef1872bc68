//! Follows a log file by its name: one that appears late, is renamed, or is emptied in place.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::lines::WholeLines;
use super::rotations::Rotations;
use super::{Command, Launch, input};
use crate::base::Error;
use crate::sys::FileId;
use crate::sys::inotify::{Inotify, Notice};

const CHUNK: usize = 64 << 10;
/// How much of what was read last is compared, to tell a file that has been written anew.
const REMEMBERED: usize = 256;
/// How many renamed files are followed, since a program writes to one until it reopens its log.
const MAX_OPEN: usize = 4;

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
    /// Only a guard needs these.
    rotations: Option<Rotations>,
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
    /// This start has added to it since it was last emptied.
    has_grown: bool,
}

impl LogFile {
    /// Call it before the program starts, since what the file has by now is left out.
    pub(super) fn new(path: &Path, is_guarded: bool) -> Self {
        let mut log = Self { path: path.into(), open: Vec::new(), rotations: None, error: None };
        log.reopen();
        log.rotations = is_guarded.then(|| Rotations::new(path));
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
                let (offset, before_offset, lines, writes, has_grown) = Default::default();
                self.open.push(OpenLog {
                    file,
                    id,
                    offset,
                    before_offset,
                    lines,
                    writes,
                    has_grown,
                });
                self.rotations.iter_mut().for_each(Rotations::follow);
                self.error = None;
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => self.error = Some(error),
            _ => {}
        }
    }

    /// Reads once; `None` if there is nothing new, and otherwise the lines that are whole now.
    pub(super) fn read(&mut self) -> Option<Vec<u8>> {
        self.rotations.iter_mut().for_each(|rotations| rotations.look(&self.path));
        // First, so that an old file has all its lines by the time that the new one is read.
        if FileId::at(&self.path).is_none_or(|id| self.open.iter().all(|open| open.id != id)) {
            self.reopen();
        }
        match self.open.iter_mut().find_map(|open| open.read(&mut self.rotations).transpose()) {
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

    fn read(&mut self, rotations: &mut Option<Rotations>) -> io::Result<Option<Vec<u8>>> {
        // A write is announced once it is done, so one that was only an addition shows below.
        let was_written =
            self.writes.iter().flat_map(Inotify::take_queued).any(|it| !it.is_empty());
        let (known, mut bytes) = (self.before_offset.len(), vec![0; CHUNK]);
        let count = self.file.read_at(&mut bytes, self.offset - known as u64)?;
        let read = &bytes[..count];
        if !read.starts_with(&self.before_offset) || (was_written && count == known) {
            rotations.iter_mut().for_each(|it| it.gaps += isize::from(self.has_grown));
            (self.offset, self.before_offset, self.writes, self.has_grown) = Default::default();
            return Ok(Some(self.lines.after(&[], true)));
        } else if count == known {
            return Ok(None);
        }
        self.offset += (count - known) as u64;
        self.has_grown = true;
        (self.before_offset, self.writes) = (read[count.saturating_sub(REMEMBERED)..].into(), None);
        Ok(Some(self.lines.after(&read[known..], false)))
    }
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
            let followed = Vec::from_iter(log.open.iter().map(|open| open.id));
            let rotated = log
                .rotations
                .take()
                .and_then(|it| it.judge(&log.path, &followed, &mut guard).err());
            let error = log.error.take().or(missing).or(rotated);
            if let Some(why) = error
                .filter(|_| !self.command.output_rules.is_empty() && self.state().started.is_some())
            {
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
