//! One process of a worker, as the rest of the fixture sees it. It outlasts the process.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use super::outbox::Outbox;
use super::script::{Script, Settings};
use super::transcript::{Place, Transcript};
use crate::base::error::{Caller, Error, ErrorKind};
use crate::base::runtime::lock;
use crate::base::text;
use crate::evidence::stable;
use crate::fake::relay::{Relay, Variables};
use crate::scenario::Probing;
use crate::sys::Id;

pub(super) struct Launch {
    pub(super) script: Arc<Script>,
    pub(super) settings: Settings,
    /// From 1, in the order of arrival.
    pub(super) number: usize,
    pub(super) process: Id,
    pub(super) args: Vec<String>,
    pub(super) dir: PathBuf,
    pub(super) env: Variables,
    /// Held while an answer runs up to its first wait, so that no report shows half of that.
    pub(super) turn: tokio::sync::Mutex<()>,
    /// The worker is about to exit because its input has ended, so nothing waits for a fault.
    pub(super) leaving: watch::Sender<bool>,
    /// A fault is stalling the launch, so nothing is read yet.
    pub(super) stalled: watch::Sender<bool>,
    pub(super) ended: watch::Sender<bool>,
    /// The repeated check that has started it, which keeps it out of the stable evidence.
    pub(super) probing: OnceLock<Probing>,
    state: Mutex<State>,
}

pub(super) struct State {
    /// Dropped when the process ends, since it holds a descriptor.
    pub(super) relay: Option<Relay>,
    pub(super) outbox: Outbox,
    pub(super) transcript: Transcript,
    pub(super) reading: bool,
    pub(super) input_ended: bool,
    pub(super) requests_sent: u64,
    pub(super) pending: BTreeMap<u64, Pending>,
    /// When it arrived, and when a later launch first found it over.
    pub(super) span: (u64, u64),
}

/// A request to the host that has had no response.
pub(super) struct Pending {
    pub(super) method: String,
    /// `None` once the lack of a response has been reported.
    pub(super) caller: Option<Caller>,
    pub(super) entry: Option<(Place, usize)>,
    /// `None` once no response can come.
    pub(super) asker: Option<oneshot::Sender<Value>>,
}

impl Launch {
    pub(super) fn new(
        script: Arc<Script>,
        settings: Settings,
        (number, arrived): (usize, u64),
        relay: &Relay,
        outbox: Outbox,
    ) -> Self {
        let state = State {
            relay: Some(relay.clone()),
            outbox,
            transcript: Transcript::new(script.budget.clone()),
            reading: true,
            input_ended: false,
            requests_sent: 0,
            pending: BTreeMap::new(),
            span: (arrived, u64::MAX),
        };
        Self {
            script,
            settings,
            number,
            process: relay.peer(),
            args: relay.arguments().iter().map(|word| text::lossless(word)).collect(),
            dir: relay.dir().into(),
            env: relay.variables().clone(),
            turn: tokio::sync::Mutex::default(),
            leaving: watch::Sender::new(false),
            stalled: watch::Sender::new(false),
            ended: watch::Sender::new(false),
            probing: OnceLock::new(),
            state: Mutex::new(state),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// `` `worker` ``, or `` `worker` (launch 2) ``.
    pub(super) fn label(&self) -> String {
        match self.number {
            1 => format!("`{}`", self.settings.name),
            number => format!("`{}` (launch {number})", self.settings.name),
        }
    }

    /// Whether the process is gone, by the kernel's word.
    pub(super) fn is_gone(&self) -> bool {
        self.state().relay.as_ref().is_none_or(Relay::is_gone)
    }

    /// Whether the process is gone, or has been told to go.
    pub(super) fn is_over(&self) -> bool {
        self.is_gone() || self.state().outbox.is_closed()
    }

    /// A failure for each request that awaits the host's response and has not been reported.
    pub(super) fn unanswered(&self) -> Vec<Error> {
        let failure = |Pending { method, caller, .. }: &mut Pending| {
            let failure = format!("the host never answered `{method}` from {}", self.label());
            Some(Error::violated(failure).at(caller.take()?))
        };
        self.state().pending.values_mut().filter_map(failure).collect()
    }

    pub(super) async fn end(&self) {
        let _ = self.ended.subscribe().wait_for(|ended| *ended).await;
    }

    /// What a send or a request fails with once the host is out of reach.
    pub(super) fn cut_off(&self) -> Error {
        Error::unproven(format!("{} has ended, or lost its host", self.label()))
            .of_kind(ErrorKind::Exited)
    }

    /// Its entry in the stable evidence, with its span, and its entry in the full evidence.
    pub(super) fn entries(&self) -> ((u64, u64, Value), Value) {
        let state = self.state();
        let mut entry = state.transcript.stable();
        let mut full = entry.clone();
        if !self.args.is_empty() {
            entry["args"] = stable::line(self.args.clone());
        }
        let (received, sent) = state.transcript.totals();
        let facts = [
            ("pid", json!(self.process.pid)),
            ("args", json!(self.args)),
            ("dir", json!(text::lossless(self.dir.as_os_str()))),
            ("started", json!(self.script.scenario.seconds(state.span.0))),
            ("messages_received", json!(received)),
            ("sends", json!(sent)),
            ("input_ended", json!(state.input_ended)),
            ("running", json!(state.relay.is_some())),
        ];
        facts.into_iter().for_each(|(key, value)| full[key] = value);
        ((state.span.0, state.span.1, entry), full)
    }
}
