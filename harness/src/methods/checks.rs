//! The fixtures that watch or disturb the subject.

use std::path::Path;

use crate::crash::CrashTest;
use crate::effects::Effects;
use crate::proxy::{Partition, Proxy};
use crate::{Command, DeniedTarget, Error, Process, Result, Scenario, Soak, Tmux};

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
        harness_checks::crash::crash_test(&self.0, folder, command)
    }

    /// Fails the test if anything creates, changes, replaces or removes `path` from now on, even
    /// if it is put back. Reading is allowed. This observes; it does not prevent the write.
    ///
    /// A relative `path` is under [`dir`](Self::dir). It may be absent, a file, or a folder with
    /// all below it. [`DeniedTarget`] has the paths that are refused, the reason codes and the limits.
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
        harness_checks::deny::deny_writes(&self.0, path)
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
        harness_checks::deny::deny_writes_fresh_in(&self.0, workspace, name)
    }

    /// Begins a journal of effects, for the commands that are [`observed_by`](Command::observed_by) it.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let effects = s.effects();
    /// s.command("mkdir").arg("out").observed_by(&effects).run().await?;
    /// assert_eq!(effects.summary(), ["create [dir]/out"]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn effects(&self) -> Effects {
        harness_core::effects::effects(&self.0)
    }

    /// Starts a TCP proxy on a leased port, in front of the port `target` on `127.0.0.1`, or else on `::1`.
    ///
    /// The server need not be up yet. [`Proxy`] has the faults, the reason codes and the limits.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// # use std::{io::Read, net::{TcpListener, TcpStream}};
    /// let port = s.port()?;
    /// let _server = TcpListener::bind(port.addr())?;
    /// let link = s.proxy(port).await?;
    /// let mut client = TcpStream::connect(link.port().addr())?;
    /// link.cut().await?;
    /// assert!(client.read(&mut [0]).is_err());
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn proxy<P: Into<u16>>(
        &self,
        target: P,
    ) -> impl Future<Output = Result<Proxy, Error>> + Send + use<P> {
        harness_checks::proxy::proxy(&self.0, target)
    }

    /// Silences every [proxied](Self::proxy) connection between the two sides, open or new, whichever
    /// side has made it. All other connections go on, and the partition is `Unproven` if the sides
    /// also talk directly.
    ///
    /// A side with no process, or a process on both, is [`Refused`](crate::ErrorKind::Refused). On the
    /// portable back end, the error is `Unproven`. [`Partition`] has an example and the reason codes.
    #[track_caller]
    pub fn partition<'a, 'b, A, B>(
        &self,
        one: A,
        other: B,
    ) -> impl Future<Output = Result<Partition, Error>> + Send + use<A, B>
    where
        A: IntoIterator<Item = &'a Process>,
        B: IntoIterator<Item = &'b Process>,
    {
        harness_checks::proxy::partition(&self.0, one, other)
    }

    /// Describes a soak of `app`, of 1 to 10,000 rounds.
    ///
    /// Each round gets a handle, restarts `app`, tries that stale handle and then a fresh one. It
    /// checks that the old tree is dead, that the host and its helpers are new processes, that the
    /// stale handle was refused and changed nothing, and that the bystanders were left alone.
    ///
    /// [`Soak`] has a whole example, the reason codes and the limits.
    ///
    /// ```no_run
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// # use harness::{Process, Result, SoakAction, Value};
    /// # struct Client;
    /// # impl harness::SoakDriver for Client {
    /// #     type Handle = ();
    /// #     async fn observe(&mut self, _: &Process) -> Result { Ok(()) }
    /// #     async fn act(&mut self, _: &Process, _: ()) -> Result<SoakAction> { Ok(SoakAction::Done) }
    /// #     async fn state(&mut self, _: &Process) -> Result<Value> { Ok(Value::Null) }
    /// # }
    /// let mut app = s.command("./server").start().await?;
    /// s.soak(&mut app, 20).signal(harness::Signal::Kill).run(Client).await.held()?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn soak<'a>(&self, app: &'a mut Process, rounds: usize) -> Soak<'a> {
        harness_checks::soak::soak(&self.0, app, rounds)
    }

    /// A new private server of the real tmux (3.3 or later), with no user configuration.
    ///
    /// Plain `tmux` reaches the test's first such server, whether a program or the test's own code runs it.
    ///
    /// Give the test `requires = "tmux"`. Otherwise, where there is none, starting a session fails
    /// with [`ErrorKind::NoSuchProgram`](crate::ErrorKind::NoSuchProgram).
    ///
    /// ```rust,programs
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let session = s.tmux().new_session("work", s.command("sh").env("PS1", "ready> ")).start().await?;
    /// session.wait_for_text("ready>").await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[inline]
    pub fn tmux(&self) -> Tmux {
        harness_checks::tmux::tmux(&self.0)
    }
}
