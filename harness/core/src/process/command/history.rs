//! The commands that a scenario has run: for the evidence, the logs and the end of the test.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use harness_base::evidence::stable::{self, Steps};
use harness_base::{Error, OnDrop, Result, VecMap, VecSet, lock, text};
use harness_sys as sys;
use serde_json::{Value, json};

use super::endings::recent_runs::RecentRuns;
use super::group::CommandGroup;
use super::output::recorded::Recorded;
use super::setup::environment::OwnPaths;
use super::{Command, Input, Launch, Process};
use crate::scenario::{Probing, Scenario, Terms};

const MAX_ENTRIES: usize = 100_000;
/// How many finished starts keep their output for the logs: at least, and as long as they are small.
const KEPT_LOGS: [usize; 2] = [50, 500];
const KEPT_BYTES: usize = 16 << 20;
/// What a terminal's grid counts as.
const TERMINAL_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Commands {
    entries: Vec<CommandEntry>,
    /// Every start whose tree may live, by its serial number.
    pub(super) live: VecMap<usize, Arc<Launch>>,
    /// The latest of the others, each with its size.
    finished: VecDeque<(Arc<Launch>, usize)>,
    finished_bytes: usize,
    /// How many of the test's own starts have had output that is no longer kept.
    pub(super) dropped_logs: usize,
    /// Whether a repeated check has ever run a command.
    pub(super) probed: bool,
    pub(super) recent_runs: RecentRuns,
    pub(super) own_paths: OwnPaths,
    /// The serial numbers of the starts whose logs later ones must not push out.
    pub(super) saved_logs: VecSet<usize>,
    /// Each guarded log that a `Process` has written to, by [`CommandEntry::process`].
    pub(super) written_logs: VecSet<(usize, PathBuf)>,
    pub(super) recorded_bytes: usize,
    /// The latest of a crash test's recordings in which a command may crash.
    pub recording_with_crashes: Option<usize>,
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

impl Command {
    /// Those of the repeated check that has started it.
    pub(super) fn terms(&self) -> Terms {
        self.probe.as_ref().map(Probing::terms).unwrap_or_default()
    }

    fn take_on_terms(&mut self) {
        let terms = self.terms();
        self.watch.recording = self.watch.recording.or(terms.recording);
        if terms.may_crash {
            self.may_crash = true;
            self.output_rules = Default::default();
        }
        if self.may_crash && self.watch.recording.is_some() {
            Commands::of(&self.scenario).recording_with_crashes = self.watch.recording;
        }
    }
}

impl CommandEntry {
    /// Begins the span, at the call rather than at the first poll.
    pub(super) fn open(mut command: Command) -> (Arc<Command>, Input, Self) {
        command.probe = command.scenario.probing().filter(|_| !command.is_tool);
        command.take_on_terms();
        #[cfg(feature = "isolated")]
        command.host.iter().for_each(crate::host::Host::note_use);
        Commands::of(&command.scenario).probed |= command.probe.is_some();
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
        let entries = &mut Commands::of(&self.command.scenario).entries;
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

    fn forms(&self) -> ((u64, u64, Value), Value) {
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
        if let Some(name) = &command.arg0 {
            common["arg0"] = text::lossless(name).into();
        }
        #[cfg(feature = "isolated")]
        if let Some(host) = &command.host {
            common["host"] = host.name().into();
        }
        let mut full = common.clone();
        record.output.write_to(&mut common, &mut full);
        full["program"] = text::lossless(&command.program).into();
        full["arguments"] = json!(words[1..]);
        full["dir"] = text::lossless(command.dir.as_os_str()).into();
        full["at"] = command.scenario.seconds(record.span.0).into();
        full["pid"] = json!(record.last_pid);
        common["command"] = stable::line(words);
        ((record.span.0, record.span.1, common), full)
    }
}

impl Commands {
    pub fn of(scenario: &Scenario) -> MutexGuard<'_, Self> {
        lock(scenario.extension())
    }

    /// Every start whose tree may live, oldest first.
    pub(super) fn live(&self) -> Vec<Arc<Launch>> {
        self.live.values().cloned().collect()
    }

    /// The commands in the stable and the full evidence.
    pub(crate) fn entries(&self) -> (Value, Value) {
        let (mut stable, mut full) = (Vec::new(), Vec::new());
        for entry in &self.entries {
            let forms = entry.forms();
            stable.push(forms.0);
            full.push(forms.1);
        }
        (stable::calls(stable), full.into())
    }

    pub(crate) fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }

    /// Moves a start whose tree is empty to the finished ones.
    pub(super) fn retire(&mut self, serial: usize) {
        let Some(launch) = self.live.remove(&serial) else { return };
        self.recent_runs.note(&launch);
        let mut size = if launch.command.terminal.is_some() { TERMINAL_BYTES } else { 0 };
        for stream in &launch.state().output.streams {
            size += stream.tail.bytes().len();
        }
        self.finished_bytes += size;
        self.finished.push_back((launch, size));
        while self.finished.len() > KEPT_LOGS[usize::from(self.finished_bytes <= KEPT_BYTES)]
            && let Some(position) = self.first_to_go()
            && let Some((launch, size)) = self.finished.remove(position)
        {
            self.finished_bytes -= size;
            self.dropped_logs += usize::from(launch.forget_logs() && launch.command.is_listed());
        }
    }

    /// A probe's or a tool's output goes first, lest it crowd out the test's own. The latest stays.
    fn first_to_go(&self) -> Option<usize> {
        let mut oldest = None;
        for position in 0..self.finished.len() - 1 {
            let (launch, _) = &self.finished[position];
            let is_listed = launch.command.is_listed();
            if (is_listed && oldest.is_some()) || self.saved_logs.contains(&launch.serial) {
                continue;
            } else if !is_listed {
                return Some(position);
            }
            oldest = Some(position);
        }
        oldest
    }

    /// Whether the tree of every start is known to be empty.
    pub(crate) fn is_quiet(&self) -> bool {
        self.live.is_empty()
    }

    /// The finished starts that are kept, and then the live ones.
    pub(super) fn launches(&self) -> Vec<&Arc<Launch>> {
        let mut all = Vec::new();
        for (launch, _) in &self.finished {
            all.push(launch);
        }
        for (_, launch) in &self.live {
            all.push(launch);
        }
        all
    }
}

impl Process {
    /// One scan of its live processes, even in the middle of a restart. `None` for the moment in
    /// which a program may be running whose warden has not said so yet.
    #[doc(hidden)]
    pub fn members(&self) -> Option<Vec<sys::Proc>> {
        let launch = self.launch();
        let (live, mut members) = (Commands::of(&launch.command.scenario).live(), Vec::new());
        for start in live {
            if start.entry.process == launch.entry.process {
                start.state().started?;
                members.append(&mut start.members());
            }
        }
        Some(members)
    }

    #[doc(hidden)]
    pub fn is(&self, other: &Self) -> bool {
        self.launch().entry.process == other.launch().entry.process
    }
}
