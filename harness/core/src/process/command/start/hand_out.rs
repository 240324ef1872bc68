//! A start's `Output`, and what the test owes for having been given it.

use harness_base::protocol::{Emptied, ProcessLabel};
use harness_base::{Caller, Error, Read, Result, text};

use super::launch::LaunchState;
use crate::process::command::tty::Tty;
use crate::process::command::{Launch, Output};

impl Launch {
    /// The output when the program itself has exited.
    pub(crate) async fn output_at_exit(&self) -> Result<Output, Error> {
        let lost = |state: &mut LaunchState| state.over.clone()?.err().map(Err);
        self.until(|state| self.output(state).map(Ok).or_else(|| lost(state))).await
    }

    /// The output when the whole tree is gone.
    pub(crate) async fn output_at_end(&self) -> Result<Output, Error> {
        self.until_over().await?;
        self.output(&self.state()).ok_or_else(|| Error::internal("a warden ended with no status"))
    }

    fn output(&self, state: &LaunchState) -> Option<Output> {
        let (status, _) = state.exits.of_program.and(state.exits.status(self.shows_tree()))?;
        let abandoned = state.exits.abandoned.iter().map(|seen| seen.command.clone()).collect();
        let streams = state.output.streams.each_ref().map(|stream| &stream.tail);
        let screen = state.output.tty.as_ref().map(Tty::all_text);
        let mut output = Output::new(status, streams, screen, abandoned, self.reading.clone());
        output.peak_memory = state.exits.peak_memory;
        let is_apart = self.command.has_stdout_beside_terminal();
        Some(output.with_stdout(self.command.stdout_remark(), is_apart))
    }

    /// The test is being given `output`, and with it the ending, which it must read if it is bad.
    /// `was_asked` is for the output of a stop.
    pub(crate) fn hand_out(&self, output: &Output, was_asked: bool, caller: Caller) {
        let command = &self.command;
        let (by_test, has_crashed, has_abandoned) = {
            let exits = &self.state().exits;
            let by_test = exits.status(self.shows_tree()).is_some_and(|(_, by_test)| by_test);
            (by_test, exits.has_crashed(), !exits.abandoned.is_empty())
        };
        // The snapshot of the evidence has the status.
        let is_recorded = command.scenario.has_snapshot() && command.is_listed();
        let unread = |context: &str, help: &str| {
            self.explain(self.describe_ending(context)).note("help", help).at(caller)
        };
        if let Some(unclean) = self.take_exits(was_asked) {
            let wanted: &[Read] =
                if has_abandoned { &[Read::Ending, Read::Abandoned] } else { &[Read::Ending] };
            command.require(&self.reading, wanted, &|| unclean.clone());
        } else if output.found_no_program() && !is_recorded {
            let context = ", which says that a program could not be run";
            let help =
                "that is no refusal; if it is meant, use `fails(code)`, or check its `code()`";
            command.require(&self.reading, &[Read::Code], &|| unread(context, help));
        } else if !(output.is_success() || by_test || has_crashed || was_asked || is_recorded) {
            let context = ", and the test never checked that";
            let help = "if that is meant, check its `status()` or `code()`, or use `fails(code)`";
            command.require(&self.reading, &[Read::Ending], &|| unread(context, help));
        }
        if output.is_cut() {
            self.require_truncated(caller);
        }
    }

    /// What outlives a stopped program is a leak, unless the test asks what that was. SIGKILL
    /// gives a program no chance to end its children.
    pub(crate) fn judge_abandoned(&self, emptied: Emptied) {
        let abandoned = self.state().exits.abandoned.clone();
        let Some(signal) = emptied.stopped_with.filter(|&signal| signal != libc::SIGKILL) else {
            return;
        };
        if abandoned.is_empty() || self.command.scenario.allows_leaks() {
            return;
        }
        let count = text::count(abandoned.len(), "process");
        let when = match self.state().exits.was_stopped() {
            true => format!("was stopped with {}", text::signal(signal)),
            false => "exited".into(),
        };
        let help = "have it end its children; a script can `exec` its last command. If that is meant,\n\
            check the `abandoned()` from `stop()`, or declare `allow_leaks`";
        let failure = Error::violated(format!("{} leaked {count} when it {when}", self.label()))
            .note("leaked", ProcessLabel::list(&abandoned))
            .note("command", self.command.line(500))
            .note("help", help);
        self.command
            .require(&self.reading, &[Read::Abandoned], &|| failure.clone().at(self.caller));
    }

    /// A test that reads output which has lost its start must ask whether it has.
    pub(crate) fn require_truncated(&self, caller: Caller) {
        let (label, limit) = (self.label(), self.command.output_limit);
        let failure = format!("the test read only the last {limit} bytes of what {label} wrote");
        let help = "raise its `output_limit`, or check `truncated()`";
        let failure = Error::unproven(failure).note("help", help).at(caller);
        self.command.require(&self.reading, &[Read::Truncated], &|| failure.clone());
    }
}
