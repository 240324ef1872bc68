//! One process of a worker, as the rest of the fixture sees it. It outlasts the process.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use harness_base::evidence::{Event, Reason, Topic, stable};
use harness_base::{Caller, Error, ErrorKind, FAST, VecMap, Watched, lock, poll_until, text};
use harness_core::scenario::{Probing, Reporter};
use harness_sys::{self as sys, Id};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::framing::Framing;
use super::message::Protocol;
use super::outbox::Outbox;
use super::transcript::{Budget, Position, Transcript};
use crate::engine::drop_digests;
use crate::relay::{Hello, Relay};

/// So many reads take more than a pipe or a socket holds, even if the host never stops writing.
const READS_TO_DRAIN: usize = 32;

/// What a launch keeps for its whole life.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) name: String,
    pub(super) protocol: Protocol,
    pub(super) framing: Framing,
    pub(super) frame_limit: usize,
    /// An invalid frame is a finding even if a rule answers it.
    pub(super) forbids_invalid: bool,
    /// It is a finding if no process is launched.
    pub(super) is_required: bool,
}

pub(super) struct WorkerLaunch {
    pub(super) reporter: Arc<Reporter>,
    pub(super) settings: Settings,
    /// From 1, in the order of arrival.
    pub(super) number: usize,
    pub(super) process: Id,
    pub(super) args: Vec<String>,
    pub(super) hello: Arc<Hello>,
    /// The worker is about to exit because its input has ended, so nothing waits for a fault.
    pub(super) leaving: Watched<bool>,
    /// A fault is stalling the launch, so nothing is read yet.
    pub(super) stalled: Watched<bool>,
    /// The repeated check that has started it, which keeps it out of the stable evidence.
    pub(super) probing: OnceLock<Probing>,
    state: Mutex<WorkerState>,
}

pub(super) struct WorkerState {
    /// Dropped when the process ends, since it holds a descriptor.
    pub(super) relay: Option<Relay>,
    pub(super) outbox: Outbox,
    pub(super) transcript: Transcript,
    pub(super) reading: bool,
    pub(super) input_ended: bool,
    pub(super) requests_sent: u64,
    pub(super) pending: VecMap<u64, Pending>,
    /// When it arrived, and when a later launch first found it over.
    pub(super) span: (u64, u64),
}

/// A request to the host that has had no response.
pub(super) struct Pending {
    pub(super) method: String,
    /// `None` once the lack of a response has been reported.
    pub(super) caller: Option<Caller>,
    pub(super) entry: Option<(Position, usize)>,
    /// `None` once no response can come.
    pub(super) asker: Option<oneshot::Sender<Value>>,
}

impl WorkerState {
    pub(super) fn is_reading(&self) -> bool {
        self.reading && !self.input_ended && !self.outbox.is_closed()
    }
}

impl WorkerLaunch {
    pub(super) fn new(
        reporter: Arc<Reporter>,
        budget: Budget,
        settings: Settings,
        (number, arrived): (usize, u64),
        relay: &Relay,
        outbox: Outbox,
    ) -> Self {
        let (process, hello) = (relay.peer(), relay.hello().clone());
        let state = Mutex::new(WorkerState {
            relay: Some(relay.clone()),
            outbox,
            transcript: Transcript::new(budget),
            reading: true,
            input_ended: false,
            requests_sent: 0,
            pending: VecMap::new(),
            span: (arrived, u64::MAX),
        });
        let readable =
            |word: &OsString| word.to_str().map_or_else(|| text::lossless(word), String::from);
        let args = hello.arguments.iter().map(readable).collect();
        let (leaving, stalled, probing) = Default::default();
        Self { reporter, settings, number, process, args, hello, leaving, stalled, probing, state }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, WorkerState> {
        lock(&self.state)
    }

    /// `` `worker` ``, or `` `worker` (launch 2) ``.
    pub(super) fn label(&self) -> String {
        match self.number {
            1 => format!("`{}`", self.settings.name),
            number => format!("`{}` (launch {number})", self.settings.name),
        }
    }

    /// Whether the process is gone, or has been told to go.
    pub(super) fn is_over(&self) -> bool {
        let state = self.state();
        state.outbox.is_closed() || state.relay.as_ref().is_none_or(Relay::is_gone)
    }

    /// Waits until it has read all that its host has written by now, unless it is not to read.
    pub(super) async fn catch_up(&self) {
        let Some(relay) = self.state().relay.clone() else { return };
        let enough = relay.reads() + READS_TO_DRAIN;
        let is_stopped = || self.process.row().is_some_and(|row| sys::is_stopped(&row));
        poll_until!(FAST, {
            let is_deaf = {
                let state = self.state();
                !state.is_reading() || state.outbox.is_backed_up()
            };
            let is_deaf = is_deaf || *self.stalled.lock() || is_stopped();
            let is_done = is_deaf || relay.is_gone() || relay.reads() >= enough;
            (is_done || relay.is_starved().await).then_some(())
        })
        .await;
    }

    /// Reports each request that awaits the host's response, unless it has been reported.
    pub(super) fn report_unanswered(&self) {
        for Pending { method, caller, .. } in self.state().pending.values_mut() {
            if let Some(caller) = caller.take() {
                let failure = format!("the host never answered `{method}` from {}", self.label());
                self.reporter.add(Reason::UnansweredRequest, Error::violated(failure).at(caller));
            }
        }
    }

    pub(super) fn new_event(&self, topic: Topic, text: &str) -> Event {
        Event::new(&self.settings.name, text).about(topic).of_start(self.number)
    }

    pub(super) fn event(&self, topic: Topic, text: &str) {
        self.reporter.scenario.log(self.new_event(topic, text));
    }

    /// What a send or a request fails with once the host is out of reach.
    pub(super) fn cut_off(&self) -> Error {
        Error::unproven(format!("{} has ended, or lost its host", self.label()))
            .of_kind(ErrorKind::Exited)
    }

    /// Its entry in the stable evidence, if it has one, with its span; and its full entry.
    pub(super) fn entries(&self, unordered: bool) -> (Option<(u64, u64, Value)>, Value) {
        let state = self.state();
        let mut entry = state.transcript.stable(unordered);
        let mut full = state.transcript.stable(false);
        drop_digests(&mut full);
        if !self.args.is_empty() {
            entry["args"] = stable::line(self.hello.arguments.iter().map(|it| text::lossless(it)));
        }
        let (received, sent) = state.transcript.totals();
        let facts = [
            ("pid", json!(self.process.pid)),
            ("args", json!(self.args)),
            ("dir", json!(text::lossless(self.hello.dir.as_os_str()))),
            ("started", json!(self.reporter.scenario.seconds(state.span.0))),
            ("messages_received", json!(received)),
            ("sends", json!(sent)),
            ("input_ended", json!(state.input_ended)),
            ("running", json!(state.relay.is_some())),
        ];
        for (key, value) in facts {
            full[key] = value;
        }
        let (began, ended) = if unordered { (0, u64::MAX) } else { state.span };
        let is_listed = self.probing.get().is_none() && !state.transcript.is_unlisted();
        (is_listed.then_some((began, ended, entry)), full)
    }
}
