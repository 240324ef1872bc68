//! What a program's output says of a crash: a panic's message, or a sanitizer's report.

use harness_base::{Tail, backtrace, text};
use harness_sys as sys;

use super::whole_lines::line_start;

/// The exit code of a Rust program that panicked.
const PANICKED: i32 = 101;
/// That of a Go program which panicked, or whose runtime gave up.
const GO_PANICKED: i32 = 2;
const SANITIZERS: [&str; 5] = ["Address", "Leak", "Memory", "Thread", "UndefinedBehavior"];
pub(crate) const THREAD_DIED: &str = "Exception in thread ";
const TRACEBACK: &str = "Traceback (most recent call last):\n";
/// How much of the end of a stream may be an exception's report.
const LONGEST_TRACEBACK: u64 = 64 << 10;
/// More than the longest sign, which may lie across two reads.
const OVERLAP: u64 = 24;
const QUOTED: usize = 1024;

/// What a crash's message has in its first line.
#[derive(Clone, Copy)]
enum Sign {
    RustPanic,
    Sanitizer,
    GoPanic,
    /// An exception that has ended a thread, in Python or Java.
    ThreadDied,
}

impl Sign {
    const ALL: [Self; 4] = [Self::RustPanic, Self::Sanitizer, Self::GoPanic, Self::ThreadDied];

    fn text(self) -> &'static [u8] {
        match self {
            Self::RustPanic => b" panicked at ",
            Self::Sanitizer => b"Sanitizer:",
            Self::GoPanic => b"panic: ",
            Self::ThreadDied => THREAD_DIED.as_bytes(),
        }
    }

    /// Whether its text is such a message where it follows `before`.
    fn counts_after(self, before: &[u8]) -> bool {
        match self {
            Self::RustPanic => true,
            Self::Sanitizer => SANITIZERS.iter().any(|name| before.ends_with(name.as_bytes())),
            Self::GoPanic | Self::ThreadDied => line_of(before) == before.len(),
        }
    }
}

/// Where the last line of `text` begins, or as much of it as a quote can have.
fn line_of(text: &[u8]) -> usize {
    let near = text.len().saturating_sub(QUOTED / 2);
    near + line_start(&text[near..])
}

/// It is kept apart from the stream, whose start may be gone by the time that the program ends.
#[derive(Debug, Default)]
pub(crate) struct CrashText {
    scanned: u64,
    has_panic: bool,
    has_report: bool,
    has_exception: bool,
    /// The first message and the latest, each with its offset.
    quotes: Vec<(u64, Vec<u8>)>,
}

impl CrashText {
    /// Takes in what is new in `stream`.
    pub(crate) fn scan(&mut self, stream: &Tail) {
        let (first, held) = stream.since(0);
        let mut found = Vec::new();
        for sign in Sign::ALL {
            let mut at = (self.scanned.saturating_sub(OVERLAP).max(first) - first) as usize;
            while let Some(skipped) = sys::find(&held[at..], sign.text()) {
                let before = &held[..at + skipped];
                at += skipped + sign.text().len();
                if first + at as u64 <= self.scanned || !sign.counts_after(before) {
                    continue;
                }
                found.push(first + line_of(before) as u64);
                match sign {
                    Sign::RustPanic => self.has_panic = true,
                    Sign::Sanitizer => self.has_report = true,
                    Sign::ThreadDied => self.has_exception = true,
                    // Only its list of goroutines proves one.
                    Sign::GoPanic => {}
                }
            }
        }
        self.scanned = stream.total();
        for &offset in found.iter().min().into_iter().chain(found.iter().max()) {
            if self.quotes.iter().all(|(known, _)| *known != offset) {
                self.quotes.truncate(1);
                self.quotes.push((offset, Vec::new()));
            }
        }
        for (offset, quote) in &mut self.quotes {
            let next = *offset + quote.len() as u64;
            let (start, more) = stream.between(next, *offset + QUOTED as u64);
            quote.extend_from_slice(if start == next { more } else { &[] });
        }
    }

    /// Whether a program that ended with this wait status has crashed, by what it wrote.
    pub(crate) fn shows_crash(&self, stream: &Tail, status: i32) -> bool {
        let code = libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status));
        let ends_with_report = || {
            let text =
                stream.since(stream.total().saturating_sub(QUOTED as u64)).1.trim_ascii_end();
            let last = &text[line_start(text)..];
            last.ends_with(b"==ABORTING") || sys::find(last, Sign::Sanitizer.text()).is_some()
        };
        // Go lists its goroutines after a panic, a fatal error or a fault.
        let has_goroutines = || {
            let stack = |sign: &[u8]| sys::find(stream.bytes(), sign).is_some();
            stack(b"\ngoroutine ") && stack(b".go:") && stack(b" +0x")
        };
        (self.has_panic && code == Some(PANICKED))
            || (code == Some(1) && (self.has_exception || ends_with_exception(stream)))
            || (code == Some(GO_PANICKED) && has_goroutines())
            || (self.has_report && (matches!(code, Some(1..128)) || ends_with_report()))
    }

    /// Whether it has a Rust panic, a sanitizer's report, or an exception that has ended a thread.
    pub(crate) fn tells_of_failure(&self) -> bool {
        self.has_panic || self.has_report || self.has_exception
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.quotes.is_empty()
    }

    /// The first lines of each kept message.
    pub(crate) fn messages(&self) -> Vec<Vec<String>> {
        let mut messages = Vec::new();
        for (_, quote) in &self.quotes {
            let mut lines = Vec::new();
            for line in String::from_utf8_lossy(quote).lines() {
                if lines.len() == 4 || line.is_empty() || backtrace::is_frame(line) {
                    break;
                }
                lines.push(line.to_owned());
            }
            messages.push(lines);
        }
        messages
    }
}

/// Whether the last thing in `stream` is how Python or Node reports an exception that nothing caught.
/// A runner of tests prints tracebacks too, but goes on after an empty line.
fn ends_with_exception(stream: &Tail) -> bool {
    let end = stream.since(stream.total().saturating_sub(LONGEST_TRACEBACK)).1;
    let end = text::without_colour(&String::from_utf8_lossy(end)).replace("\r\n", "\n");
    let end = end.trim_end();
    let is_python = end
        .rsplit_once(TRACEBACK)
        .is_some_and(|(_, rest)| !rest.contains("\n\n") && !rest.ends_with("\nKeyboardInterrupt"));
    is_python || end.rsplit_once("\n\nNode.js v").is_some_and(|(_, rest)| !rest.contains('\n'))
}
