//! The bad states, in groups by the calls at fault, and which of those the test has accepted.

use harness_base::Error;
use harness_base::evidence::Reason;
use serde_json::Value;

use super::accept::Accept;

/// With so many groups that are not accepted, a crash test stops.
pub(super) const MAX_GROUPS: usize = 20;
/// Of the calls that one accepted group lists.
const MAX_CALLS: usize = 20;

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
    /// The same in full, as the report has it.
    pub(super) failure: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// By the `accept` with this index.
    Accepted(usize),
    /// It has an accepted call among others. It is a finding, unless the accepted ones turn out to give
    /// the same symptom by themselves.
    Mixed,
    Found,
}

pub(super) struct Group {
    pub(super) fault: Fault,
    pub(super) standing: Standing,
    pub(super) states: usize,
    /// A program has crashed on its example.
    pub(super) is_crash: bool,
    pub(super) example: Example,
}

/// The first state of a group.
pub(super) struct Example {
    pub(super) failure: Error,
    pub(super) facts: Value,
}

#[derive(Default)]
pub(super) struct Faults {
    pub(super) accepts: Vec<Accept>,
    pub(super) groups: Vec<Group>,
}

pub(super) fn symptom(reason: Reason, cause: &Error) -> String {
    let said = [cause.message(), cause.note_text("stdout"), cause.note_text("stderr")].join("\n");
    let words = String::from_iter(said.chars().filter(|it| !it.is_ascii_digit()));
    format!("{reason} {:?} {words}", cause.blamed())
}

/// Marks a call, as in `write (failed) /a`, so that a pattern for the plain call does not accept it.
pub(super) fn marked(call: &str, mark: &str) -> String {
    let (verb, target) = call.split_once(' ').unwrap_or((call, ""));
    format!("{verb} ({mark}) {target}")
}

impl Fault {
    /// Whether the folder is still as bad as this fault has left it, so that the calls of `later` are not
    /// to blame.
    pub(super) fn lasts_into(&self, later: &Self) -> bool {
        self.symptom == later.symptom && !self.may_be_mended_by(later)
    }

    /// Another call on the same path may have mended it, and left another fault to show.
    pub(super) fn may_be_mended_by(&self, later: &Self) -> bool {
        let path = |call: &str| call.rsplit(' ').next().map(String::from);
        later.calls.iter().any(|call| {
            !self.calls.contains(call) && self.calls.iter().any(|own| path(own) == path(call))
        })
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
    /// The indices of the `accepts` that match any of these calls.
    fn matching(&self, calls: &[String]) -> Vec<usize> {
        let matches = |index: &usize| calls.iter().any(|call| self.accepts[*index].matches(call));
        (0..self.accepts.len()).filter(matches).collect()
    }

    pub(super) fn accepts_all_calls_of(&self, fault: &Fault) -> bool {
        fault.calls.chunks(1).all(|call| !self.matching(call).is_empty())
    }

    pub(super) fn standing_of(&self, fault: &Fault) -> Standing {
        let (own, others) = (self.matching(&fault.calls), self.matching(&fault.also_lost));
        let knowing = own.iter().chain(&others).find(|it| self.accepts[**it].knows(fault));
        let with_room = own.iter().find(|it| self.accepts[**it].has_room_for(fault));
        match knowing.or(with_room.filter(|_| self.accepts_all_calls_of(fault))) {
            Some(&index) => Standing::Accepted(index),
            None if others.is_empty() && (own.is_empty() || fault.calls.len() == 1) => {
                Standing::Found
            }
            None => Standing::Mixed,
        }
    }

    /// Adds so many `states` to the group that has this fault. False if there is none yet.
    pub(super) fn count(&mut self, fault: &Fault, states: usize) -> bool {
        let standing = self.standing_of(fault);
        let Some(index) = self.groups.iter().position(|it| it.takes(fault, standing)) else {
            return false;
        };
        self.groups[index].states += states;
        if let Some(accept) = self.accepter(fault) {
            let calls = &mut self.groups[index].fault.calls;
            for call in &fault.calls {
                if calls.len() < MAX_CALLS && !calls.contains(call) {
                    calls.push(call.clone());
                }
            }
            if self.learn(accept, fault) {
                self.regroup();
            }
        }
        true
    }

    pub(super) fn add(&mut self, fault: Fault, example: Example) {
        if let Some(accept) = self.accepter(&fault) {
            self.learn(accept, &fault);
        }
        let standing = self.standing_of(&fault);
        self.groups.push(Group { fault, standing, states: 1, is_crash: false, example });
        self.regroup();
    }

    /// No pattern accepts a state on which a program crashes, and no other group hides it.
    pub(super) fn add_crash(&mut self, fault: Fault, example: Example) {
        self.forget_mixed();
        self.groups.push(Group {
            fault,
            standing: Standing::Found,
            states: 1,
            is_crash: true,
            example,
        });
    }

    /// The `accept` that takes the fault, if that has only accepted calls.
    fn accepter(&self, fault: &Fault) -> Option<usize> {
        let Standing::Accepted(index) = self.standing_of(fault) else { return None };
        self.accepts_all_calls_of(fault).then_some(index)
    }

    /// Returns whether the symptom is new.
    fn learn(&mut self, accept: usize, fault: &Fault) -> bool {
        for call in fault.calls.chunks(1) {
            let matching = self.matching(call);
            if let Some(&first) = matching.first().filter(|_| !matching.contains(&accept)) {
                self.accepts[first].is_used = true;
            }
        }
        self.accepts[accept].learn(fault)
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
}
