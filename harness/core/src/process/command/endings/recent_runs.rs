//! The commands that have lately run to their end, and what they were told.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::sync::Arc;

use harness_sys as sys;

use crate::process::command::{Command, Commands, Launch, StartKind};

const KEPT: usize = 256;

/// Each with the time by which its tree was empty.
#[derive(Default)]
pub(crate) struct RecentRuns(VecDeque<(u64, Arc<Command>)>);

impl RecentRuns {
    pub(crate) fn note(&mut self, launch: &Launch) {
        if launch.kind == StartKind::Run {
            self.0.truncate(KEPT - 1);
            self.0.push_front((sys::now(), launch.command.clone()));
        }
    }
}

impl Commands {
    /// Whether a `run` or an `output` has been under way since that time, with an argument or a
    /// variable that `is_wanted`.
    pub fn has_run_with(&self, since: u64, is_wanted: &dyn Fn(&str) -> bool) -> bool {
        for (_, launch) in &self.live {
            if launch.kind == StartKind::Run && is_told(&launch.command, is_wanted) {
                return true;
            }
        }
        self.recent_runs
            .0
            .iter()
            .any(|(ended, command)| *ended >= since && is_told(command, is_wanted))
    }
}

fn is_told(command: &Command, is_wanted: &dyn Fn(&str) -> bool) -> bool {
    let is_wanted = |word: &OsString| is_wanted(&word.to_string_lossy());
    command.arguments.iter().any(is_wanted)
        || command.env_changes().iter().any(|(_, value)| value.as_ref().is_some_and(is_wanted))
}
