//! Follows a log file by its name: one that appears late, is renamed, or is emptied in place.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use harness_base::Error;
use harness_sys::inotify::{Inotify, Notice};
use harness_sys::{self as sys, FileId};

use super::bytes::{self, Mark};
use super::rotations::Rotations;
use crate::process::command::output::guard::Guard;
use crate::process::command::output::whole_lines::WholeLines;
use crate::process::command::start::input;
use crate::process::command::{Command, Commands, Launch};

/// A guard reads a log of up to this size again at the end, for lines that were changed in place.
const READ_AGAIN: u64 = 16 << 20;
/// How many renamed files are followed, since a program writes to one until it reopens its log.
const MAX_OPEN: usize = 4;
const RELATIVE: &str =
    "a relative `log_file` is under `s.dir()`, and not under the command's `current_dir`";
const QUIET: &str = "check its path; if the program may log nothing, remove the file first, so that it makes a new one";

impl Command {
    /// Has the lines that each start adds to this file count as its stderr: for readiness, waits,
    /// [`deny_output`](Self::deny_output) and reports. A relative `path` is under
    /// [`Scenario::dir`](struct.Scenario.html#method.dir), whatever the command's `current_dir` is.
    ///
    /// Older lines do not count, so those of an earlier start cannot make the next one ready. The real stderr
    /// is then read in whole lines too, so that the two never mix within a line. A file does not say who wrote
    /// a line, so give each program a log of its own.
    ///
    /// The harness looks at the file every 10 ms. It may appear late, with its folder. It may be sized first
    /// and filled later, since NULs and holes count as not yet written. If it is rotated, the harness follows
    /// the name to each new file, reads on in the last few that were renamed, and starts again in one that is
    /// emptied.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let server = s.command("sh").args(["-c", "echo listening >> server.log; exec cat"]);
    /// server.log_file("server.log").ready(harness::Ready::line("listening")).start().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # With `deny_output`
    ///
    /// A wait misses lines that are rotated away between two looks, or are written before the end of what has
    /// been read. So when the program has ended, `deny_output` reads the log again if it has had NULs or is at
    /// most 16 MiB. It also reads each new file beside the log that once had the log's name, is a copy of what
    /// the log held when it was emptied, or is named as `app.log.1` and `app-2030-01-01.log` are. It does not
    /// read another program's `app-2.log`.
    ///
    /// A log that cannot be judged fails the test as `Unproven`:
    ///
    /// | Cause | Remedy |
    /// |---|---|
    /// | It never appeared or cannot be read, or its folder cannot be watched. | Check its path, and the limits on inotify. |
    /// | It was there before, and no start of this `Process` wrote to it. | Check its path. If the program may log nothing, remove the file first. |
    /// | It was rotated into a compressed file, or emptied or replaced with no copy left beside it. | Turn the compression or the rotation off. |
    /// | Its folder is new, and another file that was there at the first look has a denied line. | Make the folder before the start. |
    /// | It is not UTF-8, and a denied pattern is not ASCII. | Have the program write UTF-8. |
    /// | More than 1 GiB of it was waiting to be read, or any of it when its command timed out. | Lower the level of logging. |
    ///
    /// Lines that are written and destroyed between two looks can leave no sign. That happens in a file that
    /// is emptied again, or is removed before the first look at a new folder. On macOS it also happens in any
    /// file that is made and removed between two looks, or is written anew with the same bytes. Where that
    /// matters, have the program log to stderr, which loses nothing.
    pub fn log_file(mut self, path: impl AsRef<Path>) -> Self {
        let path = self.scenario.dir().join(path.as_ref());
        self.log_files.push(path);
        self
    }
}

pub(crate) struct LogFile {
    path: PathBuf,
    /// Oldest first.
    open: Vec<OpenLog>,
    /// Only a guard needs these.
    rotations: Option<Rotations>,
    /// Why it could not be read, until it has been.
    error: Option<io::Error>,
    /// Some of its lines are not UTF-8. Only a guard needs to know.
    has_other_text: bool,
    /// Since the start, it has been made, replaced, emptied or added to.
    has_changed: bool,
}

struct OpenLog {
    file: File,
    id: FileId,
    /// Where this start's lines begin, and how far they have been read.
    start: Mark,
    read: Mark,
    lines: WholeLines,
    /// Until something new has been read: shows a rewrite of the very same bytes.
    writes: Option<Inotify>,
    /// It has had NULs, which may be filled in any order.
    has_gaps: bool,
}

impl LogFile {
    /// Call it before the program starts, since what the file has by now is left out.
    pub(crate) fn new(path: &Path, is_guarded: bool) -> Self {
        let (open, rotations, error, has_other_text, has_changed) = Default::default();
        let mut log =
            Self { path: path.into(), open, rotations, error, has_other_text, has_changed };
        log.reopen();
        log.has_changed = false;
        log.error = log.open.iter_mut().try_for_each(|open| open.skip(path)).err().or(log.error);
        let older = log.open.first().map(|open| (open.id, open.start.clone()));
        log.rotations = is_guarded.then(|| Rotations::new(path, older));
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
                let (start, read, lines, writes, has_gaps) = Default::default();
                self.open.push(OpenLog { file, id, start, read, lines, writes, has_gaps });
                self.rotations.iter_mut().for_each(|rotations| rotations.follow(id));
                (self.error, self.has_changed) = (None, true);
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => self.error = Some(error),
            _ => {}
        }
    }

    /// Reads once; `None` if there is nothing new, and otherwise the lines that are whole now.
    pub(crate) fn read(&mut self) -> Option<Vec<u8>> {
        self.rotations.iter_mut().for_each(|rotations| rotations.look(&self.path));
        // First, so that an old file has all its lines by the time that the new one is read.
        if FileId::at(&self.path).is_none_or(|id| self.open.iter().all(|open| open.id != id)) {
            self.reopen();
        }
        let read = self.open.iter_mut().find_map(|open| open.read(&mut self.rotations).transpose());
        self.has_changed |= read.is_some();
        let lines = match read {
            Some(read) => read.map_err(|error| self.error = Some(error)).ok(),
            None => {
                (self.open.len() > MAX_OPEN).then(|| self.open.remove(0).lines.after(&[], true))
            }
        };
        lines.inspect(|lines| self.note_encoding(lines))
    }

    /// The unfinished last lines.
    pub(crate) fn rest(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        for open in &mut self.open {
            rest.extend_from_slice(&open.lines.after(&[], true));
        }
        self.note_encoding(&rest);
        rest
    }

    fn note_encoding(&mut self, lines: &[u8]) {
        self.has_other_text |= self.rotations.is_some()
            && (str::from_utf8(lines).is_err() || sys::find(lines, &[0]).is_some());
    }

    /// Shows the guard what following the log may have missed. An error says why that is not all.
    fn judge(mut self, guard: &mut Guard) -> io::Result<()> {
        let is_behind = self.read().is_some();
        let Some(rotations) = self.rotations else { return Ok(()) };
        if is_behind {
            return Err(bytes::too_large());
        }
        for OpenLog { file, start, read, has_gaps, .. } in &self.open {
            if *has_gaps || read.offset - start.offset <= READ_AGAIN {
                bytes::judge(file, start, file.metadata()?.len(), guard)?;
            }
        }
        let open = Vec::from_iter(self.open.iter().map(|open| open.id));
        let rotated = rotations.judge(&self.path, &open, guard);
        let missing = open.is_empty().then_some("it never appeared");
        let unreadable = (self.has_other_text && guard.looks_beyond_ascii())
            .then_some("it is not all UTF-8, so only ASCII can be found in it");
        self.error.or(missing.or(unreadable).map(io::Error::other)).map_or(rotated, Err)?;
        let stale = "it was there before the start, and nothing was written to it";
        if self.has_changed { Ok(()) } else { Err(io::Error::other(stale)) }
    }
}

impl OpenLog {
    fn skip(&mut self, path: &Path) -> io::Result<()> {
        self.start = Mark::at_end(&self.file)?;
        self.read = self.start.clone();
        let watch =
            |writes: Inotify| writes.watch(&path.canonicalize()?, Notice::MODIFY).map(|_| writes);
        self.writes = (self.read.offset > 0).then(|| Inotify::new().and_then(watch).ok()).flatten();
        Ok(())
    }

    fn read(&mut self, rotations: &mut Option<Rotations>) -> io::Result<Option<Vec<u8>>> {
        // A write is announced once it is done, so one that was only an addition shows below.
        let was_written = self
            .writes
            .as_ref()
            .is_some_and(|writes| writes.take_queued().is_ok_and(|queued| !queued.is_empty()));
        let (mut start, mut bytes, next) = bytes::read(&self.file, self.read.offset)?;
        if let Some(next) = next.filter(|_| bytes.is_empty()) {
            self.has_gaps = true;
            (start, bytes, _) = bytes::read(&self.file, next)?;
        }
        if !self.read.is_in(&self.file)
            || (was_written && next.is_none() && start == self.read.offset)
        {
            let (start, end) = (std::mem::take(&mut self.start), std::mem::take(&mut self.read));
            if let Some(rotations) = rotations.as_mut().filter(|_| end.offset > start.offset) {
                rotations.note_emptied(end);
            }
            self.writes = None;
            return Ok(Some(self.lines.after(&[], true)));
        }
        self.has_gaps |= start > self.read.offset || sys::find(&bytes, &[0]).is_some();
        if bytes.is_empty() {
            return Ok(None);
        }
        self.read.pass(start, &bytes);
        self.writes = None;
        Ok(Some(self.lines.after(&bytes, false)))
    }
}

impl Launch {
    /// Closes the log files of a tree that has ended. A guard that may have missed lines has no proof.
    pub(crate) fn close_log_files(&self) {
        let unread = self.unread_log_files();
        let (logs, mut guard) = {
            let mut state = self.state();
            state.output.unread_log_files = unread;
            (std::mem::take(&mut state.output.log_files), std::mem::take(&mut state.output.guard))
        };
        let has_started = self.state().started.is_some();
        let scenario = &self.command.scenario;
        for mut log in logs.into_iter().filter(|_| has_started) {
            let (label, path) = (self.label(), log.path.display().to_string());
            if self.kind.is_process() {
                let key = (self.entry.process, log.path.clone());
                let written = &mut Commands::of(scenario).written_logs;
                log.has_changed |= written.contains(&key);
                if log.has_changed {
                    written.insert(key);
                }
            }
            let (is_unused, is_old) =
                (!log.has_changed, !log.open.is_empty() && log.error.is_none());
            if let Err(why) = log.judge(&mut guard) {
                let failure = Error::unproven(format!(
                    "`deny_output` cannot judge the log of {label}: {why}"
                ));
                let is_elsewhere = is_unused && self.command.dir != scenario.dir();
                let failure = failure
                    .note("log file", path)
                    .note("hint", if is_elsewhere { RELATIVE } else { "" })
                    .note("help", if is_unused && is_old { QUIET } else { "" });
                scenario.fail(failure.at(self.caller));
            }
        }
        self.state().output.guard = guard;
    }

    /// Names the log files that could not be read so far, for a report.
    pub(crate) fn unread_log_files(&self) -> String {
        let describe = |log: &LogFile| match &log.error {
            Some(error) => format!("{} cannot be read: {error}\n", log.path.display()),
            None if log.open.is_empty() => format!("{} does not exist\n", log.path.display()),
            None => String::new(),
        };
        let state = self.state();
        state.output.log_files.iter().map(describe).collect::<String>()
            + &state.output.unread_log_files
    }
}
