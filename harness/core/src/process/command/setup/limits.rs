//! Limits on a command's descriptors and files.

use crate::process::command::Command;

impl Command {
    /// Lets each process of the tree have at most `count` open files, sockets and pipes, as `ulimit -n` does.
    /// A call that needs another fails with EMFILE.
    ///
    /// The three standard streams count. The system's loader needs one more for a moment, and a stub or
    /// another fake executable up to three more.
    ///
    /// The limit holds through restarts, but `restart_with` takes the limits of its new command. The
    /// program cannot raise it, even as root on Linux, where it loses `CAP_SYS_RESOURCE`. If it is above the
    /// test's own hard limit, the command does not start. A report that quotes the command names its limits.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("sh").args(["-c", "ulimit -n"]).descriptor_limit(32).run().await?;
    /// assert_eq!(output.stdout(), "32\n");
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn descriptor_limit(mut self, count: usize) -> Self {
        self.limits.descriptors = Some(count as u64);
        self
    }

    /// Lets no process of the tree write a file beyond `bytes`, as `ulimit -f` does. It holds as a
    /// [`descriptor_limit`](Self::descriptor_limit) does.
    ///
    /// A write that crosses the limit is cut short. The next one gets SIGXFSZ, which ends the program
    /// unless it ignores or handles that signal; then the write fails with EFBIG. Dying of SIGXFSZ is no
    /// crash, but it fails the test as any bad exit does, unless the test checks the status.
    ///
    /// Captured output goes through pipes, which have no such limit. A `log_file` and the file of `stdout_to`
    /// are the program's own writes, and have it. So would a file of coverage, so the command records none for
    /// LLVM, Node or Python.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let script = s.command("sh").args(["-c", "trap '' XFSZ; printf 0123456789 > log"]);
    /// assert!(!script.file_size_limit(4).output().await?.status().success());
    /// assert_eq!(s.read("log")?, "0123");
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn file_size_limit(mut self, bytes: u64) -> Self {
        self.limits.file_size = Some(bytes);
        self
    }

    /// A line for each, for a report.
    pub(crate) fn limits_text(&self) -> String {
        let mut text = String::new();
        if let Some(count) = self.limits.descriptors {
            text = format!(
                "{count} descriptors, after which a call fails with \"Too many open files\"\n"
            );
        }
        if let Some(bytes) = self.limits.file_size {
            text += &format!(
                "{bytes} bytes in a file, after which a write gets SIGXFSZ or \"File too large\""
            );
        }
        text.trim_end().into()
    }
}
