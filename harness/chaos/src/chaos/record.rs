//! How far a schedule has got, and its report.

use std::sync::Mutex;

use harness_base::evidence::{Reason, Report};
use harness_base::{Error, Watched, lock, text};
use harness_checks::outage::Fired;
use harness_core::rng::SeededRng;
use harness_core::scenario::{Reporter, Scenario};
use harness_sys as sys;
use serde_json::json;

use super::clients::Clients;
use super::fault::{Fault, Kind};
use super::nodes::Nodes;
use super::options::Options;

/// How many of the latest faults a failure's report shows.
const SHOWN: usize = 40;

pub(super) struct Record {
    /// `chaos`, `chaos-2` and so on.
    pub(super) name: String,
    pub(super) reporter: Reporter,
    pub(super) nodes: Nodes,
    pub(super) rng: SeededRng,
    pub(super) options: Mutex<Options>,
    pub(super) progress: Watched<Progress>,
    pub(super) clients: Mutex<Clients>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    #[default]
    New,
    Running,
    /// No fault begins any more, and those in force are being undone.
    Healing,
    Done,
}

/// Times are on the clock of [`sys::now`].
#[derive(Default)]
pub(super) struct Progress {
    pub(super) phase: Phase,
    pub(super) entries: Vec<Entry>,
    /// The kinds that must each touch something. A replayed schedule has none.
    pub(super) owed: Vec<Kind>,
    /// It is a part of a failing schedule, and need not touch anything.
    pub(super) is_shrunk: bool,
    /// When the schedule began, and when it was stopped before its end.
    pub(super) began: u64,
    pub(super) cut_short: Option<u64>,
    /// When `note_answer` was last called.
    pub(super) noted: Option<u64>,
    /// A node has sent data to a client since the last fault.
    pub(super) has_sent_answer: bool,
    /// The nodes that nothing has used so far, though that could be seen.
    pub(super) unused: Vec<usize>,
    /// The first failure that stopped it.
    pub(super) failure: Option<Error>,
}

pub(super) struct Entry {
    pub(super) fault: Fault,
    pub(super) line: String,
    /// When it was being made, was in force, was being undone, and was over. It has those that it has reached.
    pub(super) times: Vec<u64>,
    /// It has had its effect, which for a fault of the network is to meet a packet.
    pub(super) fired: Fired,
}

impl Entry {
    pub(super) fn new(fault: Fault, line: String) -> Self {
        Self { fault, line, times: Vec::new(), fired: Fired::default() }
    }

    pub(super) fn has_begun(&self) -> bool {
        !self.times.is_empty()
    }

    pub(super) fn was_in_force(&self) -> bool {
        self.times.len() > 1
    }

    pub(super) fn is_changing(&self) -> bool {
        matches!(self.times.len(), 1 | 3)
    }

    pub(super) fn over(&self) -> Option<u64> {
        self.times.get(3).copied()
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.has_begun() && self.over().is_none()
    }
}

impl Progress {
    pub(super) fn stop(&mut self) {
        if self.phase == Phase::Running {
            (self.phase, self.cut_short) = (Phase::Healing, Some(sys::now()));
        }
    }

    /// When the last fault was over, once no other can follow.
    pub(super) fn healed(&self) -> Option<u64> {
        let is_done =
            |it: &Entry| it.over().is_some() || !it.has_begun() && self.phase > Phase::Running;
        let last = self.entries.iter().filter_map(Entry::over).max();
        last.filter(|_| self.entries.iter().all(is_done))
    }

    /// The nodes that a fault may have ended.
    pub(super) fn held(&self) -> Vec<usize> {
        let holds = |entry: &&Entry| entry.is_under_way() && entry.fault.kind().ends_nodes();
        Vec::from_iter(self.entries.iter().filter(holds).flat_map(|it| it.fault.nodes.clone()))
    }

    pub(super) fn has_touched(&self, entry: &Entry) -> bool {
        let Fault { nodes, .. } = &entry.fault;
        let is_for_all = nodes.is_empty() || entry.fault.kind().is_of_network();
        entry.fired.get() && (is_for_all || nodes.iter().any(|node| !self.unused.contains(node)))
    }

    /// With no kind, all.
    pub(super) fn of_kind(&self, kind: Option<&Kind>) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| kind.is_none_or(|it| entry.fault.kind() == *it))
    }

    /// Adds the faults that are under way, apart from one that it `names`, and the one that ended last.
    pub(super) fn explain(&self, failure: Error, names: Option<usize>) -> Error {
        let others = self.entries.iter().enumerate().filter(|(index, _)| Some(*index) != names);
        let under_way = others.filter(|(_, entry)| entry.is_under_way());
        let lines = Vec::from_iter(under_way.map(|(_, entry)| entry.line.as_str()));
        let last = self.entries.iter().filter(|it| it.over().is_some()).max_by_key(|it| it.over());
        failure.note("in force", lines.join("\n")).note("after", last.map_or("", |it| &it.line))
    }
}

impl Record {
    pub(super) fn scenario(&self) -> &Scenario {
        &self.reporter.scenario
    }

    /// Reports a failure, and stops the schedule.
    pub(super) fn fail(&self, reason: Reason, failure: Error) {
        let failure = failure.at(self.reporter.caller);
        self.reporter.add(reason, failure.clone());
        self.progress.update(|progress| {
            progress.stop();
            progress.failure.get_or_insert(failure);
        });
    }

    /// The test has left a schedule that was running.
    pub(super) fn abandon(&self, why: &str, help: &'static str) {
        let (begun, count) = {
            let progress = self.progress.lock();
            if progress.phase != Phase::Running {
                return;
            }
            (progress.entries.iter().filter(|it| it.has_begun()).count(), progress.entries.len())
        };
        let message = format!("{why} after {begun} of {}", text::count(count, "fault"));
        let failure = Error::unproven(message).note("help", self.reporter.help_unless_failed(help));
        self.fail(Reason::Unfinished, failure);
    }

    pub(super) async fn until(&self, phase: Phase) {
        self.progress.until(|progress| (progress.phase >= phase).then_some(())).await;
    }

    /// When a fault was in force by the test's time, and what came of it.
    fn remark(&self, entry: &Entry, cut_short: Option<u64>) -> String {
        let Some(&began) = entry.times.first() else { return "never began".into() };
        let time = |time| format!("{:.2}s", self.scenario().seconds(time));
        let Some(over) = entry.over() else { return format!("IN FORCE since {}", time(began)) };
        let outcome = match cut_short {
            Some(stop) if (began..=over).contains(&stop) => ", IN FORCE when the schedule stopped",
            _ if !entry.fired.get() => ", met no traffic",
            _ => "",
        };
        format!("{} to {}{outcome}", time(began), time(over))
    }

    pub(super) fn so_far(&self) -> Report {
        let (options, progress) = (lock(&self.options).clone(), self.progress.lock());
        let nodes = Vec::from_iter(self.nodes.0.iter().map(|node| node.name.as_str()));
        let mut stable = json!({ "name": self.name, "nodes": nodes });
        match &options.replay {
            Some(lines) => stable["replay"] = json!(lines),
            None => stable["faults"] = options.kinds.iter().map(Kind::name).collect(),
        }
        let mut details = stable.clone();
        let entry = |entry: &Entry| {
            let seconds = |time| self.scenario().seconds(time);
            let (from, to) = (entry.times.first().copied().map(seconds), entry.over().map(seconds));
            json!({ "line": entry.line, "from": from, "to": to, "fired": entry.fired.get() })
        };
        details["schedule"] = progress.entries.iter().map(entry).collect();
        self.reporter.findings().report(stable, details)
    }

    pub(super) fn diagnostics(&self) -> String {
        let progress = self.progress.lock();
        let (entries, name) = (&progress.entries, &self.name);
        let first = entries.iter().filter(|it| it.has_begun()).count().saturating_sub(SHOWN);
        let shown = &entries[first..entries.len().min(first + SHOWN)];
        let Some(width) = shown.iter().map(|entry| entry.line.chars().count()).max() else {
            return String::new();
        };
        let mut text =
            format!("[{name}] the schedule, and when in the test each fault was in force:\n");
        for entry in shown {
            text +=
                &format!("  {:width$}  # {}\n", entry.line, self.remark(entry, progress.cut_short));
        }
        if shown.len() < entries.len() {
            text +=
                &format!("  and {} more, which the evidence has\n", entries.len() - shown.len());
        }
        text
    }
}
