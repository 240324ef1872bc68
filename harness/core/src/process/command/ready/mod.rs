//! When a started command counts as ready.

mod wait;
mod watching;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_base::{BoxFuture, Pattern, Result};

use crate::scenario::eventually::Checked;

pub(super) use wait::{Baseline, may_listen, until_tree_rests, wait};

/// A condition that [`Command::start`](crate::process::command::Command::start) waits for.
///
/// The wait fails at once if the program fails or all its processes exit, and the error shows its status
/// and its last lines.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// use harness::Ready;
///
/// let server = s.command("sh").args(["-c", "touch server.pid; echo listening; exec cat"]);
/// server.ready(Ready::file("server.pid")).ready(Ready::line("listening")).start().await?;
/// assert!(s.dir().join("server.pid").exists());
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "pass it to `Command::ready`"]
pub struct Ready {
    condition: Condition,
    any_owner: bool,
}

#[derive(Clone)]
enum Condition {
    Port(u16),
    Udp(u16),
    Socket(PathBuf),
    Line(String),
    Output(Pattern),
    File(PathBuf),
    Watching(PathBuf),
    Check(Arc<dyn Fn() -> BoxFuture<'static, Result<bool>> + Send + Sync>),
}

impl Ready {
    fn new(condition: Condition) -> Self {
        Self { condition, any_owner: false }
    }

    /// Whether it makes its command a server: one whose own tree listens.
    pub(super) fn is_listening(&self) -> bool {
        matches!(self.condition, Condition::Port(_) | Condition::Udp(_) | Condition::Socket(_))
            && !self.any_owner
    }

    /// Whether it waits for the command's own listener on this TCP port.
    #[cfg(feature = "isolated")]
    pub(super) fn is_port(&self, port: u16) -> bool {
        matches!(self.condition, Condition::Port(wanted) if wanted == port) && !self.any_owner
    }

    /// A process of the command's own tree listens on this TCP port.
    ///
    /// Another program's listener does not count, unless you add [`any_owner`](Self::any_owner).
    ///
    /// Some processes hide their descriptors: a setuid program or, under root in Docker, one that has changed
    /// its own user. For those it is enough that the port was closed before the start and is listening now.
    pub fn port(port: impl Into<u16>) -> Self {
        Self::new(Condition::Port(port.into()))
    }

    /// A process of the command's own tree has bound this UDP port.
    pub fn udp(port: impl Into<u16>) -> Self {
        Self::new(Condition::Udp(port.into()))
    }

    /// A process of the command's own tree listens on this Unix socket.
    ///
    /// A relative path is under [`Scenario::dir`](struct.Scenario.html#method.dir).
    pub fn socket(path: impl AsRef<Path>) -> Self {
        Self::new(Condition::Socket(path.as_ref().into()))
    }

    /// This start has written a whole line that contains `text`, to stdout or stderr.
    ///
    /// Colours and other escape sequences within the text do not stop it from matching. The first
    /// [`expect`](crate::process::command::Process::expect) or [`wait_for_line`](crate::process::command::Process::wait_for_line) goes
    /// on after that line.
    pub fn line(text: impl Into<String>) -> Self {
        Self::new(Condition::Line(text.into()))
    }

    /// This start has written something that matches, as [`Process::expect`](crate::process::command::Process::expect)
    /// finds it: a prompt needs no newline. The first `expect` goes on from there.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let repl = s.command("sh").args(["-c", "printf '> '; exec cat"]);
    /// repl.ready(harness::Ready::output("> ")).start().await?;
    /// # Ok(()) }
    /// ```
    pub fn output(pattern: impl Into<Pattern>) -> Self {
        Self::new(Condition::Output(pattern.into()))
    }

    /// A process of the command's own tree has an inotify watch that covers this path, so that it will
    /// hear of the test's next change. Name the file that you will change, or the folder that holds it.
    ///
    /// Some watchers ignore their first events, so the start then waits until the tree has slept for 75 ms
    /// without a break. It tries that four times at most.
    ///
    /// A relative path is under [`Scenario::dir`](struct.Scenario.html#method.dir). On macOS the start fails,
    /// since watches cannot be seen there.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("log", "")?;
    /// let tail = s.command("tail").args(["-f", "log"]).ready(harness::Ready::watching("log")).start().await?;
    /// s.write("log", "first entry\n")?;
    /// tail.expect("first entry").await?;
    /// # Ok(()) }
    /// ```
    pub fn watching(path: impl AsRef<Path>) -> Self {
        Self::new(Condition::Watching(path.as_ref().into()))
    }

    /// This file has been created or changed since the command was started.
    ///
    /// A relative path is under [`Scenario::dir`](struct.Scenario.html#method.dir).
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self::new(Condition::File(path.as_ref().into()))
    }

    /// `check` returns `true`. It is repeated on `false`, and an `Err` fails the start.
    ///
    /// The closure may be [plain or async](Checked).
    pub fn when<R, Form>(check: impl Fn() -> R + Send + Sync + 'static) -> Self
    where
        R: Checked<Form, Seen = bool, Round: Send + 'static>,
    {
        Self::new(Condition::Check(Arc::new(move || Box::pin(check().into_round()))))
    }

    /// Counts a [`port`](Self::port) or [`socket`](Self::socket) as ready once it accepts a
    /// connection, whoever listens: for a server in a container, whose listener is not in the tree.
    ///
    /// A [`udp`](Self::udp) port is then ready once anyone has bound it.
    ///
    /// With any condition, it also lets the wait go on after a launcher has exited with 0.
    pub fn any_owner(mut self) -> Self {
        self.any_owner = true;
        self
    }
}

impl fmt::Debug for Ready {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.condition {
            Condition::Port(port) => write!(f, "port {port}"),
            Condition::Socket(path) => write!(f, "socket {}", path.display()),
            Condition::Line(text) => write!(f, "line {text:?}"),
            Condition::File(path) => write!(f, "file {}", path.display()),
            Condition::Udp(port) => write!(f, "UDP port {port}"),
            Condition::Output(pattern) => write!(f, "output {pattern:?}"),
            Condition::Watching(path) => write!(f, "a watch on {}", path.display()),
            Condition::Check(_) => write!(f, "its check"),
        }
    }
}
