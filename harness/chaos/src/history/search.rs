//! Looks for an order of one key's operations that the model accepts.
//!
//! This is Lowe's just-in-time search ("Testing for linearizability", 2017): it passes the
//! operations' ends in order, and applies an operation only when an end forces a choice. Three rules
//! keep the choices few:
//!
//! - An operation is *excused* once it could have happened unnoticed: it would have changed nothing,
//!   or been overwritten at once. It need not be applied, but still may be.
//! - A node is dropped if an earlier one at the same place has all of its options.
//! - Of operations that are alike, only the most urgent is tried.

use std::collections::HashMap;
use std::rc::Rc;

use harness_base::sort;

/// The end of an operation whose outcome is unknown.
pub(super) const NEVER: u32 = u32::MAX;
pub(super) const MAX_BYTES: usize = 128 << 20;
pub(super) const MAX_OVERLAP: usize = Slots::BITS as usize;
/// How many ends the search goes back before it explains a result by one more unknown operation.
const THRIFT: usize = 8;
/// What a new node costs, in steps.
const NODE_STEPS: u64 = 20;

/// A bit for each operation that is under way.
type Slots = u128;
/// What an operation does and returns, in the model's own code.
pub(super) type Action = (u32, u32);
/// The state after an action, unless it is impossible. States are numbers, and the first is 0.
pub(super) type Apply<'a> = dyn FnMut(u32, Action, &mut Cost) -> Option<u32> + 'a;

#[derive(Clone, Copy)]
pub(super) struct Operation {
    /// The caller's number for it. Numbers rise with beginnings.
    pub(super) number: usize,
    pub(super) began: u32,
    pub(super) ended: u32,
    /// It may also not have happened.
    pub(super) is_optional: bool,
    pub(super) action: Action,
    pub(super) effect: Effect,
}

/// What an action does in every state.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// It never changes the state.
    Reads,
    /// It is always possible, and leaves nothing of the state before it.
    Overwrites,
    Other,
}

#[derive(Default)]
pub(super) struct Cost {
    pub(super) steps: u64,
    pub(super) bytes: usize,
}

/// Where a search ended that found no order.
pub(super) struct Stop {
    /// The number of the first operation whose end it could not pass.
    pub(super) culprit: usize,
    pub(super) cause: Cause,
    /// The states in which it tried that operation.
    pub(super) states: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    NoOrder,
    Steps,
    Memory,
    Overlap,
}

#[derive(Clone)]
struct Node {
    /// The operation whose end is next.
    at: usize,
    state: u32,
    excused: Slots,
    applied: Slots,
    /// A bit for each unknown operation that has been applied.
    used: Rc<[u64]>,
    /// How many of those are left.
    unused: usize,
}

/// What to try at a node, from the likeliest on.
#[derive(Clone, Copy)]
enum Move {
    Urgent,
    UnderWay,
    Unknown,
}

/// The operations, arranged for the search.
#[derive(Default)]
struct Plan {
    /// Those that ended, in that order, each with its slot.
    known: Vec<(Operation, Slots)>,
    /// For each of those, the ones that are under way at its end. It is the first of them.
    under_way: Vec<Vec<u32>>,
    /// Those that are alike stand together, and all else is in order of beginning.
    unknown: Vec<Operation>,
    /// A bit for the first of each such run.
    firsts: Vec<u64>,
}

struct Search<'a, 'b> {
    plan: &'a Plan,
    apply: &'a mut Apply<'b>,
    cost: Cost,
    nodes: Vec<Node>,
    /// The nodes at each end and state.
    places: HashMap<u64, Vec<u32>>,
    /// What is left to try, by rank. The highest goes first.
    agenda: Vec<Vec<(u32, Move)>>,
    rank: usize,
    furthest: usize,
}

/// `operations` are in order of their beginning. What it spends is taken from `steps`.
pub(super) fn search(
    operations: &[Operation],
    apply: &mut Apply,
    steps: &mut u64,
) -> Result<(), Stop> {
    let (mut plan, mut cost) = (Plan::default(), Cost::default());
    plan.add_known(operations, &mut cost)?;
    plan.add_unknown(operations);
    let (used, unused) = (vec![0; plan.firsts.len()].into(), plan.unknown.len());
    let agenda = vec![Vec::new(); plan.known.len() + THRIFT * unused];
    let (nodes, places, rank, furthest) = Default::default();
    let mut search = Search { plan: &plan, apply, cost, nodes, places, agenda, rank, furthest };
    search.reach(Node { at: 0, state: 0, excused: 0, applied: 0, used, unused });
    let ending = search.run(*steps);
    *steps = steps.saturating_sub(search.cost.steps);
    ending.map_err(|cause| search.stop(cause))
}

impl Plan {
    fn add_known(&mut self, operations: &[Operation], cost: &mut Cost) -> Result<(), Stop> {
        self.known = operations.iter().filter(|it| it.ended != NEVER).map(|it| (*it, 0)).collect();
        sort::by(&mut self.known, &|a, b| a.0.ended.cmp(&b.0.ended));
        let mut waiting = Vec::from_iter(0..self.known.len());
        sort::by(&mut waiting, &|a, b| self.known[*b].0.began.cmp(&self.known[*a].0.began));
        let (mut open, mut free) = (Vec::new(), Slots::MAX);
        for at in 0..self.known.len() {
            let Operation { number, ended, .. } = self.known[at].0;
            while let Some(next) = waiting.pop_if(|next| self.known[*next].0.began < ended) {
                if free == 0 {
                    return Err(Stop { culprit: number, cause: Cause::Overlap, states: vec![] });
                }
                self.known[next].1 = 1 << free.trailing_zeros();
                free ^= self.known[next].1;
                open.insert(open.partition_point(|other| *other < next as u32), next as u32);
            }
            cost.bytes += size_of_val(&open[..]);
            self.under_way.push(open.clone());
            open.remove(0);
            free |= self.known[at].1;
        }
        Ok(())
    }

    fn add_unknown(&mut self, operations: &[Operation]) {
        self.unknown = operations.iter().filter(|it| it.ended == NEVER).copied().collect();
        let mut first = HashMap::new();
        for operation in &self.unknown {
            first.entry(operation.action).or_insert(operation.number);
        }
        sort::by_key(&mut self.unknown, &|operation| first[&operation.action]);
        self.firsts = vec![0; self.unknown.len().div_ceil(64)];
        for (index, operation) in self.unknown.iter().enumerate() {
            if first[&operation.action] == operation.number {
                self.firsts[index / 64] |= 1 << (index % 64);
            }
        }
    }
}

impl Search<'_, '_> {
    fn run(&mut self, steps: u64) -> Result<(), Cause> {
        while self.furthest < self.plan.known.len() {
            if self.cost.steps > steps {
                return Err(Cause::Steps);
            } else if self.cost.bytes > MAX_BYTES {
                return Err(Cause::Memory);
            }
            match self.agenda[self.rank].pop() {
                Some((index, next)) => self.make(index, next),
                None if self.rank > 0 => self.rank -= 1,
                None => return Err(Cause::NoOrder),
            }
        }
        Ok(())
    }

    fn make(&mut self, index: u32, next: Move) {
        let node = self.nodes[index as usize].clone();
        match next {
            Move::Urgent => {
                if node.unused > 0 {
                    self.agenda[self.rank - THRIFT].push((index, Move::Unknown));
                }
                self.agenda[self.rank].push((index, Move::UnderWay));
                let (operation, slot) = &self.plan.known[node.at];
                if node.excused & slot == 0 {
                    self.try_known(&node, operation, *slot);
                } else {
                    self.reach(Node { applied: node.applied | slot, ..node });
                }
            }
            Move::UnderWay => self.try_under_way(&node),
            Move::Unknown => self.try_unknown(&node),
        }
    }

    fn try_under_way(&mut self, node: &Node) {
        let mut tried = Vec::new();
        for &index in &self.plan.under_way[node.at] {
            let (operation, slot) = &self.plan.known[index as usize];
            if node.applied & slot != 0 || matches!(operation.effect, Effect::Reads) {
                continue;
            }
            let likeness = (operation.action, node.excused & slot != 0);
            self.cost.steps += tried.len() as u64;
            if !tried.contains(&likeness) {
                tried.push(likeness);
                self.try_known(node, operation, *slot);
            }
        }
    }

    fn try_known(&mut self, node: &Node, operation: &Operation, slot: Slots) {
        if let Some(mut next) = self.after(node, operation) {
            next.applied |= slot;
            next.excused |= slot;
            self.reach(next);
        }
    }

    /// Tries the first unused operation of each run.
    fn try_unknown(&mut self, node: &Node) {
        let (plan, mut carry) = (self.plan, 0);
        let now = plan.known[node.at].0.ended;
        for (word, used) in node.used.iter().enumerate() {
            self.cost.steps += 1;
            let mut candidates = (plan.firsts[word] | used << 1 | carry) & !used;
            carry = used >> 63;
            while candidates != 0 {
                let bit = candidates.trailing_zeros() as usize;
                candidates &= candidates - 1;
                let Some(operation) = plan.unknown.get(word * 64 + bit) else { return };
                if operation.began > now && plan.firsts[word] >> bit & 1 == 1 {
                    return;
                } else if operation.began < now
                    && let Some(mut next) = self.after(node, operation)
                {
                    Rc::make_mut(&mut next.used)[word] |= 1 << bit;
                    next.unused -= 1;
                    if self.reach(next) {
                        self.cost.bytes += size_of_val(&*node.used);
                    }
                }
            }
        }
    }

    /// The node after `operation`, unless that is impossible or changes nothing.
    fn after(&mut self, node: &Node, operation: &Operation) -> Option<Node> {
        self.cost.steps += 1;
        let state = (self.apply)(node.state, operation.action, &mut self.cost)?;
        if state == node.state {
            return None;
        }
        let mut excused = node.excused;
        if let Effect::Overwrites = operation.effect {
            for &index in &self.plan.under_way[node.at] {
                if let (Operation { effect: Effect::Overwrites, .. }, slot) =
                    self.plan.known[index as usize]
                {
                    excused |= slot;
                }
            }
        }
        Some(Node { state, excused, ..node.clone() })
    }

    /// Takes `node` past the ends that leave no choice, and keeps it if it is of use.
    fn reach(&mut self, mut node: Node) -> bool {
        while let Some((urgent, slot)) = self.plan.known.get(node.at) {
            self.excuse(&mut node);
            let is_read = matches!(urgent.effect, Effect::Reads) && node.excused & slot != 0;
            if node.applied & slot == 0 && !is_read {
                break;
            }
            node.applied &= !slot;
            node.excused &= !slot;
            node.at += 1;
        }
        self.furthest = self.furthest.max(node.at);
        node.at < self.plan.known.len() && self.keep(node)
    }

    fn excuse(&mut self, node: &mut Node) {
        for &index in &self.plan.under_way[node.at] {
            self.cost.steps += 1;
            let (operation, slot) = &self.plan.known[index as usize];
            if node.excused & slot == 0
                && (operation.is_optional
                    || (self.apply)(node.state, operation.action, &mut self.cost)
                        == Some(node.state))
            {
                node.excused |= slot;
            }
        }
    }

    fn keep(&mut self, node: Node) -> bool {
        self.cost.steps += NODE_STEPS;
        let rivals = self.places.entry((node.at as u64) << 32 | u64::from(node.state)).or_default();
        for &rival in &*rivals {
            self.cost.steps += 1;
            if self.nodes[rival as usize].has_options_of(&node, &mut self.cost) {
                return false;
            }
        }
        let (index, rank) = (self.nodes.len() as u32, node.at + THRIFT * node.unused);
        rivals.push(index);
        self.agenda[rank].push((index, Move::Urgent));
        self.rank = self.rank.max(rank);
        self.nodes.push(node);
        // The lists and the map take as much again, and have room to grow.
        self.cost.bytes += 3 * size_of::<Node>();
        true
    }

    fn stop(&self, cause: Cause) -> Stop {
        let last = self.nodes.iter().filter(|node| node.at == self.furthest);
        let culprit = self.plan.known[self.furthest].0.number;
        Stop { culprit, cause, states: last.map(|node| node.state).collect() }
    }
}

impl Node {
    fn has_options_of(&self, other: &Self, cost: &mut Cost) -> bool {
        if other.excused & !self.excused != 0
            || self.applied & !other.applied != 0
            || self.unused < other.unused
        {
            return false;
        }
        cost.steps += self.used.len() as u64;
        self.used.iter().zip(&*other.used).all(|(ours, theirs)| ours & !theirs == 0)
    }
}
