//! Panics and crashes that a test could take for something milder.
//!
//! A server outlives the panic of one of its threads, and a crash looks like a refusal to a test that
//! only expects a failure. Neither fails a test unless it is `strict`.

use super::launch::LaunchState;
use super::{Launch, Output};
use crate::base::Error;
use crate::evidence::Topic;
use crate::sys;

const HELP: &str = "under `strict`, that fails the test unless the command has `may_crash()`";

impl LaunchState {
    /// The lines of the first panic on its stderr.
    fn panic(&mut self) -> Option<String> {
        let text = self.streams[usize::from(!self.is_merged)].crash_text();
        text.has_panic().then(|| text.messages().next().unwrap_or_default().join("\n"))
    }
}

impl Launch {
    /// Puts the first panic on the timeline, once it has come.
    pub(super) fn note_panic(&self) {
        let mut state = self.state();
        if state.panicked_at.is_none() && state.panic().is_some() {
            state.panicked_at = Some(sys::now());
            drop(state);
            self.event(Topic::Fault, "panicked");
        }
    }

    /// For a tree that has ended. A panic that ended a process is judged as that process's crash.
    pub(super) fn judge_panic(&self) {
        let (panic, at, has_crashed) = {
            let state = &mut *self.state();
            (state.panic(), state.panicked_at, state.exits.has_crashed())
        };
        if let Some((panic, at)) = panic.zip(at).filter(|_| !has_crashed && self.must_not_panic()) {
            let failure = Error::violated(format!(
                "{} printed a panic, and did not exit with it",
                self.label()
            ));
            let failure = failure.note("panic", panic).note("command", self.command.line(500));
            self.command.scenario.fail(failure.note("help", HELP).seen_at(at).at(self.caller));
        }
    }

    /// For a program whose status `output` is about to give to the test.
    pub(super) fn judge_crash(&self, output: &Output) {
        let has_crashed = self.state().exits.has_crashed();
        if has_crashed && self.must_not_panic() && !output.is_of_failed_tests() {
            let failure = self.explain(self.exit_failure(", which is a crash"));
            self.command.scenario.fail(failure.note("help", HELP).at(self.caller));
        }
    }

    fn must_not_panic(&self) -> bool {
        self.command.scenario.is_strict() && self.command.is_listed() && !self.command.may_crash
    }
}
