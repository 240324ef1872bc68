//! A cleanup that is a command, which the test's warden runs.

use harness_base::protocol::{DeferredCommand, FromBody};
use harness_base::{At, Blocking, Error, Result, caller, place, scaled};

use crate::process::command::{Command, Stdout};
use crate::scenario::Scenario;

const MAX_DEFERRED: usize = 1000;

impl Scenario {
    #[track_caller]
    pub fn defer_command(&self, command: Command) -> Result<(), Error> {
        let caller = caller();
        let refuse = |why: &str| {
            Err(Error::refused(format!("cannot defer `{}`: {why}", command.name)).at(caller))
        };
        command.ensure_unfenced("once it is deferred").at(caller)?;
        command.ensure_on_no_host("once it is deferred").at(caller)?;
        let program = command.resolve(false).blocking().at(caller)?;
        if command.stdin.is_some() || command.needs_pipes() {
            return refuse("nothing will be there to write its input or to read its output");
        } else if command.stdout != Stdout::Usual {
            return refuse("its stdout is kept for the report, and cannot be sent elsewhere");
        } else if program.is_observed {
            return refuse("its effects would come after they have been judged");
        } else if program.is_on_clock {
            return refuse("the clock is there only while the test runs");
        } else if program.path.as_path().starts_with(self.scratch().bin()) {
            return refuse("it is a stub, and those answer only while the test runs");
        } else if self.next_number("deferred command") > MAX_DEFERRED {
            return refuse(&format!("a test may defer at most {MAX_DEFERRED} commands"));
        }
        let limit = command.timeout.map_or(self.cleanup_limit(), scaled);
        let (line, place) = (command.line(500), place(caller));
        self.send(&FromBody::Defer(Box::new(DeferredCommand { program, limit, line, place })));
        self.await_warden();
        Ok(())
    }
}
