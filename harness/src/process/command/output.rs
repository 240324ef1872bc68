//! What a program wrote, and how it ended.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;

use super::reading::{Read, Reading};
use crate::base::{Tail, text};

/// What a program wrote, and how it ended.
#[derive(Clone)]
pub struct Output {
    status: i32,
    stdout: Captured,
    stderr: Captured,
    abandoned: Vec<String>,
    reading: Reading,
}

#[derive(Clone)]
struct Captured {
    bytes: Vec<u8>,
    truncated: bool,
    /// The bytes as text, if they are not UTF-8 as they stand.
    repaired: OnceLock<String>,
}

impl Captured {
    fn of(tail: &Tail) -> Self {
        let (bytes, truncated) = (tail.bytes().to_vec(), tail.is_truncated());
        Self { bytes, truncated, repaired: OnceLock::new() }
    }

    fn text(&self) -> &str {
        let repair =
            |_| &**self.repaired.get_or_init(|| String::from_utf8_lossy(&self.bytes).into());
        str::from_utf8(&self.bytes).unwrap_or_else(repair)
    }
}

impl Output {
    pub(super) fn new(
        status: i32,
        streams: [&Tail; 2],
        abandoned: Vec<String>,
        reading: Reading,
    ) -> Self {
        let [stdout, stderr] = streams.map(Captured::of);
        Self { status, stdout, stderr, abandoned, reading }
    }

    fn read<'a>(&self, stream: &'a Captured) -> &'a Captured {
        self.reading.note(if stream.truncated { Read::CutText } else { Read::Anything });
        stream
    }

    /// How the program itself ended. For a daemon, that is the process which launched it, unless
    /// the daemon crashed: then it is the daemon's status.
    pub fn status(&self) -> ExitStatus {
        self.reading.note(Read::Ending);
        ExitStatus::from_raw(self.status)
    }

    /// Stdout as text, with U+FFFD for anything that is not UTF-8.
    pub fn stdout(&self) -> &str {
        self.read(&self.stdout).text()
    }

    /// Stderr as text, with U+FFFD for anything that is not UTF-8.
    pub fn stderr(&self) -> &str {
        self.read(&self.stderr).text()
    }

    /// Stdout as it was written.
    pub fn stdout_bytes(&self) -> &[u8] {
        &self.read(&self.stdout).bytes
    }

    /// Stderr as it was written.
    pub fn stderr_bytes(&self) -> &[u8] {
        &self.read(&self.stderr).bytes
    }

    /// Whether either stream passed its [limit](crate::Command::output_limit), so that only its end is here.
    pub fn truncated(&self) -> bool {
        self.reading.note(Read::Truncated);
        self.is_cut()
    }

    pub(super) fn is_cut(&self) -> bool {
        self.stdout.truncated || self.stderr.truncated
    }

    /// The command lines of the processes that outlived the program when it was stopped.
    ///
    /// The harness ended them. A supervisor that cleans up after itself leaves this empty.
    pub fn abandoned(&self) -> &[String] {
        self.reading.note(Read::Ending);
        &self.abandoned
    }

    pub(super) fn is_success(&self) -> bool {
        self.status == 0
    }

    pub(super) fn status_text(&self) -> String {
        text::status(self.status)
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output")
            .field("status", &self.status_text())
            .field("stdout", &text::excerpt(self.stdout.text(), 2000))
            .field("stderr", &text::excerpt(self.stderr.text(), 2000))
            .field("truncated", &self.is_cut())
            .field("abandoned", &self.abandoned)
            .finish()
    }
}
