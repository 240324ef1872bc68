//! Where a program's stdout goes, and what a test is told if that is not to the harness.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use harness_base::{Error, Result, text};

use crate::process::command::Command;

const NULL: &str = "/dev/null";
const FULL: &str = "/dev/full";

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Stdout {
    /// To its terminal if it has one, and otherwise into a pipe that we read.
    Usual,
    /// Into a pipe that we read, though it has a terminal.
    Piped,
    File(PathBuf),
    BrokenPipe,
    Closed,
}

impl Command {
    /// Sends the program's stdout to a file, as `>` does. Each start makes or empties the file.
    ///
    /// The path is under [`Scenario::dir`](struct.Scenario.html#method.dir), and may not lead out of the
    /// test's folders. There are two exceptions: `/dev/null`, and Linux's `/dev/full`, where each write
    /// fails as on a full disk.
    ///
    /// The harness then captures only stderr. [`Output::stdout`](crate::process::command::Output::stdout)
    /// and `==` panic, a snapshot says where stdout went, and waits such as [`Ready::line`](crate::process::command::Ready::line)
    /// search stderr alone. [`merge_stderr`](Self::merge_stderr) is refused, since it would hide a panic.
    /// So are [`deny_output`](Self::deny_output) and [`expect_no`](crate::process::command::Process::expect_no),
    /// which would miss lines, unless the path is `/dev/full` or is also a [`log_file`](Self::log_file).
    /// A crash test, a tmux session and a deferred command refuse any stdout that goes elsewhere.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("echo").arg("hi").stdout_to("out/greeting").run().await?;
    /// assert_eq!(s.read("out/greeting")?, "hi\n");
    /// # Ok(()) }
    /// ```
    pub fn stdout_to(self, path: impl AsRef<Path>) -> Self {
        self.with_stdout_file(path.as_ref())
    }

    fn with_stdout_file(mut self, path: &Path) -> Self {
        self.stdout = Stdout::File(self.scenario.dir().join(path));
        self
    }

    /// Gives the program a pipe whose reader has gone as its stdout, as it has under `| head`.
    ///
    /// Its first write there raises SIGPIPE, or fails with EPIPE if it ignores that signal, as Rust and
    /// Python do. Dying of SIGPIPE is the usual quiet ending, so after [`output`](Self::output) or
    /// [`wait`](crate::process::command::Process::wait) the test need not check that status. A panic, such
    /// as that of `println!`, is still a crash. Only stderr is captured, as with [`stdout_to`](Self::stdout_to).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("yes").stdout_to_broken_pipe().output().await?;
    /// assert_eq!(output.stderr(), "");
    /// # Ok(()) }
    /// ```
    pub fn stdout_to_broken_pipe(mut self) -> Self {
        self.stdout = Stdout::BrokenPipe;
        self
    }

    /// Starts the program with no descriptor 1, as `>&-` does.
    ///
    /// Its writes fail with EBADF, or land in the first file that it opens. Some runtimes, Rust's among
    /// them, open `/dev/null` in its place. Only stderr is captured, as with [`stdout_to`](Self::stdout_to).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("cat").stdin("lost\n").stdout_closed().fails(1).await?;
    /// assert!(output.stderr().contains("Bad file descriptor"));
    /// # Ok(()) }
    /// ```
    pub fn stdout_closed(mut self) -> Self {
        self.stdout = Stdout::Closed;
        self
    }

    /// Whether it has a terminal that is its stderr, and not its stdout.
    pub(crate) fn has_stdout_beside_terminal(&self) -> bool {
        self.terminal.is_some() && self.stdout != Stdout::Usual
    }

    /// What stands for its stdout in a report or a snapshot, if we do not capture that.
    pub(crate) fn stdout_remark(&self) -> Option<String> {
        let fate = match &self.stdout {
            Stdout::Usual | Stdout::Piped => return None,
            Stdout::File(path) => format!("sent to {}", text::lossless(path.as_os_str())),
            Stdout::BrokenPipe => "sent to a broken pipe".into(),
            Stdout::Closed => "closed".into(),
        };
        Some(format!("not captured: {fate}"))
    }

    /// Refuses a `check` that needs all its output, if it can print something that we never see.
    pub(crate) fn ensure_all_is_seen(&self, check: &str) -> Result<(), Error> {
        match &self.stdout {
            Stdout::File(path) if path != Path::new(FULL) && !self.log_files.contains(path) => {
                let (name, path) = (&self.name, path.display());
                let why = format!("`{check}` cannot judge `{name}`, whose stdout goes to {path}");
                let help = "send it to a file that is also the command's `log_file`";
                Err(Error::refused(why).note("help", help))
            }
            _ => Ok(()),
        }
    }

    /// The program's stdout for one start, if we do not capture that.
    pub(super) fn open_stdout_elsewhere(&self) -> Result<Option<OwnedFd>, Error> {
        let refuse = |why| Err(Error::refused(format!("cannot run `{}`: {why}", self.name)));
        if self.merges_stderr && self.stdout != Stdout::Usual {
            return refuse("`merge_stderr` cannot be used when stdout has a place of its own");
        } else if self.has_stdout_beside_terminal() && !self.log_files.is_empty() {
            return refuse("`log_file` cannot be used in a terminal that is only its stderr");
        } else if self.watch.recording != self.terms().recording && self.stdout != Stdout::Usual {
            return refuse("a crash test needs its stdout, to know what it has promised");
        } else if !self.output_rules.is_empty() {
            self.ensure_all_is_seen("deny_output")?;
        }
        let opened = match &self.stdout {
            Stdout::Usual | Stdout::Piped => return Ok(None),
            Stdout::File(path) => return self.open_stdout_file(path).map(Some),
            // For `Closed` it only fills the place, on the way to the warden.
            Stdout::BrokenPipe | Stdout::Closed => io::pipe(),
        };
        opened.map(|(_, writer)| Some(writer.into())).map_err(|error| self.cannot_start(&error))
    }

    fn open_stdout_file(&self, path: &Path) -> Result<OwnedFd, Error> {
        let context = format!("cannot run `{}` with {} as its stdout", self.name, path.display());
        let opened = if path == Path::new(NULL) || path == Path::new(FULL) {
            File::options().write(true).open(path)
        } else if path.metadata().is_ok_and(|found| found.file_type().is_fifo()) {
            return Err(Error::refused(format!("{context}: it is a FIFO")));
        } else {
            let made = self.scenario.write(path, b"").map_err(|error| error.context(&context))?;
            File::options().write(true).custom_flags(libc::O_NOCTTY).open(made)
        };
        opened.map(Into::into).map_err(|error| Error::unproven(format!("{context}: {error}")))
    }
}
