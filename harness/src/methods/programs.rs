//! Running programs, and finding their processes.

use std::ffi::OsStr;
use std::path::PathBuf;

use crate::{Command, Error, Port, Processes, Result, Scenario};
use harness_core::lists::owned;

impl Scenario {
    /// Describes a run of `program`: a name to find on `PATH`, or a path.
    ///
    /// A relative path is under the folder that the command starts in.
    ///
    /// [`Command`] has the environment that it gets, the errors and the limits.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("echo").arg("hello").run().await?;
    /// assert_eq!(output.stdout(), "hello\n");
    /// # Ok(()) }
    /// ```
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.0.command(program.as_ref())
    }

    /// Sets a variable for every command that the test starts, restarts or defers from now on.
    ///
    /// It counts as if each had it from [`Command::env`], and a command's own `env`, `env_remove` or
    /// `env_clear` wins. The test's own process does not get it, nor do the tools that the harness
    /// runs for itself, such as [`cargo_build`](Self::cargo_build) and a tmux server.
    ///
    /// The test fails if the name is empty or has a `=`, or if the name or the value has a NUL byte.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.env("NO_COLOR", "1");
    /// assert_eq!(s.command("printenv").arg("NO_COLOR").run().await?.stdout(), "1\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn env(&self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        self.0.env(name.as_ref(), value.as_ref())
    }

    /// Runs `cargo build` with these arguments, and returns the path of the one executable that they
    /// name: an example, or a binary of another package. It is never stale, whatever was built before.
    ///
    /// The build uses the test's own target folder, profile and target, but not its features: add
    /// `--features` if the program needs any. It has 15 minutes, which do not count towards the test's
    /// timeout. It needs cargo and the sources, so it does not work from a nextest archive.
    ///
    /// The executable is in a folder of its own, where a build with other features cannot replace it, and
    /// where no other binary stands beside it. In the stable evidence its path is `[bin:name]`, and the
    /// build does not appear.
    ///
    /// ```no_run
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let server = s.cargo_build(["--package", "server"]).await?;
    /// let demo = s.cargo_build(["--example", "demo", "--features", "tls"]).await?;
    /// s.command(demo).arg(server).run().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn cargo_build<A: IntoIterator<Item: AsRef<str>>>(
        &self,
        arguments: A,
    ) -> impl Future<Output = Result<PathBuf, Error>> + Send + use<A> {
        self.0.cargo_build(owned::<str>(arguments))
    }

    /// A view of every process that the test owns, at any depth, daemons included.
    ///
    /// Without `trace`, the journal begins with the test's first view.
    ///
    /// [`Processes`] has the limits.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("sh").args(["-c", "echo following; exec tail -f /dev/null"]).start().await?;
    /// let tail = s.processes().wait_for("tail").await?;
    /// assert_eq!(tail.args(), ["-f", "/dev/null"]);
    /// # Ok(()) }
    /// ```
    pub fn processes(&self) -> Processes {
        self.0.processes()
    }

    /// Leases a port that is free for TCP and UDP, on IPv4 and IPv6.
    ///
    /// In the stable evidence, a test's ports are `[port-1]`, `[port-2]`...
    ///
    /// No other test on the machine gets the port until this one ends. Programs that do not use the harness
    /// know nothing of the lease. In an isolated test, it is a port of that test's own network.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let port = s.port()?;
    /// let listener = std::net::TcpListener::bind(port.addr())?;
    /// assert_eq!(listener.local_addr()?.port(), port.number());
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn port(&self) -> Result<Port, Error> {
        self.0.port()
    }
}
