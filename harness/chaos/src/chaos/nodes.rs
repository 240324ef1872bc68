//! The processes that the faults are for, and what they run on.

use harness_checks::disk::{Disk, disk_of};
use harness_core::host::Host;
use harness_core::process::command::Process;
use harness_core::scenario::Scenario;

pub(super) struct Node {
    /// What the schedule calls it. It is one word, which no other node has.
    pub(super) name: String,
    pub(super) process: Process,
    pub(super) host: Option<Host>,
    pub(super) disk: Option<Disk>,
}

/// Elsewhere a node is its position in this list.
pub(super) struct Nodes(pub(super) Vec<Node>);

pub(super) fn is_of_word(letter: char) -> bool {
    letter.is_alphanumeric() || "-_.".contains(letter)
}

/// Adds its `suffix` to each name that is empty, or not the only one.
fn tell_apart(names: &mut [String], suffix: &dyn Fn(usize) -> Option<String>) {
    let before = names.to_vec();
    for (node, name) in names.iter_mut().enumerate() {
        if name.is_empty() || before.iter().filter(|other| *other == name).count() > 1 {
            name.extend(suffix(node));
        }
    }
}

impl Nodes {
    pub(super) fn new(scenario: &Scenario, processes: Vec<Process>) -> Self {
        let word = |process: &Process| process.name().replace(|it| !is_of_word(it), "_");
        let mut names = Vec::from_iter(processes.iter().map(word));
        tell_apart(&mut names, &|node| Some(format!("@{}", processes[node].host()?.name())));
        tell_apart(&mut names, &|node| Some(format!("/{}", node + 1)));
        let mut nodes = Vec::new();
        for (name, process) in names.into_iter().zip(processes) {
            let (host, disk) = (process.host(), disk_of(scenario, &process));
            nodes.push(Node { name, process, host, disk });
        }
        Self(nodes)
    }

    pub(super) fn all(&self) -> Vec<usize> {
        Vec::from_iter(0..self.0.len())
    }

    /// `a, b`.
    pub(super) fn list(&self, nodes: &[usize]) -> String {
        Vec::from_iter(nodes.iter().map(|&node| self.0[node].name.as_str())).join(", ")
    }

    pub(super) fn each_alone(&self) -> Vec<Vec<usize>> {
        self.grouped(&|_, _| false)
    }

    pub(super) fn by_host(&self) -> Vec<Vec<usize>> {
        let address = |node: &Node| node.host.as_ref().map(Host::address);
        self.grouped(&|one, other| address(one) == address(other))
    }

    pub(super) fn by_disk(&self) -> Vec<Vec<usize>> {
        self.grouped(&|one, other| one.process.disk_number() == other.process.disk_number())
    }

    /// The hosts of these nodes, each once.
    pub(super) fn hosts(&self, nodes: &[usize]) -> Vec<Host> {
        Vec::from_iter(self.one_of_each(self.by_host(), nodes).filter_map(|it| it.host.clone()))
    }

    /// The same for their disks.
    pub(super) fn disks(&self, nodes: &[usize]) -> Vec<Disk> {
        Vec::from_iter(self.one_of_each(self.by_disk(), nodes).filter_map(|it| it.disk.clone()))
    }

    fn one_of_each(&self, groups: Vec<Vec<usize>>, nodes: &[usize]) -> impl Iterator<Item = &Node> {
        let member = |group: Vec<usize>| group.into_iter().find(|node| nodes.contains(node));
        groups.into_iter().filter_map(member).map(|node| &self.0[node])
    }

    fn grouped(&self, are_together: &dyn Fn(&Node, &Node) -> bool) -> Vec<Vec<usize>> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (index, node) in self.0.iter().enumerate() {
            match groups.iter_mut().find(|group| are_together(&self.0[group[0]], node)) {
                Some(group) => group.push(index),
                None => groups.push(vec![index]),
            }
        }
        groups
    }
}
