//! What the runner, the wardens and the body say to each other.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Error;
use crate::sys::{self, Id, Proc, Root};
use crate::text;

/// An `OsString` on the wire: text where it can be, since lists of numbers are slow to parse.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Word {
    Text(String),
    Bytes(Vec<u8>),
}

impl<T: Into<OsString>> From<T> for Word {
    fn from(word: T) -> Self {
        word.into().into_string().map_or_else(|raw| Self::Bytes(raw.into_vec()), Self::Text)
    }
}

impl Word {
    pub(crate) fn to_os(&self) -> OsString {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => OsString::from_vec(bytes.clone()),
        }
    }
}

/// Runner to warden: the test to supervise. With `in_process`, the body's link comes with it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Brief {
    /// The name with its binary, for the evidence.
    pub(crate) test: String,
    pub(crate) timeout: Duration,
    pub(crate) serial: Option<String>,
    pub(crate) trace: bool,
    pub(crate) in_process: bool,
    pub(crate) artifacts: Word,
    /// Variables for the body, besides `PATH` and `TMPDIR`.
    pub(crate) env: Vec<(String, Word)>,
}

/// What a body needs from its warden in order to begin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub(crate) scratch: Word,
    pub(crate) artifacts: Word,
    pub(crate) root: Root,
    pub(crate) began: u64,
    pub(crate) traced: bool,
    pub(crate) env: Vec<(String, Word)>,
}

/// Warden to runner.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToRunner {
    /// So that the runner can remove it if the warden is killed.
    Scratch(Word),
    Outcome(Outcome),
}

/// How a test ended. It passed if there are no failures.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) failures: Vec<Error>,
    pub(crate) panics: Vec<String>,
    pub(crate) timeline: Vec<Event>,
    pub(crate) cleanup: Option<String>,
    pub(crate) files: Option<Word>,
    pub(crate) kept: Option<Word>,
    pub(crate) secrets: Vec<String>,
}

/// One line of the timeline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Event {
    /// Seconds since the test began.
    pub(crate) at: f64,
    pub(crate) source: String,
    pub(crate) what: String,
}

/// Body to warden.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromBody {
    /// libtest found the test.
    Entered,
    Event(Event),
    Failure(Error),
    Panic(String),
    /// Hide this token in the report and the evidence.
    Secret(String),
    /// Fork a command's warden. Its control socket, stdin, stdout and stderr come with this.
    Launch,
    /// Remove this folder at the end.
    Remove(Word),
    /// Allow at least this long from now, for a step of the teardown.
    Allow(Duration),
    /// End whatever is still alive; answered by [`ToBody::Settled`].
    Settle {
        allow_leaks: bool,
        stopped: usize,
    },
    /// A page of the trace, from this byte on; answered by [`ToBody::Trace`].
    Trace {
        from: usize,
    },
    /// The full evidence so far, and what the test is waiting for.
    Dossier {
        evidence: Value,
        waits: Vec<String>,
    },
    /// The test reached its end. Nothing else is a pass.
    Done,
}

/// Warden to body.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToBody {
    Welcome(Welcome),
    Settled {
        failures: Vec<Error>,
    },
    Trace(super::trace::Page),
    /// The deadline has passed: write the logs and send a [`FromBody::Dossier`].
    TimedOut,
}

/// The first message to a command's warden: what to run.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Program {
    pub(crate) path: Word,
    /// The program's name, then its arguments.
    pub(crate) arguments: Vec<Word>,
    pub(crate) env: Vec<(Word, Word)>,
    pub(crate) dir: Word,
    /// The file as it was when its digest was checked.
    pub(crate) pinned: Option<crate::files::Stamp>,
    /// How to end it when the body is not there to ask.
    pub(crate) stop_signal: i32,
}

/// Body to a command's warden.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Signal the program, or its whole process group; answered by [`News::Signalled`].
    Signal { signal: i32, group: bool },
    /// Signal the program, give it `grace`, then end what it abandoned.
    Stop { signal: i32, grace: Duration },
    /// End the whole tree at once.
    Sweep,
}

/// A command's warden to the body. Times are on the clock of [`sys::now`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum News {
    Started {
        root: Root,
        program: Id,
        at: u64,
    },
    Refused {
        errno: Option<i32>,
        message: String,
    },
    Signalled {
        reached: usize,
    },
    Exited {
        status: i32,
        at: u64,
        /// The orphans that the warden has, or has lately reaped, each with a time when it had them.
        orphans: Vec<(crate::sys::Pid, u64)>,
    },
    Abandoned(Vec<Seen>),
    /// The last word. `survivors` is empty unless SIGKILL failed.
    Over {
        ended: usize,
        survivors: Vec<Seen>,
    },
}

/// A process as a report names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Seen {
    pub(crate) id: Id,
    pub(crate) command: String,
}

impl Seen {
    /// At most this many processes are named in one list.
    const LISTED: usize = 50;

    pub(crate) fn of(row: &Proc) -> Self {
        let mut arguments = sys::arguments(row.id.pid);
        // A program that rewrites its title leaves padding behind.
        while arguments.last().is_some_and(|last| last.is_empty()) {
            arguments.pop();
        }
        let command = match &arguments[..] {
            [] => format!("[{}]", String::from_utf8_lossy(&row.name)),
            [title] => title.to_string_lossy().trim_end().to_owned(),
            _ => text::command_line(&arguments),
        };
        Self { id: row.id, command: text::excerpt(&command, 300) }
    }

    pub(crate) fn all<'a>(rows: impl IntoIterator<Item = &'a Proc>) -> Vec<Self> {
        rows.into_iter().take(Self::LISTED).map(Self::of).collect()
    }

    /// One process a line.
    pub(crate) fn list(all: &[Self]) -> String {
        let lines = all.iter().map(|seen| format!("{} (pid {})", seen.command, seen.id.pid));
        lines.collect::<Vec<_>>().join("\n")
    }
}
