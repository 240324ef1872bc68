//! How counts, times, signals and exit statuses read.

use std::time::{Duration, SystemTime};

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

/// `2026-03-01 14:05:09 UTC`.
pub fn date(time: SystemTime) -> String {
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let (mut year, mut month, mut day) = (1970, 1, seconds / 86_400);
    loop {
        let length = match month {
            2 => 28 + u64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < length {
            break;
        }
        (year, month, day) = (year + month / 12, month % 12 + 1, day - length);
    }
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{year}-{month:02}-{:02} {hour:02}:{minute:02}:{second:02} UTC", day + 1)
}
