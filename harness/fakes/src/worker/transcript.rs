//! What passed between one launch and its host, in bounded memory.
//!
//! What the worker sent is listed under the message that it answered, so the order in which the
//! two directions happened to interleave does not show. Nor does it decide what the limits
//! leave out, short of the budget for a whole worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use harness_base::evidence::stable;
use harness_base::{VecMap, text};
use harness_core::scenario::Scenario;
use serde_json::{Map, Value, json};

use super::frame::Frame;
use super::message::{self, Kind, Message, Protocol};
use crate::engine::{Bulk, exact_json};

const MAX_ENTRIES: usize = 200;
const MAX_SENT: usize = 50;
const MAX_VALUE: usize = 16 << 10;
const MAX_DEPTH: usize = 32;
/// The bytes that the transcripts of one worker hold together.
const BUDGET: usize = 8 << 20;
/// What a message or a frame counts for, beyond its values.
const OVERHEAD: usize = 128;

/// Where a call's entry is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Position {
    Launch,
    Message(usize),
    EndOfInput,
    /// Signals come last, since they are not ordered with the input.
    Signal(String),
}

/// Makes the entry for a send, if there is room for one.
pub(super) type Describe<'a> = Box<dyn FnOnce(&Budget) -> Value + 'a>;

#[derive(Default)]
struct TranscriptEntry {
    fields: Map<String, Value>,
    sent: Vec<Value>,
    sent_omitted: usize,
}

pub(super) struct Transcript {
    entries: VecMap<Position, TranscriptEntry>,
    budget: Budget,
    received: usize,
    /// How many messages and events an `unlisted` rule has taken.
    unlisted: usize,
    /// How many messages there has been no room for, and those.
    omitted: (usize, Bulk),
    sent: usize,
}

/// What the transcripts of one worker have spent.
#[derive(Clone)]
pub(super) struct Budget {
    scenario: Scenario,
    spent: Arc<AtomicUsize>,
}

impl Budget {
    pub(super) fn new(scenario: &Scenario) -> Self {
        Self { scenario: scenario.clone(), spent: Arc::default() }
    }

    /// Returns whether anything was left.
    fn spend(&self, bytes: usize) -> bool {
        self.spent.fetch_add(bytes, Relaxed) < BUDGET
    }

    /// `value`, which came in a frame of `size` bytes, or its digest if it is past a limit.
    pub(super) fn keep(&self, value: Value, size: usize) -> Value {
        if fits(&value, size) {
            self.spend(size);
            return value;
        }
        self.digest(value.as_str().map_or_else(|| value.to_string(), String::from).as_bytes())
    }

    fn digest(&self, bytes: &[u8]) -> Value {
        Bulk::of(&self.scenario, bytes).digest(&self.scenario)
    }

    /// One send: its frames with their sizes, and the number of places at which it was cut.
    pub(super) fn describe(&self, frames: Vec<(Frame, usize)>, cuts: usize) -> Value {
        let count = frames.len();
        self.spend(count.min(MAX_SENT) * OVERHEAD);
        let mut kept = Vec::new();
        for (frame, size) in frames {
            if kept.len() < MAX_SENT {
                kept.push(frame.describe(&|value| self.keep(value, size)));
            }
        }
        let mut send =
            if count == 1 { kept.remove(0) } else { json!({ "together": Value::Array(kept) }) };
        if count > MAX_SENT {
            send["together_omitted"] = (count - MAX_SENT).into();
        }
        if cuts > 0 {
            send["split"] = true.into();
        }
        send
    }
}

impl Transcript {
    pub(super) fn new(budget: Budget) -> Self {
        let (entries, received, unlisted, omitted, sent) = Default::default();
        Self { entries, budget, received, unlisted, omitted, sent }
    }

    /// Counts a message or an event that is to be left out.
    pub(super) fn skip(&mut self) -> Option<Position> {
        self.unlisted += 1;
        None
    }

    /// Whether all that has happened is left out, so that the launch should be too.
    pub(super) fn is_unlisted(&self) -> bool {
        self.unlisted > 0 && self.entries.is_empty()
    }

    /// Adds a message from the host, and returns its place unless the transcript is full.
    pub(super) fn receive(&mut self, message: &Message, protocol: Protocol) -> Option<Position> {
        self.received += 1;
        if self.received > MAX_ENTRIES || !self.budget.spend(OVERHEAD) {
            self.omitted.0 += 1;
            for bytes in [message.bytes(), b"\n"] {
                self.omitted.1.push(&self.budget.scenario, bytes);
            }
            return None;
        }
        let size = message.text.len();
        let exact = || exact_json(message.bytes()).unwrap_or_else(|| message.value.clone());
        let value = match (message.kind, message.method()) {
            (_, method) if !fits(&message.value, size) => {
                let digest = self.budget.digest(message.bytes());
                match method {
                    Some(method) => {
                        json!({ "method": text::excerpt(method, 200), "params": digest })
                    }
                    None => digest,
                }
            }
            (Kind::Rpc(_), _) => self.budget.keep(without(&exact(), &["jsonrpc"]), size),
            (Kind::Plain, _) if protocol == Protocol::Json => self.budget.keep(exact(), size),
            _ => self.budget.keep(text::lossless_bytes(message.bytes()).into(), size),
        };
        let key = if message.kind == Kind::Invalid { "invalid" } else { "received" };
        let position = Position::Message(self.received);
        self.note(&position, key, value);
        Some(position)
    }

    /// Adds an event, and returns its place unless it is there already: the kernel merges signals.
    pub(super) fn event(&mut self, position: Position, name: &str) -> Option<Position> {
        (!self.entries.contains_key(&position)).then(|| {
            self.note(&position, "on", name.into());
            position
        })
    }

    pub(super) fn note(&mut self, position: &Position, key: &str, value: Value) {
        let fields = &mut self.entries.or_default(position.clone()).fields;
        fields.entry(key).or_insert(value);
    }

    /// Adds what was sent for the call at `position`, and returns its index if there was room.
    pub(super) fn send(
        &mut self,
        position: Option<&Position>,
        describe: Describe<'_>,
    ) -> Option<usize> {
        self.sent += 1;
        // A launch that no rule took has an entry only if the test sends through it.
        if position == Some(&Position::Launch) {
            self.event(Position::Launch, "launch");
        }
        let entry = self.entries.get_mut(position?)?;
        if entry.sent.len() >= MAX_SENT || !self.budget.spend(OVERHEAD) {
            entry.sent_omitted += 1;
            return None;
        }
        entry.sent.push(describe(&self.budget));
        Some(entry.sent.len() - 1)
    }

    /// Puts the host's response beside the request that [`Self::send`] added.
    pub(super) fn respond(&mut self, position: &Position, index: usize, response: &Message) {
        let kept = without(&response.value, &["jsonrpc", "id"]);
        if let Some(entry) = self.entries.get_mut(position) {
            entry.sent[index]["response"] = self.budget.keep(kept, response.text.len());
        }
    }

    /// The fields of the launch's entry in the stable evidence.
    pub(super) fn stable(&self, unordered: bool) -> Value {
        let mut entries = Vec::new();
        for (_, entry) in self.entries.iter() {
            let mut fields = entry.fields.clone();
            if !entry.sent.is_empty() {
                fields.insert("sent".into(), entry.sent.clone().into());
            }
            if entry.sent_omitted > 0 {
                fields.insert("sent_omitted".into(), entry.sent_omitted.into());
            }
            entries.push(Value::Object(fields));
        }
        let mut fields = json!({});
        if !self.entries.is_empty() {
            fields["transcript"] =
                if unordered { stable::unordered(entries) } else { Value::Array(entries) };
        }
        if let (count @ 1.., messages) = &self.omitted {
            fields["received_omitted"] = (*count).into();
            fields["omitted_digest"] = messages.digest(&self.budget.scenario);
        }
        fields
    }

    /// How many messages came, and how many times something was sent.
    pub(super) fn totals(&self) -> (usize, usize) {
        (self.received + self.unlisted, self.sent)
    }
}

fn fits(value: &Value, size: usize) -> bool {
    size <= MAX_VALUE && message::depth(value) <= MAX_DEPTH
}

fn without(message: &Value, keys: &[&str]) -> Value {
    let mut kept = Map::new();
    if let Value::Object(fields) = message {
        for (key, value) in fields {
            if !keys.contains(&key.as_str()) {
                kept.insert(key.clone(), value.clone());
            }
        }
    }
    Value::Object(kept)
}
