//! How counts, times, signals and exit statuses read.

use std::time::Duration;

/// `1 process`, `2 processes`.
pub fn count(number: usize, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

/// `14ms`, `1.5s`, `60s`.
pub fn duration(time: Duration) -> String {
    match time.as_millis() {
        millis @ ..1000 => format!("{millis}ms"),
        millis => format!("{}s", (millis / 100) as f64 / 10.0),
    }
}

/// `SIGTERM`: the name, since numbers differ between platforms.
pub fn signal(number: i32) -> String {
    nix::sys::signal::Signal::try_from(number)
        .map_or(format!("signal {number}"), |known| known.as_str().into())
}

/// A raw wait status as evidence has it: `exit 1`, `SIGKILL`.
pub fn status(raw: i32) -> String {
    if libc::WIFEXITED(raw) {
        format!("exit {}", libc::WEXITSTATUS(raw))
    } else {
        signal(libc::WTERMSIG(raw))
    }
}

/// A raw wait status as part of a sentence: `exited with code 1`, `was killed by SIGKILL`.
pub fn ending(raw: i32) -> String {
    if libc::WIFEXITED(raw) {
        format!("exited with code {}", libc::WEXITSTATUS(raw))
    } else {
        format!("was killed by {}", signal(libc::WTERMSIG(raw)))
    }
}
