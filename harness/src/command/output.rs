//! What a program wrote, and how it ended.

use std::borrow::Cow;
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;

use crate::tail::Tail;
use crate::text;

/// What a program wrote, and how it ended.
#[derive(Clone)]
pub struct Output {
    status: i32,
    stdout: Stream,
    stderr: Stream,
    abandoned: Vec<String>,
}

#[derive(Clone)]
struct Stream {
    bytes: Vec<u8>,
    truncated: bool,
    /// The bytes as text, if they are not UTF-8 as they stand.
    repaired: OnceLock<Option<String>>,
}

impl Stream {
    fn of(tail: &Tail) -> Self {
        Self {
            bytes: tail.bytes().to_vec(),
            truncated: tail.is_truncated(),
            repaired: OnceLock::new(),
        }
    }

    fn text(&self) -> &str {
        let repaired = self.repaired.get_or_init(|| match String::from_utf8_lossy(&self.bytes) {
            Cow::Owned(repaired) => Some(repaired),
            Cow::Borrowed(_) => None,
        });
        repaired.as_deref().unwrap_or_else(|| str::from_utf8(&self.bytes).unwrap_or_default())
    }
}

impl Output {
    pub(super) fn new(status: i32, [stdout, stderr]: [&Tail; 2], abandoned: Vec<String>) -> Self {
        Self { status, stdout: Stream::of(stdout), stderr: Stream::of(stderr), abandoned }
    }

    /// How the program itself ended. For a daemon, that is the process which launched it.
    pub fn status(&self) -> ExitStatus {
        ExitStatus::from_raw(self.status)
    }

    /// Stdout as text, with U+FFFD for anything that is not UTF-8.
    pub fn stdout(&self) -> &str {
        self.stdout.text()
    }

    /// Stderr as text, with U+FFFD for anything that is not UTF-8.
    pub fn stderr(&self) -> &str {
        self.stderr.text()
    }

    /// Stdout as it was written.
    pub fn stdout_bytes(&self) -> &[u8] {
        &self.stdout.bytes
    }

    /// Stderr as it was written.
    pub fn stderr_bytes(&self) -> &[u8] {
        &self.stderr.bytes
    }

    /// Whether either stream passed its [limit](crate::Command::output_limit), so that only its end is here.
    pub fn truncated(&self) -> bool {
        self.stdout.truncated || self.stderr.truncated
    }

    /// The command lines of the processes that outlived the program when it was stopped.
    ///
    /// The harness ended them. A supervisor that cleans up after itself leaves this empty.
    pub fn abandoned(&self) -> &[String] {
        &self.abandoned
    }

    pub(super) fn status_text(&self) -> String {
        text::status(self.status)
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output")
            .field("status", &self.status_text())
            .field("stdout", &text::excerpt(self.stdout(), 2000))
            .field("stderr", &text::excerpt(self.stderr(), 2000))
            .field("truncated", &self.truncated())
            .field("abandoned", &self.abandoned)
            .finish()
    }
}
