//! Crash tests.

use std::path::Path;

use crate::crash::CrashTest;
use crate::{Command, Scenario};

impl Scenario {
    /// Describes a test of what a crash of `command` can do to `folder`, which may also be one file.
    ///
    /// The folder must be inside the test's own, and need not exist yet. By default the crashes are
    /// kills: before each call that changes it, and in the middle of a write.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("data/count", "1\n")?;
    /// let save = s.command("sh").args(["-c", "echo 2 > data/count"]);
    ///
    /// let report = s.crash_test("data", save).check(async |_| {
    ///     assert_ne!(s.read("data/count")?, "");
    ///     Ok(())
    /// });
    /// assert_eq!(report.await.reasons(), ["corrupt"]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn crash_test(&self, folder: impl AsRef<Path>, command: Command) -> CrashTest {
        harness_checks::crash::crash_test(&self.0, folder.as_ref(), command)
    }
}
