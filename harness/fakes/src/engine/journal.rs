//! The calls that a fake has had, in order of arrival. A journal that is full keeps the first.

use std::collections::HashMap;

use harness_base::{Bounded, Caller, Error, Keep, Watched};
use harness_core::scenario::Scenario;

/// How many calls the error of a wait shows.
const RECENT: usize = 10;

/// One call in a journal. Clones are the same call.
#[doc(hidden)]
pub trait Call: Clone {
    /// Whether the rules have had it. Until then, a wait neither returns it nor goes past it.
    fn is_matched(&self) -> bool;

    /// One line about it, for a report.
    fn outline(&self) -> String;
}

pub struct Journal<C> {
    /// Notify it when a call has been matched, or has made progress.
    pub calls: Watched<Calls<C>>,
    limits: String,
}

pub struct Calls<C> {
    pub kept: Bounded<C>,
    /// For each pattern waited for, the position of the first call that it has not passed.
    cursors: HashMap<String, usize>,
}

impl<C: Call> Journal<C> {
    pub fn new(max_calls: usize, max_bytes: usize) -> Self {
        let calls = Calls {
            kept: Bounded::new(Keep::First, max_calls, max_bytes),
            cursors: HashMap::new(),
        };
        let limits = format!("the first {max_calls} calls, or {} MiB", max_bytes >> 20);
        Self { calls: Watched::new(calls), limits }
    }

    /// Adds a call that holds `size` bytes. False if there was no room for it.
    pub fn push(&self, call: C, size: usize) -> bool {
        self.calls.lock().kept.push(call, size).is_none()
    }

    /// The calls that are kept.
    pub fn all(&self) -> Vec<C> {
        self.kept_since(0)
    }

    fn kept_since(&self, position: usize) -> Vec<C> {
        let mut calls = Vec::new();
        for (_, call) in self.calls.lock().kept.since(position) {
            calls.push(call.clone());
        }
        calls
    }

    /// Fails if a call has been dropped.
    pub fn ensure_whole(&self) -> Result<(), Error> {
        let kept = &self.calls.lock().kept;
        let (total, count) = (kept.total(), kept.total() - kept.dropped());
        if count == total {
            return Ok(());
        }
        Err(Error::unproven(format!("the journal is full, and kept {count} of {total} calls"))
            .note("limit", &self.limits)
            .note("help", "count with the rule's `runs`, or check each call in a handler"))
    }

    /// One line for each of the last few calls.
    pub fn recent(&self) -> Vec<String> {
        let count = {
            let kept = &self.calls.lock().kept;
            kept.total() - kept.dropped()
        };
        let mut lines = Vec::new();
        for call in &self.kept_since(count.saturating_sub(RECENT)) {
            lines.push(call.outline());
        }
        lines.truncate(RECENT);
        lines
    }

    /// Waits for a call that `fits`, and that no earlier wait with the same `pattern` has returned.
    /// `what` completes the words "waiting for".
    pub async fn wait_for(
        &self,
        scenario: &Scenario,
        (what, pattern): (&str, &str),
        fits: &(dyn Fn(&C) -> bool + Sync),
        caller: Caller,
    ) -> Result<C, Error> {
        let next = self.calls.until(|Calls { kept, cursors }| {
            let cursor = cursors.entry(pattern.into()).or_default();
            for (position, call) in kept.since(*cursor) {
                if fits(call) {
                    *cursor = position + usize::from(call.is_matched());
                    return call.is_matched().then(|| Some(call.clone()));
                }
            }
            *cursor = kept.total();
            (kept.dropped() > 0).then_some(None)
        });
        match scenario.bounded_local(what, caller, next).await {
            Ok(Some(call)) => Ok(call),
            Ok(None) => Err(self.ensure_whole().expect_err("a call was dropped").at(caller)),
            Err(timeout) => Err(timeout.note("received", self.recent().join("\n"))),
        }
    }
}
