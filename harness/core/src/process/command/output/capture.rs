//! One output stream of a program: its tail, its labelled echo, and what a report quotes of it.

use std::io;
use std::os::fd::BorrowedFd;

use harness_base::evidence::page::SpareLog;
use harness_base::{Tail, backtrace, echo, secret, text};

use super::arrivals::Arrivals;
use super::crash_text::CrashText;

/// How much of each stream is echoed into the test's own output. The logs have the rest.
const ECHO_LIMIT: u64 = 64 << 10;
const LONGEST_ECHOED_LINE: usize = 4096;

#[derive(Debug, Default)]
pub struct Capture {
    pub tail: Tail,
    /// No more will come, so a last line needs no line feed.
    pub closed: bool,
    pub arrivals: Arrivals,
    pub(super) spare: SpareLog,
    crash: CrashText,
    /// `None` when it is off or spent.
    echo: Option<Echo>,
}

#[derive(Debug)]
struct Echo {
    label: String,
    done: u64,
    /// The current line was too long, and its start has been shown.
    is_cut: bool,
}

impl Capture {
    pub fn new(limit: usize, echo: Option<&str>, closed: bool) -> Self {
        let echo = echo.map(|label| Echo { label: text::printable(label), done: 0, is_cut: false });
        Self { tail: Tail::new(limit), echo, closed, ..Self::default() }
    }

    /// For a program whose output was a terminal's.
    pub fn of_screen(text: &str) -> Self {
        let mut capture = Self::new(text.len(), None, false);
        capture.tail.push(text.as_bytes());
        capture
    }

    /// Reads once; false when there is nothing more for now, or for good.
    pub fn read(&mut self, fd: BorrowedFd<'_>) -> bool {
        let read = self.tail.read(fd);
        match read.as_ref().map_err(io::Error::kind) {
            Err(io::ErrorKind::WouldBlock) => return false,
            Err(io::ErrorKind::Interrupted) | Ok(1..) => {}
            Ok(0) | Err(_) => self.closed = true,
        }
        self.echo(self.closed);
        !self.closed
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.tail.push(bytes);
        self.echo(false);
    }

    /// Copies whole lines to the test's stderr; and with `all`, an unfinished last line too.
    pub fn echo(&mut self, all: bool) {
        let Some(Echo { label, done, is_cut }) = &mut self.echo else { return };
        let (start, fresh) = self.tail.since(*done);
        *done = start;
        let mut shown = String::new();
        for line in fresh.split_inclusive(|&byte| byte == b'\n') {
            let (is_whole, is_long) = (line.ends_with(b"\n"), line.len() > LONGEST_ECHOED_LINE);
            if *done >= ECHO_LIMIT || !(all || is_whole || is_long) {
                break;
            }
            *done += line.len() as u64;
            let was_cut = *is_cut;
            *is_cut = !is_whole && (was_cut || is_long);
            if !was_cut {
                let line = String::from_utf8_lossy(&line[..line.len().min(LONGEST_ECHOED_LINE)]);
                let line = text::printable(&plain(line.trim_end_matches(['\r', '\n'])));
                shown += &format!("[{label}] {line}{}\n", if is_long { "…" } else { "" });
            }
        }
        if *done >= ECHO_LIMIT {
            shown += &format!(
                "[{label}] … the rest is not shown; a failed test keeps the end in its logs\n"
            );
            self.echo = None;
        }
        echo::write(&shown);
    }

    /// What the stream has said of a crash so far.
    pub(crate) fn crash_text(&mut self) -> &CrashText {
        self.crash.scan(&self.tail);
        &self.crash
    }

    pub fn shows_crash(&mut self, status: i32) -> bool {
        self.crash_text();
        self.crash.shows_crash(&self.tail, status)
    }

    /// Up to `count` last lines that are neither empty nor a backtrace's, and how many lines there are, if
    /// that is known.
    pub fn last_lines(&self, count: usize) -> (Vec<String>, Option<usize>) {
        let bytes = self.tail.bytes();
        let recent = &bytes[bytes.len().saturating_sub(ECHO_LIMIT as usize)..];
        let is_cut = (recent.len() as u64) < self.tail.total();
        let recent = secret::hide_in_end(recent, is_cut);
        let text = String::from_utf8_lossy(&recent);
        let lines = text.trim_end().lines();
        let mut shown = Vec::new();
        for line in lines.clone().rev() {
            if shown.len() == count {
                break;
            } else if !line.trim().is_empty() && !backtrace::is_frame(line) {
                shown.push(quote(line));
            }
        }
        shown.reverse();
        (shown, (!is_cut).then(|| lines.count()))
    }

    /// The last `count` lines for a report, after the message of any crash that they do not reach.
    pub fn summary(&mut self, count: usize) -> String {
        let (mut last, total) = self.last_lines(count);
        let heading = match total {
            None => Some(format!("(the end of {} bytes)", self.tail.total())),
            Some(total) => (last.len() == count && count < total)
                .then(|| format!("(last {} of {total} lines)", last.len())),
        };
        let mut shown = Vec::new();
        for message in self.crash_text().messages() {
            for line in message {
                let line = quote(&line);
                if !last.contains(&line) {
                    shown.push(line);
                }
            }
        }
        if let Some(heading) = heading {
            shown.push(heading);
        }
        shown.append(&mut last);
        shown.join("\n")
    }
}

fn quote(line: &str) -> String {
    text::excerpt(&plain(line), 300)
}

/// Without colours, and without a secret that an escape sequence divides.
fn plain(line: &str) -> String {
    text::without_colour(&secret::hide(line))
}
