//! What a test's warden says to the runner and to the body, and they to it.

use std::time::Duration;

use harness_sys::{Message, OsText, Pid, Root, message};
use serde_json::Value;

#[cfg(feature = "observe")]
use super::observe::ToObserver;
use super::shared::{Offset, SetUpRequest};
use super::watch::Watch;
use super::{ProgramSpec, trace};
use crate::evidence::page::Exhibits;
use crate::evidence::{Artifacts, Event, Span, Timeline};
use crate::secret::Secret;
use crate::{Error, Scratch};

/// Runner to warden: the test to supervise. With `in_process`, the body's link comes with it.
#[derive(Clone, Debug)]
pub struct TestSpec {
    /// The name with its binary, for the evidence.
    pub test: String,
    /// The name by which libtest leads the body to it.
    pub entry: String,
    pub timeout: Duration,
    pub serial: Option<String>,
    pub trace: bool,
    pub isolated: bool,
    pub in_process: bool,
    /// The shared set-up that the body is to run, in place of the test.
    pub set_up: Option<Offset>,
    pub artifacts: Artifacts,
    /// Variables for the body, besides `PATH` and `TMPDIR`.
    pub env: Vec<(String, OsText)>,
    /// In a rerun that shrinks a failure: the faults to carry out, in place of the test's own.
    #[cfg(feature = "chaos")]
    pub trial: Option<Vec<Schedule>>,
}

message! {
    TestSpec {
        test, entry, timeout, serial, trace, isolated, in_process, set_up, artifacts, env,
        #[cfg(feature = "chaos")] trial,
    }
}

/// The faults of one `s.chaos`.
#[cfg(feature = "chaos")]
#[derive(Clone, Debug)]
pub struct Schedule {
    /// The line of the test that has asked for it.
    pub place: String,
    /// A line of text for each.
    pub faults: Vec<String>,
}

#[cfg(feature = "chaos")]
message!(Schedule { place, faults });

/// What a body needs from its warden in order to begin.
#[derive(Clone, Debug)]
pub struct Setup {
    pub spec: TestSpec,
    pub scratch: Scratch,
    pub root: Root,
    pub began: u64,
}

message!(Setup { spec, scratch, root, began });

/// Warden to runner.
#[derive(Debug)]
pub enum ToRunner {
    /// So that the runner can remove it if the warden is killed.
    Scratch(Scratch),
    /// Hide this in the test's output and its report.
    Secret(Secret),
    SetUpRequest(SetUpRequest),
    Outcome(Box<Outcome>),
}

message! {
    enum ToRunner {
        Scratch(scratch), Secret(secret), SetUpRequest(request), Outcome(outcome),
    }
}

/// How a test ended. It passed, or was skipped, if there are no failures.
#[derive(Debug, Default)]
pub struct Outcome {
    pub failures: Vec<Error>,
    /// The started programs that ended unasked, whether or not that is a failure.
    pub endings: Vec<Error>,
    pub panics: Vec<String>,
    /// What the programs had last printed when the test failed.
    pub last_lines: Vec<(String, String)>,
    /// The events that led up to the first failure.
    pub timeline: Vec<Event>,
    /// When the test began, on the clock of its events.
    pub began: u64,
    pub cleanup: Option<String>,
    pub files: Option<OsText>,
    pub kept: Option<OsText>,
    pub skipped: Option<String>,
    /// That of its random choices, if it made any.
    pub seed: Option<u64>,
    /// The schedules that it began, in that order.
    #[cfg(feature = "chaos")]
    pub schedules: Vec<Schedule>,
    /// Under a schedule: its fixtures' findings, which give some failures a reason code.
    #[cfg(feature = "chaos")]
    pub findings: Vec<(String, Error)>,
}

message! {
    Outcome {
        failures, endings, panics, last_lines, timeline, began, cleanup, files, kept, skipped, seed,
        #[cfg(feature = "chaos")] schedules, #[cfg(feature = "chaos")] findings,
    }
}

impl Outcome {
    /// The first few `endings` that are failures, since a program that has ended is the likeliest cause of
    /// whatever failed afterwards; the failures that those do not tell of, without repeats; and the
    /// first few endings that are no failures.
    pub fn causes(&self, endings: usize) -> [Vec<&Error>; 3] {
        let (mut ended, mut failures) = (Vec::new(), Vec::from_iter(&self.failures));
        let mut asides = Vec::new();
        for ending in &self.endings {
            let same = failures.iter().position(|it| it.message().contains(ending.message()));
            if !ending.is_aside() && ended.len() < endings {
                ended.push(same.map_or(ending, |index| failures.remove(index)));
            } else if ending.is_aside() && same.is_none() && asides.len() < endings {
                asides.push(ending);
            }
        }
        failures.dedup_by_key(|failure| failure.to_string());
        [ended, failures, asides]
    }
}

impl From<Error> for Outcome {
    fn from(failure: Error) -> Self {
        Self { failures: vec![failure], ..Self::default() }
    }
}

/// Which start of which command, and which process of its tree.
pub type EndingKey = (usize, Pid);

/// Body to warden.
#[derive(Debug)]
pub enum FromBody {
    /// libtest found the test.
    Entered,
    Event(Event),
    /// The arguments of [`SpanLog::change`](crate::evidence::SpanLog::change).
    Span(String, u64, Option<Span>),
    Failure(Error),
    Panic(String),
    /// Hide this in the report, the evidence and the test's output.
    Secret(Secret),
    /// Answered by [`ToBody::Pong`], once all that came before has been dealt with.
    Ping,
    /// A started program has ended unasked.
    Ended(EndingKey, Error),
    /// The test has seen that ending. If it was a success, as the flag says, it is of no more interest.
    Taken(EndingKey, bool),
    /// For each program that a report should quote: its name in messages, and its last lines.
    LastLines(Vec<(String, String)>),
    /// The test has called `skip`, and may.
    Skipped(String),
    /// The test makes random choices, from this seed.
    Seed(u64),
    /// The test is about to carry this out.
    #[cfg(feature = "chaos")]
    Schedule(Schedule),
    /// Start a warden for a command. Its control socket, stdin, stdout and stderr come with this.
    Launch(Watch),
    #[cfg(feature = "observe")]
    Observe(usize, ToObserver),
    /// For the runner. A descriptor comes with this.
    SetUpRequest(SetUpRequest),
    /// The file of the [`SpareLogs`](crate::evidence::page::SpareLogs) comes with this.
    SpareLogs,
    /// Run this at the end, once all else has ended.
    Defer(Box<DeferredCommand>),
    /// Allow at least this long from now, for a step of the teardown.
    ExtendDeadline(Duration),
    /// The teardown is over, and the test's own code goes on under its own deadline.
    Resume,
    /// End whatever is still alive; answered by [`ToBody::Settled`].
    Settle {
        allow_leaks: bool,
        stopped: usize,
        /// The warden of each command whose tree may live, and how to name that command.
        commands: Vec<(Pid, String)>,
    },
    /// Which threads are in a call that a fault makes slow; answered by [`ToBody::Delayed`].
    #[cfg(feature = "observe")]
    Delayed,
    /// A page of the trace, from this byte on; answered by [`ToBody::Trace`].
    Trace(usize),
    /// The timeline has the routine events, which were too many to send one by one.
    Handover(Box<Handover>, Timeline),
    /// The test reached its end. Nothing else is a pass.
    Done,
}

message! {
    enum FromBody {
        Entered, Event(event), Failure(error), Panic(text), Secret(secret), Ping, Ended(key, error),
        Taken(key, flag), LastLines(list), Skipped(text), Seed(number), Launch(watch),
        #[cfg(feature = "chaos")] Schedule(schedule),
        #[cfg(feature = "observe")] Observe(number, order), SetUpRequest(request), Defer(command),
        ExtendDeadline(duration), Resume, Settle { allow_leaks, stopped, commands }, Trace(number),
        #[cfg(feature = "observe")] Delayed, Handover(handover, timeline), Done,
        Span(key, time, next), SpareLogs,
    }
}

/// A cleanup that needs no body.
#[derive(Debug)]
pub struct DeferredCommand {
    pub program: ProgramSpec,
    pub limit: Duration,
    /// For a report: its command line, and where the test deferred it.
    pub line: String,
    pub place: String,
}

message!(DeferredCommand { program, limit, line, place });

/// What the body of a failed test leaves for the report and the failure files.
#[derive(Debug)]
pub struct Handover {
    pub evidence: Value,
    pub exhibits: Exhibits,
    /// What the test was waiting for, and the statement that it had reached.
    pub waits: Vec<String>,
    pub place: Option<String>,
}

impl Message for Handover {
    fn put(&self, bytes: &mut Vec<u8>) {
        self.evidence.to_string().put(bytes);
        self.exhibits.put(bytes);
        self.waits.put(bytes);
        self.place.put(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let json = String::take(bytes)?;
        // Whatever nests in the evidence had its depth limited where it entered.
        let mut parser = serde_json::Deserializer::from_str(&json);
        parser.disable_recursion_limit();
        Some(Self {
            evidence: serde_core::Deserialize::deserialize(&mut parser).ok()?,
            exhibits: Message::take(bytes)?,
            waits: Message::take(bytes)?,
            place: Message::take(bytes)?,
        })
    }
}

/// Warden to body.
#[derive(Debug)]
pub enum ToBody {
    Setup(Box<Setup>),
    Pong,
    Settled(Vec<Error>),
    Trace(trace::Page),
    /// The processes of those threads.
    #[cfg(feature = "observe")]
    Delayed(Vec<Pid>),
    /// The deadline has passed: write the logs and send a [`FromBody::Handover`].
    TimedOut,
}

message! {
    enum ToBody {
        Setup(setup), Pong, Settled(list), Trace(page), #[cfg(feature = "observe")] Delayed(list),
        TimedOut,
    }
}
