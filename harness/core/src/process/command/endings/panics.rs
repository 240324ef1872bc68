//! Panics and sanitizers' reports in a program's output. A server outlives the panic of one of its
//! threads, and a script that of a program which it ran, so neither shows in a status.

use harness_base::Error;
use harness_base::evidence::Topic;
use harness_sys as sys;

use super::verdict::MAY_CRASH;
use crate::process::command::Launch;
use crate::process::command::output::crash_text::THREAD_DIED;
use crate::process::command::output::state::OutputState;

impl OutputState {
    /// The lines of the first panic or report on its stderr.
    fn panic(&mut self) -> Option<String> {
        let text = self.streams[self.stderr_stream()].crash_text();
        text.tells_of_failure()
            .then(|| text.messages().first().map(|lines| lines.join("\n")).unwrap_or_default())
    }

    /// Whether a process that ended with this wait status has crashed, by what the tree wrote.
    pub(crate) fn shows_crash(&mut self, status: i32) -> bool {
        self.streams.iter_mut().any(|stream| stream.shows_crash(status)) && !self.has_run_tests()
    }

    /// A runner of Rust tests prints their panics, and may exit with 101, though it has not crashed.
    fn has_run_tests(&self) -> bool {
        let stdout = self.streams[0].tail.bytes();
        let end = &stdout[stdout.len().saturating_sub(1000)..];
        sys::find(end, b"\ntest result: ").is_some()
    }
}

impl Launch {
    /// Puts the first panic on the timeline, once it has come.
    pub(crate) fn note_panic(&self) {
        let mut state = self.state();
        if state.output.panicked_at.is_none() && state.output.panic().is_some() {
            state.output.panicked_at = Some(sys::now());
            drop(state);
            self.event(Topic::Fault, "panicked");
        }
    }

    /// For a tree that has ended. A panic that ended a process is judged as that process's crash.
    pub(crate) fn judge_panic(&self) {
        let (panic, at, is_excused) = {
            let state = &mut *self.state();
            (
                state.output.panic(),
                state.output.panicked_at,
                state.exits.has_crashed() || state.output.has_run_tests(),
            )
        };
        let is_excused = is_excused || self.command.is_tool || self.command.may_crash;
        if let Some((panic, at)) = panic.zip(at).filter(|_| !is_excused) {
            let said = |what| {
                Error::violated(format!(
                    "{} printed {what}, and did not exit with it",
                    self.label()
                ))
            };
            // An exception's message comes last.
            let failure = match panic.starts_with(THREAD_DIED) {
                true => self.explain(said("an uncaught exception")),
                false => {
                    said("a panic").note("panic", panic).note("command", self.command.line(500))
                }
            };
            let failure = failure.note("help", MAY_CRASH).seen_at(at).at(self.caller);
            self.command.scenario.fail_unless_told(failure);
        }
    }
}
