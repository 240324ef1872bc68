//! The disk faults of a journal.

use std::path::Path;
use std::time::Duration;

use harness_base::{Error, caller};

use super::Effects;
use crate::faults::{Call, DiskFault, Errno, Named};

impl Effects {
    /// Makes a `call` on this file, or on anything in this folder, fail with `errno`.
    ///
    /// A failed call does nothing. [`Call`] says which system calls each kind covers. Both may be given
    /// by name, as in `fail("write", "log", "ENOSPC")`. A fault that never fires fails the test.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// use harness::effects::{Call, Errno};
    ///
    /// let effects = s.effects();
    /// effects.fail(Call::Write, "log", Errno::ENOSPC).after(1).always();
    /// let script = s.command("sh").args(["-c", "echo a > log; echo b >> log"]);
    /// assert!(!script.observed_by(&effects).output().await?.status().success());
    /// assert_eq!(s.read("log")?, "a\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn fail(
        &self,
        call: impl Named<Call>,
        path: impl AsRef<Path>,
        errno: impl Named<Errno>,
    ) -> DiskFault {
        self.journal.faults.fail(call.name(), path.as_ref(), errno.name(), caller())
    }

    /// Makes a write of more than `bytes` to this file, or to one in this folder, write at most so many.
    /// It returns that count and no error, so the program must write the rest.
    #[track_caller]
    pub fn write_short(&self, path: impl AsRef<Path>, bytes: u64) -> DiskFault {
        self.journal.faults.write_short(path.as_ref(), bytes, caller())
    }

    /// Makes a `call` on this file, or on anything in this folder, wait for `time` before it is made.
    ///
    /// It is a [`hang`](Self::hang) that ends by itself. `HARNESS_TIME_SCALE` does not stretch it. If
    /// a [`fail`](Self::fail) fits the same call, that comes after the wait.
    #[track_caller]
    pub fn delay(
        &self,
        call: impl Named<Call>,
        path: impl AsRef<Path>,
        time: Duration,
    ) -> DiskFault {
        self.journal.faults.delay(call.name(), path.as_ref(), time, caller())
    }

    /// Makes a `call` on this file, or on anything in this folder, wait until [`heal`](Self::heal).
    /// The call is then made as usual. Add [`always`](DiskFault::always) to hang later calls too.
    ///
    /// Only the calling thread waits. As on a real disk, it runs no signal handler meanwhile, so `stop()`
    /// may need SIGKILL. It can be paused, and a signal that is fatal to its process ends it. When the
    /// test ends, the call goes on before any cleanup runs or any process is stopped.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let effects = s.effects();
    /// effects.hang(harness::effects::Call::Write, "log");
    /// let script = s.command("sh").args(["-c", "echo a > log; echo saved"]);
    /// let writer = script.observed_by(&effects).start().await?;
    ///
    /// effects.wait_for_faults().await?;
    /// assert_eq!(s.read("log")?, "");
    /// effects.heal();
    /// writer.wait_for_line("saved").await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn hang(&self, call: impl Named<Call>, path: impl AsRef<Path>) -> DiskFault {
        self.journal.faults.hang(call.name(), path.as_ref(), caller())
    }

    /// Waits until each fault since the last [`heal`](Self::heal) has fired: as often as its
    /// [`times`](DiskFault::times) says, or else once. A slow or hung call fires when its wait begins.
    ///
    /// With no such fault, the error's kind is [`Refused`](harness_base::ErrorKind::Refused).
    #[track_caller]
    pub fn wait_for_faults(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.journal.faults.wait(caller())
    }

    /// Ends every fault so far, as when space has been freed. Slow and hung calls go on at once.
    pub fn heal(&self) {
        self.journal.faults.heal();
    }
}
