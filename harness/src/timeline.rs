//! What happened when, in bounded memory: the first events of a test, and its last.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// How many events are kept of each end.
const KEPT: usize = 5000;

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
    dropped: usize,
}

impl Timeline {
    pub(crate) fn push(&mut self, event: Event) {
        if self.first.len() < KEPT {
            return self.first.push(event);
        } else if self.last.len() == KEPT {
            self.last.pop_front();
            self.dropped += 1;
        }
        self.last.push_back(event);
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = &Event> {
        self.first.iter().chain(&self.last)
    }

    /// Puts it into a full document of the evidence.
    pub(crate) fn write_to(&self, document: &mut serde_json::Value) {
        document["timeline"] = serde_json::json!(self.events().collect::<Vec<_>>());
        document["timeline_dropped"] = self.dropped.into();
    }
}
