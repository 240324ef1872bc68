//! The logs on the page: their ends, with the time of each line.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::{Secrets, files, sort, text};

const MAX_TOTAL: u64 = 16 << 20;

/// Whose a log is, and when its lines came.
#[derive(Debug, Serialize, Deserialize)]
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

/// The smallest logs are whole, and the rest share what is left equally.
pub(super) fn read(folder: &Path, known: &[LogTimes], secrets: &Secrets) -> Vec<Value> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let sized = entries.filter_map(|entry| {
        let size = entry.metadata().ok().filter(|it| it.is_file())?.len();
        Some((size, entry.file_name().into_string().ok()?))
    });
    let (mut all, mut left, mut logs) = (Vec::from_iter(sized), MAX_TOTAL, Vec::new());
    sort::ascending(&mut all);
    for (index, (size, file)) in all.iter().enumerate() {
        let kept = (left / (all.len() - index) as u64).min(*size);
        left -= kept;
        let Ok(bytes) = files::read_part(&folder.join(file), size - kept, kept) else { continue };
        let shown = text::only_colours(&String::from_utf8_lossy(&bytes));
        let times = known.iter().find(|it| it.file == *file);
        logs.push(json!({
            "file": file,
            "source": times.map(|it| secrets.hide(&it.source)),
            "instance": times.map(|it| it.instance),
            "isIncidental": times.is_some_and(|it| it.is_incidental),
            "reads": times.map(|it| &it.reads),
            "isCut": kept < *size,
            "text": secrets.hide(&shown),
        }));
    }
    logs
}
