//! A proxy's thread, which alone touches its sockets. So a change is in force once it has been made.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use harness_base::{Error, Result, SLOW, lock, runtime, sort};
use harness_core::scenario::{Alarm, Scenario};
use mio::net::{TcpListener, UnixStream};
use mio::{Events, Interest, Poll, Registry, Token};
use nix::sys::socket::{Backlog, Shutdown, listen, shutdown};
use tokio::sync::oneshot;

use super::connection::{Connection, Route};
use super::faults::{Change, Faults};
use super::lane::MAX_HELD;
use super::sides::{Judge, Sides};
use crate::outage::Fired;

/// A connection is accepted, then refused at one address and answered at the other, then read and written.
const PASSES_TO_CATCH_UP: usize = 4;
const ACCEPTED_AT_ONCE: usize = 256;
const EVENTS_AT_ONCE: usize = 256;
/// The keys of connections begin at 1, and so their tokens at 2.
const BELL: Token = Token(0);
const LISTENER: Token = Token(1);

type Order = Box<dyn FnOnce(&mut Switch) + Send>;

/// How the test reaches the thread.
pub(super) struct Control {
    /// They are dropped when the thread ends.
    orders: Weak<Mutex<Vec<Order>>>,
    bell: Arc<UnixStream>,
    was_down: Arc<AtomicBool>,
}

/// It touches only the connections that have news, so its cost does not grow with the idle ones.
pub(super) struct Switch {
    port: u16,
    route: Route,
    /// Where the connections end up, past any further proxies.
    server: u16,
    /// `None` while connections are refused.
    listener: Option<TcpListener>,
    /// When to accept next: at once if a client may be waiting, and later after an error.
    accept_at: Option<Instant>,
    connections: BTreeMap<usize, Connection>,
    last_key: usize,
    /// The keys of those that the next pass has to serve.
    busy: Vec<usize>,
    /// When those that wait for a time are due.
    alarms: BTreeSet<(Instant, usize)>,
    /// It is set for the first of them, and tells the time by which they are due.
    clock: Alarm,
    faults: [Faults; 2],
    partitions: Vec<Arc<Sides>>,
    poll: Poll,
    events: Events,
    has_rung: bool,
    buffer: Vec<u8>,
    report: Box<dyn Fn(Error) + Send>,
}

impl Control {
    pub(super) fn start(
        scenario: &Scenario,
        [port, target, server]: [u16; 3],
        partitions: Vec<Arc<Sides>>,
        report: impl Fn(Error) + Send + 'static,
    ) -> Result<Self, Error> {
        let open = || {
            let (poll, (ours, mut theirs)) = (Poll::new()?, UnixStream::pair()?);
            let registry = poll.registry().try_clone()?;
            registry.register(&mut theirs, BELL, Interest::READABLE)?;
            io::Result::Ok((Arc::new(ours), theirs, bind(port, &registry)?, poll, registry))
        };
        let (ours, mut bell, listener, poll, registry) =
            open().map_err(|error| cannot("listen", &error))?;
        let (queue, was_down) = (Arc::<Mutex<Vec<Order>>>::default(), Arc::<AtomicBool>::default());
        let (orders, our_bell) = (Arc::downgrade(&queue), Arc::downgrade(&ours));
        let mut switch = Switch {
            port,
            route: Route { target, registry, was_down: was_down.clone() },
            server,
            listener: Some(listener),
            accept_at: None,
            connections: BTreeMap::new(),
            last_key: 0,
            busy: Vec::new(),
            alarms: BTreeSet::new(),
            clock: scenario.alarm(move || our_bell.upgrade().iter().for_each(|bell| ring(bell))),
            faults: Default::default(),
            partitions,
            poll,
            events: Events::with_capacity(EVENTS_AT_ONCE),
            has_rung: false,
            buffer: vec![0; MAX_HELD],
            report: Box::new(report),
        };
        runtime::spawn_thread("proxy", move || {
            runtime::block_sigpipe();
            loop {
                while !std::mem::take(&mut switch.has_rung) {
                    switch.pass(true);
                }
                while let Ok(count) = bell.read(&mut [0; 64]) {
                    if count == 0 {
                        return;
                    }
                }
                let orders = std::mem::take(&mut *lock(&queue));
                for order in orders {
                    order(&mut switch);
                }
            }
        })?;
        Ok(Self { orders, bell: ours, was_down })
    }

    /// Whether a client has ever come while no server listened.
    pub(super) fn was_down(&self) -> bool {
        self.was_down.load(SeqCst)
    }

    /// Has `change` made, after the traffic that has arrived by now has met the old conditions.
    pub(super) async fn order(&self, change: Order) -> Result<(), Error> {
        let (done, wait) = oneshot::channel();
        let order: Order = Box::new(move |switch| {
            (0..PASSES_TO_CATCH_UP).for_each(|_| switch.pass(false));
            change(switch);
            switch.busy.extend(switch.connections.keys());
            switch.serve_busy();
            let _ = done.send(());
        });
        match self.orders.upgrade() {
            Some(orders) => lock(&orders).push(order),
            None => drop(order),
        }
        ring(&self.bell);
        wait.await.map_err(|_| Error::internal("a proxy's thread has ended"))
    }
}

fn ring(mut bell: &UnixStream) {
    // If it is full, it is ringing already.
    let _ = bell.write(b"!");
}

fn bind(port: u16, registry: &Registry) -> io::Result<TcpListener> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    listen(&socket, Backlog::MAXCONN)?;
    let mut listener = TcpListener::from_std(socket.as_fd().try_clone_to_owned()?.into());
    registry.register(&mut listener, LISTENER, Interest::READABLE)?;
    Ok(listener)
}

fn cannot(verb: &str, error: &io::Error) -> Error {
    let help = "each connection takes two file descriptors; see `ulimit -n`";
    Error::unproven(format!("the proxy cannot {verb}: {error}"))
        .note("help", if error.raw_os_error() == Some(libc::EMFILE) { help } else { "" })
}

impl Switch {
    pub(super) fn change(&mut self, change: Change, only: Option<usize>, fired: &Fired) {
        for direction in (0..2).filter(|&direction| only.is_none_or(|only| only == direction)) {
            change.apply(&mut self.faults[direction], fired.clone());
            if let Change::CutAfter(_) = change {
                self.connections.values_mut().for_each(|it| it.lanes[direction].passed = 0);
            }
        }
    }

    pub(super) fn add_partition(&mut self, sides: Arc<Sides>) {
        self.judge(&sides, 0);
        self.partitions.push(sides);
    }

    pub(super) fn remove_partition(&mut self, sides: &Arc<Sides>) {
        sides.fired.heal();
        self.partitions.retain(|known| !Arc::ptr_eq(known, sides));
        for connection in self.connections.values_mut() {
            connection.crossings.retain(|(known, _)| !Arc::ptr_eq(known, sides));
        }
    }

    /// Has a partition judge the connections from the key `first` on.
    fn judge(&mut self, sides: &Arc<Sides>, first: usize) {
        let judge = Judge::new(sides, (Ipv4Addr::LOCALHOST, self.port).into(), self.server);
        for (_, connection) in self.connections.range_mut(first..) {
            let crossing = judge.crossing(connection.client, connection.accepted_at);
            connection.crossings.push((sides.clone(), crossing));
        }
    }

    /// Deals with what is ready.
    fn pass(&mut self, waits: bool) {
        let left = self.clock.set(self.alarms.first().map(|alarm| alarm.0));
        let until_accept = self.accept_at.map(|at| at.saturating_duration_since(Instant::now()));
        let mut limit = match waits && self.busy.is_empty() {
            true => left.into_iter().chain(until_accept).min(),
            false => Some(Duration::ZERO),
        };
        // Often enough for every socket to have its turn.
        for _ in 0..=2 * (self.connections.len() + 1) / EVENTS_AT_ONCE {
            if self.take_events(limit.replace(Duration::ZERO)) < EVENTS_AT_ONCE {
                break;
            }
        }
        let now = self.clock.now();
        self.busy
            .extend(self.alarms.iter().take_while(|alarm| alarm.0 <= now).map(|alarm| alarm.1));
        if self.accept_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.accept();
        }
        self.serve_busy();
    }

    /// Returns their number. Each comes only once, so it is noted until it has been dealt with.
    fn take_events(&mut self, limit: Option<Duration>) -> usize {
        let _ = self.poll.poll(&mut self.events, limit);
        for event in &self.events {
            match event.token() {
                BELL => self.has_rung = true,
                LISTENER => _ = self.accept_at.get_or_insert_with(Instant::now),
                Token(token) => {
                    let Some(connection) = self.connections.get_mut(&(token / 2)) else { continue };
                    connection.has_news[token % 2] = true;
                    self.busy.push(token / 2);
                }
            }
        }
        self.events.iter().count()
    }

    fn accept(&mut self) {
        let (first, Some(listener)) = (self.last_key + 1, &self.listener) else { return };
        self.accept_at = Some(Instant::now());
        for _ in 0..ACCEPTED_AT_ONCE {
            let key = self.last_key + 1;
            match listener.accept().and_then(|client| Connection::new(key, client, &self.route)) {
                Ok(connection) => {
                    self.connections.insert(key, connection);
                    self.busy.push(key);
                    self.last_key = key;
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.accept_at = None;
                    break;
                }
                Err(error) => {
                    (self.report)(cannot("accept a connection", &error));
                    self.accept_at = Some(Instant::now() + SLOW);
                    break;
                }
            }
        }
        self.partitions.clone().iter().for_each(|sides| self.judge(sides, first));
    }

    /// Gives each a turn, the oldest first.
    fn serve_busy(&mut self) {
        let mut keys = std::mem::take(&mut self.busy);
        sort::ascending(&mut keys);
        keys.dedup();
        for key in keys {
            let Some(connection) = self.connections.get_mut(&key) else { continue };
            if let Some(due) = connection.due() {
                self.alarms.remove(&(due, key));
            }
            // The second read mostly finds nothing more, which saves a pass.
            for _ in 0..2 {
                let now = self.clock.now();
                if let Err(error) =
                    connection.serve(&self.faults, &self.route, &mut self.buffer, now)
                {
                    (self.report)(cannot("call its server", &error));
                }
                if !connection.is_busy() {
                    break;
                }
            }
            if connection.is_over() {
                self.connections.remove(&key);
            } else {
                self.alarms.extend(connection.due().map(|due| (due, key)));
                self.busy.extend(connection.is_busy().then_some(key));
            }
        }
        self.keep_listener();
    }

    /// A refusal cannot be seen from here, so a cut refuses connections only once it has hit one.
    fn keep_listener(&mut self) {
        let has_hit = |faults: &Faults| faults.cut.as_ref().is_some_and(Fired::get);
        if has_hit(&self.faults[0]) && has_hit(&self.faults[1]) {
            // A child that another thread is forking may hold it too, which closing would not end.
            self.listener
                .take()
                .inspect(|listener| _ = shutdown(listener.as_raw_fd(), Shutdown::Both));
        } else if self.listener.is_none() {
            let listener = bind(self.port, &self.route.registry);
            self.listener = listener.map_err(|it| (self.report)(cannot("listen", &it))).ok();
        }
    }
}
