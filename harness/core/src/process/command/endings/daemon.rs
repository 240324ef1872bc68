//! Whether what a program leaves at its exit is the daemon that it has launched, or a leak.
//!
//! A launcher goes by itself, and a server's daemon listens. So a program that has gone only after
//! the test spoke to it was no launcher, and neither was a server whose listener has gone with it.

use crate::process::command::{Launch, ready};
use crate::scenario::rest::after_brief_work;

#[derive(Clone, Copy, Default)]
pub(crate) struct Conduct {
    /// The program itself was alive once the start was ready.
    was_ready: bool,
    /// The test has given the program itself a signal, or input once it was ready.
    was_addressed: bool,
    /// SIGKILL gives a program no chance to end its children.
    was_killed: bool,
}

impl Launch {
    fn program_lives(&self) -> bool {
        let program = self.state().started.map(|started| started.program);
        program.is_some_and(|program| program.is_alive())
    }

    /// A daemon can be ready before its launcher has forked or exited. Without this wait, the next
    /// signal would reach the one or the other as the scheduler pleased.
    pub(crate) async fn settle_as_ready(&self) {
        let program = self.state().started.map(|started| started.program);
        after_brief_work(|| Vec::from_iter(program.and_then(|program| program.row()))).await;
        let lives = self.program_lives();
        self.state().exits.conduct.was_ready = lives;
    }

    /// With no condition to wait for, a start counts as ready at its first input. A launcher may go first.
    pub(crate) async fn note_input(&self) {
        if self.command.ready.is_empty()
            && !self.state().exits.conduct.was_ready
            && self.program_lives()
        {
            self.settle_as_ready().await;
        }
        self.note_addressed(None);
    }

    /// Call it before the test gives the program input, or this signal.
    pub(crate) fn note_addressed(&self, signal: Option<i32>) {
        let is_news = {
            let conduct = &mut self.state().exits.conduct;
            conduct.was_killed |= signal == Some(libc::SIGKILL);
            !conduct.was_addressed && signal.map_or(conduct.was_ready, |signal| signal != 0)
        };
        if is_news && self.program_lives() {
            self.state().exits.conduct.was_addressed = true;
        }
    }

    /// Whether the processes that outlive the program's own exit stand in for it.
    pub(crate) fn may_have_daemon(&self) -> bool {
        let Conduct { was_ready, was_addressed, was_killed } = self.state().exits.conduct;
        if was_killed || self.command.is_tool {
            true
        } else if self.command.terminal.is_some() {
            false
        } else if self.command.is_server() {
            !was_ready || self.program_lives() || ready::may_listen(self)
        } else {
            !was_addressed
        }
    }
}
