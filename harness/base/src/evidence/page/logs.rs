//! The logs on the page: their ends, with the time of each line.

use std::fs;
use std::path::{Path, PathBuf};

use harness_sys::message;
use serde_json::Value;

use crate::evidence::object;
use crate::{Secrets, files, sort, text};

const MAX_TOTAL: u64 = 16 << 20;

/// Whose a log is, and when its lines came.
#[derive(Debug)]
pub struct LogTimes {
    /// Its name in `logs/`.
    pub file: String,
    /// Both as in the program's events.
    pub source: String,
    pub instance: usize,
    /// It is not the test's own command, but a repeated check's or a fixture's.
    pub is_incidental: bool,
    /// For each read: how many line feeds the log has from there on, and the seconds since the test began.
    pub reads: Vec<(usize, f64)>,
}

message!(LogTimes { file, source, instance, is_incidental, reads });

/// The smallest logs are whole, and the rest share what is left equally.
pub(super) fn read(folder: &Path, known: &[LogTimes], secrets: &Secrets) -> Value {
    let (all, mut left, mut logs) = (files_by_size(folder), MAX_TOTAL, Vec::new());
    for (index, (size, name)) in all.iter().enumerate() {
        let kept = (left / (all.len() - index) as u64).min(*size);
        left -= kept;
        let Some(file) = name.to_str() else { continue };
        let Ok(bytes) = files::read_part(&folder.join(file), size - kept, kept) else { continue };
        let shown = text::only_colours(&String::from_utf8_lossy(&bytes));
        let mut log = object(&mut [
            ("file", file.into()),
            ("source", Value::Null),
            ("instance", Value::Null),
            ("isIncidental", false.into()),
            ("reads", Value::Null),
            ("isCut", (kept < *size).into()),
            ("text", secrets.hide(&shown).into()),
        ]);
        if let Some(times) = known.iter().find(|times| times.file == file) {
            let mut reads = Vec::new();
            for &(lines, at) in &times.reads {
                reads.push(Value::Array(vec![lines.into(), at.into()]));
            }
            log["source"] = secrets.hide(&times.source).into();
            log["instance"] = times.instance.into();
            log["isIncidental"] = times.is_incidental.into();
            log["reads"] = Value::Array(reads);
        }
        logs.push(log);
    }
    Value::Array(logs)
}

fn files_by_size(folder: &Path) -> Vec<(u64, PathBuf)> {
    let mut all = Vec::new();
    let Ok(entries) = fs::read_dir(folder) else { return all };
    for entry in entries {
        if let Ok(entry) = entry
            && let Ok(metadata) = entry.metadata()
            && metadata.is_file()
        {
            all.push((metadata.len(), entry.file_name().into()));
        }
    }
    sort::ascending(&mut all);
    all
}
