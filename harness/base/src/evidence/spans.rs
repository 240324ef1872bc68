//! Things that last, as bars on the page: faults, and clients' operations. No evidence has them.

use std::fmt;

use harness_sys::{self as sys, message};

use crate::{Bounded, Keep, sort, text};

const MAX_OPEN: usize = 2000;
const MAX_ENDED: usize = 10_000;

/// Times are on the clock of [`sys::now`].
#[derive(Clone, Debug)]
pub struct Span {
    /// These two are as an event's `source` and `instance`.
    pub lane: String,
    pub instance: usize,
    pub kind: SpanKind,
    pub text: String,
    pub result: String,
    pub from: u64,
    /// `u64::MAX` until it has ended.
    pub to: u64,
    /// A finding is about it, so the page opens on it.
    pub is_marked: bool,
}

message!(Span { lane, instance, kind, text, result, from, to, is_marked });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    Fault,
    /// A fault that concerns all lanes.
    Partition,
    /// A fault that is made of others, which have spans of their own.
    Outline,
    /// An operation, by its outcome.
    Ok,
    Failed,
    Unknown,
    /// It stands for operations that are left out.
    Omitted,
}

message! { enum SpanKind { Fault, Partition, Outline, Ok, Failed, Unknown, Omitted } }

impl Span {
    /// One that begins now.
    pub fn new(kind: SpanKind, lane: &str, text: &str) -> Self {
        let (lane, text, result) = (lane.into(), text::excerpt(text, 300), String::new());
        let (from, to) = (sys::now(), u64::MAX);
        Self { lane, instance: 0, kind, text, result, from, to, is_marked: false }
    }

    pub fn of_instance(self, instance: usize) -> Self {
        Self { instance, ..self }
    }

    pub fn since(self, from: u64) -> Self {
        Self { from, ..self }
    }

    pub fn until(self, to: u64) -> Self {
        Self { to, ..self }
    }

    pub fn with_result(self, result: &str) -> Self {
        Self { result: text::excerpt(result, 300), ..self }
    }

    pub fn marked(self, is_marked: bool) -> Self {
        Self { is_marked, ..self }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.lane, self.text)
    }
}

/// The spans of a test's faults. The body has one of these, and the warden a copy.
pub struct SpanLog {
    /// Each with its key.
    open: Vec<(String, Span)>,
    ended: Bounded<Span>,
}

impl Default for SpanLog {
    fn default() -> Self {
        Self { open: Vec::new(), ended: Bounded::of(Keep::Ends, MAX_ENDED) }
    }
}

impl SpanLog {
    /// Ends the spans of `key` and of the keys below it, as `a/b` is below `a`, and begins the `next`.
    /// False if that has changed nothing.
    pub fn change(&mut self, key: &str, at: u64, next: Option<Span>) -> bool {
        let (below, ended_before) = (format!("{key}/"), self.ended.total());
        let mut index = 0;
        while let Some((other, _)) = self.open.get(index) {
            if other == key || other.starts_with(&below) {
                let (_, span) = self.open.remove(index);
                let to = at.max(span.from);
                self.ended.push(span.until(to), 0);
            } else {
                index += 1;
            }
        }
        match next {
            None => return self.ended.total() > ended_before,
            Some(span) if span.to == u64::MAX => self.open.push((key.into(), span)),
            Some(span) => _ = self.ended.push(span, 0),
        }
        if self.open.len() > MAX_OPEN {
            self.ended.push(self.open.remove(0).1, 0);
        }
        true
    }

    /// In the order of their starts.
    pub fn all(&self) -> Vec<Span> {
        let mut all = Vec::new();
        for span in self.ended.iter() {
            all.push(span.clone());
        }
        for (_, span) in &self.open {
            all.push(span.clone());
        }
        sort::by(&mut all, &|a, b| a.from.cmp(&b.from));
        all
    }

    pub fn dropped(&self) -> usize {
        self.ended.dropped()
    }
}
