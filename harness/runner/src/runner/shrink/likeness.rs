//! Whether a rerun has failed in the same way as the first run.

use harness_base::evidence::Reason;
use harness_base::protocol::Outcome;
use harness_base::{Error, Verdict};

/// Failures that say that the faults were too few or never came. Fewer would only fail the more surely.
const NOT_FROM_FAULTS: [Reason; 5] = [
    Reason::IdleSchedule,
    Reason::Invalid,
    Reason::NeverRun,
    Reason::Unfinished,
    Reason::UnfiredFault,
];

/// What stays the same when a failure comes again.
#[derive(PartialEq)]
pub(super) struct Likeness {
    verdict: Verdict,
    code: Option<String>,
    place: Option<(String, u32)>,
    /// The message less its numbers and paths, where the rest does not tell one failure from another.
    words: String,
}

impl Likeness {
    /// That of the first failure. If faults cannot have caused that, then of the first violation.
    pub(super) fn to_shrink(outcome: &Outcome) -> Option<Self> {
        let mut all = outcome.failures.iter().map(|failure| Self::of(failure, outcome));
        let first = all.next().filter(|_| !was_interrupted(outcome))?;
        match NOT_FROM_FAULTS.iter().any(|it| first.code.as_deref() == Some(it.code())) {
            true => all.find(|later| later.verdict == Verdict::Violated),
            false => Some(first),
        }
    }

    pub(super) fn is_in(&self, outcome: &Outcome) -> bool {
        outcome.failures.iter().any(|failure| Self::of(failure, outcome) == *self)
    }

    fn of(failure: &Error, outcome: &Outcome) -> Self {
        let finding = outcome.findings.iter().find(|(_, finding)| finding.is_same(failure));
        let (verdict, code) = (failure.verdict(), finding.map(|(code, _)| code.clone()));
        let place = failure.blamed().map(|(file, line)| (file.into(), line));
        // An assertion's message has the values of one run. A wait's or the warden's says what went wrong.
        let mut words = String::new();
        if code.is_none() && (verdict == Verdict::Unproven || place.is_none()) {
            let varies = |word: &&str| word.contains(|it: char| it.is_numeric() || it == '/');
            words.extend(failure.message().split_whitespace().filter(|word| !varies(word)));
        }
        Self { verdict, code, place, words }
    }
}

/// Whether someone has ended the run's warden, and so wants no more runs.
pub(super) fn was_interrupted(outcome: &Outcome) -> bool {
    const SIGNS: [&str; 3] =
        ["the test was interrupted", "interrupted while", "the test's warden was killed"];
    outcome
        .failures
        .iter()
        .any(|failure| SIGNS.iter().any(|sign| failure.message().starts_with(sign)))
}
