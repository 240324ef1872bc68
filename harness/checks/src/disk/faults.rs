//! The faults of a disk, which are those of a journal of effects.

use std::path::Path;
use std::time::Duration;

use harness_base::{Error, caller};
use harness_core::faults::{Call, DiskFault, Errno, Named};

use super::Disk;

impl Disk {
    /// Makes a `call` on this file, or on anything in this folder, fail with `errno`.
    ///
    /// A relative path is under the test's `dir()`, as everywhere, and [`path`](Self::path) is the whole
    /// disk. A failed call does nothing, except that the data of a failed sync never reaches the disk.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// use harness::disk::{Call, Errno};
    ///
    /// let disk = s.disk("data")?;
    /// s.write("data/index", "keys")?;
    /// disk.fail(Call::Read, "data/index", Errno::EIO).always();
    /// s.command("cat").arg("data/index").on_disk(&disk).fails(1).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn fail(
        &self,
        call: impl Named<Call>,
        path: impl AsRef<Path>,
        errno: impl Named<Errno>,
    ) -> DiskFault {
        self.log.faults.fail(call.name(), path.as_ref(), errno.name(), caller())
    }

    /// Makes a write of more than `bytes` to this file, or to one in this folder, write at most so many.
    /// It returns that count and no error, so the program must write the rest.
    #[track_caller]
    pub fn write_short(&self, path: impl AsRef<Path>, bytes: u64) -> DiskFault {
        self.log.faults.write_short(path.as_ref(), bytes, caller())
    }

    /// Makes a `call` on this file, or on anything in this folder, wait for `time` before it is made.
    ///
    /// It is a [`hang`](Self::hang) that ends by itself.
    #[track_caller]
    pub fn delay(
        &self,
        call: impl Named<Call>,
        path: impl AsRef<Path>,
        time: Duration,
    ) -> DiskFault {
        self.log.faults.delay(call.name(), path.as_ref(), time, caller())
    }

    /// Makes a `call` on this file, or on anything in this folder, wait until [`heal`](Self::heal).
    ///
    /// Only the calling thread waits, and it runs no signal handler meanwhile. A power cut ends the wait
    /// with the program, and the call is never made. So a hung sync loses its data. One that goes on
    /// covers only what was written before its wait began.
    #[track_caller]
    pub fn hang(&self, call: impl Named<Call>, path: impl AsRef<Path>) -> DiskFault {
        self.log.faults.hang(call.name(), path.as_ref(), caller())
    }

    /// Waits until each fault since the last [`heal`](Self::heal) has fired: as often as its
    /// [`times`](DiskFault::times) says, or else once. A slow or hung call fires when its wait begins.
    ///
    /// With no such fault, the error's kind is [`Refused`](harness_base::ErrorKind::Refused).
    #[track_caller]
    pub fn wait_for_faults(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.log.faults.wait(caller())
    }

    /// Ends every fault so far, which a power cut does not. Slow and hung calls go on at once.
    ///
    /// The [capacity](Self::capacity) stays as it is.
    pub fn heal(&self) {
        self.log.faults.heal();
    }
}
