//! Which commands are kept to loopback. The test's warden does the keeping.

use harness_base::protocol::watch::{Clocked, Fence, LOOPBACK_ONLY, Watch};
use harness_base::{Caller, Error, Result, place};
use harness_sys as sys;

use crate::process::command::Command;

impl Command {
    /// Whether it has the variables of `proxy_env()`, on a system where calls can be observed.
    pub(crate) fn is_fenced(&self) -> bool {
        let setting = self.env_changes().into_iter().rfind(|(name, _)| name == LOOPBACK_ONLY);
        setting.is_some_and(|(_, value)| value.is_some()) && sys::cannot_observe().is_none()
    }

    /// Who is told of the calls of the start that `caller` asks for, of the process with this number.
    pub(crate) fn watch_for(&self, process: usize, caller: Caller) -> Watch {
        let fence = || Fence { command: self.name.clone(), place: place(caller) };
        let clock = self.watch.clock.number().map_or(self.watch.clock, |_| Clocked::On(process));
        Watch { fence: self.is_fenced().then(fence), clock, ..self.watch.clone() }
    }

    /// For a start that could not be observed: why it had to be, if the test has not asked for that.
    pub(crate) fn fence_help(&self) -> String {
        match self.is_fenced() {
            true => format!(
                "`proxy_env()` has it observed, to keep it to loopback; \
                 `.env_remove(\"{LOOPBACK_ONLY}\")` runs it unguarded"
            ),
            false => String::new(),
        }
    }

    /// For a way of starting it on which nothing observes it, such as "in a tmux session".
    pub(crate) fn ensure_unfenced(&self, how: &str) -> Result<(), Error> {
        if !self.is_fenced() {
            return Ok(());
        }
        let refusal = Error::refused(format!("`{}` cannot be observed {how}", self.name));
        Err(refusal.note("help", self.fence_help()))
    }
}
