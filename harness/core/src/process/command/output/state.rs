//! All that one start has written, and how each read is passed on.

use std::io;
use std::os::fd::AsFd;

use harness_sys as sys;

use super::capture::Capture;
use super::cursor::Transcript;
use super::guard::Guard;
use super::whole_lines::WholeLines;
use crate::process::command::Command;
use crate::process::command::logs::file::LogFile;
use crate::process::command::start::streams::Readers;
use crate::process::command::tty::Tty;

#[derive(Default)]
pub(crate) struct OutputState {
    /// Stdout, then stderr.
    pub(crate) streams: [Capture; 2],
    /// Each until its end, or until the tree is empty.
    pub(crate) readers: Readers,
    /// The program's stderr goes where its stdout does.
    pub(crate) is_merged: bool,
    pub(crate) log_files: Vec<LogFile>,
    /// For a stderr that shares its stream with those.
    pub(crate) stderr_lines: WholeLines,
    /// What a report says of the log files, once they are closed.
    pub(crate) unread_log_files: String,
    pub(crate) guard: Guard,
    pub(crate) transcript: Transcript,
    pub(crate) tty: Option<Tty>,
    /// When its first panic was read.
    pub(crate) panicked_at: Option<u64>,
}

impl OutputState {
    /// Call it before the program starts, since what its log files have by now is left out.
    pub(crate) fn new(command: &Command, readers: Readers, tty: Option<Tty>) -> Self {
        let mut log_files = Vec::new();
        for path in &command.log_files {
            log_files.push(LogFile::new(path, !command.output_rules.is_empty()));
        }
        // A terminal's output is for the screen, which a failure shows.
        let echo = |is_own_pipe: bool| {
            (command.is_listed() && (tty.is_none() || is_own_pipe)).then_some(command.name.as_str())
        };
        let is_merged = readers[1].is_none();
        let streams = [
            Capture::new(command.output_limit, echo(!is_merged), readers[0].is_none()),
            Capture::new(command.output_limit, echo(false), is_merged && log_files.is_empty()),
        ];
        let guard = Guard::new(&command.output_rules);
        Self { streams, readers, is_merged, log_files, guard, tty, ..Self::default() }
    }

    /// The stream that has the program's stderr, and so its terminal if it has one.
    pub(crate) fn stderr_stream(&self) -> usize {
        usize::from(!self.is_merged)
    }

    fn is_terminal(&self, stream: usize) -> bool {
        self.tty.is_some() && stream == self.stderr_stream()
    }

    /// Takes the unfinished last lines, once nothing is left to finish them.
    pub(crate) fn finish(&mut self) {
        let mut rest = self.stderr_lines.after(&[], true);
        for log in &mut self.log_files {
            rest.append(&mut log.rest());
        }
        self.add_to(1, &rest);
        self.end_round();
        for stream in 0..2 {
            self.guard.feed(stream, &[], true, self.is_terminal(stream));
        }
        if let Some(tty) = &mut self.tty {
            tty.finish(&mut self.guard);
        }
    }

    /// The tree is empty, so no more will come.
    pub(crate) fn close(&mut self) {
        for stream in &mut self.streams {
            stream.closed = true;
        }
        self.readers = Readers::default();
        if let Some(tty) = &mut self.tty {
            tty.close();
        }
    }

    /// The transcript, with all that has been read.
    pub(crate) fn transcript(&mut self) -> &mut Transcript {
        self.transcript.catch_up(self.streams.each_ref().map(|stream| &stream.tail));
        for (plain, stream) in self.transcript.plain.iter_mut().zip(&self.streams) {
            if stream.closed {
                plain.close();
            }
        }
        &mut self.transcript
    }

    pub(crate) fn end_round(&mut self) {
        let mut ends = self.streams.each_ref().map(|it| it.tail.total());
        // A prompt that went into the pipe must not pass for one that a person sees.
        if self.is_terminal(1) {
            ends[0] = 0;
        }
        self.transcript.end_round(ends);
    }

    /// Reads one stream once; true if there may be more.
    pub(crate) fn read(&mut self, index: usize) -> bool {
        let Some(reader) = &self.readers[index] else { return false };
        if index == 1 && !self.log_files.is_empty() {
            // By whole lines, so that no line of a log comes in the middle of one.
            let mut bytes = Vec::new();
            let read = sys::read_into(reader.as_fd(), &mut bytes, 64 << 10);
            let is_waiting = read.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock);
            self.readers[1].take_if(|_| bytes.is_empty() && !is_waiting);
            let lines = self.stderr_lines.after(&bytes, false);
            self.add_to(1, &lines);
            return !bytes.is_empty();
        }
        let stream = &mut self.streams[index];
        let before = stream.tail.total();
        let more = stream.read(reader.as_fd());
        if stream.closed {
            self.readers[index] = None;
        }
        self.take_in(index, before);
        more
    }

    /// Reads each once; true if there may be more.
    pub(crate) fn read_log_files(&mut self) -> bool {
        let mut has_read = false;
        for index in 0..self.log_files.len() {
            if let Some(lines) = self.log_files[index].read() {
                self.add_to(1, &lines);
                has_read = true;
            }
        }
        has_read
    }

    pub(crate) fn add_to(&mut self, index: usize, bytes: &[u8]) {
        let before = self.streams[index].tail.total();
        self.streams[index].push(bytes);
        self.take_in(index, before);
    }

    /// Deals with what a stream has had since the offset `before`.
    fn take_in(&mut self, index: usize, before: u64) {
        let is_terminal = self.is_terminal(index);
        let stream = &mut self.streams[index];
        if stream.tail.total() == before {
            return;
        }
        stream.arrivals.note(before);
        // Only where stderr goes is scanned as it comes, which keeps a flood of data on stdout quick.
        if index == 1 || self.is_merged {
            stream.crash_text();
        }
        let fresh = stream.tail.since(before).1;
        let tty = self.tty.as_mut().filter(|_| is_terminal);
        self.guard.feed(index, fresh, false, tty.is_some());
        if let Some(tty) = tty {
            tty.show(fresh, &mut self.guard);
        }
    }
}
