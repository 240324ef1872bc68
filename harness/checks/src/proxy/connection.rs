//! One client's connection, and the one to the server that stands for it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use harness_sys as sys;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use nix::sys::socket::{setsockopt, sockopt};

use super::faults::{Faults, TO_CLIENT, TO_SERVER};
use super::lane::{Halt, Lane};
use super::sides::{Crossing, Sides, loopbacks};
use crate::outage::Fired;

pub(super) struct Connection {
    /// The events of its ends have twice this as their token, plus the end.
    key: usize,
    /// The client's socket, and the server's once it has been called. `None` again after a reset.
    ends: [Option<TcpStream>; 2],
    /// Each end has had an event since it last had nothing to read.
    pub(super) has_news: [bool; 2],
    pub(super) client: SocketAddr,
    pub(super) accepted_at: u64,
    dial: Dial,
    pub(super) lanes: [Lane; 2],
    halts: [Halt; 2],
    /// What each partition in force makes of it.
    pub(super) crossings: Vec<(Arc<Sides>, Crossing)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dial {
    /// Through a silence, the server does not hear of it.
    NotYet,
    /// At this one of the [`loopbacks`].
    Ringing(usize),
    Answered,
}

/// How connections reach their server.
pub(super) struct Route {
    pub(super) target: u16,
    pub(super) registry: Registry,
    /// Nobody has listened when a client came.
    pub(super) was_down: Arc<AtomicBool>,
}

impl Connection {
    pub(super) fn new(
        key: usize,
        (socket, client): (TcpStream, SocketAddr),
        route: &Route,
    ) -> io::Result<Self> {
        let (ends, lanes, crossings) = Default::default();
        let (has_news, halts, accepted_at) = ([false; 2], [Halt::Idle; 2], sys::now());
        let dial = Dial::NotYet;
        let mut new =
            Self { key, ends, has_news, client, accepted_at, dial, lanes, halts, crossings };
        new.attach(TO_SERVER, socket, route)?;
        Ok(new)
    }

    fn attach(&mut self, end: usize, mut socket: TcpStream, route: &Route) -> io::Result<()> {
        let _ = socket.set_nodelay(true);
        let token = Token(2 * self.key + end);
        route.registry.register(&mut socket, token, Interest::READABLE | Interest::WRITABLE)?;
        self.ends[end] = Some(socket);
        Ok(())
    }

    /// Whether there is something to read at this end, for which no further event may come.
    fn can_read(&self, end: usize) -> bool {
        self.has_news[end] && self.ends[end].is_some() && self.lanes[end].has_room()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.can_read(TO_SERVER) || self.can_read(TO_CLIENT)
    }

    /// When a delay or a throttle next lets something pass.
    pub(super) fn due(&self) -> Option<Instant> {
        match self.halts {
            [Halt::Until(one), Halt::Until(other)] => Some(one.min(other)),
            [Halt::Until(due), _] | [_, Halt::Until(due)] => Some(due),
            _ => None,
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.lanes[TO_SERVER].is_done() && self.lanes[TO_CLIENT].is_done()
    }

    /// Reads once from each end, and passes on what may pass. An error is the machine's, and not the server's.
    pub(super) fn serve(
        &mut self,
        faults: &[Faults; 2],
        route: &Route,
        buffer: &mut [u8],
        now: Instant,
    ) -> io::Result<()> {
        let served = self.read(route, buffer, now).and_then(|()| self.forward(faults, route, now));
        served.inspect_err(|_| self.reset(now))
    }

    fn read(&mut self, route: &Route, buffer: &mut [u8], now: Instant) -> io::Result<()> {
        for end in [TO_SERVER, TO_CLIENT] {
            let Some(socket) = self.ends[end].as_ref().filter(|_| self.can_read(end)) else {
                continue;
            };
            let (TO_CLIENT, Dial::Ringing(tried)) = (end, self.dial) else {
                self.has_news[end] = self.lanes[end].read(socket, buffer, now);
                continue;
            };
            // A reset is for a later read to find, after what the server has sent before it.
            let answer = socket.peer_addr().map(drop).or_else(|_| socket.peek(&mut [0]).map(drop));
            match answer.map_err(|error| error.kind()) {
                Ok(()) => self.dial = Dial::Answered,
                Err(io::ErrorKind::WouldBlock | io::ErrorKind::NotConnected) => {
                    self.has_news[end] = false;
                }
                Err(io::ErrorKind::ConnectionRefused) => self.call(tried + 1, route, now)?,
                Err(_) => self.reset(now),
            }
        }
        Ok(())
    }

    fn forward(&mut self, faults: &[Faults; 2], route: &Route, now: Instant) -> io::Result<()> {
        if let [Faults { cut: Some(one), .. }, Faults { cut: Some(other), .. }] = faults {
            [one, other].into_iter().for_each(Fired::set);
            self.reset(now);
            return Ok(());
        }
        let is_parted = !self.crossings.is_empty() && self.is_parted(route, now);
        for direction in [TO_SERVER, TO_CLIENT] {
            let (faults, is_calling) =
                (&faults[direction], direction == TO_SERVER && self.dial == Dial::NotYet);
            (self.halts[direction], self.lanes[direction].is_delayed) = (Halt::Idle, false);
            if is_parted || self.is_over() {
                continue;
            } else if let Some(fired) = faults.cut.as_ref().filter(|_| self.dial == Dial::Answered)
            {
                fired.set();
                self.lanes[direction].sever(self.ends[1 - direction].as_ref());
            } else if let Some(fired) = &faults.silence {
                let lane = &self.lanes[direction];
                if is_calling || lane.has_traffic() {
                    fired.hold(is_calling || lane.has_bytes());
                }
            } else if is_calling {
                self.call(0, route, now)?;
            } else if self.dial == Dial::Answered {
                self.write(direction, faults, now);
            }
        }
        Ok(())
    }

    fn write(&mut self, direction: usize, faults: &Faults, now: Instant) {
        let Some(receiver) = &self.ends[1 - direction] else { return };
        match self.lanes[direction].write(receiver, faults, now) {
            Halt::Reset => self.reset(now),
            // A reset could overtake the last bytes, so their receiver gets an ordinary end.
            Halt::Spent => {
                self.lanes[direction].sever(Some(receiver));
                self.lanes[direction].close(now);
                self.lanes[1 - direction].sever(None);
                self.ends[direction].take().into_iter().for_each(reset);
                self.halts = [Halt::Idle; 2];
            }
            halt => self.halts[direction] = halt,
        }
    }

    /// Whether a partition holds it up, which is then that partition's doing.
    fn is_parted(&mut self, route: &Route, now: Instant) -> bool {
        let is_new = self.dial == Dial::NotYet;
        let [sent, answered] = self.lanes.each_ref().map(Lane::has_bytes);
        let (mut is_parted, mut is_refused) = (false, false);
        for (sides, crossing) in &mut self.crossings {
            match *crossing {
                Crossing::Across => {
                    is_parted = true;
                    if is_new || self.lanes.iter().any(Lane::has_traffic) {
                        sides.fired.hold(is_new || sent || answered);
                    }
                }
                // A server that began to listen now would get a connection that was never judged.
                Crossing::NoServer => is_refused |= is_new,
                Crossing::Hidden if sent || answered => sides.report_unknown(crossing),
                Crossing::CallerGone if sent => sides.report_unknown(crossing),
                Crossing::Hidden | Crossing::CallerGone | Crossing::Within => {}
            }
        }
        if is_refused {
            route.was_down.store(true, SeqCst);
            self.reset(now);
        }
        is_parted
    }

    /// Calls the first of the [`loopbacks`] that has not been `tried`. That does not block, so a server with
    /// a full backlog holds up no other connection.
    fn call(&mut self, tried: usize, route: &Route, now: Instant) -> io::Result<()> {
        for (index, address) in loopbacks(route.target).into_iter().enumerate().skip(tried) {
            match TcpStream::connect(address) {
                Ok(server) => {
                    self.dial = Dial::Ringing(index);
                    return self.attach(TO_CLIENT, server, route);
                }
                // The machine may have no IPv6.
                Err(error)
                    if error.kind() == io::ErrorKind::ConnectionRefused || address.is_ipv6() => {}
                Err(error) => return Err(error),
            }
        }
        route.was_down.store(true, SeqCst);
        self.reset(now);
        Ok(())
    }

    fn reset(&mut self, now: Instant) {
        self.ends.iter_mut().filter_map(Option::take).for_each(reset);
        for lane in &mut self.lanes {
            lane.sever(None);
            lane.close(now);
        }
    }
}

fn reset(socket: TcpStream) {
    let _ = setsockopt(&socket, sockopt::Linger, &libc::linger { l_onoff: 1, l_linger: 0 });
}
