//! When a started command counts as ready.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::launch::LaunchState;
use super::{Command, Launch};
use crate::base::{BoxFuture, Caller, Error, FAST, Result, Stamp, poll_until, runtime, scaled};
use crate::scenario::Probe;
use crate::sys::{self, Activity, Backend, Listeners, Proc};

/// The coarsest step in which common file systems keep time.
const FILE_CLOCK_TICK: Duration = Duration::from_millis(20);
/// The CPU time, in 10 ms ticks, that a busy program is given to come to rest; and the real time.
const BRIEF_WORK: u64 = 3;
const REST_LIMIT: Duration = Duration::from_secs(2);

/// A condition that [`Command::start`] waits for.
///
/// [Readiness](Command#readiness) says how the wait can fail.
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
    Socket(PathBuf),
    Line(String),
    File(PathBuf),
    Check(Arc<dyn Fn() -> BoxFuture<'static, Result<bool>> + Send + Sync>),
}

impl Ready {
    fn new(condition: Condition) -> Self {
        Self { condition, any_owner: false }
    }

    /// A process of the command's own tree listens on this TCP port.
    ///
    /// Another program's listener does not count, unless you add [`any_owner`](Self::any_owner).
    pub fn port(port: impl Into<u16>) -> Self {
        Self::new(Condition::Port(port.into()))
    }

    /// A process of the command's own tree listens on this Unix socket.
    ///
    /// A relative path is under [`Scenario::dir`](crate::Scenario::dir).
    pub fn socket(path: impl AsRef<Path>) -> Self {
        Self::new(Condition::Socket(path.as_ref().into()))
    }

    /// This start has written a whole line that contains `text`, to stdout or stderr.
    ///
    /// Colours and other escape sequences within the text do not stop it from matching.
    pub fn line(text: impl Into<String>) -> Self {
        Self::new(Condition::Line(text.into()))
    }

    /// This file has been created or changed since the command was started.
    ///
    /// A relative path is under [`Scenario::dir`](crate::Scenario::dir).
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self::new(Condition::File(path.as_ref().into()))
    }

    /// `check` returns `Ok(true)`. It is repeated on `Ok(false)`; an `Err` fails the start.
    pub fn when<F>(check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<bool>> + Send + 'static,
    {
        Self::new(Condition::Check(Arc::new(move || Box::pin(check()))))
    }

    /// Counts a [`port`](Self::port) or [`socket`](Self::socket) as ready once it accepts a
    /// connection, whoever listens: for a server in a container, whose listener is not in the tree.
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
            Condition::Check(_) => write!(f, "its check"),
        }
    }
}

/// For each condition, how things stood before the start, which must not count as ready.
pub(super) struct Baseline(Vec<Before>);

#[derive(Clone, Copy, Default)]
struct Before {
    file: Option<Stamp>,
    /// Someone was listening. It decides only where a listener's owner cannot be told.
    taken: bool,
}

impl Before {
    fn differs_from(self, path: &Path) -> bool {
        Stamp::of(path).is_some_and(|now| Some(now) != self.file)
    }
}

impl Baseline {
    pub(super) async fn take(command: &Command) -> Self {
        let mut all = Vec::new();
        for ready in &command.ready {
            let mut before = Before::default();
            match &ready.condition {
                Condition::File(path) => {
                    let path = command.scenario.dir().join(path);
                    before.file = Stamp::of(&path);
                    // A rewrite within the same tick would leave the stamp as it is.
                    let changed = |file: std::fs::Metadata| {
                        Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)
                    };
                    let age = path.metadata().ok().and_then(|file| {
                        SystemTime::UNIX_EPOCH.elapsed().ok()?.checked_sub(changed(file))
                    });
                    if let Some(rest) = age.and_then(|age| FILE_CLOCK_TICK.checked_sub(age)) {
                        runtime::sleep(rest).await;
                    }
                }
                Condition::Port(port) if Backend::get() == Backend::Portable => {
                    before.taken = accepts(*port)
                }
                Condition::Port(port) => before.taken = Listeners::anyone_has_port(*port),
                _ => {}
            }
            all.push(before);
        }
        Self(all)
    }
}

/// Waits for every condition in turn.
pub(super) async fn wait(launch: &Launch, baseline: Baseline, caller: Caller) -> Result<(), Error> {
    let (scenario, label) = (&launch.command.scenario, launch.label());
    for (ready, before) in launch.command.ready.iter().zip(baseline.0) {
        let place = |path| scenario.dir().join(path).display().to_string();
        let what = match &ready.condition {
            Condition::Port(port) => format!("{label} to listen on port {port}"),
            Condition::Socket(path) => format!("{label} to listen on {}", place(path)),
            Condition::Line(text) => format!("{label} to print {text:?}"),
            Condition::File(path) => format!("{label} to write {}", place(path)),
            Condition::Check(_) => format!("{label} to pass its check"),
        };
        let probe = Probe::new(scenario);
        let waited =
            scenario.bounded(&what, caller, until_ready(launch, ready, before, &probe)).await;
        waited.map_err(|timeout| probe.explain(timeout.note("alive", launch.list_alive()))).flatten().map_err(|failure| {
            match ready.condition {
                // Asked of the kernel's table, so that a stranger's listener gets no connection.
                Condition::Port(port) if !ready.any_owner && (before.taken || Listeners::anyone_has_port(port)) => failure
                    .note("listener", "a process outside this command has that port; if that is intended, use `any_owner()`"),
                Condition::Port(port) if Listeners::of(&launch.members()).is_some_and(|it| it.has_udp_port(port)) => {
                    failure.note("hint", "it has bound that port for UDP, and `Ready::port` waits for a TCP listener")
                }
                Condition::Line(ref text) => launch.explain_missing_line(failure, text, false),
                Condition::Socket(ref path) | Condition::File(ref path) => {
                    let fact = match scenario.dir().join(path).exists() {
                        true => "exists, but not by the doing of this start",
                        false => "does not exist",
                    };
                    failure.note("path", format!("{} {fact}", place(path)))
                }
                _ => failure,
            }
        })?;
    }
    launch.log("ready", |event| event.named("ready"));
    // A daemon can be ready before its launcher has forked or exited. Without this wait, the next
    // signal would reach the one or the other as the scheduler pleased.
    let program = launch.state().started.map(|started| started.program);
    until_at_rest(|| (Vec::from_iter(program.and_then(|it| it.row())), BRIEF_WORK)).await;
    Ok(())
}

async fn until_ready(
    launch: &Launch,
    ready: &Ready,
    before: Before,
    probe: &Probe,
) -> Result<(), Error> {
    let has_ended = |state: &mut LaunchState| match state.exit {
        Some((0, _)) if ready.any_owner => false,
        Some((0, _)) | None => state.over.is_some(),
        Some(_) => true,
    };
    let check = || is_ready(launch, ready, before, probe);
    let wait = async {
        match &ready.condition {
            Condition::Line(text) => {
                let mut cursors = [0; 2];
                launch.until(|state| state.next_line(text, &mut cursors).map(|_| Ok(()))).await
            }
            Condition::File(path) => {
                let path = launch.command.scenario.dir().join(path);
                let changed = || before.differs_from(&path).then_some(Ok(()));
                launch.command.scenario.until_file(&path, changed).await
            }
            _ => poll_until!(FAST, check().await.map(|it| it.then_some(())).transpose()).await,
        }
    };
    tokio::select! {
        biased;
        () = launch.until(|state| has_ended(state).then_some(())) => {}
        waited = wait => return waited,
    }
    // A program that got ready and then exited counts as ready.
    if matches!(ready.condition, Condition::Check(_)) || !check().await? {
        return Err(launch.exit_failure(&format!(", before {ready:?} was ready")));
    }
    Ok(())
}

async fn is_ready(
    launch: &Launch,
    ready: &Ready,
    before: Before,
    probe: &Probe,
) -> Result<bool, Error> {
    let dir = launch.command.scenario.dir();
    Ok(match &ready.condition {
        Condition::Port(port) => {
            match Listeners::of(&launch.members()).filter(|_| !ready.any_owner) {
                Some(listeners) => listeners.has_port(*port, before.taken),
                None => (ready.any_owner || !before.taken) && accepts(*port),
            }
        }
        Condition::Socket(path) => has_socket(launch, &dir.join(path), ready.any_owner).await,
        Condition::Line(text) => launch.state().next_line(text, &mut [0; 2]).is_some(),
        Condition::File(path) => before.differs_from(&dir.join(path)),
        Condition::Check(check) => probe.round(|| check()).await.map_err(|failure| {
            failure.0.context(&format!("while waiting for {} to be ready", launch.label()))
        })?,
    })
}

fn accepts(port: u16) -> bool {
    let addresses: [SocketAddr; 2] =
        [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    addresses
        .iter()
        .any(|address| TcpStream::connect_timeout(address, Duration::from_millis(100)).is_ok())
}

async fn has_socket(launch: &Launch, path: &Path, any_owner: bool) -> bool {
    if !path.exists() {
        return false;
    }
    let members = launch.members();
    if !any_owner && Listeners::of(&members).is_some_and(|listeners| listeners.has_socket(path)) {
        return true;
    }
    // The kernel's table misses a socket that was renamed, so ask the listener who it is.
    let connected = runtime::core().spawn(tokio::net::UnixStream::connect(path.to_owned())).await;
    let Ok(Ok(stream)) = connected else { return false };
    any_owner
        || sys::peer_pid(&stream)
            .is_ok_and(|pid| launch.members().iter().any(|row| row.id.pid == pid))
}

/// Lets a tree finish what it is in the middle of, so that the end of the test does not forestall a
/// crash that the test's last step has caused. A backtrace takes long to print, so that gets longer.
pub(super) async fn until_tree_rests(launch: &Launch) {
    until_at_rest(|| {
        let is_crashing = launch.state().streams.iter_mut().any(|it| !it.crash_text().is_empty());
        (launch.members(), if is_crashing { 30 * BRIEF_WORK } else { BRIEF_WORK })
    })
    .await;
}

/// Waits until the processes that `scan` gives are asleep or gone, or have used the CPU time that it
/// gives, in 10 ms ticks. Reaching the limit is no error.
async fn until_at_rest(scan: impl Fn() -> (Vec<Proc>, u64)) {
    let mut work = Activity::default();
    let rest = poll_until!(FAST / 2, {
        let (members, ticks) = scan();
        (!work.goes_on(&members, ticks) || work.keeps_forking()).then_some(())
    });
    runtime::timeout(scaled(REST_LIMIT), rest).await;
}
