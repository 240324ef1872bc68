//! Which side of a partition each end of a connection is on, by who holds its socket.

use std::cell::OnceCell;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use harness_base::evidence::Reason;
use harness_base::{Error, scaled};
use harness_core::process::command::{Commands, Process};
use harness_core::scenario::Reporter;
use harness_sys::{self as sys, OwnCall, SocketTable};

use super::holdings::Holdings;
use crate::outage::Fired;

/// The kernel's times for a socket may be off by a tick of its clock, which is at most this.
pub(super) const TICK: Duration = Duration::from_millis(10);
/// How long after the test has made a connection we may first hear of it.
const LONGEST_LAG: Duration = Duration::from_secs(5);

pub(super) struct Sides {
    pub(super) processes: [Vec<Process>; 2],
    pub(super) fired: Fired,
    pub(super) reporter: Reporter,
}

#[derive(Clone, Copy)]
pub(super) enum Crossing {
    Across,
    /// Both ends are on one side, or one is on neither.
    Within,
    NoServer,
    /// The caller had closed its socket before it could be seen.
    CallerGone,
    /// An end may belong to a process that hides its descriptors.
    Hidden,
}

#[derive(Clone, Copy)]
enum Place {
    Side(usize),
    Outside,
    Gone,
    Hidden,
}

/// A time of [`sys::now`], less `span`.
pub(super) fn before(time: u64, span: Duration) -> u64 {
    time.saturating_sub(span.as_nanos() as u64)
}

/// Whether the test's own process has made this connection, which was new at about `time`.
pub(super) fn is_own(client: SocketAddr, server: SocketAddr, time: u64) -> bool {
    sys::has_called(&OwnCall::Tcp(client.port(), server.port()), before(time, scaled(LONGEST_LAG)))
}

/// Where a server on `port` is looked for, in this order.
pub(super) fn loopbacks(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

/// The sockets of the server on `port`: the listener that a proxy would reach, or else what it has accepted.
fn server_sockets(port: u16) -> Vec<u64> {
    let listener = loopbacks(port).into_iter().find_map(|at| sys::tcp_socket(at, None)?.inode);
    listener.map(|inode| vec![inode]).unwrap_or_else(|| {
        let sockets = SocketTable::read_tcp().unwrap_or_default().into_iter();
        sockets.filter(|it| it.local.port() == port).filter_map(|it| it.inode).collect()
    })
}

/// Judges connections that have come to a proxy by now.
pub(super) struct Judge<'a> {
    sides: &'a Sides,
    proxy: SocketAddr,
    /// The port at which they end up.
    server: u16,
    callee: OnceCell<Place>,
    /// A tree is not read in one instant, so only a find counts the first time.
    looks: [OnceCell<Holdings>; 2],
}

impl<'a> Judge<'a> {
    pub(super) fn new(sides: &'a Sides, proxy: SocketAddr, server: u16) -> Self {
        Self { sides, proxy, server, callee: OnceCell::new(), looks: Default::default() }
    }

    pub(super) fn crossing(&self, client: SocketAddr, accepted_at: u64) -> Crossing {
        let socket =
            || Vec::from_iter(sys::tcp_socket(client, Some(self.proxy)).and_then(|it| it.inode));
        // The test's socket is known from before it connects, and its port by the time that it closes.
        let has_own_port = || is_own(client, self.proxy, accepted_at);
        let is_own_socket = |inode| sys::has_called(&OwnCall::Socket(inode), 0);
        if has_own_port() || socket().into_iter().any(is_own_socket) || has_own_port() {
            return Crossing::Within;
        }
        match *self.callee.get_or_init(|| self.place(&|| server_sockets(self.server))) {
            Place::Gone => Crossing::NoServer,
            Place::Outside => Crossing::Within,
            callee => match (self.place(&socket), callee) {
                (Place::Side(one), Place::Side(other)) if one != other => Crossing::Across,
                (Place::Side(_), Place::Side(_)) | (Place::Outside, _) => Crossing::Within,
                (Place::Gone, _) if self.is_errand(client, accepted_at) => Crossing::Within,
                (Place::Gone, _) => Crossing::CallerGone,
                _ => Crossing::Hidden,
            },
        }
    }

    fn place(&self, find: &dyn Fn() -> Vec<u64>) -> Place {
        let (inodes, mut is_hidden) = (find(), false);
        if inodes.is_empty() {
            return Place::Gone;
        }
        for look in &self.looks {
            let holdings = look.get_or_init(|| Holdings::of(&self.sides.processes));
            if let Some(holder) = inodes.iter().find_map(|inode| holdings.holders.get(inode)) {
                return Place::Side(holder.side);
            }
            is_hidden = holdings.hidden.is_some();
        }
        // A side may have closed it before we looked.
        if !find().iter().any(|inode| inodes.contains(inode)) {
            Place::Gone
        } else if is_hidden {
            Place::Hidden
        } else {
            Place::Outside
        }
    }

    fn is_errand(&self, client: SocketAddr, accepted_at: u64) -> bool {
        let (now, ours) = (sys::now(), sys::tcp_socket(self.proxy, Some(client)));
        let active = ours.map_or(accepted_at, |socket| before(now, socket.idle));
        self.sides.has_sent_to(self.proxy.port(), before(active, TICK))
    }
}

impl Sides {
    /// Whether the test has had a command running since then that was told this port, as a client is.
    pub(super) fn has_sent_to(&self, port: u16, since: u64) -> bool {
        let port = port.to_string();
        let names_it =
            |text: &str| text.split(|it: char| !it.is_ascii_digit()).any(|it| it == port);
        Commands::of(&self.reporter.scenario).has_run_with(since, &names_it)
    }

    /// Bytes are passing that the partition might have had to hold. That is said once.
    pub(super) fn report_unknown(&self, crossing: &mut Crossing) {
        let why = match std::mem::replace(crossing, Crossing::Within) {
            Crossing::CallerGone => "the caller had closed its socket before the proxy could look",
            _ => "a process of one side hides its descriptors, as a setuid program does",
        };
        self.doubt("the partition cannot tell whether a connection crosses it", why);
    }

    pub(super) fn doubt(&self, message: &str, why: &str) {
        let help = "give each pair of programs a proxy of its own, and `blackhole()` those";
        if !self.reporter.is_closed() {
            let failure = Error::unproven(message).note("why", why).note("help", help);
            self.reporter.add(Reason::UnknownCaller, failure);
        }
    }
}
