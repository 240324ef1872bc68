//! A start's `Output`, and what the test owes for having been given it.

use super::launch::LaunchState;
use super::reading::Read;
use super::tty::Tty;
use super::{Launch, Output};
use crate::base::{Caller, Error, Result};

impl Launch {
    /// The output when the program itself has exited.
    pub(super) async fn output_at_exit(&self) -> Result<Output, Error> {
        let lost = |state: &mut LaunchState| state.over.clone()?.err().map(Err);
        self.until(|state| self.output(state).map(Ok).or_else(|| lost(state))).await
    }

    /// The output when the whole tree is gone.
    pub(super) async fn output_at_end(&self) -> Result<Output, Error> {
        self.until(|state| state.over.clone()).await?;
        self.output(&self.state()).ok_or_else(|| Error::internal("a warden ended with no status"))
    }

    fn output(&self, state: &LaunchState) -> Option<Output> {
        let (status, _) = state.exit.and(state.exits.status(self.shows_tree()))?;
        let abandoned = state.abandoned.iter().map(|seen| seen.command.clone()).collect();
        let streams = state.streams.each_ref().map(|stream| &stream.tail);
        let screen = state.tty.as_ref().map(Tty::all_text);
        Some(Output::new(status, streams, screen, abandoned, self.reading.clone()))
    }

    /// The test is being given `output`, and with it the ending. `strict` has it read a bad one.
    pub(super) fn hand_out(&self, output: &Output, caller: Caller) {
        let scenario = &self.command.scenario;
        let by_test =
            self.state().exits.status(self.shows_tree()).is_some_and(|(_, by_test)| by_test);
        if let Some(unclean) = self.take_exits() {
            scenario.require(&self.reading, Read::Ending, || unclean);
        } else if !output.is_success() && !by_test && !self.command.is_tool {
            scenario.require(&self.reading, Read::Anything, || {
                let failure = self.exit_failure(", and the test never looked at its output");
                let help = "under `strict`, check its `status()`, as `run()` does";
                self.explain(failure).note("help", help).at(caller)
            });
        }
        if output.is_cut() {
            self.require_truncated(caller);
        }
    }

    /// `strict` has a test that reads output which has lost its start ask whether it has.
    pub(super) fn require_truncated(&self, caller: Caller) {
        self.command.scenario.require(&self.reading, Read::Truncated, || {
            let (label, limit) = (self.label(), self.command.output_limit);
            Error::unproven(format!(
                "the test read only the last {limit} bytes of what {label} wrote"
            ))
            .note("help", "under `strict`, raise its `output_limit`, or check `truncated()`")
            .at(caller)
        });
    }
}
