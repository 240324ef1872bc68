//! The one log of what happened when. It serves the timeline, `assert_order` and the full evidence.
//!
//! It keeps both ends of a long test. Named events, other events and routine ones each have their
//! own room, so that thousands of one kind cannot push out the others.

use std::collections::HashMap;

use harness_sys::{self as sys, message};
use serde_json::Value;

use super::object;
use crate::{Bounded, Error, Keep, sort, text};

const MAX_NAMED: usize = 100_000;
const MAX_TIMELINE: usize = 10_000;
const MAX_ROUTINE: usize = 50;

/// Times are on the clock of [`sys::now`].
#[derive(Clone, Debug)]
pub struct Event {
    pub logged: u64,
    pub source: String,
    /// Tells its source from others of the same name, and one start of that from the next; or 0.
    pub instance: usize,
    pub start: usize,
    pub kind: EventKind,
    pub topic: Topic,
    /// The timeline leaves out an event that has none.
    pub text: String,
    /// What `assert_order` calls it, and the two times between which it happened.
    pub name: Option<String>,
    span: (u64, u64),
}

message!(Event { logged, source, instance, start, kind, topic, text, name, span });

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventKind {
    Plain,
    /// The start of a command, with its command line.
    Start(String),
    /// The end of the test is stopping a program.
    Teardown,
    /// One of thousands, such as the requests to a busy service.
    Routine,
}

message! { enum EventKind { Plain, Start(text), Teardown, Routine } }

/// How the page draws an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Other,
    Start,
    Ready,
    Call,
    Signal,
    /// Something was made to go wrong, or was seen to.
    Fault,
    /// The start of a fault that lasts, and so has a [`Span`](super::Span).
    Outage,
    Recovery,
    Exit,
    /// An exit that was neither successful nor by the signal that was to stop it.
    Death,
}

message! {
    enum Topic {
        Other, Start, Ready, Call, Signal, Fault, Outage, Recovery, Exit, Death,
    }
}

impl Event {
    pub fn new(source: &str, text: &str) -> Self {
        let (logged, text) = (sys::now(), text::excerpt(text, 300));
        let (source, kind) = (source.into(), EventKind::Plain);
        let (topic, span) = (Topic::Other, (logged, logged));
        Self { logged, source, instance: 0, start: 0, kind, topic, text, name: None, span }
    }

    pub fn about(self, topic: Topic) -> Self {
        Self { topic, ..self }
    }

    pub fn of_instance(self, instance: usize) -> Self {
        Self { instance, ..self }
    }

    pub fn of_start(self, start: usize) -> Self {
        Self { start, ..self }
    }

    pub fn of_kind(self, kind: EventKind) -> Self {
        Self { kind, ..self }
    }

    /// Calls it `source.suffix`.
    pub fn named(self, suffix: &str) -> Self {
        Self { name: Some(format!("{}.{suffix}", self.source)), ..self }
    }

    /// Says that it happened at some time from `earliest` on.
    pub fn since(self, earliest: u64) -> Self {
        let latest = self.logged;
        self.between(earliest, latest)
    }

    /// Puts it at `time` on the timeline, before what it has caused.
    pub fn dated(self, time: u64) -> Self {
        Self { logged: time, ..self }
    }

    pub fn between(self, earliest: u64, latest: u64) -> Self {
        Self { span: (earliest.min(latest), latest), ..self }
    }
}

pub struct EventLog {
    named: Bounded<Event>,
    /// For each of `named`, under the same position, its key in `positions`.
    keys: Bounded<String>,
    /// How often each name has occurred.
    counts: HashMap<String, usize>,
    /// For each occurrence that is kept, as `name#2`, its position in `named`.
    positions: HashMap<String, usize>,
    unnamed: Bounded<Event>,
    routine: Bounded<Event>,
    /// How many events have had a text.
    with_text: usize,
}

/// The events that have a text, in order of time.
#[derive(Debug, Default)]
pub struct Timeline {
    pub events: Vec<Event>,
    pub(super) dropped: usize,
}

message!(Timeline { events, dropped });

impl Default for EventLog {
    fn default() -> Self {
        Self {
            named: Bounded::of(Keep::Ends, MAX_NAMED),
            keys: Bounded::of(Keep::Ends, MAX_NAMED),
            counts: HashMap::new(),
            positions: HashMap::new(),
            unnamed: Bounded::of(Keep::Ends, MAX_TIMELINE),
            routine: Bounded::of(Keep::Last, MAX_ROUTINE),
            with_text: 0,
        }
    }
}

impl EventLog {
    pub fn push(&mut self, event: Event) {
        self.with_text += usize::from(!event.text.is_empty());
        match &event.name {
            Some(name) if self.counts.len() < MAX_NAMED || self.counts.contains_key(name) => {
                let count = self.counts.entry(name.clone()).or_insert(0);
                *count += 1;
                let key = format!("{name}#{count}");
                self.positions.insert(key.clone(), self.named.total());
                self.named.push(event, 0);
                if let Some(dropped) = self.keys.push(key, 0) {
                    self.positions.remove(&dropped);
                }
            }
            _ if event.kind == EventKind::Routine => _ = self.routine.push(event, 0),
            _ => _ = self.unnamed.push(event, 0),
        }
    }

    /// The two times between which the event called `name`, or `name#2`, happened.
    pub fn span(&self, name: &str) -> Result<(u64, u64), Error> {
        let occurrence = match self.counts.get(name) {
            Some(1) => Some(format!("{name}#1")),
            Some(count) => {
                return Err(Error::unproven(format!(
                    "`{name}` happened {count} times; name one of them, as in `{name}#1`"
                )));
            }
            None => self.occurrence(name),
        };
        if occurrence.is_none() && self.counts.len() < MAX_NAMED {
            let failure = Error::unproven(format!("no event called `{name}` has been seen"));
            return Err(failure.note("seen", self.first_names()));
        }
        if let Some(occurrence) = occurrence
            && let Some(&position) = self.positions.get(&occurrence)
            && let Some(event) = self.named.get(position)
        {
            return Ok(event.span);
        }
        let limit =
            format!("the first and the last {} events, of {MAX_NAMED} names", MAX_NAMED / 2);
        let failure =
            Error::unproven(format!("`{name}` is not among the named events that are kept"));
        Err(failure.note("limit", limit))
    }

    /// The key in `positions` for a name with a number, if that has occurred.
    fn occurrence(&self, numbered: &str) -> Option<String> {
        let (name, number) = numbered.rsplit_once('#')?;
        let number: usize = number.parse().ok()?;
        (1 <= number && number <= *self.counts.get(name)?).then(|| format!("{name}#{number}"))
    }

    fn first_names(&self) -> String {
        let mut names = Vec::new();
        for name in self.counts.keys() {
            names.push(name.clone());
        }
        sort::ascending(&mut names);
        names[..names.len().min(40)].join(", ")
    }

    pub fn timeline(&self) -> Timeline {
        let mut all = Vec::new();
        for list in &[&self.named, &self.unnamed, &self.routine] {
            for event in list.iter() {
                if !event.text.is_empty() {
                    all.push(event);
                }
            }
        }
        sort::by(&mut all, &|a, b| a.logged.cmp(&b.logged));
        let mut events = Vec::new();
        for (index, &event) in all.iter().enumerate() {
            if index < MAX_TIMELINE / 2 || all.len() - index <= MAX_TIMELINE / 2 {
                events.push(event.clone());
            }
        }
        Timeline { dropped: self.with_text - events.len(), events }
    }
}

impl From<Timeline> for EventLog {
    fn from(timeline: Timeline) -> Self {
        let mut log = Self { with_text: timeline.dropped, ..Self::default() };
        for event in timeline.events {
            log.push(event);
        }
        log
    }
}

impl Timeline {
    /// Puts it into the full evidence of a test that began at `began`.
    pub fn write_to(&self, document: &mut Value, began: u64) {
        let mut entries = Vec::new();
        for Event { logged, source, kind, text, .. } in &self.events {
            let mut entry = object(&mut [
                ("at", seconds(began, *logged).into()),
                ("source", source.as_str().into()),
                ("what", text.as_str().into()),
            ]);
            if let EventKind::Start(command) = kind {
                entry["command"] = command.as_str().into();
            }
            entries.push(entry);
        }
        document["timeline"] = Value::Array(entries);
        document["timeline_dropped"] = self.dropped.into();
    }
}

/// The seconds from `began` to `time`, to the microsecond.
pub fn seconds(began: u64, time: u64) -> f64 {
    (time.saturating_sub(began) / 1000) as f64 / 1e6
}
