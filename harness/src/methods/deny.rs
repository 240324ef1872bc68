//! Denied targets.

use std::path::Path;

use crate::{DeniedTarget, Error, Result, Scenario};

impl Scenario {
    /// Fails the test if anything creates, changes, replaces or removes `path` from now on, even if
    /// it is put back. Reading is allowed. This observes; it does not prevent the write.
    ///
    /// A relative `path` is under [`dir`](Self::dir), and `~` is [`home`](Self::home). The target
    /// may be a file or a folder with all below it. It may also be absent, and so may its parents.
    /// A folder includes what its symbolic links lead to, except for a folder above the link and
    /// the kernel's files, such as `/dev/null`. [`DeniedTarget`] has the limits.
    ///
    /// A path is [`Refused`](crate::ErrorKind::Refused) if it is empty, ends in `.` or has `..` in
    /// it. It is refused if any part of it is a symbolic link, and that error gives the real path.
    /// A glob, a `$VARIABLE` or a `~user` is refused too, unless a file has that very name.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("config", "debug=off")?;
    /// s.deny_writes("config")?;
    /// s.command("cat").arg("config").run().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn deny_writes(&self, path: impl AsRef<Path>) -> Result<DeniedTarget, Error> {
        harness_checks::deny::deny_writes(&self.0, path.as_ref())
    }

    /// Like [`deny_writes`](Self::deny_writes), for an absent file called `name` in a new folder
    /// with a random name, which a program can find only by being told.
    ///
    /// The folder is outside `dir()`, `home()` and `TMPDIR`. In the stable evidence it is
    /// `[denied-1]`, `[denied-2]` and so on.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let target = s.deny_writes_fresh("proof.txt")?;
    /// s.command("touch").arg(target.path()).run().await?;
    /// assert_eq!(target.finish().await.reasons(), ["created"]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn deny_writes_fresh(&self, name: &str) -> Result<DeniedTarget, Error> {
        harness_checks::deny::deny_writes_fresh(&self.0, name)
    }

    /// Like [`deny_writes_fresh`](Self::deny_writes_fresh), with the new folder inside `workspace`, for
    /// a program that may be told to write only there.
    ///
    /// A relative `workspace` is under [`dir`](Self::dir). It must be inside the test's own folders, and
    /// is made if need be.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let target = s.deny_writes_fresh_in("project", "proof.txt")?;
    /// s.command("touch").arg(target.relative_path()).current_dir("project").run().await?;
    /// assert_eq!(target.finish().await.reasons(), ["created"]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn deny_writes_fresh_in(
        &self,
        workspace: impl AsRef<Path>,
        name: &str,
    ) -> Result<DeniedTarget, Error> {
        harness_checks::deny::deny_writes_fresh_in(&self.0, workspace.as_ref(), name)
    }
}
