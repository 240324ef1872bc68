//! What a test has chosen, and which schedules that allows.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use harness_base::{BoxFuture, Error, Result, sort};
use harness_checks::clock::clock_of;
use harness_core::process::command::Process;

use super::fault::{Action, Fault, Kind, VERBS, show_time};
use super::nodes::{Node, Nodes, is_of_word};

pub(super) const MAX_FAULTS: usize = 10_000;

pub(super) type Hook = Arc<dyn Fn(Process) -> BoxFuture<'static, Result> + Send + Sync>;

#[derive(Clone)]
pub(super) struct OwnFault {
    pub(super) name: String,
    pub(super) start: Hook,
    pub(super) undo: Hook,
}

#[derive(Clone, Default)]
pub(super) struct Options {
    /// In order, and each once.
    pub(super) kinds: Vec<Kind>,
    pub(super) own: Vec<OwnFault>,
    pub(super) most_down: Option<usize>,
    pub(super) lasting: Option<RangeInclusive<Duration>>,
    pub(super) calm: Option<RangeInclusive<Duration>>,
    pub(super) replay: Option<Vec<String>>,
}

/// The options, for these nodes.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub(super) options: &'a Options,
    pub(super) nodes: &'a Nodes,
}

pub(super) fn refusal(why: &str, help: &str) -> Error {
    Error::refused(format!("cannot make chaos: {why}")).note("help", help)
}

impl Options {
    pub(super) fn add(&mut self, kind: Kind) {
        if !self.kinds.contains(&kind) {
            self.kinds.push(kind);
            sort::ascending(&mut self.kinds);
        }
    }

    pub(super) fn own(&self, name: &str) -> Option<&OwnFault> {
        self.own.iter().find(|own| own.name == name)
    }
}

impl Rules<'_> {
    pub(super) fn most_down(self) -> usize {
        let count = self.nodes.0.len();
        self.options.most_down.unwrap_or(count.saturating_sub(1) / 2).clamp(1, count.max(1))
    }

    /// Refuses what no schedule can be made of.
    pub(super) fn check(self) -> Result<(), Error> {
        let (nodes, own) = (&self.nodes.0, &self.options.own);
        if nodes.is_empty() {
            return Err(refusal("it has no nodes", "give `chaos` the processes from `start()`"));
        } else if self.options.most_down == Some(0) {
            let help = "to keep all nodes up, choose only faults of the network or the clock";
            return Err(refusal("`at_most_down` is 0", help));
        }
        for (index, node) in nodes.iter().enumerate() {
            if nodes[..index].iter().any(|earlier| earlier.process.is(&node.process)) {
                return Err(refusal(&format!("it has `{}` twice", node.process.name()), ""));
            }
        }
        for (index, OwnFault { name, .. }) in own.iter().enumerate() {
            let is_word = !name.is_empty() && name.chars().all(is_of_word);
            if !is_word
                || VERBS.contains(&&**name)
                || own[..index].iter().any(|it| it.name == *name)
            {
                let help = "give it one word that no other fault has, such as `full-disk`";
                return Err(refusal(&format!("a fault cannot be called {name:?}"), help));
            }
        }
        Ok(())
    }

    /// Refuses a kind that the nodes cannot have.
    pub(super) fn check_kind(self, kind: &Kind) -> Result<(), Error> {
        let need = |what: &str, has_it: &dyn Fn(&Node) -> bool| {
            let Some(node) = self.nodes.0.iter().find(|node| !has_it(node)) else { return Ok(()) };
            let why = format!("{} need a {what}, and `{}` is on none", kind.name(), node.name);
            Err(refusal(&why, &format!("start every node with `.on_{what}(&{what})`")))
        };
        if kind.is_of_network() {
            need("host", &|node| node.host.is_some())?;
            if self.nodes.by_host().len() < 2 {
                let why = format!("{} come between hosts, and the nodes are on one", kind.name());
                return Err(refusal(&why, "give each node a host of its own"));
            }
        } else if kind.is_of_disks() {
            need("disk", &|node| node.disk.is_some())?;
            self.check_disks()?;
        } else if matches!(kind, Kind::ClockJumps | Kind::ClockSkews) {
            need("clock", &|node| clock_of(&node.process).is_some())?;
        }
        if kind.is_deadly()
            && let Some(node) = self.nodes.0.iter().find(|node| !node.process.can_be_ready())
        {
            let why = format!(
                "nothing would tell whether `{}` comes back after {}",
                node.name,
                kind.name()
            );
            return Err(refusal(
                &why,
                "start every node with `.ready(..)`, such as `Ready::port(port)`",
            ));
        }
        Ok(())
    }

    fn check_disks(self) -> Result<(), Error> {
        let processes = Vec::from_iter(self.nodes.0.iter().map(|node| node.process.clone()));
        for group in self.nodes.by_disk() {
            let names = self.nodes.list(&group);
            if group.len() > self.most_down() {
                let why = format!("a power cut takes down {names}, which share a disk");
                let help = format!("give each a disk, or add `at_most_down({})`", group.len());
                return Err(refusal(&why, &help));
            } else if let Some(other) = processes[group[0]].other_on_its_disk(&processes) {
                let why = format!("a power cut of {names} would kill {other}, which is no node");
                return Err(refusal(&why, "make it a node, so that it is restarted"));
            }
        }
        Ok(())
    }

    /// Why `fault` cannot begin after the `earlier` ones. Leaving any of those out adds no conflict.
    pub(super) fn conflict(self, fault: &Fault, earlier: &[Fault]) -> Option<String> {
        let (kind, mut down) = (fault.kind(), fault.nodes.len());
        for other in earlier.iter().filter(|other| other.end() > fault.at) {
            let are_both_down = kind.takes_nodes_down() && other.kind().takes_nodes_down();
            let shares_node = other.nodes.iter().any(|node| fault.nodes.contains(node));
            let clashes = match kind {
                Kind::PacketFaults => other.kind() == kind,
                Kind::ClockSkews => other.kind() == kind && shares_node,
                _ => are_both_down && shares_node,
            };
            if clashes {
                return Some(format!("it cannot overlap `{}`", other.line(self.nodes)));
            } else if are_both_down {
                down += other.nodes.len();
            }
        }
        let limit = self.most_down();
        (kind.takes_nodes_down() && down > limit)
            .then(|| format!("{down} nodes would be down at once, and `at_most_down` is {limit}"))
    }

    /// The faults of pasted lines, by their starts.
    pub(super) fn read(self, lines: &[String], time: u64) -> Result<Vec<Fault>, Error> {
        let refuse =
            |line: &str, why: String| Error::refused(format!("cannot replay `{line}`: {why}"));
        let mut faults = Vec::new();
        for line in lines.iter().flat_map(|text| text.lines()) {
            let line = line.split('#').next().unwrap_or_default().trim();
            if !line.is_empty() {
                let fault = Fault::parse(line, self.nodes).map_err(|why| refuse(line, why))?;
                self.check_kind(&fault.kind())?;
                self.flaw(&fault, time).map_or(Ok(()), |why| Err(refuse(line, why)))?;
                faults.push(fault);
            }
        }
        if faults.len() > MAX_FAULTS {
            return Err(refusal(&format!("a schedule has at most {MAX_FAULTS} faults"), ""));
        }
        sort::by_key(&mut faults, &|fault| fault.at);
        for (index, fault) in faults.iter().enumerate() {
            if let Some(why) = self.conflict(fault, &faults[..index]) {
                return Err(refuse(&fault.line(self.nodes), why));
            }
        }
        Ok(faults)
    }

    /// What is wrong with a pasted fault by itself.
    fn flaw(self, fault: &Fault, time: u64) -> Option<String> {
        let meets = |group: &[usize], nodes: &[usize]| group.iter().any(|it| nodes.contains(it));
        match &fault.action {
            _ if fault.end() > time => {
                Some(format!("it ends after the {} that `during` has", show_time(time)))
            }
            Action::Own(name) if self.options.own(name).is_none() => {
                let own = self.options.own.iter().map(|own| own.name.as_str());
                let known = Vec::from_iter(VERBS.into_iter().chain(own)).join(", ");
                Some(format!("`{name}` is none of the faults {known}"))
            }
            Action::Partition { others, .. } => {
                let mut hosts = self.nodes.by_host().into_iter();
                let both = hosts.find(|it| meets(it, &fault.nodes) && meets(it, others))?;
                Some(format!("the host of {} is on both sides", self.nodes.list(&both)))
            }
            Action::PowerCut | Action::PartialPowerCut => {
                let is_whole = |group: &[usize]| group.iter().all(|it| fault.nodes.contains(it));
                let mut disks = self.nodes.by_disk().into_iter();
                let split = disks.find(|it| meets(it, &fault.nodes) && !is_whole(it))?;
                Some(format!("{} share a disk, so it must name them all", self.nodes.list(&split)))
            }
            _ => None,
        }
    }
}
