//! The logs on the page: their ends, with the time of each line.

use std::path::Path;

use harness_sys::{self as sys, message};
use serde_json::Value;

use crate::evidence::object;
use crate::{Secrets, files, sort, text};

const MAX_TOTAL: u64 = 16 << 20;

/// Whose a log is, and when its lines came.
#[derive(Debug, Default)]
pub struct LogTimes {
    /// Its name in `logs/`.
    pub file: String,
    /// Both as in the program's events.
    pub source: String,
    pub instance: usize,
    /// It is not the test's own command, but a repeated check's or a fixture's.
    pub is_incidental: bool,
    /// How many bytes the file lacks at its start.
    pub skipped: u64,
    /// For each read: how many line feeds the log has from there on, and the seconds since the test began.
    pub reads: Vec<(usize, f64)>,
}

message!(LogTimes { file, source, instance, is_incidental, skipped, reads });

pub fn line_feeds(mut bytes: &[u8]) -> usize {
    let mut count = 0;
    while let Some(feed) = sys::find(bytes, b"\n") {
        (count, bytes) = (count + 1, &bytes[feed + 1..]);
    }
    count
}

/// The smallest logs are whole, and the rest share what is left equally.
pub(super) fn read(folder: &Path, known: &[LogTimes], secrets: &Secrets) -> Value {
    let (mut all, mut left, mut logs) = (Vec::new(), MAX_TOTAL, Vec::new());
    for log in known {
        if let Ok(metadata) = folder.join(&log.file).metadata() {
            all.push((metadata.len(), log));
        }
    }
    sort::by(&mut all, &|a, b| a.0.cmp(&b.0));
    for (index, &(size, log)) in all.iter().enumerate() {
        let kept = (left / (all.len() - index) as u64).min(size);
        left -= kept;
        let Ok(bytes) = files::read_part(&folder.join(&log.file), size - kept, kept) else {
            continue;
        };
        let (shown, mut reads) = (text::only_colours(&String::from_utf8_lossy(&bytes)), Vec::new());
        for &(lines, at) in &log.reads {
            reads.push(Value::Array(vec![lines.into(), at.into()]));
        }
        logs.push(object(&mut [
            ("file", log.file.as_str().into()),
            ("source", secrets.hide(&log.source).into()),
            ("instance", log.instance.into()),
            ("isIncidental", log.is_incidental.into()),
            ("reads", Value::Array(reads)),
            ("lost", log.skipped.into()),
            ("onlyInFile", (size - kept).into()),
            ("text", secrets.hide(&shown).into()),
        ]));
    }
    Value::Array(logs)
}
