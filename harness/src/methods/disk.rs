//! Disks.

use std::path::Path;

use harness_base::caller;

use crate::disk::Disk;
use crate::{Error, Result, Scenario};

impl Scenario {
    /// Makes `folder` a disk, which can lose power, fill up or fail while its programs run.
    ///
    /// A relative path is under [`dir`](Self::dir). The folder is made if need be. It is
    /// [`Refused`](crate::ErrorKind::Refused) if it is not inside the test's own folders, or overlaps
    /// another disk.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let disk = s.disk("data")?;
    /// s.command("sh").args(["-c", "echo 1 > data/count"]).on_disk(&disk).run().await?;
    ///
    /// disk.power_cut().await?;
    /// assert!(!disk.path().join("count").exists());
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn disk(&self, folder: impl AsRef<Path>) -> Result<Disk, Error> {
        harness_checks::disk::disk(&self.0, folder.as_ref(), caller())
    }
}
