//! One output stream of a program: its tail, the search for a line, and the labelled echo.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;

use crate::tail::Tail;
use crate::{sys, text};

/// How much of each stream is echoed into the test's own output. The logs have the rest.
const ECHO_LIMIT: u64 = 64 << 10;
const LONGEST_ECHOED_LINE: usize = 4096;
const SHOWN_LINES: usize = 8;

#[derive(Debug)]
pub(super) struct Capture {
    pub(super) tail: Tail,
    /// No more will come, so a last line needs no line feed.
    pub(super) closed: bool,
    /// The label, and how far the echo has got; `None` when it is off or spent.
    echo: Option<(String, u64)>,
}

/// How far the search for one text has got in one stream.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cursor {
    /// No match that has not been returned begins before this.
    searched: u64,
    /// The text has been found at `searched`, and its line has no end before this.
    line_so_far: u64,
}

impl Capture {
    pub(super) fn new(limit: usize, echo: Option<&str>) -> Self {
        Self {
            tail: Tail::new(limit),
            closed: false,
            echo: echo.map(|label| (text::printable(label), 0)),
        }
    }

    /// Reads once; false when there is nothing more for now, or for good.
    pub(super) fn read(&mut self, fd: BorrowedFd<'_>) -> bool {
        let read = self.tail.read(fd);
        match read.as_ref().map_err(io::Error::kind) {
            Err(io::ErrorKind::WouldBlock) => return false,
            Err(io::ErrorKind::Interrupted) | Ok(1..) => {}
            Ok(0) | Err(_) => self.closed = true,
        }
        self.echo(self.closed);
        !self.closed
    }

    /// Copies whole lines to the test's stderr; and with `all`, an unfinished last line too.
    pub(super) fn echo(&mut self, all: bool) {
        let Some((label, done)) = &mut self.echo else { return };
        let (start, fresh) = self.tail.since(*done);
        *done = start;
        let mut shown = String::new();
        for line in fresh.split_inclusive(|&byte| byte == b'\n') {
            if *done >= ECHO_LIMIT
                || !(all || line.ends_with(b"\n") || line.len() > LONGEST_ECHOED_LINE)
            {
                break;
            }
            *done += line.len() as u64;
            let line = String::from_utf8_lossy(&line[..line.len().min(LONGEST_ECHOED_LINE)]);
            shown +=
                &format!("[{label}] {}\n", text::printable(line.trim_end_matches(['\r', '\n'])));
        }
        if *done >= ECHO_LIMIT {
            shown += &format!(
                "[{label}] … the rest is not shown; a failed test keeps the end in its logs\n"
            );
            self.echo = None;
        }
        let _ = io::stderr().write_all(crate::secret::hide(&shown).as_bytes());
    }

    /// The next whole line that contains `needle`, without its ending.
    pub(super) fn next_line(&self, needle: &str, cursor: &mut Cursor) -> Option<String> {
        let (start, fresh) = self.tail.since(cursor.searched);
        let Some(found) = sys::find(fresh, needle.as_bytes()).filter(|_| !fresh.is_empty()) else {
            cursor.searched = start + fresh.len().saturating_sub(needle.len()) as u64;
            return None;
        };
        cursor.searched = start + found as u64;
        let (from, rest) = self.tail.since(cursor.searched.max(cursor.line_so_far));
        let ending = sys::find(rest, b"\n");
        cursor.line_so_far = from + ending.unwrap_or(rest.len()) as u64;
        if ending.is_none() && !self.closed {
            return None;
        }
        let (first, held) = self.tail.since(0);
        let before = &held[..(cursor.searched - first) as usize];
        let begin = before.iter().rposition(|&byte| byte == b'\n').map_or(0, |feed| feed + 1);
        let line = String::from_utf8_lossy(&held[begin..(cursor.line_so_far - first) as usize]);
        cursor.searched = cursor.line_so_far + 1;
        Some(line.trim_end_matches('\r').into())
    }

    /// The last few lines, for a report: `(last 1 of 9 lines) cannot open data.db`.
    pub(super) fn summary(&self) -> String {
        let bytes = self.tail.bytes();
        let recent = &bytes[bytes.len().saturating_sub(ECHO_LIMIT as usize)..];
        let text = String::from_utf8_lossy(recent);
        let lines: Vec<&str> = text.trim_end().lines().collect();
        let shown: Vec<String> = lines
            .iter()
            .rev()
            .take(SHOWN_LINES)
            .rev()
            .map(|line| text::excerpt(line, 300))
            .collect();
        let heading = if (recent.len() as u64) < self.tail.total() {
            format!("(the end of {} bytes)\n", self.tail.total())
        } else if shown.len() < lines.len() {
            format!("(last {} of {} lines)\n", shown.len(), lines.len())
        } else {
            String::new()
        };
        heading + &shown.join("\n")
    }
}
