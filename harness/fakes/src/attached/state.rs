//! What an attached command is made of, and what has happened to it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use harness_base::evidence::{Event, Finding, Reason, Topic};
use harness_base::{Caller, Error, Stamp, Watched, files, text};
use harness_core::process::command::OwningCommand;
use harness_core::scenario::{Reporter, Scenario};
use harness_sys::Id;
use rand::TryRng;
use rand::rngs::SysRng;

use crate::relay::{self, Relay};

pub(super) struct AttachedCore {
    pub(super) reporter: Reporter,
    /// `attached`, then `attached-2` and so on.
    pub(super) name: String,
    /// How long the work takes, after the release if it is gated.
    pub(super) delay: Duration,
    pub(super) gated: bool,
    pub(super) command: String,
    pub(super) sha256: String,
    pub(super) nonce: String,
    pub(super) secret: String,
    pub(super) client: PathBuf,
    pub(super) client_file: Stamp,
    pub(super) marker: PathBuf,
    pub(super) socket: PathBuf,
    pub(super) state: Watched<RunProgress>,
}

pub(super) struct Run {
    pub(super) relay: Relay,
    pub(super) client: Id,
    /// `None` if the test's own code launched the client.
    pub(super) launcher: Option<OwningCommand>,
    /// The client, and each shell above it that is there only to run the command line.
    pub(super) to_collect: Vec<Id>,
}

#[derive(Default)]
pub(super) struct RunProgress {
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
    pub(super) cancelled: bool,
    pub(super) steps: Vec<(Step, u64)>,
    codes: Vec<Reason>,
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

impl RunProgress {
    pub(super) fn has(&self, step: Step) -> bool {
        self.steps.iter().any(|(done, _)| *done == step)
    }

    /// Whether the run can no longer reach its end.
    pub(super) fn is_lost(&self) -> bool {
        self.cancelled || self.codes.contains(&Reason::ClientKilled)
    }
}

impl AttachedCore {
    pub(super) fn new(
        scenario: &Scenario,
        (delay, gated): (Duration, bool),
        chosen_marker: Option<PathBuf>,
        caller: Caller,
    ) -> io::Result<Arc<Self>> {
        let name = scenario.next_name("attached");
        let mut random = [0; 32];
        SysRng.try_fill_bytes(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let (nonce, secret) = (text::hex(&random[..16]), text::hex(&random[16..]));
        let client = relay::install_client(scenario)?;
        let socket = scenario.scratch().run().join(format!(".{name}"));
        let word = |path: &Path| {
            let not_text = || io::Error::other("TMPDIR is not UTF-8");
            path.to_str().map(text::quote).ok_or_else(not_text)
        };
        let command = format!("{} {} {nonce}", word(&client)?, word(&socket)?);
        let sha256 = files::sha256(command.as_bytes())?;
        let own_marker = client.with_file_name("marker");
        {
            let mut placeholders = scenario.placeholders();
            placeholders.path(&own_marker, &format!("{name}-marker"));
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
            reporter: Reporter::new(scenario, caller),
            client_file: Stamp::of_contents(&client).ok_or(io::ErrorKind::NotFound)?,
            state: Watched::default(),
            name,
            delay,
            gated,
            command,
            sha256,
            nonce,
            secret,
            client,
            marker: chosen_marker.unwrap_or(own_marker),
            socket,
        }))
    }

    pub(super) fn scenario(&self) -> &Scenario {
        &self.reporter.scenario
    }

    /// Reports a finding, unless it is in the report already.
    pub(super) fn report(&self, (code, failure): Finding) {
        self.state.update(|state| {
            let is_new = !state.codes.contains(&code);
            if is_new {
                state.codes.push(code);
                self.scenario().event(&self.name, Topic::Fault, code.code());
            }
            if is_new || self.reporter.is_closed() {
                self.reporter.add(code, failure);
            }
        });
    }

    pub(super) fn check_client(&self) -> Result<(), Finding> {
        if Stamp::of_contents(&self.client) == Some(self.client_file) {
            return Ok(());
        }
        let failure = Error::violated("the attached command's client was replaced or removed");
        Err((Reason::AlteredClient, failure.note("file", self.client.display().to_string())))
    }

    /// Records a step, which began no sooner than `since`, and logs it as a named event.
    pub(super) fn step(&self, step: Step, since: u64) {
        let event = Event::new(&self.name, step.name()).named(step.name()).since(since);
        let now = event.logged;
        self.scenario().log(event);
        self.state.update(|state| state.steps.push((step, now)));
    }
}
