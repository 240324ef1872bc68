//! Waits for the conditions of a start.

use std::io;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use harness_base::evidence::Topic;
use harness_base::{Caller, Error, FAST, Result, Stamp, poll_until, runtime};
use harness_sys::{self as sys, Backend, Listeners};

use super::{Condition, Ready, watching};
use crate::process::command::output::cursor::{Found, Wanted};
use crate::process::command::start::launch::LaunchState;
use crate::process::command::{Command, Launch};
use crate::scenario::Probe;
use crate::scenario::rest::{BRIEF_WORK, until_at_rest};

/// The coarsest step in which common file systems keep time.
const FILE_CLOCK_TICK: Duration = Duration::from_millis(20);

/// For each condition, how things stood before the start, which must not count as ready.
pub(crate) struct Baseline(Vec<Before>);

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
    pub(crate) async fn take(command: &Command) -> Self {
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
                    before.taken = accepts(command, *port)
                }
                Condition::Port(port) => before.taken = anyone_has_port(command, *port),
                Condition::Udp(port) => before.taken = anyone_has_udp_port(command, *port),
                _ => {}
            }
            all.push(before);
        }
        Self(all)
    }
}

/// Waits for every condition in turn.
pub(crate) async fn wait(
    launch: &Launch,
    baseline: Baseline,
    patience: Duration,
    caller: Caller,
) -> Result<(), Error> {
    let (scenario, label) = (&launch.command.scenario, launch.label());
    let mut matches = Vec::new();
    for (ready, before) in launch.command.ready.iter().zip(baseline.0) {
        let place = |path| scenario.dir().join(path).display().to_string();
        let what = match &ready.condition {
            Condition::Port(port) => format!("{label} to listen on port {port}"),
            Condition::Socket(path) => format!("{label} to listen on {}", place(path)),
            Condition::Line(text) => format!("{label} to print {text:?}"),
            Condition::File(path) => format!("{label} to write {}", place(path)),
            Condition::Udp(port) => format!("{label} to bind UDP port {port}"),
            Condition::Output(pattern) => format!("{label} to print {pattern:?}"),
            Condition::Watching(path) => format!("{label} to watch {}", place(path)),
            Condition::Check(_) => format!("{label} to pass its check"),
        };
        let probe = Probe::of_wait(scenario);
        let wanted = match &ready.condition {
            Condition::Line(text) => Some(Wanted::line(text)?),
            Condition::Output(pattern) => Some(Wanted::output(pattern.clone())?),
            _ => None,
        };
        let wait = async {
            match &wanted {
                Some(wanted) => until_printed(launch, ready, wanted).await.map(Some),
                None => until_met(launch, ready, before, &probe).await.map(|()| None),
            }
        };
        let waited = scenario.with_more_time(patience).bounded(&what, caller, wait).await;
        let found = waited.unwrap_or_else(|timeout| Err(probe.explain(timeout.note("alive", launch.list_alive())))).map_err(|failure| {
            match ready.condition {
                // Asked of the kernel's table, so that a stranger's listener gets no connection.
                Condition::Port(port) if !ready.any_owner && (before.taken || anyone_has_port(&launch.command, port)) => failure
                    .note("listener", "a process outside this command has that port; if that is intended, use `any_owner()`"),
                Condition::Port(port) if Listeners::of(&launch.members()).is_some_and(|it| it.has_udp_port(port, true)) => {
                    failure.note("hint", "it has bound that port for UDP, and `Ready::port` waits for a TCP listener; use `Ready::udp`")
                }
                Condition::Udp(_) if before.taken && !ready.any_owner => failure
                    .note("listener", "a process outside this command has that port; if that is intended, use `any_owner()`"),
                Condition::Watching(_) if failure.kind() == harness_base::ErrorKind::TimedOut => {
                    failure.note("hint", "only inotify can be seen, and not a program that polls or uses fanotify")
                }
                Condition::Socket(ref path) | Condition::File(ref path) => {
                    let fact = match scenario.dir().join(path).exists() {
                        true => "exists, but not by the doing of this start",
                        false => "does not exist",
                    };
                    failure.note("path", format!("{} {fact}", place(path)))
                }
                _ => failure.note("hint", wanted.as_ref().map_or("", |it| launch.hint(it))),
            }
        })?;
        matches.extend(found);
    }
    // Only now, since the conditions may be given in any order.
    let actions = scenario.actions();
    matches.iter().for_each(|found| launch.state().output.transcript().pass(found, actions));
    launch.log("ready", |event| event.about(Topic::Ready).named("ready"));
    launch.settle_as_ready().await;
    Ok(())
}

/// Waits until the program has failed, or none of its processes is left to get ready.
async fn until_ended(launch: &Launch, ready: &Ready) {
    let has_ended = |state: &mut LaunchState| match state.exits.of_program.map(|exit| exit.status) {
        Some(0) if ready.any_owner => false,
        Some(0) | None => state.over.is_some(),
        Some(_) => true,
    };
    launch.until(|state| has_ended(state).then_some(())).await;
}

async fn until_printed(launch: &Launch, ready: &Ready, wanted: &Wanted) -> Result<Found, Error> {
    // A program that got ready and then exited counts as ready.
    let at_end = async {
        until_ended(launch, ready).await;
        launch.state().output.transcript().search(wanted, &mut [0; 2])
    };
    let found = runtime::race(at_end, launch.until_match(wanted, &mut |_, _| {})).await;
    found.ok_or_else(|| match wanted.is_line {
        true => launch.exit_failure(&format!(", before {ready:?} was ready")),
        false => launch.ended_before(wanted),
    })
}

async fn until_met(
    launch: &Launch,
    ready: &Ready,
    before: Before,
    probe: &Probe,
) -> Result<(), Error> {
    let check = || is_ready(launch, ready, before, probe);
    let wait = async {
        match &ready.condition {
            Condition::Watching(path) => {
                watching::until_watched(launch, &launch.command.scenario.dir().join(path)).await
            }
            Condition::File(path) => {
                let path = launch.command.scenario.dir().join(path);
                launch.command.scenario.until_file(&path, &mut || before.differs_from(&path)).await;
                Ok(())
            }
            _ => poll_until!(FAST, check().await.map(|it| it.then_some(())).transpose()).await,
        }
    };
    let at_end = async {
        until_ended(launch, ready).await;
        None
    };
    if let Some(waited) = runtime::race(at_end, async { Some(wait.await) }).await {
        return waited;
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
                Some(held) => launch.command.in_network(|| held.has_port(*port, before.taken)),
                None => (ready.any_owner || !before.taken) && accepts(&launch.command, *port),
            }
        }
        Condition::Udp(port) => match Listeners::of(&launch.members()).filter(|_| !ready.any_owner)
        {
            Some(listeners) => listeners.has_udp_port(*port, before.taken),
            None => {
                (ready.any_owner || !before.taken) && anyone_has_udp_port(&launch.command, *port)
            }
        },
        // These have waits of their own. A tree that has ended watches nothing.
        Condition::Line(_) | Condition::Output(_) | Condition::Watching(_) => false,
        Condition::Socket(path) => has_socket(launch, &dir.join(path), ready.any_owner).await,
        Condition::File(path) => before.differs_from(&dir.join(path)),
        Condition::Check(check) => probe.round(|| check()).await.map_err(|failure| {
            failure.0.context(&format!("while waiting for {} to be ready", launch.label()))
        })?,
    })
}

fn accepts(command: &Command, port: u16) -> bool {
    let accepts = |address| TcpStream::connect_timeout(address, Duration::from_millis(100)).is_ok();
    let addresses = command.addresses(port);
    command.in_network(|| addresses.iter().any(accepts))
}

fn anyone_has_port(command: &Command, port: u16) -> bool {
    command.in_network(|| Listeners::anyone_has_port(port))
}

/// Without the kernel's table, an empty datagram shows it: one to a closed port is refused.
fn anyone_has_udp_port(command: &Command, port: u16) -> bool {
    let is_open = |address: &SocketAddr| {
        let socket = UdpSocket::bind((address.ip(), 0))?;
        socket.connect(address)?;
        socket.set_read_timeout(Some(Duration::from_millis(20)))?;
        socket.send(&[])?;
        io::Result::Ok(
            !socket.recv(&mut [0]).is_err_and(|it| it.kind() == io::ErrorKind::ConnectionRefused),
        )
    };
    command.in_network(|| match Backend::get() {
        Backend::Exact => Listeners::anyone_has_udp_port(port),
        Backend::Portable => command.addresses(port).iter().any(|it| is_open(it).unwrap_or(false)),
    })
}

/// False if the tree surely has none of the listeners that made it ready.
pub(crate) fn may_listen(launch: &Launch) -> bool {
    launch.command.in_network(|| may_listen_here(launch))
}

fn may_listen_here(launch: &Launch) -> bool {
    let Some(listeners) = Listeners::of(&launch.members()).filter(Listeners::is_complete) else {
        return true;
    };
    launch.command.ready.iter().any(|ready| match &ready.condition {
        Condition::Port(port) => listeners.has_port(*port, true),
        Condition::Udp(port) => listeners.has_udp_port(*port, true),
        Condition::Socket(path) => listeners.has_socket(&launch.command.scenario.dir().join(path)),
        _ => false,
    })
}

async fn has_socket(launch: &Launch, path: &Path, any_owner: bool) -> bool {
    if !path.exists() {
        return false;
    }
    let members = launch.members();
    let is_held = || Listeners::of(&members).is_some_and(|listeners| listeners.has_socket(path));
    if !any_owner && launch.command.in_network(is_held) {
        return true;
    }
    // The kernel's table misses a socket that was renamed, so ask the listener who it is.
    let socket = path.to_owned();
    let connected = runtime::core().run(tokio::net::UnixStream::connect(socket)).await;
    let Ok(Ok(stream)) = connected else { return false };
    any_owner
        || sys::peer_pid(&stream)
            .is_ok_and(|pid| launch.members().iter().any(|row| row.id.pid == pid))
}

/// Lets a tree finish what it is in the middle of, so that the end of the test does not forestall a
/// crash that the test's last step has caused. A backtrace takes long to print, so that gets longer.
pub(crate) async fn until_tree_rests(launch: &Launch) {
    let allowance = || {
        let is_crashing =
            launch.state().output.streams.iter_mut().any(|it| !it.crash_text().is_empty());
        if is_crashing { 30 * BRIEF_WORK } else { BRIEF_WORK }
    };
    until_at_rest(|| launch.members(), allowance).await;
}
