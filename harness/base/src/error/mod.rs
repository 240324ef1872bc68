//! What the harness's methods fail with, and what tests return.

mod serialized;

use std::fmt::{self, Write};
use std::panic::Location;

use harness_sys::{self as sys, Message, message};

use super::reading::{Read, Reading};
use super::text;
use crate::debug;

/// What a test returns. Any error converts into a [`Failure`] with `?`.
pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// The place in a test that asked for something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    pub(crate) file: &'static str,
    pub(crate) line: u32,
}

/// The line that called the `#[track_caller]` function which calls this, or the line of the script
/// that is being carried out.
#[track_caller]
pub fn caller() -> Caller {
    let location = Location::caller();
    crate::test::script_line().unwrap_or(Caller { file: location.file(), line: location.line() })
}

/// Lets a `Result` name the test's line, as [`Error::at`] does.
pub trait At {
    fn at(self, caller: Caller) -> Self;
}

impl<T> At for Result<T, Error> {
    fn at(self, caller: Caller) -> Self {
        self.map_err(|error| error.at(caller))
    }
}

const MAX_TEXT: usize = 8000;
const MAX_CAUSES: usize = 16;

/// How a check ended. Only [`Held`](Self::Held) passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    /// The observations prove the claim.
    Held,
    /// The observations prove the claim false.
    Violated,
    /// The observations have a gap, or do not cover the claim.
    Unproven,
}

message! { enum Verdict { Held, Violated, Unproven } }

/// What the harness's methods fail with.
///
/// It prints as the line of the test, what happened, and the facts that explain it. The wording
/// may change between releases.
#[derive(Clone)]
pub struct Error(Box<ErrorData>);

#[doc(hidden)]
impl Message for Error {
    fn put(&self, bytes: &mut Vec<u8>) {
        self.0.put(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Message::take(bytes).map(Self)
    }
}

/// What kind of thing went wrong, for a test that expects an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A program is not there to be run.
    NoSuchProgram,
    /// A program exited unsuccessfully, or before it had done what was waited for.
    Exited,
    /// A wait reached its limit.
    TimedOut,
    /// No process fits the description.
    NoSuchProcess,
    /// Several processes fit a description that must fit one.
    Ambiguous,
    /// tmux has no such session.
    NoSuchSession,
    /// The harness will not do that, as with a PID that the test does not own.
    Refused,
    /// Anything else. A later release may give such an error a kind of its own.
    Other,
}

message! {
    enum ErrorKind {
        NoSuchProgram, Exited, TimedOut, NoSuchProcess, Ambiguous, NoSuchSession, Refused, Other,
    }
}

#[derive(Clone)]
struct ErrorData {
    kind: ErrorKind,
    time: u64,
    verdict: Verdict,
    place: Option<String>,
    message: String,
    notes: Vec<(String, String)>,
    reading: Reading,
    /// The `instance` in the events of the `Process` that it is about, or 0.
    process: usize,
    is_aside: bool,
}

message!(ErrorData { kind, time, verdict, place, message, notes, reading, process, is_aside });

impl Error {
    #[doc(hidden)]
    pub fn new(verdict: Verdict, message: impl AsRef<str>) -> Self {
        Self::saying(verdict, message.as_ref())
    }

    fn saying(verdict: Verdict, message: &str) -> Self {
        let message = text::excerpt(message, MAX_TEXT);
        let (kind, time) = (ErrorKind::Other, sys::now());
        let (place, notes, reading, process, is_aside) = Default::default();
        let data =
            ErrorData { kind, time, verdict, place, message, notes, reading, process, is_aside };
        Self(Box::new(data))
    }

    /// The subject was seen to misbehave.
    #[doc(hidden)]
    pub fn violated(message: impl AsRef<str>) -> Self {
        Self::new(Verdict::Violated, message)
    }

    /// The check could not be made, or could not tell.
    #[doc(hidden)]
    pub fn unproven(message: impl AsRef<str>) -> Self {
        Self::new(Verdict::Unproven, message)
    }

    /// A wait reached its limit.
    #[doc(hidden)]
    pub fn timed_out(message: impl AsRef<str>) -> Self {
        Self::unproven(message).of_kind(ErrorKind::TimedOut)
    }

    /// The test asked for something that the harness will not do.
    #[doc(hidden)]
    pub fn refused(message: impl AsRef<str>) -> Self {
        Self::unproven(message).of_kind(ErrorKind::Refused)
    }

    /// The harness, or the machine under it, let the test down.
    #[doc(hidden)]
    pub fn internal(message: impl AsRef<str>) -> Self {
        Self::unproven(format!("harness fault: {}", message.as_ref()))
    }

    /// For a failure that keeps a check from being made, whoever is to blame for it.
    #[doc(hidden)]
    pub fn into_unproven(mut self) -> Self {
        self.0.verdict = Verdict::Unproven;
        self
    }

    #[doc(hidden)]
    pub fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Says which `Process` it is about, since several may have one name.
    #[doc(hidden)]
    pub fn of_process(mut self, instance: usize) -> Self {
        self.0.process = instance;
        self
    }

    pub(crate) fn process(&self) -> usize {
        self.0.process
    }

    /// For a program's ending that a report tells of, though it is no failure.
    #[doc(hidden)]
    pub fn into_aside(mut self) -> Self {
        self.0.is_aside = true;
        self
    }

    pub(crate) fn is_aside(&self) -> bool {
        self.0.is_aside
    }

    /// Blames the test's line, unless one is blamed already.
    #[doc(hidden)]
    pub fn at(self, caller: Caller) -> Self {
        self.at_place(place(caller))
    }

    /// Blames the test's line in place of the harness's own, where the harness ran a tool.
    #[doc(hidden)]
    pub fn blame(mut self, caller: Caller) -> Self {
        self.0.place = Some(place(caller));
        self
    }

    #[doc(hidden)]
    pub fn at_place(mut self, place: String) -> Self {
        self.0.place.get_or_insert(place);
        self
    }

    /// Adds a labelled fact below the message, unless it is empty.
    #[doc(hidden)]
    pub fn note(mut self, label: &str, fact: impl AsRef<str>) -> Self {
        self.add_note(label, fact.as_ref());
        self
    }

    fn add_note(&mut self, label: &str, fact: &str) {
        if !fact.is_empty() {
            self.0.notes.push((label.into(), text::excerpt(fact, MAX_TEXT)));
        }
    }

    /// Puts `context` in front of the message.
    #[doc(hidden)]
    pub fn context(mut self, context: &str) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// When the cause was seen, on the clock of [`sys::now`]. Reports lead with the earliest.
    #[doc(hidden)]
    pub fn time(&self) -> u64 {
        self.0.time
    }

    #[doc(hidden)]
    pub fn seen_at(mut self, time: u64) -> Self {
        self.0.time = time;
        self
    }

    #[doc(hidden)]
    pub fn has_note(&self, label: &str) -> bool {
        self.0.notes.iter().any(|(known, _)| known == label)
    }

    /// The first note with this label, or nothing.
    #[doc(hidden)]
    pub fn note_text(&self, label: &str) -> &str {
        self.0.notes.iter().find(|(known, _)| known == label).map_or("", |(_, fact)| fact)
    }

    pub(crate) fn notes(&self) -> &[(String, String)] {
        &self.0.notes
    }

    /// Whether both tell of one failure, wherever each has been passed on.
    #[doc(hidden)]
    pub fn is_same(&self, other: &Self) -> bool {
        self.time() == other.time() && self.message() == other.message()
    }

    /// The file and line that it blames.
    #[doc(hidden)]
    pub fn blamed(&self) -> Option<(&str, u32)> {
        let (file, line) = self.0.place.as_ref()?.rsplit_once(':')?;
        Some((file, line.parse().ok()?))
    }

    #[doc(hidden)]
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What the test has asked of it, or of a clone.
    #[doc(hidden)]
    pub fn reading(&self) -> &Reading {
        &self.0.reading
    }

    /// Tells its kind, which does not count as the test's asking.
    #[doc(hidden)]
    pub fn is(&self, kind: ErrorKind) -> bool {
        self.0.kind == kind
    }

    /// What kind of thing went wrong.
    ///
    /// A test that expects a program to be missing must ask this, since `is_err()` alone would take
    /// a misspelt name for a refusal.
    pub fn kind(&self) -> ErrorKind {
        self.0.reading.note(Read::Kind);
        self.0.kind
    }

    /// [`Verdict::Violated`] if the subject was seen to misbehave, and [`Verdict::Unproven`] if
    /// the harness could not tell, as after a timeout. Never [`Verdict::Held`].
    pub fn verdict(&self) -> Verdict {
        self.0.verdict
    }
}

/// `tests/api.rs:12`.
pub fn place(caller: Caller) -> String {
    format!("{}:{}", caller.file, caller.line)
}

/// Appends an indented, labelled paragraph, with its later lines under its first.
pub fn write_note(out: &mut String, label: &str, fact: &str) {
    for (index, line) in text::printable(fact).lines().enumerate() {
        let _ = write!(out, "\n  {:9} {line}", if index == 0 { label } else { "" });
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.reading.note(Read::Message);
        let mut out = self.0.place.as_ref().map_or(String::new(), |place| format!("{place}: "));
        out += &text::printable(self.0.message.trim_end());
        for (label, fact) in &self.0.notes {
            write_note(&mut out, label, fact);
        }
        f.write_str(&crate::secret::hide(&out))
    }
}

debug!(Error, |it| "{}", it);

impl std::error::Error for Error {}

/// Why a test failed: any error, with the line of the `?` that it came through.
///
/// It converts from everything that `Box<dyn Error + Send + Sync>` does, which includes
/// `anyhow::Error`, `String` and `&str`. Its `Debug` form is the readable one.
///
/// The harness's methods fail with an [`Error`] instead, so a helper that returns a [`Result`] ends in
/// `Ok(command.output().await?)`.
pub struct Failure(#[doc(hidden)] pub Error);

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Failure {
    #[track_caller]
    fn from(error: E) -> Self {
        Self::of(error.into(), caller())
    }
}

impl Failure {
    fn of(error: Box<dyn std::error::Error + Send + Sync>, caller: Caller) -> Self {
        let other = match error.downcast::<Error>() {
            Ok(ours) => return Self(ours.at(caller)),
            Err(other) => other,
        };
        let (mut error, mut next) = (Error::violated(other.to_string()), other.source());
        for _ in 0..MAX_CAUSES {
            let Some(cause) = next else { break };
            error = error.note("cause", cause.to_string());
            next = cause.source();
        }
        Self(error.at(caller))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

debug!(Failure, |it| "{}", it);
