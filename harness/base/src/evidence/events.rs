//! The one log of what happened when. It serves the timeline, `assert_order` and the full evidence.
//!
//! It keeps both ends of a long test. Named events, other events and routine ones each have their
//! own room, so that thousands of one kind cannot push out the others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::{Bounded, Error, Keep, sort, text};
use crate::sys;

const MAX_NAMED: usize = 100_000;
const MAX_TIMELINE: usize = 10_000;
const MAX_ROUTINE: usize = 50;

/// Times are on the clock of [`sys::now`].
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    #[serde(skip)]
    pub name: Option<String>,
    #[serde(skip)]
    span: (u64, u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventKind {
    Plain,
    /// The start of a command, with its command line.
    Start(String),
    /// The end of the test is stopping a program.
    Teardown,
    /// One of thousands, such as the requests to a busy service.
    Routine,
}

/// How the page draws an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Other,
    Start,
    Ready,
    Call,
    Signal,
    /// Something was made to go wrong, or was seen to.
    Fault,
    /// A fault that lasts until its source's `Recovery`.
    Outage,
    /// The same for one that concerns other sources too.
    Partition,
    Recovery,
    Exit,
    /// An exit that was neither successful nor by the signal that was to stop it.
    Death,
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
    /// Each with which occurrence of its name it is, from 1.
    named: Bounded<(Event, usize)>,
    /// For each name: how often it has occurred, and where each occurrence that is kept lies.
    names: BTreeMap<String, (usize, BTreeMap<usize, usize>)>,
    unnamed: Bounded<Event>,
    routine: Bounded<Event>,
    /// How many events have had a text.
    with_text: usize,
}

/// The events that have a text, in order of time.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    pub events: Vec<Event>,
    pub(super) dropped: usize,
}

impl Default for EventLog {
    fn default() -> Self {
        Self {
            named: Bounded::of(Keep::Ends, MAX_NAMED),
            names: BTreeMap::new(),
            unnamed: Bounded::of(Keep::Ends, MAX_TIMELINE),
            routine: Bounded::of(Keep::Last, MAX_ROUTINE),
            with_text: 0,
        }
    }
}

impl EventLog {
    pub fn push(&mut self, event: Event) {
        self.with_text += usize::from(!event.text.is_empty());
        let has_room =
            |name: &String| self.names.len() < MAX_NAMED || self.names.contains_key(name);
        let Some(name) = event.name.clone().filter(has_room) else {
            let is_routine = event.kind == EventKind::Routine;
            return drop(
                if is_routine { &mut self.routine } else { &mut self.unnamed }.push(event, 0),
            );
        };
        let (count, kept) = self.names.entry(name).or_default();
        *count += 1;
        kept.insert(*count, self.named.total());
        if let Some((old, number)) = self.named.push((event, *count), 0) {
            old.name.and_then(|name| self.names.get_mut(&name)?.1.remove(&number));
        }
    }

    /// The two times between which the event called `name`, or `name#2`, happened.
    pub fn span(&self, name: &str) -> Result<(u64, u64), Error> {
        let numbered = name.rsplit_once('#').and_then(|(name, number)| {
            let ((count, kept), number) = (self.names.get(name)?, number.parse().ok()?);
            (1..=*count).contains(&number).then(|| kept.get(&number))
        });
        let position = match (self.names.get(name), numbered) {
            (Some((1, kept)), _) => kept.get(&1),
            (Some((count, _)), _) => {
                return Err(Error::unproven(format!(
                    "`{name}` happened {count} times; name one of them, as in `{name}#1`"
                )));
            }
            (None, None) if self.names.len() < MAX_NAMED => {
                let known: Vec<&str> = self.names.keys().take(40).map(String::as_str).collect();
                let failure = Error::unproven(format!("no event called `{name}` has been seen"));
                return Err(failure.note("seen", known.join(", ")));
            }
            (None, numbered) => numbered.flatten(),
        };
        let kept = position.and_then(|&position| self.named.since(position).next());
        kept.map(|(_, (event, _))| event.span).ok_or_else(|| {
            Error::unproven(format!("`{name}` is not among the named events that are kept")).note(
                "limit",
                format!("the first and the last {} events, of {MAX_NAMED} names", MAX_NAMED / 2),
            )
        })
    }

    pub fn timeline(&self) -> Timeline {
        let named = self.named.iter().map(|(event, _)| event);
        let all = named.chain(self.unnamed.iter()).chain(self.routine.iter());
        let mut events: Vec<&Event> = all.filter(|event| !event.text.is_empty()).collect();
        sort::by_key(&mut events, &|event| event.logged);
        if events.len() > MAX_TIMELINE {
            events.drain(MAX_TIMELINE / 2..events.len() - MAX_TIMELINE / 2);
        }
        Timeline {
            dropped: self.with_text - events.len(),
            events: events.into_iter().cloned().collect(),
        }
    }
}

impl From<Timeline> for EventLog {
    fn from(timeline: Timeline) -> Self {
        let mut log = Self { with_text: timeline.dropped, ..Self::default() };
        timeline.events.into_iter().for_each(|event| log.push(event));
        log
    }
}

impl Timeline {
    /// Puts it into the full evidence of a test that began at `began`.
    pub fn write_to(&self, document: &mut Value, began: u64) {
        let entry = |Event { logged, source, kind, text, .. }: &Event| {
            let mut entry =
                json!({ "at": seconds(began, *logged), "source": source, "what": text });
            if let EventKind::Start(command) = kind {
                entry["command"] = command.as_str().into();
            }
            entry
        };
        document["timeline"] = self.events.iter().map(entry).collect();
        document["timeline_dropped"] = self.dropped.into();
    }
}

/// The seconds from `began` to `time`, to the microsecond.
pub fn seconds(began: u64, time: u64) -> f64 {
    (time.saturating_sub(began) / 1000) as f64 / 1e6
}
