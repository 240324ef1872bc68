//! Disk faults, as the test describes them.

use std::path::Path;
use std::sync::Arc;

use harness_base::evidence::Reason;
use harness_base::protocol::observe::{FaultSpec, Faulted, Harm, ToObserver};
use harness_base::{Caller, Error, caller, debug};
use nix::errno::Errno;

use super::journal::{Journal, Planned};
use super::{Effects, MAX_RULES};
use crate::scenario::Scenario;

/// A fault of [`Effects::fail`] or [`Effects::write_short`]. Unless told otherwise, it applies to the next
/// call that it fits.
///
/// It is in force at the end of the statement that describes it, so do not keep it in a variable.
pub struct DiskFault {
    journal: Arc<Journal>,
    /// `None` if it was refused.
    number: Option<usize>,
}

impl Effects {
    /// Makes a `call` on this file, or on anything in this folder, fail with `errno`.
    ///
    /// The call is `"open"`, `"write"`, `"sync"` or `"rename"`, and `errno` a name such as `"ENOSPC"`
    /// or `"EIO"`. Any other word fails the test, as does a fault that never fires.
    ///
    /// A failed call does nothing. A sync is an `fsync`, `fdatasync` or `msync`. A write is any
    /// call that puts data or space into a file, such as `pwritev`, `copy_file_range` or
    /// `fallocate`. A store to a memory map is no call, and cannot fail.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let effects = s.effects();
    /// effects.fail("write", "log", "ENOSPC").after(1).always();
    /// let script = s.command("sh").args(["-c", "echo a > log; echo b >> log"]);
    /// assert!(!script.observed_by(&effects).output().await?.status().success());
    /// assert_eq!(s.read("log")?, "a\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn fail(&self, call: &str, path: impl AsRef<Path>, errno: &str) -> DiskFault {
        self.plan_error(call, path.as_ref(), errno, caller())
    }

    fn plan_error(&self, call: &str, path: &Path, errno: &str, caller: Caller) -> DiskFault {
        let calls = [Faulted::Open, Faulted::Write, Faulted::Sync, Faulted::Rename];
        let call = calls.into_iter().find(|it| name_of(*it) == call).ok_or_else(|| {
            format!(
                "`{call}` is no call that can be failed; those are open, write, sync and rename"
            )
        });
        let number = (1..256).find(|number| format!("{:?}", Errno::from_raw(*number)) == errno);
        let harm = number
            .map(Harm::Errno)
            .ok_or_else(|| format!("`{errno}` is no name of an errno, such as ENOSPC"));
        self.plan(call.and_then(|call| Ok((call, harm?))), path, caller)
    }

    /// Makes a write of more than `bytes` to this file, or to one in this folder, write at most so many.
    /// It returns that count and no error, so the program must write the rest.
    #[track_caller]
    pub fn write_short(&self, path: impl AsRef<Path>, bytes: u64) -> DiskFault {
        self.plan_short_write(path.as_ref(), bytes, caller())
    }

    fn plan_short_write(&self, path: &Path, bytes: u64, caller: Caller) -> DiskFault {
        let fault = (bytes > 0).then_some((Faulted::Write, Harm::Short(bytes)));
        self.plan(fault.ok_or("a short write has at least one byte".into()), path, caller)
    }

    /// Ends every fault so far, as when space has been freed.
    pub fn heal(&self) {
        self.journal.send_faults();
        self.journal.send(ToObserver::Heal);
        self.journal.scenario().await_warden();
    }

    fn plan(
        &self,
        fault: Result<(Faulted, Harm), String>,
        path: &Path,
        caller: Caller,
    ) -> DiskFault {
        let (journal, mut state) = (self.journal.clone(), self.journal.state());
        let is_late = state.faults.len() >= MAX_RULES || journal.reporter.is_closed();
        let late = || format!("the fault came after `finish()`, or after {MAX_RULES} others");
        let number = match if is_late { Err(late()) } else { fault } {
            Ok((call, harm)) => {
                let spec = FaultSpec {
                    call,
                    path: journal.path(path, caller).into(),
                    harm,
                    skip: 0,
                    calls: 1,
                };
                state.faults.push(Planned { spec, caller, is_sent: false, fired: 0 });
                Some(state.faults.len() - 1)
            }
            Err(why) => {
                journal.reporter.add(Reason::Invalid, Error::refused(why).at(caller));
                None
            }
        };
        DiskFault { journal, number }
    }
}

impl DiskFault {
    /// Applies to `calls` calls in a row. The test fails if fewer come.
    pub fn times(self, calls: usize) -> Self {
        self.change(|spec| spec.calls = calls)
    }

    /// Applies to every call from its first on, until [`heal`](Effects::heal).
    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    /// Lets `calls` calls through first, so `after(2)` hits the third.
    pub fn after(self, calls: usize) -> Self {
        self.change(|spec| spec.skip = calls)
    }

    fn change(self, change: impl FnOnce(&mut FaultSpec)) -> Self {
        if let Some(number) = self.number {
            let planned = &mut self.journal.state().faults[number];
            change(&mut planned.spec);
            planned.is_sent = false;
        }
        self
    }
}

/// Not before, or a running server could meet a fault that is half described.
impl Drop for DiskFault {
    fn drop(&mut self) {
        self.journal.send_faults();
    }
}

debug!(
    DiskFault,
    |it| "DiskFault({})",
    it.number.map(|at| it.journal.state().faults[at].text()).unwrap_or_default()
);

fn name_of(call: Faulted) -> String {
    format!("{call:?}").to_lowercase()
}

impl Planned {
    /// The failure, if it has not fired as often as it was to.
    pub(super) fn shortfall(&self, scenario: &Scenario) -> Option<Error> {
        let (text, calls) = (scenario.with_placeholders(&self.text()), self.spec.calls);
        let failure = match self.fired {
            0 => Error::unproven(format!("the fault `{text}` never fired")),
            fired if fired < calls && calls != usize::MAX => Error::unproven(format!(
                "the fault `{text}` fired {fired} of {calls} times"
            ))
            .note("help", "if that is fine, give `times` a smaller number, or use `always()`"),
            _ => return None,
        };
        Some(failure.at(self.caller))
    }

    /// `write /a/log: ENOSPC, after 2, always`.
    pub(super) fn text(&self) -> String {
        let FaultSpec { call, path, harm, skip, calls } = &self.spec;
        let harm = match harm {
            Harm::Errno(errno) => format!("{:?}", Errno::from_raw(*errno)),
            Harm::Short(bytes) => format!("short, at {bytes}"),
        };
        let after = if *skip > 0 { format!(", after {skip}") } else { String::new() };
        let times = match calls {
            1 => String::new(),
            &usize::MAX => ", always".into(),
            calls => format!(", {calls} times"),
        };
        format!("{} {}: {harm}{after}{times}", name_of(*call), super::shown(path.as_path()))
    }
}
