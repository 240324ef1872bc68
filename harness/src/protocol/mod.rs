//! What the runner, the wardens and the body say to each other.

pub(crate) mod trace;
pub(crate) mod wire;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::Error;
use crate::base::scratch::Scratch;
use crate::base::text;
use crate::evidence::artifacts::Artifacts;
use crate::evidence::timeline::{Event, Timeline};
use crate::sys::{self, Id, Pid, Proc, Root};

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
    pub(crate) fn as_path(&self) -> &Path {
        match self {
            Self::Text(text) => text.as_ref(),
            Self::Bytes(bytes) => OsStr::from_bytes(bytes).as_ref(),
        }
    }

    pub(crate) fn to_os(&self) -> OsString {
        self.as_path().into()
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
    pub(crate) artifacts: Artifacts,
    /// Variables for the body, besides `PATH` and `TMPDIR`.
    pub(crate) env: Vec<(String, Word)>,
}

/// What a body needs from its warden in order to begin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub(crate) scratch: Scratch,
    pub(crate) artifacts: Artifacts,
    pub(crate) root: Root,
    pub(crate) began: u64,
    pub(crate) traced: bool,
    pub(crate) env: Vec<(String, Word)>,
}

/// Warden to runner.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToRunner {
    /// So that the runner can remove it if the warden is killed.
    Scratch(Scratch),
    /// Another folder of the test's, likewise.
    Folder(Word),
    /// Hide this in the test's output and its report.
    Secret(String),
    Outcome(Box<Outcome>),
}

/// How a test ended. It passed, or was skipped, if there are no failures.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) failures: Vec<Error>,
    /// The started programs that ended unasked, whether or not that is a failure.
    pub(crate) endings: Vec<Error>,
    pub(crate) panics: Vec<String>,
    /// What the programs had last printed when the test failed.
    pub(crate) last_lines: Vec<(String, String)>,
    /// The events that led up to the first failure.
    pub(crate) timeline: Vec<Event>,
    pub(crate) cleanup: Option<String>,
    pub(crate) files: Option<Word>,
    pub(crate) kept: Option<Word>,
    pub(crate) skipped: Option<String>,
}

impl From<Error> for Outcome {
    fn from(failure: Error) -> Self {
        Self { failures: vec![failure], ..Self::default() }
    }
}

/// Which start of which command, and which process of its tree.
pub(crate) type EndingKey = (usize, Pid);

/// Body to warden.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromBody {
    /// libtest found the test.
    Entered,
    Event(Event),
    Failure(Error),
    Panic(String),
    /// Hide this in the report, the evidence and the test's output.
    Secret(String),
    /// Answered by [`ToBody::Pong`], once all that came before has been dealt with.
    Ping,
    /// A started program has ended unasked.
    Ended(EndingKey, Error),
    /// The test has seen that ending. If it was a success, it is of no more interest.
    Taken {
        key: EndingKey,
        was_success: bool,
    },
    /// For each program that a report should quote: its name in messages, and its last lines.
    LastLines(Vec<(String, String)>),
    /// The test has called `skip`, and may.
    Skipped(String),
    /// Fork a command's warden. Its control socket, stdin, stdout and stderr come with this.
    Launch,
    /// Remove this folder at the end.
    Remove(Word),
    /// Allow at least this long from now, for a step of the teardown.
    Allow(Duration),
    /// The teardown is over, and the test's own code goes on under its own deadline.
    Resume,
    /// End whatever is still alive; answered by [`ToBody::Settled`].
    Settle {
        allow_leaks: bool,
        stopped: usize,
        /// The warden of each command whose tree may live, and how to name that command.
        commands: Vec<(Pid, String)>,
    },
    /// A page of the trace, from this byte on; answered by [`ToBody::Trace`].
    Trace {
        from: usize,
    },
    /// The full evidence so far, and what the test is waiting for.
    Dossier {
        evidence: Value,
        waits: Vec<String>,
        /// The statement that the test had reached.
        place: Option<String>,
        /// It has events that were too many to send one by one.
        timeline: Timeline,
    },
    /// The test reached its end. Nothing else is a pass.
    Done,
}

/// Warden to body.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToBody {
    Welcome(Welcome),
    Pong,
    Settled {
        failures: Vec<Error>,
    },
    Trace(trace::Page),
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
    pub(crate) pinned: Option<crate::base::files::Stamp>,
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
        exit: Exit,
        /// The orphans that the warden has, or has lately reaped, each with a time when it had them.
        orphans: Vec<(Pid, u64)>,
    },
    /// An orphan has ended unsuccessfully. Of those that end alike, only the first few are told.
    OrphanExited(Exit),
    Abandoned(Vec<Seen>),
    /// The last word. `survivors` is empty unless SIGKILL failed.
    Over {
        ended: usize,
        survivors: Vec<Seen>,
        /// The last orphan to exit, if it outlived the program.
        daemon: Option<Exit>,
        /// A grace period ran out, and SIGKILL followed.
        killed: bool,
        /// The signal with which the warden ended the tree, unless that ended by itself.
        stopped_with: Option<i32>,
    },
}

/// How a process of a command's tree ended.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Exit {
    pub(crate) pid: Pid,
    /// The raw wait status.
    pub(crate) status: i32,
    /// When it was collected.
    pub(crate) at: u64,
    /// The signal with which its warden had begun to end the tree.
    pub(crate) stopped_with: Option<i32>,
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
