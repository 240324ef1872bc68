//! The commands that have lately run to their end, and what they were told.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::process::command::{Command, Commands, Launch, StartKind};
use crate::sys;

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
        let running =
            self.live.values().filter(|it| it.kind == StartKind::Run).map(|it| &it.command);
        let ended = self.recent_runs.0.iter().take_while(|(at, _)| *at >= since).map(|(_, it)| it);
        running.chain(ended).any(|command| {
            let values = command.env.iter().filter_map(|(_, value)| value.as_ref());
            command.arguments.iter().chain(values).any(|word| is_wanted(&word.to_string_lossy()))
        })
    }
}
