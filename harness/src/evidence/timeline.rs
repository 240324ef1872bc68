//! What happened when, in bounded memory: the first events of a test, and its last.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// How many events are kept of each end.
const KEPT: usize = 5000;
/// How many are kept of those that come in bulk, so that they cannot crowd out the rest.
const KEPT_IN_BULK: usize = 50;

/// One line of the timeline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Event {
    /// Seconds since the test began.
    pub(crate) at: f64,
    pub(crate) source: String,
    pub(crate) what: String,
    /// The command line, on the start of a command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) command: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timeline {
    first: Vec<Event>,
    last: VecDeque<Event>,
    bulk: VecDeque<Event>,
    dropped: usize,
}

impl Timeline {
    pub(crate) fn push(&mut self, event: Event) {
        if self.first.len() < KEPT {
            return self.first.push(event);
        }
        self.last.push_back(event);
        self.dropped += self.last.drain(..self.last.len().saturating_sub(KEPT)).count();
    }

    /// Adds one of thousands, such as the requests to a busy service.
    pub(crate) fn push_bulk(&mut self, event: Event) {
        self.bulk.push_back(event);
        self.dropped += self.bulk.drain(..self.bulk.len().saturating_sub(KEPT_IN_BULK)).count();
    }

    /// In order of time.
    pub(crate) fn events(&self) -> Vec<&Event> {
        let mut all: Vec<&Event> = self.first.iter().chain(&self.last).chain(&self.bulk).collect();
        all.sort_by(|a, b| a.at.total_cmp(&b.at));
        all
    }

    /// Puts it into a full document of the evidence.
    pub(crate) fn write_to(&self, document: &mut serde_json::Value) {
        document["timeline"] = serde_json::json!(self.events());
        document["timeline_dropped"] = self.dropped.into();
    }
}
