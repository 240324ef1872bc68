//! The body's socket for relays: who is calling, and which fake it is.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use harness_base::protocol::fake_paths;
use harness_base::protocol::wire::Inbox;
use harness_base::{
    BoxFuture, Caller, Error, FAST, OnDrop, Stamp, files, lock, poll_until, runtime, scaled, text,
};
use harness_core::scenario::{Scenario, rest};
use harness_sys::{self as sys, Backend, Id, Tree};
use tokio::net::UnixStream;

use super::client::read_hello;
use super::connection::Relay;
use super::executable::{self, Visibility};
use super::messages::{self, CLIENT};
use crate::accept::Acceptor;

/// More than any system allows for a process's arguments and environment.
const MAX_HELLO: usize = 16 << 20;
/// How long a relay may take from its start to its call.
const ARRIVAL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Fakes {
    listening: bool,
    installed: Vec<Fake>,
    /// The relays that have been handed to their fakes, or refused.
    greeted: HashSet<Id>,
}

#[derive(Clone)]
struct Fake {
    /// Below the side folder.
    path: PathBuf,
    /// Of its executable, as that was made.
    made: Option<Stamp>,
    attributes: Option<Attributes>,
    caller: Caller,
    on_launch: Arc<dyn Fn(Relay) + Send + Sync>,
}

#[derive(Clone)]
struct Attributes {
    /// Its mode, owner, group and number of links.
    values: (u32, u32, u32, u64),
    stamp: Stamp,
}

impl Attributes {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let values = (file.mode(), file.uid(), file.gid(), file.nlink());
        Some(Self { values, stamp: Stamp::of_metadata(&file) })
    }
}

impl Fakes {
    fn of(scenario: &Scenario) -> MutexGuard<'_, Self> {
        lock(scenario.extension())
    }

    fn listen(&mut self, scenario: &Scenario) -> io::Result<()> {
        if !self.listening {
            files::create_private_dir(scenario.scratch().side())?;
            let listener = UnixListener::bind(messages::socket(scenario.scratch().side()))?;
            executable::publish_socket(scenario.scratch())?;
            let (greeter, reporter) = (scenario.clone(), scenario.clone());
            let accept = move |listener: &UnixListener| {
                let (socket, _) = listener.accept()?;
                socket.set_nonblocking(true)?;
                runtime::spawn(attend(greeter.clone(), UnixStream::from_std(socket)?, sys::now()));
                Ok(())
            };
            Acceptor::start(listener, accept, move |failure| {
                reporter.fail(failure.context("a fake"))
            })?;
            scenario.track_spawns();
            self.listening = true;
        }
        Ok(())
    }
}

/// Makes a fake executable whose process name is `name`, and returns its path.
///
/// `on_launch` is called on [`runtime::fakes`] for each launch by a process that the scenario
/// owns; a launch by any other fails the test. It must not block: spawn a task. Dropping the last
/// clone of the [`Relay`] hangs up on it, unless it has been told how to end.
///
/// Nothing here ends relays when the test ends. One that is still running then is a leak, unless
/// the fixture's `quiesce` calls [`Relay::kill`].
pub(crate) fn install(
    scenario: &Scenario,
    name: &str,
    visibility: Visibility,
    caller: Caller,
    on_launch: Arc<dyn Fn(Relay) + Send + Sync>,
) -> Result<PathBuf, Error> {
    scenario.ensure_unfinished(caller)?;
    let refuse =
        |why: String| Error::unproven(format!("cannot make a fake `{name}`: {why}")).at(caller);
    if Path::new(name).file_name().is_none_or(|file| file != name) || name.contains('\0') {
        return Err(refuse("its name must be a plain file name, such as `git`".into()));
    }
    if name == sys::WARDEN_NAME || name == CLIENT {
        return Err(refuse("the harness needs that name for itself".into()));
    }
    let mut fakes = Fakes::of(scenario);
    fakes
        .listen(scenario)
        .map_err(|error| refuse(format!("cannot listen for its calls: {error}")))?;
    let path = visibility.path(scenario, name);
    let executable =
        executable::make(scenario.scratch(), &path).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => refuse("there is one of that name already".into()),
            _ => refuse(error.to_string()),
        })?;
    let (made, attributes) = (Stamp::of_contents(&executable), Attributes::of(&executable));
    fakes.installed.push(Fake { path, made, attributes, caller, on_launch });
    Ok(executable)
}

/// Why calls to the fake at `path` would no longer reach the test, if that is so.
pub(crate) fn obstruction(scenario: &Scenario, path: &Path) -> Option<&'static str> {
    if !files::is_executable(path) {
        return Some("its executable was removed, or made unusable");
    }
    let (side, now) = (scenario.scratch().side(), Stamp::of_contents(path));
    let is_changed = |fake: &Fake| side.join(&fake.path) == path && fake.made != now;
    if Fakes::of(scenario).installed.iter().any(is_changed) {
        return Some("its executable was overwritten or replaced");
    }
    (!messages::socket(scenario.scratch().side()).exists()).then_some("its socket was removed")
}

/// Whether the fake at `path` has been changed and yet is as it was made, as after `chmod -x` and
/// `chmod +x`, or a move away and back. Only the time of its last change shows that.
pub(crate) fn was_put_back(scenario: &Scenario, path: &Path) -> bool {
    let (side, Some(now)) = (scenario.scratch().side(), Attributes::of(path)) else { return false };
    let is_restored = |made: &Attributes| made.values == now.values && made.stamp != now.stamp;
    let installed = &Fakes::of(scenario).installed;
    installed.iter().any(|fake| {
        side.join(&fake.path) == path && fake.attributes.as_ref().is_some_and(is_restored)
    })
}

/// Makes the executable of an attached command's client, in a folder of its own.
pub(crate) fn install_client(scenario: &Scenario) -> io::Result<PathBuf> {
    executable::make(scenario.scratch(), &Visibility::OffPath.path(scenario, CLIENT))
}

const DESCRIPTORS: &str = "each fake that is running takes a file descriptor; see `ulimit -n`";

async fn attend(scenario: Scenario, socket: UnixStream, arrived: u64) {
    if let Some(pump) = greet(scenario, socket, arrived).await {
        pump.await;
    }
}

/// Hands a launch to its fake, and returns what carries its frames.
async fn greet(scenario: Scenario, socket: UnixStream, arrived: u64) -> Option<BoxFuture<'static>> {
    let peer = sys::peer_pid(&socket).ok().and_then(sys::inspect);
    let (greeter, id) = (scenario.clone(), peer.as_ref().map(|peer| peer.id));
    let _greeted = OnDrop::new(move || {
        let greeted = &mut Fakes::of(&greeter).greeted;
        if greeted.len() >= 64 && greeted.len().is_power_of_two() {
            greeted.retain(|id| id.is_alive());
        }
        greeted.extend(id);
    });
    let hello = read_hello(&socket, &mut Inbox::default(), MAX_HELLO).await;
    // A relay that is killed before it can be identified is like one killed before it connects.
    let hello = hello?.ok()?;
    let name = || text::lossless(hello.fake.file_name().unwrap_or_default());
    let Some(fake) = find(&scenario, &hello.fake) else {
        let failure = format!("a copy of a fake was run as `{}`, which names no one fake", name());
        scenario.fail(Error::unproven(failure).note("help", "keep its file name"));
        return None;
    };
    let failure = match peer {
        Some(peer) if is_owned(&scenario, peer.id) => {
            let (relay, pump) = Relay::new(socket, peer.id, hello, arrived);
            (fake.on_launch)(relay);
            return Some(pump);
        }
        _ if sys::has_hung_up(&socket) => return None,
        Some(peer) => foreign_peer(&format!("the fake `{}`", name()), peer.id),
        None => Error::internal(format!("cannot tell which process ran the fake `{}`", name()))
            .note("help", DESCRIPTORS),
    };
    scenario.fail(failure.at(fake.caller));
    None
}

/// Lets the subject finish what it is in the middle of, and waits for each fake that it has launched by
/// then to reach the test.
pub(crate) async fn await_arrivals(scenario: &Scenario) {
    let body = std::process::id() as sys::Pid;
    let members = || {
        let mut members = Tree::new(scenario.root()).members();
        members.retain(|row| row.id.pid != body && row.is_alive());
        members
    };
    rest::after_brief_work(|| members().into_iter().filter(|row| !row.is_warden()).collect()).await;
    let socket = messages::socket(scenario.scratch().side());
    let is_relay = |row: &sys::Proc| {
        let path = sys::identity::executable(row.id.pid).map(|(path, _)| path).unwrap_or_default();
        let is_ours = match messages::test_above(&path) {
            Some((theirs, _)) => theirs == socket,
            None => !fake_paths::is_fake(&path),
        };
        is_ours && !path.ends_with(CLIENT) && executable::is_fake(&path)
    };
    let mut awaited = members();
    let arrived = poll_until!(FAST, {
        awaited.retain(|row| !Fakes::of(scenario).greeted.contains(&row.id));
        awaited.retain(|row| row.id.is_alive() && is_relay(row) && !sys::is_stopped(row));
        awaited.is_empty().then_some(())
    });
    runtime::timeout(scaled(ARRIVAL_LIMIT), arrived).await;
}

/// The fake at `path`; or, for a copy that the subject has made, the only one of that name.
fn find(scenario: &Scenario, path: &Path) -> Option<Fake> {
    let fakes = &Fakes::of(scenario).installed;
    let (mut namesakes, mut namesake) = (0, None);
    for fake in fakes {
        if fake.path.as_os_str() == path {
            return Some(fake.clone());
        } else if fake.path.file_name() == path.file_name() {
            (namesakes, namesake) = (namesakes + 1, Some(fake));
        }
    }
    namesake.filter(|_| namesakes == 1).cloned()
}

/// Whether `peer` is in the scenario's tree.
pub(crate) fn is_owned(scenario: &Scenario, peer: Id) -> bool {
    scenario.lineage(peer).is_some()
        || Tree::new(scenario.root()).members().iter().any(|row| row.id == peer)
}

/// The failure for a peer that [`is_owned`] does not claim.
pub(crate) fn foreign_peer(what: &str, peer: Id) -> Error {
    let pid = peer.pid;
    match Backend::get() {
        Backend::Exact => Error::violated(format!(
            "{what} was run by process {pid}, which this test does not own"
        )),
        Backend::Portable => Error::unproven(format!(
            "{what} was run by process {pid}, which sampling cannot trace to this test"
        )),
    }
}
