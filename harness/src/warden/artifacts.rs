//! The files that a failed test leaves: its full evidence and a bounded copy of its work folder.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use serde_json::{Value, json};

use super::protocol::Outcome;
use super::trace::Trace;
use crate::error::Error;
use crate::verdict::Verdict;
use crate::{evidence, files};

const MAX_ENTRIES: usize = 1000;
const MAX_FILE: u64 = 4 << 20;
const MAX_TOTAL: u64 = 32 << 20;
const MAX_DEPTH: usize = 32;

/// The body's evidence, if it lived to send any, with what only the warden knows.
pub(super) fn document(
    test: &str,
    body: Option<Value>,
    outcome: &Outcome,
    trace: Option<(&Trace, u64)>,
) -> Value {
    let mut document = body.unwrap_or_else(|| evidence::full_heading(trace.is_some()));
    document["test"] = test.into();
    document["verdict"] = json!(outcome.failures.first().map_or(Verdict::Held, Error::verdict));
    document["failures"] =
        outcome.failures.iter().map(|failure| Value::from(failure.to_string())).collect();
    document["panics"] = json!(outcome.panics);
    document["cleanup"] = json!(outcome.cleanup);
    document["timeline"] = json!(outcome.timeline);
    if let Some((trace, began)) = trace {
        document["trace"] = trace.to_json(began);
    }
    document
}

pub(super) fn write(folder: &Path, document: &Value, work: &Path) -> io::Result<()> {
    files::write_private(&folder.join("evidence.json"), &serde_json::to_vec_pretty(document)?)?;
    let mut copy = Copy { entries: MAX_ENTRIES, bytes: MAX_TOTAL, omitted: Vec::new() };
    copy.folder(work, &folder.join("work"), 0);
    if copy.omitted.is_empty() {
        return Ok(());
    }
    files::write_private(
        &folder.join("work-omitted.txt"),
        (copy.omitted.join("\n") + "\n").as_bytes(),
    )
}

/// What is left of the allowance, and what did not fit.
struct Copy {
    entries: usize,
    bytes: u64,
    omitted: Vec<String>,
}

impl Copy {
    fn folder(&mut self, from: &Path, to: &Path, depth: usize) {
        let entries = match files::create_private_dir(to).and_then(|()| fs::read_dir(from)) {
            Ok(entries) => entries,
            Err(error) => return self.omit(from, error),
        };
        for entry in entries.flatten() {
            if self.entries == 0 || depth == MAX_DEPTH {
                return self.omit(from, "the rest is past the limit on entries or depth");
            }
            self.entries -= 1;
            if let Err(error) = self.entry(&entry, &to.join(entry.file_name()), depth) {
                self.omit(&entry.path(), error);
            }
        }
    }

    /// Links are copied as links, and pipes, sockets and devices are never opened.
    fn entry(&mut self, entry: &fs::DirEntry, to: &Path, depth: usize) -> io::Result<()> {
        let (from, metadata) = (entry.path(), entry.metadata()?);
        if metadata.is_dir() {
            self.folder(&from, to, depth + 1);
        } else if metadata.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(&from)?, to)?;
        } else if metadata.is_file() {
            let mut contents = Vec::new();
            let copied = fs::File::open(&from)?
                .take(MAX_FILE.min(self.bytes))
                .read_to_end(&mut contents)? as u64;
            self.bytes -= copied;
            files::write_private(to, &contents)?;
            if copied < metadata.len() {
                self.omit(&from, format!("only the first {copied} of {} bytes", metadata.len()));
            }
        } else {
            self.omit(&from, "not a regular file");
        }
        Ok(())
    }

    fn omit(&mut self, path: &Path, why: impl std::fmt::Display) {
        self.omitted.push(format!("{}: {why}", path.display()));
    }
}
