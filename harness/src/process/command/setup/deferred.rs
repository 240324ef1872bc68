//! A cleanup that is a command, which the test's warden runs.

use crate::base::{At, Blocking, Error, Result, caller, place, scaled};
use crate::process::command::Command;
use crate::protocol::{DeferredCommand, FromBody};
use crate::scenario::Scenario;

const MAX_DEFERRED: usize = 1000;

impl Scenario {
    /// Has `command` run when the test ends, even by a timeout, a crash or Ctrl-C. It is for what
    /// is no process of the test's, such as a container or a mount.
    ///
    /// Deferred commands run newest first, once the test's process and all others have ended, and
    /// before its folders are removed. Each has 10 seconds or its [`timeout`](Command::timeout).
    /// One that is unsuccessful fails the test, and does not stop the rest.
    ///
    /// The test's code is gone by then. So a stub is [`Refused`](crate::ErrorKind::Refused), as is a
    /// command with input, a readiness condition, or a check of its output.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let outside = format!("/tmp/example-{}.lock", std::process::id());
    /// s.defer_command(s.command("rm").args(["-f", &outside]))?;
    /// s.command("touch").arg(&outside).run().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn defer_command(&self, command: Command) -> Result<(), Error> {
        let caller = caller();
        let refuse = |why: &str| {
            Err(Error::refused(format!("cannot defer `{}`: {why}", command.name)).at(caller))
        };
        command.ensure_unfenced("once it is deferred").at(caller)?;
        let program = command.resolve(false).blocking().at(caller)?;
        if command.stdin.is_some() || command.needs_pipes() {
            return refuse("nothing will be there to write its input or to read its output");
        } else if program.is_observed {
            return refuse("its effects would come after they have been judged");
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
