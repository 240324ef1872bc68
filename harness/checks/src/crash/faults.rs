//! The bad states, in groups by the calls at fault, and which of those the test has accepted.

use harness_base::evidence::Reason;
use harness_base::{Error, Pattern, VecSet};
use serde_json::Value;

/// With so many groups that are not accepted, a crash test stops.
pub(super) const MAX_GROUPS: usize = 20;
/// Of the calls that one accepted group lists, and of the symptoms that are remembered.
const MAX_CALLS: usize = 20;
const MAX_SYMPTOMS: usize = 1000;

/// What is wrong with one state.
#[derive(Clone)]
pub(super) struct Fault {
    pub(super) reason: Reason,
    /// The calls at fault.
    pub(super) calls: Vec<String>,
    /// Other calls whose work the state has lost, as after a disk error.
    pub(super) also_lost: Vec<String>,
    /// How the check has failed, less the numbers that differ from state to state.
    pub(super) symptom: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// By the pattern with this index.
    Accepted(usize),
    /// Some of its calls are accepted and some are not. It is a finding, unless the accepted ones turn
    /// out to give the same symptom by themselves.
    Mixed,
    Found,
}

pub(super) struct Group {
    pub(super) fault: Fault,
    pub(super) standing: Standing,
    pub(super) states: usize,
    pub(super) example: Example,
}

/// The first state of a group.
pub(super) struct Example {
    pub(super) failure: Error,
    pub(super) facts: Value,
}

#[derive(Default)]
pub(super) struct Faults {
    pub(super) patterns: Vec<Pattern>,
    pub(super) groups: Vec<Group>,
    /// The patterns that have accepted a state.
    used: VecSet<usize>,
    /// The symptoms of the accepted states, each with a pattern that has accepted it.
    symptoms: VecSet<(usize, String)>,
}

pub(super) fn symptom(reason: Reason, cause: &Error) -> String {
    let words = String::from_iter(cause.message().chars().filter(|it| !it.is_ascii_digit()));
    format!("{reason} {:?} {words}", cause.blamed())
}

/// Marks a call, as in `write (failed) /a`, so that a pattern for the plain call does not accept it.
pub(super) fn marked(call: &str, mark: &str) -> String {
    let (verb, target) = call.split_once(' ').unwrap_or((call, ""));
    format!("{verb} ({mark}) {target}")
}

impl Fault {
    /// Whether the folder is still as bad as this fault has left it, so that the calls of `later` are not
    /// to blame. One on the same path may have mended it, and left another fault to show.
    pub(super) fn lasts_into(&self, later: &Self) -> bool {
        let path = |call: &str| call.rsplit(' ').next().map(String::from);
        let may_mend = |call: &String| {
            !self.calls.contains(call) && self.calls.iter().any(|own| path(own) == path(call))
        };
        self.symptom == later.symptom && !later.calls.iter().any(may_mend)
    }

    /// Whether its calls are enough to explain `other`, which has lost those and perhaps more.
    fn explains(&self, other: &Self) -> bool {
        let is_lost = |call| other.calls.contains(call) || other.also_lost.contains(call);
        self.reason == other.reason && self.calls.iter().all(is_lost)
    }
}

impl Group {
    pub(super) fn is_accepted(&self) -> bool {
        matches!(self.standing, Standing::Accepted(_))
    }

    fn takes(&self, fault: &Fault, standing: Standing) -> bool {
        match (self.standing, standing) {
            (Standing::Accepted(_), _) | (_, Standing::Accepted(_)) => {
                self.standing == standing && self.fault.reason == fault.reason
            }
            (Standing::Found, _) => self.fault.explains(fault),
            (Standing::Mixed, _) => {
                standing == Standing::Mixed
                    && self.fault.explains(fault)
                    && self.fault.symptom == fault.symptom
            }
        }
    }
}

impl Faults {
    /// The indices of the patterns that match any of these calls.
    fn matching(&self, calls: &[String]) -> Vec<usize> {
        let matches =
            |index: &usize| calls.iter().any(|call| self.patterns[*index].find(call, 0).is_some());
        (0..self.patterns.len()).filter(matches).collect()
    }

    fn accepts_all_calls_of(&self, fault: &Fault) -> bool {
        fault.calls.chunks(1).all(|call| !self.matching(call).is_empty())
    }

    pub(super) fn standing_of(&self, fault: &Fault) -> Standing {
        let patterns = [self.matching(&fault.calls), self.matching(&fault.also_lost)].concat();
        let has_met = |pattern: &usize| self.symptoms.contains(&(*pattern, fault.symptom.clone()));
        match patterns.first() {
            None => Standing::Found,
            Some(&first) if self.accepts_all_calls_of(fault) => Standing::Accepted(first),
            Some(_) => {
                patterns.into_iter().find(has_met).map_or(Standing::Mixed, Standing::Accepted)
            }
        }
    }

    /// Adds so many `states` to the group that has this fault. False if there is none yet.
    pub(super) fn count(&mut self, fault: &Fault, states: usize) -> bool {
        let standing = self.standing_of(fault);
        let Some(index) = self.groups.iter().position(|it| it.takes(fault, standing)) else {
            return false;
        };
        self.groups[index].states += states;
        if self.accepts_all_calls_of(fault) {
            let calls = &mut self.groups[index].fault.calls;
            for call in &fault.calls {
                if calls.len() < MAX_CALLS && !calls.contains(call) {
                    calls.push(call.clone());
                }
            }
            if self.learn(fault) {
                self.regroup();
            }
        }
        true
    }

    pub(super) fn add(&mut self, fault: Fault, example: Example) {
        if self.accepts_all_calls_of(&fault) {
            self.learn(&fault);
        }
        let standing = self.standing_of(&fault);
        self.groups.push(Group { fault, standing, states: 1, example });
        self.regroup();
    }

    /// No pattern accepts a state on which a program crashes, and no other group hides it.
    pub(super) fn add_crash(&mut self, fault: Fault, example: Example) {
        self.forget_mixed();
        self.groups.push(Group { fault, standing: Standing::Found, states: 1, example });
    }

    /// Notes a fault that has only accepted calls. Returns whether its symptom is new.
    fn learn(&mut self, fault: &Fault) -> bool {
        let mut is_new = false;
        for pattern in self.matching(&fault.calls) {
            self.used.insert(pattern);
            if self.symptoms.len() < MAX_SYMPTOMS {
                is_new |= self.symptoms.insert((pattern, fault.symptom.clone()));
            }
        }
        is_new
    }

    /// Hands each group to another that explains it, since the states come in any order.
    fn regroup(&mut self) {
        for index in (0..self.groups.len()).rev() {
            if self.groups[index].is_accepted() {
                continue;
            }
            let group = self.groups.remove(index);
            let standing = self.standing_of(&group.fault);
            match self.groups.iter_mut().find(|other| other.takes(&group.fault, standing)) {
                Some(other) => other.states += group.states,
                None => self.groups.insert(index, Group { standing, ..group }),
            }
        }
    }

    /// The groups that fail the test, with the corrupt ones first.
    pub(super) fn unaccepted(&self) -> Vec<&Group> {
        let with = |reason| {
            self.groups.iter().filter(move |it| !it.is_accepted() && it.fault.reason == reason)
        };
        with(Reason::Corrupt).chain(with(Reason::Lost)).collect()
    }

    pub(super) fn has_found(&self, reason: Reason) -> bool {
        self.groups.iter().any(|it| it.standing == Standing::Found && it.fault.reason == reason)
    }

    /// Forgets what a sweep that stops at a sure finding had no time to settle.
    pub(super) fn forget_mixed(&mut self) {
        self.groups.retain(|group| group.standing != Standing::Mixed);
    }

    pub(super) fn unused_patterns(&self) -> impl Iterator<Item = &Pattern> {
        let unused = (0..self.patterns.len()).filter(|index| !self.used.contains(index));
        unused.map(|index| &self.patterns[index])
    }
}
