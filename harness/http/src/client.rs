//! The way from a handler to the MCP client whose call it is answering.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use harness_base::{Caller, Error};
use harness_core::scenario::Scenario;
use harness_fakes::engine::Gate;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

/// Of one call.
const MAX_MESSAGES: usize = 100_000;

/// From the least severe.
pub(super) const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// Takes a client's `result` or its `error`.
pub(super) type Asker = oneshot::Sender<Result<Value, Value>>;

/// A notification, or with an asker a request.
pub(super) struct Said {
    pub(super) method: String,
    pub(super) params: Value,
    pub(super) asker: Option<Asker>,
}

pub(super) struct Client {
    pub(super) scenario: Scenario,
    pub(super) said: mpsc::UnboundedSender<Said>,
    pub(super) count: AtomicUsize,
    /// Null if it wants no progress.
    pub(super) progress_token: Value,
    /// The index of the least severe level that it wants.
    pub(super) level: usize,
    /// Opens once it is known that it will answer nothing more.
    pub(super) gone: Gate,
}

impl Client {
    /// Nothing is sent once the call is over.
    pub(super) fn say(&self, said: Said, caller: Caller) {
        match self.count.fetch_add(1, SeqCst) {
            ..MAX_MESSAGES => drop(self.said.send(said)),
            MAX_MESSAGES => {
                let why =
                    format!("a handler may send at most {MAX_MESSAGES} messages for one call");
                self.scenario.fail(Error::unproven(why).at(caller));
            }
            _ => {}
        }
    }
}
