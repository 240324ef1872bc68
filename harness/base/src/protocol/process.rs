//! How a process is named in messages and reports.

use std::ffi::OsString;

use harness_sys::{self as sys, Id, Proc, message};

use crate::text;

/// A process as a report names it.
#[derive(Clone, Debug)]
pub struct ProcessLabel {
    pub id: Id,
    pub command: String,
    pub is_paused: bool,
}

message!(ProcessLabel { id, command, is_paused });

impl ProcessLabel {
    /// At most this many processes are named in one list.
    const LISTED: usize = 50;

    pub fn of(row: &Proc) -> Self {
        let (name, arguments) = (String::from_utf8_lossy(&row.name), sys::arguments(row.id.pid));
        let is_paused = row.state == sys::RunState::Stopped;
        Self { id: row.id, command: Self::command(&name, &arguments), is_paused }
    }

    /// The command line of a process that has this kernel name and these arguments.
    pub fn command(name: &str, arguments: &[OsString]) -> String {
        let line = match arguments {
            [] => format!("[{name}]"),
            // A program that rewrites its title leaves padding behind.
            [title, rest @ ..] if rest.iter().all(|word| word.is_empty()) && rest.len() != 1 => {
                text::lossless(title).trim_end().into()
            }
            words => text::command_line(words),
        };
        text::printable(&text::excerpt(&line, 300)).replace('\n', "\\n")
    }

    pub fn all<'a>(rows: impl IntoIterator<Item = &'a Proc>) -> Vec<Self> {
        rows.into_iter().take(Self::LISTED).map(Self::of).collect()
    }

    /// One process a line.
    pub fn list(all: &[Self]) -> String {
        all.iter().map(Self::line).collect::<Vec<_>>().join("\n")
    }

    pub fn line(&self) -> String {
        let state = if self.is_paused { ", paused" } else { "" };
        format!("{} (pid {}{state})", self.command, self.id.pid)
    }
}
