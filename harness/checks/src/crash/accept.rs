//! One `accept` of a crash test, and what it has accepted so far.

use harness_base::Pattern;
use harness_base::evidence::Reason;

use super::faults::Fault;

/// Of the symptoms that one remembers.
const MAX_SYMPTOMS: usize = 1000;

#[derive(Clone)]
pub(super) struct Accept {
    pub(super) call: Pattern,
    /// What the check must say. Without it, the first symptom of each call is the accepted one.
    pub(super) failure: Option<Pattern>,
    pub(super) is_used: bool,
    reason: Option<Reason>,
    /// Each with the calls at fault.
    symptoms: Vec<(Vec<String>, String)>,
}

impl Accept {
    pub(super) fn new(call: Pattern, failure: Option<Pattern>) -> Self {
        Self { call, failure, is_used: false, reason: None, symptoms: Vec::new() }
    }

    /// Plain text must end where a word of the call ends, or a path, or one of its folders.
    pub(super) fn matches(&self, call: &str) -> bool {
        let Some(text) = self.call.literal() else { return self.call.find(call, 0).is_some() };
        call.match_indices(text).any(|(at, _)| {
            let (head, rest) = call.split_at(at + text.len());
            let ends_a_word = rest.starts_with(' ') && !head.contains('/');
            let ends_a_name = rest.is_empty() || rest.starts_with('/') || rest.starts_with(" -> ");
            ends_a_word || ends_a_name || text.ends_with(['/', ' '])
        })
    }

    /// Whether the check has failed in a way that this stands for.
    pub(super) fn knows(&self, fault: &Fault) -> bool {
        match &self.failure {
            Some(failure) => failure.find(&fault.failure, 0).is_some(),
            None => self.symptoms.iter().any(|(_, symptom)| *symptom == fault.symptom),
        }
    }

    /// Whether it can come to stand for the symptom of this fault.
    pub(super) fn has_room_for(&self, fault: &Fault) -> bool {
        self.failure.is_none()
            && self.reason.is_none_or(|reason| reason == fault.reason)
            && self.symptoms.len() < MAX_SYMPTOMS
            && self.symptoms.iter().all(|(calls, _)| *calls != fault.calls)
    }

    /// It has accepted the fault. Returns whether the symptom is new.
    pub(super) fn learn(&mut self, fault: &Fault) -> bool {
        let is_new = !self.knows(fault);
        self.is_used = true;
        if self.has_room_for(fault) {
            self.symptoms.push((fault.calls.clone(), fault.symptom.clone()));
        }
        if fault.calls.iter().all(|call| self.matches(call)) {
            self.reason.get_or_insert(fault.reason);
        }
        is_new
    }

    /// As the test has it.
    pub(super) fn as_written(&self) -> String {
        match &self.failure {
            Some(failure) => format!("accept_if({:?}, {failure:?})", self.call),
            None => format!("accept({:?})", self.call),
        }
    }

    pub(super) fn for_evidence(&self) -> String {
        match &self.failure {
            Some(failure) => format!("{}, if {}", self.call.source(), failure.source()),
            None => self.call.source().into(),
        }
    }
}
