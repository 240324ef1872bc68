//! The exact journal that the test's warden keeps under `trace`, and its way to the body.
//!
//! The body is traced too, so it may be stopped until the warden attends to it. The journal
//! therefore travels in pages that fit a socket's buffer, and sending one never waits for the body.

use std::sync::Arc;

use harness_sys::{self as sys, Id, OsText, Traced, message};
use serde_json::{Value, json};

use crate::evidence;
use crate::{Error, text};

const MAX_EVENTS: usize = 200_000;
const MAX_BYTES: usize = 32 << 20;
const PAGE: usize = 16 << 10;
/// How many crashes are noted once the journal is full.
pub const MAX_LATE_CRASHES: usize = 500;

/// The signals of which a process dies when it crashes.
pub const CRASH_SIGNALS: [i32; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGABRT,
    libc::SIGSYS,
    libc::SIGTRAP,
];

/// When, on the clock of [`sys::now`], who and what.
pub(crate) type TraceEvent = (u64, Id, Traced);

/// A stretch of the journal.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub events: Vec<TraceEvent>,
    /// Events that came after the journal was full.
    pub dropped: u64,
    /// The first crashes among those, each with its wait status.
    pub late_crashes: Vec<(Id, i32)>,
}

/// The whole journal, as the warden has it.
#[derive(Debug, Default)]
pub struct TraceJournal {
    pub trace: Trace,
    bytes: usize,
    /// The first `encoded` events, a frame each.
    frames: Vec<u8>,
    encoded: usize,
}

/// Part of the journal's frames, which may begin or end in the middle of one.
#[derive(Debug)]
pub struct Page {
    part: Arc<[u8]>,
    /// How many events the whole journal has.
    total: usize,
    dropped: u64,
    late_crashes: Vec<(Id, i32)>,
}

message!(Page { part, total, dropped, late_crashes });

/// How far a reader has got.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    bytes: usize,
    events: usize,
}

impl TraceJournal {
    pub fn push(&mut self, id: Id, event: Traced) {
        if let Traced::Exec { arguments, .. } = &event {
            self.bytes += arguments.iter().map(|word| word.to_os().len() + 16).sum::<usize>();
        }
        if self.trace.events.len() < MAX_EVENTS && self.bytes <= MAX_BYTES {
            self.trace.events.push((sys::now(), id, event));
            return;
        }
        self.trace.dropped += 1;
        if let Traced::Exit { status } = event
            && libc::WIFSIGNALED(status)
            && CRASH_SIGNALS.contains(&libc::WTERMSIG(status))
            && self.trace.late_crashes.len() < MAX_LATE_CRASHES
        {
            self.trace.late_crashes.push((id, status));
        }
    }

    /// The page that begins at the byte `from`.
    pub fn page(&mut self, from: usize) -> Page {
        while self.frames.len() < from + PAGE
            && let Some(event) = self.trace.events.get(self.encoded)
        {
            self.frames.extend_from_slice(&sys::frame(event).unwrap_or_default());
            self.encoded += 1;
        }
        let rest = self.frames.get(from..).unwrap_or_default();
        let part = rest[..rest.len().min(PAGE)].into();
        Page {
            part,
            total: self.trace.events.len(),
            dropped: self.trace.dropped,
            late_crashes: self.trace.late_crashes.clone(),
        }
    }
}

impl Trace {
    /// Reads from `cursor` to where the journal ends now, and moves the cursor only on success.
    pub async fn read<F: Future<Output = Result<Page, Error>>>(
        cursor: &mut Cursor,
        page_at: impl Fn(usize) -> F,
    ) -> Result<Self, Error> {
        let (mut trace, mut at, mut partial) = (Self::default(), *cursor, Vec::new());
        let mut end = None;
        while end.is_none_or(|end| at.events < end) {
            let page = page_at(at.bytes + partial.len()).await?;
            end.get_or_insert(page.total);
            trace.dropped = page.dropped;
            trace.late_crashes = page.late_crashes;
            partial.extend_from_slice(&page.part);
            let mut rest = &partial[..];
            while let Some(frame) = sys::take_frame(&mut rest) {
                let garbled = || Error::internal("the trace cannot be read");
                trace.events.push(sys::decode(frame).ok_or_else(garbled)?);
                at.events += 1;
            }
            let read = partial.len() - rest.len();
            partial.drain(..read);
            at.bytes += read;
        }
        *cursor = at;
        Ok(trace)
    }

    /// The trace in the full evidence of a test that began at `began`.
    pub fn to_json(&self, began: u64) -> Value {
        let shown = |word: &OsText| text::lossless(&word.to_os());
        let events = self.events.iter().map(|(at, id, event)| {
            let mut entry = match event {
                Traced::Fork { parent } => json!({ "event": "fork", "parent": parent.pid }),
                Traced::Exec { executable, arguments, .. } => json!({
                    "event": "exec",
                    "executable": executable.as_ref().map(|(path, _)| shown(path)),
                    "arguments": arguments.iter().map(shown).collect::<Vec<_>>(),
                }),
                Traced::Exit { status } => {
                    json!({ "event": "exit", "status": text::status(*status) })
                }
            };
            entry["at"] = evidence::seconds(began, *at).into();
            entry["pid"] = id.pid.into();
            entry["start"] = id.start.into();
            entry
        });
        let mut all = json!({ "dropped": self.dropped });
        all["events"] = events.collect();
        all
    }
}

/// Says that the journal is full.
pub fn overflow() -> Error {
    Error::unproven(format!(
        "the trace is full: it holds {MAX_EVENTS} events, or {} MiB of arguments",
        MAX_BYTES >> 20
    ))
}
