//! What the harness adds to a test's own output, from any of the body's threads.

use std::io::{self, Stderr};
use std::sync::{Arc, LazyLock};

use super::backlog::Backlog;
use super::secret;

static STDERR: LazyLock<Arc<Backlog<Stderr>>> = LazyLock::new(|| Backlog::new(io::stderr()));

/// Writes `text` to stderr without ever waiting, and with no secret in it.
pub fn write(text: &str) {
    if !text.is_empty() && !STDERR.is_full() {
        STDERR.push(secret::hide(text).into_owned().into(), Vec::new());
    }
}

/// Waits until all of it has been written.
pub fn flush() {
    STDERR.flush();
}
