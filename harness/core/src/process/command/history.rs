//! The commands that a scenario has run: for the evidence, the logs and the end of the test.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};

use super::endings::liveness::Liveness;
use super::endings::recent_runs::Errands;
use super::endings::unread::Unread;
use super::endings::verdict::Endings;
use super::group::CommandGroup;
use super::output::recorded::Recorded;
use super::setup::environment::OwnPaths;
use super::{Command, Input, Launch, Process, ready};
use crate::base::{BoxFuture, Error, OnDrop, Result, Signal, lock, place, runtime, scaled, text};
use crate::evidence::EventKind;
use crate::evidence::page::Exhibits;
use crate::evidence::stable::{self, Steps};
use crate::protocol::GRACE;
use crate::scenario::{CommandHooks, Probe, Scenario};
use crate::sys;

const MAX_ENTRIES: usize = 100_000;
/// How many finished starts keep their output for the logs.
const KEPT_LOGS: usize = 50;

#[derive(Default)]
pub struct Commands {
    entries: Vec<CommandEntry>,
    /// Every start whose tree may live, by its serial number.
    pub(super) live: BTreeMap<usize, Arc<Launch>>,
    /// The latest of the others.
    finished: VecDeque<Arc<Launch>>,
    /// Whether a repeated check has ever run a command.
    pub(super) probed: bool,
    pub(super) endings: Endings,
    pub(super) errands: Errands,
    pub(super) liveness: Liveness,
    pub(super) unread: Vec<Unread>,
    pub(super) own_paths: OwnPaths,
    /// The serial numbers of the starts whose logs are in the scratch folder.
    pub(super) saved_logs: HashSet<usize>,
    /// Each guarded log that a `Process` has written to, by [`CommandEntry::process`].
    pub(super) written_logs: HashSet<(usize, PathBuf)>,
    pub(super) recorded_bytes: usize,
}

/// One `run`, `output` or `start` in the evidence.
#[derive(Clone)]
pub(super) struct CommandEntry {
    command: Arc<Command>,
    record: Arc<Mutex<CommandRecord>>,
    /// Tells a `Process` from the others, whichever command it has by now.
    pub(super) process: usize,
    pub(super) group: Option<CommandGroup>,
}

#[derive(Default)]
struct CommandRecord {
    listed: bool,
    /// From the call to the moment the test had its result. Measured on the test's side, so that
    /// calls which it joins always overlap, however the machine schedules them.
    span: (u64, u64),
    status: Option<String>,
    steps: Steps,
    output: Recorded,
    last_pid: Option<sys::Pid>,
}

impl CommandEntry {
    /// Begins the span, at the call rather than at the first poll.
    pub(super) fn open(mut command: Command) -> (Arc<Command>, Input, Self) {
        command.probe = command.scenario.probing().filter(|_| !command.is_tool);
        command.scenario.commands().probed |= command.probe.is_some();
        let record = CommandRecord { span: (sys::now(), u64::MAX), ..CommandRecord::default() };
        let (input, command) = (command.stdin.take(), Arc::new(command));
        let (record, process) =
            (Arc::new(Mutex::new(record)), command.scenario.next_number("entry"));
        (command.clone(), input, Self { command, record, process, group: CommandGroup::current() })
    }

    /// Opens the entry of a command that takes this one's place.
    pub(super) fn succeed_with(&self, command: Command) -> (Arc<Command>, Input, Self) {
        let (command, input, entry) = Self::open(command);
        (command, input, Self { process: self.process, group: self.group, ..entry })
    }

    /// Puts the entry in the evidence, once.
    pub(super) fn list(&self) -> Result<(), Error> {
        if !self.command.is_listed() || std::mem::replace(&mut lock(&self.record).listed, true) {
            return Ok(());
        }
        let entries = &mut self.command.scenario.commands().entries;
        if entries.len() >= MAX_ENTRIES {
            return Err(Error::unproven(format!("a test may run at most {MAX_ENTRIES} commands")));
        }
        entries.push(self.clone());
        Ok(())
    }

    /// Ends the span when the result is dropped.
    pub(super) fn overlap(&self) -> OnDrop {
        let record = self.record.clone();
        OnDrop::new(move || lock(&record).span.1 = sys::now())
    }

    pub(super) fn set_status(&self, status: String) {
        lock(&self.record).status = Some(status);
    }

    /// Records something that the test did to a `Process`, or saw of it.
    pub(super) fn step(&self, step: String) {
        if self.command.scenario.probing().is_none() {
            lock(&self.record).steps.push(step);
        }
    }

    pub(super) fn add_output(&self, stream: &'static str, text: &str) {
        lock(&self.record).output.add(stream, text);
    }

    pub(super) fn set_pid(&self, pid: sys::Pid) {
        lock(&self.record).last_pid = Some(pid);
    }

    fn forms(&self, scenario: &Scenario) -> ((u64, u64, Value), Value) {
        let (record, command) = (lock(&self.record), &self.command);
        let words = command.words();
        let mut common = json!({});
        if command.name != words[0] {
            common["name"] = command.name.clone().into();
        }
        if !record.steps.write_to(&mut common) {
            common["status"] = record.status.as_deref().unwrap_or("unfinished").into();
        }
        if let Some((columns, rows)) = command.terminal.as_ref().map(|it| it.size) {
            common["terminal"] = format!("{columns}x{rows}").into();
        }
        let mut full = common.clone();
        record.output.write_to(&mut common, &mut full);
        full["program"] = text::lossless(&command.program).into();
        full["arguments"] = json!(words[1..]);
        full["dir"] = text::lossless(command.dir.as_os_str()).into();
        full["at"] = scenario.seconds(record.span.0).into();
        full["pid"] = json!(record.last_pid);
        common["command"] = stable::line(words);
        ((record.span.0, record.span.1, common), full)
    }
}

impl Commands {
    /// Moves a start whose tree is empty to the finished ones.
    pub(super) fn retire(&mut self, serial: usize) {
        self.liveness.forget(serial);
        self.live.get(&serial).inspect(|launch| self.errands.note(launch));
        self.finished.extend(self.live.remove(&serial));
        if self.finished.len() > KEPT_LOGS {
            // A probe's or a tool's output goes first, lest it crowd out the test's own.
            let unlisted = self.finished.iter().position(|launch| !launch.command.is_listed());
            self.finished.remove(unlisted.unwrap_or(0));
        }
    }

    /// Whether the tree of every start is known to be empty.
    pub(crate) fn is_quiet(&self) -> bool {
        self.live.is_empty()
    }

    pub(super) fn launches(&self) -> impl Iterator<Item = &Arc<Launch>> {
        self.finished.iter().chain(self.live.values())
    }
}

impl Scenario {
    pub fn commands(&self) -> MutexGuard<'_, Commands> {
        lock(self.extension())
    }

    /// Lets the started programs finish what they are in the middle of, and takes in all that they
    /// have printed, and each exit, by then.
    pub async fn catch_up_with_programs(&self) {
        for launch in live(self).iter().filter(|launch| launch.number > 0) {
            ready::until_tree_rests(launch).await;
            // A warden reaps between two requests, and says what it found before it answers.
            for _ in 0..2 {
                launch.signal(0, false).await;
            }
            launch.read_now();
        }
    }
}

impl Probe {
    /// Kills whatever its commands have left running, and waits until that is gone.
    pub async fn end_commands(&self, scenario: &Scenario) {
        let is_ours =
            |launch: &&Arc<Launch>| launch.command.probe.as_ref().is_some_and(|it| self.owns(it));
        for launch in live(scenario).iter().filter(is_ours) {
            launch.stop(Signal::Kill, Duration::ZERO);
            let _ = launch.until(|state| state.over.clone()).await;
        }
    }
}

fn live(scenario: &Scenario) -> Vec<Arc<Launch>> {
    scenario.commands().live.values().cloned().collect()
}

/// Joins the commands to their scenario.
pub struct Hooks;

impl Process {
    /// One scan of its live processes, even in the middle of a restart. `None` for the moment in
    /// which a program may be running whose warden has not said so yet.
    #[doc(hidden)]
    pub fn members(&self) -> Option<Vec<sys::Proc>> {
        let launch = self.launch();
        let mut starts = live(&launch.command.scenario);
        starts.retain(|it| it.entry.process == launch.entry.process);
        let is_known = starts.iter().all(|it| it.state().started.is_some());
        is_known.then(|| starts.iter().flat_map(|it| it.members()).collect())
    }

    #[doc(hidden)]
    pub fn is(&self, other: &Self) -> bool {
        self.launch().entry.process == other.launch().entry.process
    }
}

impl CommandHooks for Hooks {
    fn note_running(&self, scenario: &Scenario) {
        scenario.commands().liveness.check();
    }

    fn note_starting(&self, scenario: &Scenario) {
        scenario.commands().liveness.check_unannounced(scenario.root().id.pid);
    }

    fn last_lines(&self, scenario: &Scenario) -> Vec<(String, String)> {
        scenario.commands().last_lines()
    }

    fn screens(&self, scenario: &Scenario) -> String {
        scenario.commands().screens()
    }

    fn stop_all<'a>(&self, scenario: &'a Scenario) -> BoxFuture<'a, usize> {
        Box::pin(async move {
            let (mut ended, launches) = (0, live(scenario));
            // A fixture ends its own tool, in `quiesce`.
            for launch in launches.iter().rev().filter(|it| it.number > 0 && !it.command.is_tool) {
                let (signal, grace) = (
                    launch.command.signal_to_stop(),
                    scaled(launch.command.grace.unwrap_or(GRACE)),
                );
                // Once for the program, and once for what outlives it.
                scenario.extend_deadline(2 * grace);
                ready::until_tree_rests(launch).await;
                if launch.command.terminal.is_some() {
                    launch.read_now();
                    let mut state = launch.state();
                    state.tty.iter_mut().for_each(|tty| tty.freeze());
                    // It was no daemon's launcher, so what it has left is a leak.
                    if state.started.is_some_and(|started| !started.program.is_alive()) {
                        continue;
                    }
                }
                if launch.state().over.is_some() {
                    continue;
                }
                launch.log(&format!("teardown {signal}"), |it| it.of_kind(EventKind::Teardown));
                launch.stop(signal, grace);
                ended += launch.until(|state| state.over.clone()).await.unwrap_or(0);
            }
            ended
        })
    }

    fn before_sweep(&self, scenario: &Scenario) -> Vec<(sys::Pid, String)> {
        let name = |launch: &Arc<Launch>| {
            let mut state = launch.state();
            state.is_being_swept = true;
            let (label, line) = (launch.label(), launch.command.line(200));
            let name = format!("{label} ({}): {line}", place(launch.caller));
            Some((state.started?.root.id.pid, name))
        };
        live(scenario).iter().filter_map(name).collect()
    }

    fn after_sweep<'a>(&self, scenario: &'a Scenario) -> BoxFuture<'a> {
        let all = async {
            for launch in live(scenario) {
                let _ = launch.until(|state| state.over.clone()).await;
            }
        };
        Box::pin(async { _ = runtime::timeout(scaled(5 * GRACE), all).await })
    }

    fn judge_endings(&self, scenario: &Scenario) {
        let failures = scenario.commands().endings.failures();
        failures.into_iter().for_each(|failure| scenario.fail_unless_told(failure));
    }

    fn entries(&self, scenario: &Scenario) -> (Value, Value) {
        let (stable, full): (Vec<_>, Vec<_>) =
            scenario.commands().entries.iter().map(|entry| entry.forms(scenario)).unzip();
        (stable::calls(stable), full.into())
    }

    fn exhibit(&self, scenario: &Scenario, logs: &Path, exhibits: &mut Exhibits) -> io::Result<()> {
        scenario.commands().exhibit(logs, exhibits)
    }
}
