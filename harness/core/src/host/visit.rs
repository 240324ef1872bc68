//! Finds a `run` that has done its work by a connection from another host.
//!
//! A send is the run's if it is made in the run's own code, or by a task that then wakes the run.

use std::cell::Cell;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use harness_base::evidence::Reason;
use harness_base::{Caller, Error, lock};
use harness_sys::{self as sys, OwnSocket};
use tokio::task;

use super::Host;

/// How many different sends a visit keeps.
const MAX_SENDS: usize = 1000;

/// Those of the visits that are being watched now.
static TRAILS: Mutex<Vec<Trail>> = Mutex::new(Vec::new());

thread_local! {
    /// The number of the innermost visit whose code this thread is in.
    static CURRENT: Cell<Option<u64>> = const { Cell::new(None) };
}

/// One `run`, with how things stood before it.
pub(super) struct Visit<'a> {
    host: &'a Host,
    caller: Caller,
    number: u64,
    sockets: Vec<OwnSocket>,
    calls: u64,
    is_watched: bool,
}

/// What the process has sent during a visit.
struct Trail {
    visit: u64,
    sends: Vec<Sent>,
}

struct Sent {
    socket: OwnSocket,
    /// `None` for the visit's own code.
    task: Option<task::Id>,
    is_for_visit: bool,
}

/// Notes which task wakes a visit.
struct Relay {
    visit: u64,
    waker: Waker,
}

/// Puts [`CURRENT`] back when it is dropped.
struct Outer(Option<u64>);

impl<'a> Visit<'a> {
    pub(super) fn begin(host: &'a Host, caller: Caller) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        host.note_use();
        let (number, sockets) = (COUNT.fetch_add(1, Relaxed), sys::own_sockets());
        let is_watched = !has_any_on(host, &sockets);
        if is_watched {
            let mut trails = lock(&TRAILS);
            trails.push(Trail { visit: number, sends: Vec::new() });
            sys::report_own_sends(Some(note_send));
        }
        Self { host, caller, number, sockets, calls: host.enter(sys::calls_made), is_watched }
    }

    /// Does a part of the run's own work, on the host.
    pub(super) fn step<T>(&self, work: impl FnOnce() -> T) -> T {
        let _outer = Outer(CURRENT.replace(Some(self.number)));
        self.host.within(work)
    }

    /// What the run's future is to be polled with, in place of `waker`.
    pub(super) fn waker(&self, waker: &Waker) -> Waker {
        match self.is_watched {
            true => Arc::new(Relay { visit: self.number, waker: waker.clone() }).into(),
            false => waker.clone(),
        }
    }

    /// Reports a visit whose traffic has all come from elsewhere.
    pub(super) fn end(mut self) {
        let (host, mut sends) = (self.host, self.stop_watching());
        sends.retain(|sent| sent.is_for_visit);
        if sends.is_empty() || host.enter(sys::calls_made) != self.calls {
            return;
        }
        self.sockets.extend(sys::own_sockets());
        if has_any_on(host, &self.sockets) {
            return;
        }
        let reporter = &host.0.reporter;
        let hosts = Host::all(&reporter.scenario);
        let host_at = |address: IpAddr| hosts.iter().find(|host| host.address() == address);
        for Sent { socket, task, .. } in sends {
            let Some(server) = socket.remote.and_then(|remote| host_at(remote.ip())) else {
                continue;
            };
            if is_accepted(&socket, &self.sockets) {
                continue;
            }
            let origin = match host_at(socket.local.ip()) {
                Some(origin) => format!("`{}`", origin.name()),
                None => "the test's own host".into(),
            };
            let how = if task.is_some() { "waited for a task that has" } else { "has" };
            let message = format!(
                "code that was to run on `{}` {how} reached `{}` from {origin}",
                host.name(),
                server.name(),
            );
            let help = "a connection stays on the host where it was opened; give each host a\n\
                client of its own, and make it inside `run`";
            let failure = Error::unproven(message).note("help", help).at(self.caller);
            return reporter.add(Reason::Bypassed, failure);
        }
    }

    fn stop_watching(&self) -> Vec<Sent> {
        let mut trails = lock(&TRAILS);
        let Some(place) = trails.iter().position(|trail| trail.visit == self.number) else {
            return Vec::new();
        };
        let trail = trails.swap_remove(place);
        if trails.is_empty() {
            sys::report_own_sends(None);
        }
        trail.sends
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.stop_watching();
    }
}

impl Drop for Outer {
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        // The run's own code is in some task too, whose other sends are not the run's.
        if CURRENT.get() != Some(self.visit)
            && let Some(task) = task::try_id()
            && let Some(trail) = lock(&TRAILS).iter_mut().find(|trail| trail.visit == self.visit)
        {
            for sent in &mut trail.sends {
                sent.is_for_visit |= sent.task == Some(task);
            }
        }
        self.waker.wake_by_ref();
    }
}

/// The thread that is about to send calls this.
fn note_send(socket: OwnSocket) {
    if socket.remote.is_none_or(|remote| remote.ip().is_loopback()) {
        return;
    }
    for trail in lock(&TRAILS).iter_mut() {
        let is_own = CURRENT.get() == Some(trail.visit);
        let task = task::try_id().filter(|_| !is_own);
        let is_known = trail.sends.iter().any(|sent| (sent.socket, sent.task) == (socket, task));
        if (is_own || task.is_some()) && !is_known && trail.sends.len() < MAX_SENDS {
            trail.sends.push(Sent { socket, task, is_for_visit: is_own });
        }
    }
}

fn has_any_on(host: &Host, sockets: &[OwnSocket]) -> bool {
    sockets.iter().any(|socket| socket.network == host.network().id())
}

/// Whether it is the end that a server in the test's own code has.
fn is_accepted(socket: &OwnSocket, all: &[OwnSocket]) -> bool {
    let place = |socket: &OwnSocket| (socket.network, socket.local.port());
    all.iter().any(|listener| listener.remote.is_none() && place(listener) == place(socket))
}
