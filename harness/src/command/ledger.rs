//! The scenario's account of its commands: for the evidence, the logs and the end of the test.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Command, Launch};
use crate::error::{Error, Result};
use crate::evidence::stable;
use crate::runtime::lock;
use crate::scenarios::{Scenario, is_probing};
use crate::settings::scaled;
use crate::warden::GRACE;
use crate::warden::protocol::Request;
use crate::{files, sys, text};

const MAX_ENTRIES: usize = 100_000;
const MAX_STEPS: usize = 10_000;
/// How many finished starts keep their output for the logs.
const KEPT_LOGS: usize = 50;

#[derive(Default)]
pub(crate) struct Commands {
    entries: Vec<Entry>,
    /// Every start whose tree may live, and the latest finished ones, each with its serial number.
    pub(super) launches: VecDeque<(usize, Arc<Launch>)>,
    /// Whether a repeated check has ever run a command.
    pub(super) probed: bool,
    launched: usize,
}

/// One `run`, `output` or `start` in the evidence.
#[derive(Clone)]
pub(super) struct Entry {
    command: Arc<Command>,
    facts: Arc<Mutex<Facts>>,
}

#[derive(Default)]
struct Facts {
    listed: bool,
    /// From the call to the moment the test had its result. Measured on the test's side, so that
    /// calls which it joins always overlap, however the machine schedules them.
    span: (u64, u64),
    status: Option<String>,
    steps: Vec<String>,
    last_pid: Option<sys::Pid>,
}

/// Ends an entry's span when dropped.
pub(super) struct Overlap(Entry);

impl Drop for Overlap {
    fn drop(&mut self) {
        lock(&self.0.facts).span.1 = sys::now();
    }
}

impl Entry {
    /// Begins the span, at the call rather than at the first poll.
    pub(super) fn open(mut command: Command) -> (Arc<Command>, Self) {
        command.probe = is_probing();
        command.unlisted |= command.probe;
        command.scenario.commands().probed |= command.probe;
        let facts = Facts { span: (sys::now(), u64::MAX), ..Facts::default() };
        let command = Arc::new(command);
        (command.clone(), Self { command, facts: Arc::new(Mutex::new(facts)) })
    }

    /// Puts the entry in the evidence, once.
    pub(super) fn list(&self) -> Result<(), Error> {
        if self.command.unlisted || std::mem::replace(&mut lock(&self.facts).listed, true) {
            return Ok(());
        }
        let entries = &mut self.command.scenario.commands().entries;
        if entries.len() >= MAX_ENTRIES {
            return Err(Error::unproven(format!("a test may run at most {MAX_ENTRIES} commands")));
        }
        entries.push(self.clone());
        Ok(())
    }

    pub(super) fn overlap(&self) -> Overlap {
        Overlap(self.clone())
    }

    pub(super) fn set_status(&self, status: String) {
        lock(&self.facts).status = Some(status);
    }

    /// Records something that the test did to a `Process`, or saw of it.
    pub(super) fn step(&self, step: String) {
        let steps = &mut lock(&self.facts).steps;
        match steps.len() {
            _ if is_probing() => {}
            ..MAX_STEPS => steps.push(step),
            MAX_STEPS => steps.push("more".into()),
            _ => {}
        }
    }

    pub(super) fn set_pid(&self, pid: sys::Pid) {
        lock(&self.facts).last_pid = Some(pid);
    }

    fn forms(&self, scenario: &Scenario) -> ((u64, u64, Value), Value) {
        let (facts, command) = (lock(&self.facts), &self.command);
        let words = command.words();
        let mut common = json!({});
        if command.name != words[0] {
            common["name"] = command.name.clone().into();
        }
        if !facts.steps.is_empty() {
            common["steps"] = json!(facts.steps);
        } else {
            common["status"] = facts.status.as_deref().unwrap_or("unfinished").into();
        }
        let mut full = common.clone();
        full["program"] = text::lossless(&command.program).into();
        full["arguments"] = json!(words[1..]);
        full["dir"] = text::lossless(command.dir.as_os_str()).into();
        full["at"] = scenario.seconds(facts.span.0).into();
        full["pid"] = json!(facts.last_pid);
        common["command"] = stable::line(words);
        ((facts.span.0, facts.span.1, common), full)
    }
}

impl Commands {
    pub(super) fn add(&mut self, launch: &Arc<Launch>) {
        self.launched += 1;
        self.launches.push_back((self.launched, launch.clone()));
        if self.launches.len() > KEPT_LOGS {
            // A probe's or a tool's output goes first, lest it crowd out the test's own.
            let spent = |launch: &Launch| launch.state().over.is_some();
            let unlisted = self
                .launches
                .iter()
                .position(|(_, launch)| launch.command.unlisted && spent(launch));
            let oldest = || self.launches.iter().position(|(_, launch)| spent(launch));
            unlisted.or_else(oldest).map(|index| self.launches.remove(index));
        }
    }

    /// The commands in the stable and the full evidence.
    pub(crate) fn entries(&self, scenario: &Scenario) -> (Value, Value) {
        let (stable, full): (Vec<_>, Vec<_>) =
            self.entries.iter().map(|entry| entry.forms(scenario)).unzip();
        (stable::calls(stable), full.into())
    }

    /// Notes which programs are alive at this moment.
    pub(crate) fn note_who_lives(&self) {
        let now = sys::now();
        for (_, launch) in self.launches.iter().filter(|(_, launch)| !launch.command.unlisted) {
            let mut state = launch.state();
            let program =
                state.started.filter(|_| state.exit.is_none()).map(|started| started.program);
            if program.is_some_and(sys::Id::is_alive) {
                state.alive_at = now;
            }
        }
    }

    /// From now on, a command's warden that dies was killed by the test's.
    pub(crate) fn expect_sweep(&self) {
        self.launches.iter().for_each(|(_, launch)| launch.state().doomed = true);
    }

    /// Writes the kept output as `003-api.stderr`, numbered in the order of starting.
    pub(crate) fn write_logs(&self, folder: &Path) -> io::Result<()> {
        for (serial, launch) in &self.launches {
            let name = text::file_name(&launch.command.name);
            for (stream, extension) in launch.state().streams.iter_mut().zip(["stdout", "stderr"]) {
                stream.echo(true);
                if stream.tail.total() > 0 {
                    files::write_private(
                        &folder.join(format!("{serial:03}-{name}.{extension}")),
                        &crate::secret::hide_bytes(stream.tail.bytes()),
                    )?;
                }
            }
        }
        Ok(())
    }
}

/// Stops every `Process`, newest first, and returns how many processes that ended.
pub(crate) async fn stop_all(scenario: &Scenario) -> usize {
    let launches = scenario.commands().launches.clone();
    let mut ended = 0;
    for (_, launch) in launches.iter().rev() {
        // A fixture ends its own tool, in `quiesce`.
        let is_tool = launch.command.unlisted && !launch.command.probe;
        if launch.number == 0 || is_tool || launch.state().over.is_some() {
            continue;
        }
        let (signal, grace) =
            (launch.command.stop_signal, scaled(launch.command.grace.unwrap_or(GRACE)));
        scenario.allow(grace);
        launch.event(&format!("teardown {signal}"));
        launch.request(&Request::Stop { signal: signal.number(), grace });
        ended += launch.until(|state| state.over.clone()).await.unwrap_or(0);
    }
    ended
}
