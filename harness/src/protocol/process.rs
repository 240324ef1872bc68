//! How a process is named in messages and reports.

use serde::{Deserialize, Serialize};

use crate::base::text;
use crate::sys::{self, Id, Proc};

/// A process as a report names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ProcessLabel {
    pub(crate) id: Id,
    pub(crate) command: String,
}

impl ProcessLabel {
    /// At most this many processes are named in one list.
    const LISTED: usize = 50;

    pub(crate) fn of(row: &Proc) -> Self {
        let mut arguments = sys::arguments(row.id.pid);
        // A program that rewrites its title leaves padding behind.
        while arguments.last().is_some_and(|last| last.is_empty()) {
            arguments.pop();
        }
        let command = match &arguments[..] {
            [] => format!("[{}]", String::from_utf8_lossy(&row.name)),
            [title] => title.to_string_lossy().trim_end().to_owned(),
            _ => text::command_line(&arguments),
        };
        Self { id: row.id, command: text::excerpt(&command, 300) }
    }

    pub(crate) fn all<'a>(rows: impl IntoIterator<Item = &'a Proc>) -> Vec<Self> {
        rows.into_iter().take(Self::LISTED).map(Self::of).collect()
    }

    /// One process a line.
    pub(crate) fn list(all: &[Self]) -> String {
        let lines = all.iter().map(|seen| format!("{} (pid {})", seen.command, seen.id.pid));
        lines.collect::<Vec<_>>().join("\n")
    }
}
