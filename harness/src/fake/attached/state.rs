//! What an attached command is made of, and what has happened to it.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::watch;

use super::run::Run;
use crate::base::error::{Caller, Error};
use crate::base::runtime::lock;
use crate::base::{files, text};
use crate::evidence::report::Findings;
use crate::fake::relay;
use crate::scenario::Scenario;
use crate::sys::{self, Id};

pub(super) struct Shared {
    pub(super) scenario: Scenario,
    /// `attached`, then `attached-2` and so on.
    pub(super) name: String,
    pub(super) caller: Caller,
    /// How long the work takes, after the release if it is gated.
    pub(super) delay: Duration,
    pub(super) gated: bool,
    pub(super) command: String,
    pub(super) sha256: String,
    pub(super) nonce: String,
    pub(super) secret: String,
    pub(super) client: PathBuf,
    pub(super) client_file: FileId,
    pub(super) marker: PathBuf,
    pub(super) socket: PathBuf,
    pub(super) listener: UnixListener,
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

/// Tells that a file was replaced or rewritten. Other tests' links to it change its ctime.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FileId {
    pub(super) inode: (u64, u64),
    contents: (u64, i64, i64),
}

impl FileId {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let file = path.metadata()?;
        let contents = (file.len(), file.mtime(), file.mtime_nsec());
        Ok(Self { inode: (file.dev(), file.ino()), contents })
    }
}

#[derive(Default)]
pub(super) struct State {
    pub(super) connections: usize,
    /// How many connections are being read or served.
    pub(super) busy: usize,
    pub(super) run: Option<Arc<Run>>,
    pub(super) child: Option<Id>,
    /// A raw wait status.
    pub(super) child_status: Option<i32>,
    pub(super) released: bool,
    /// The client was seen with no line of parents up to its launcher.
    pub(super) detached: bool,
    /// The run is to end where it stands, through no fault of the subject's.
    pub(super) called_off: bool,
    pub(super) steps: Vec<(Step, u64)>,
    pub(super) findings: Findings,
    codes: Vec<&'static str>,
    pub(super) judged: bool,
}

/// The steps of a whole run, in their order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Request,
    ChildExit,
    Marker,
    ClientExit,
}

impl Step {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::ChildExit => "child-exit",
            Self::Marker => "marker",
            Self::ClientExit => "client-exit",
        }
    }
}

impl State {
    pub(super) fn has(&self, step: Step) -> bool {
        self.steps.iter().any(|(done, _)| *done == step)
    }

    /// Whether the run can no longer reach its end.
    pub(super) fn is_lost(&self) -> bool {
        self.called_off || self.codes.contains(&"client-killed")
    }
}

impl Shared {
    pub(super) fn new(
        scenario: &Scenario,
        delay: Duration,
        gated: bool,
        caller: Caller,
    ) -> io::Result<Arc<Self>> {
        let name = scenario.next_name("attached");
        let [nonce, secret] = [(); 2].map(|()| text::hex(&rand::random::<[u8; 16]>()));
        let client = relay::install_client(scenario)?;
        let socket = scenario.scratch().run().join(format!(".{name}"));
        let listener = UnixListener::bind(&socket)?;
        listener.set_nonblocking(true)?;
        let word = |path: &Path| {
            let not_text = || io::Error::other("TMPDIR is not UTF-8");
            path.to_str().map(text::quote).ok_or_else(not_text)
        };
        let command = format!("{} {} {nonce}", word(&client)?, word(&socket)?);
        let sha256 = files::sha256(command.as_bytes())?;
        let marker = client.with_file_name("marker");
        {
            let mut placeholders = scenario.placeholders();
            placeholders.path(&marker, &format!("{name}-marker"));
            let texts = [
                (&command, "command"),
                (&sha256, "sha256"),
                (&nonce, "nonce"),
                (&secret, "secret"),
            ];
            for (value, what) in texts {
                placeholders.text(value, &format!("{name}-{what}"));
            }
        }
        Ok(Arc::new(Self {
            scenario: scenario.clone(),
            client_file: FileId::of(&client)?,
            state: Mutex::default(),
            changed: watch::Sender::new(()),
            name,
            caller,
            delay,
            gated,
            command,
            sha256,
            nonce,
            secret,
            client,
            marker,
            socket,
            listener,
        }))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.send_replace(());
        result
    }

    /// Waits until `look` finds something.
    pub(super) async fn until<T>(&self, mut look: impl FnMut(&State) -> Option<T>) -> T {
        let mut changes = self.changed.subscribe();
        loop {
            if let Some(found) = look(&self.state()) {
                return found;
            }
            let _ = changes.changed().await;
        }
    }

    /// Whether the teardown has begun to end processes.
    pub(super) fn is_closing(&self) -> bool {
        self.scenario.ensure_unfinished(self.caller).is_err()
    }

    /// Adds a finding, unless it is known; or, once the report is final, fails the test.
    pub(super) fn find(&self, code: &'static str, failure: Error) {
        let failure = failure.at(self.caller);
        let (judged, known) = self.change(|state| {
            let known = state.codes.contains(&code);
            if !known && !state.judged {
                state.codes.push(code);
                state.findings.add(code, failure.clone());
            }
            (state.judged, known)
        });
        if !known {
            self.scenario.event(&self.name, code);
        }
        if judged {
            self.scenario.fail(failure);
        }
    }

    /// Records a step, which began no sooner than `since`, and names it as an event.
    pub(super) fn step(&self, step: Step, since: u64) {
        let now = sys::now();
        self.scenario.moment(&format!("{}.{}", self.name, step.name()), since, now);
        self.scenario.event(&self.name, step.name());
        self.change(|state| state.steps.push((step, now)));
    }
}
