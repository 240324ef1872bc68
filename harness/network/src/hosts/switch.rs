//! Takes in the packets that the gateway diverts, and those for many hosts, and sends them on.

use std::io;
use std::net::{SocketAddr, SocketAddrV4};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use harness_base::{VecMap, VecSet};
use harness_checks::outage::Fired;
use harness_core::host::Host;
use harness_core::scenario::Alarm;
use harness_sys::netlink::Netlink;
use harness_sys::{self as sys, SocketTable, Tap, TapSpec};

use super::lane::{Change, Fate, Lane};
use super::packet::Packet;
use super::routes::{self, BROADCAST, CARRIED_END, Path, STOPPED_END, address_of, number_of};
use super::stake::Stakes;
use crate::gateway::Plug;

/// How many packets can wait for the thread. That is about three times what one TCP connection may
/// have under way.
pub(super) const MAX_WAITING: usize = 8192;
/// How much the delays of all links can hold.
pub(super) const MAX_HELD: usize = 128 << 20;
/// What it takes to keep a packet, beside its bytes.
const OVERHEAD: usize = 64;
/// So many are read before the delayed packets and the test's orders get their turn.
const BATCH: usize = 64;
/// A socket answers at once, unless its program is in the middle of a call on it.
const RESET_LIMIT: Duration = Duration::from_secs(10);

/// A direction between two hosts, by their numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Way {
    pub(super) from: usize,
    pub(super) to: usize,
}

/// The packets that the switch has lost, though no fault said so.
#[derive(Clone, Copy, Default)]
pub(super) struct Losses {
    /// They came faster than it could take them.
    pub(super) overrun: u64,
    /// The delays held too much already.
    pub(super) unheld: u64,
    /// The kernel did not hand them over whole, or did not take them back.
    pub(super) failed: u64,
    /// These were to be dropped or refused anyway, but their fault has not seen them.
    pub(super) unseen: u64,
}

/// Its thread is in the gateway's network.
pub(super) struct Switch {
    kernel: Netlink,
    carried: Tap,
    /// It is opened when it is first needed, since that takes the kernel some milliseconds.
    stopped: Option<Tap>,
    /// By the hosts' numbers.
    plugs: Vec<Plug>,
    /// All but the test's own, whose number is 0.
    hosts: Vec<Host>,
    /// Only those with a fault.
    lanes: VecMap<Way, Lane>,
    held_bytes: usize,
    /// It is set for the first held packet, and tells the time by which they are due.
    clock: Alarm,
    losses: Losses,
}

impl Way {
    pub(super) fn between(from: &Host, to: &Host) -> Self {
        Self { from: number_of(from.address()), to: number_of(to.address()) }
    }

    pub(super) fn back(self) -> Self {
        Self { from: self.to, to: self.from }
    }
}

impl Switch {
    pub(super) fn open(own: Plug, clock: Alarm) -> io::Result<Self> {
        let kernel = Netlink::open()?;
        routes::prepare_gateway(&kernel, own)?;
        let (device, broadcast) = (CARRIED_END, Some(BROADCAST));
        let carried =
            Tap::open(&TapSpec { device, broadcast, slots: MAX_WAITING, slot_size: 2048 })?;
        let (stopped, hosts, lanes, losses) = Default::default();
        Ok(Self {
            kernel,
            carried,
            stopped,
            plugs: vec![own],
            hosts,
            lanes,
            held_bytes: 0,
            clock,
            losses,
        })
    }

    pub(super) fn add_host(&mut self, host: Host, plug: Plug) {
        self.hosts.push(host);
        self.plugs.push(plug);
    }

    /// Waits until there is something to do or `bell` can be read, and does a batch of it.
    pub(super) fn serve(&mut self, bell: BorrowedFd<'_>) -> bool {
        let left = self.clock.set(self.lanes.values().filter_map(Lane::due).min());
        let due = left.map(|left| Instant::now() + left);
        let stopped = self.stopped.as_ref().unwrap_or(&self.carried);
        let ready = sys::wait_readable(&[bell, self.carried.as_fd(), stopped.as_fd()], due);
        self.take_packets(BATCH);
        self.release_due();
        ready & 1 != 0
    }

    /// Deals with all that has come by now.
    pub(super) fn catch_up(&mut self) {
        self.take_packets(MAX_WAITING);
        self.release_due();
    }

    /// Brings up to date which faults have fired, and tells what was lost without one.
    pub(super) fn review(&mut self) -> io::Result<Losses> {
        self.lanes.values_mut().for_each(Lane::review_silences);
        self.losses.overrun += u64::from(self.carried.take_overflow()?);
        if let Some(stopped) = &self.stopped {
            self.losses.unseen += u64::from(stopped.take_overflow()?);
        }
        Ok(self.losses)
    }

    /// Puts each change into force, for the packets that a delay holds too.
    pub(super) fn change(&mut self, changes: Vec<(Way, Change)>, fired: &Fired) -> io::Result<()> {
        let mut ways = Vec::new();
        for (way, change) in changes {
            let [from, to] = [way.from, way.to].map(|number| self.hosts[number - 1].clone());
            self.lanes
                .or_insert(way, Lane::new(Stakes::new(from, to)))
                .change(change, fired.clone());
            ways.push(way);
        }
        // Before the path changes, so that no packet overtakes these.
        self.release_due();
        self.catch_up();
        for way in ways {
            self.divert(way)?;
        }
        self.catch_up();
        Ok(())
    }

    fn divert(&mut self, way: Way) -> io::Result<()> {
        let Some(lane) = self.lanes.get_mut(&way) else { return Ok(()) };
        let path = lane.needed_path();
        if path == Path::Stopped && self.stopped.is_none() {
            let (device, slots) = (STOPPED_END, MAX_WAITING);
            self.stopped =
                Some(Tap::open(&TapSpec { device, broadcast: None, slots, slot_size: 256 })?);
        }
        if path != lane.path {
            routes::divert(&self.kernel, [way.from, way.to].map(address_of), lane.path, path)?;
            lane.path = path;
        }
        if path == Path::Direct {
            self.lanes.remove(&way);
        }
        Ok(())
    }

    /// Resets the TCP connections between two hosts, of which `from` has been cut off from `to`.
    pub(super) fn reset_connections(
        &mut self,
        from: &Host,
        to: &Host,
        cut: &Fired,
    ) -> io::Result<()> {
        let way = Way::between(from, to);
        let mut ends = vec![(from, to)];
        // Otherwise the other end hears of it as soon as the other faults let it.
        if !self.is_silent(way) && !self.lanes.contains_key(&way.back()) {
            ends.push((to, from));
        }
        let deadline = Instant::now() + RESET_LIMIT;
        for (host, peer) in ends {
            let mut open = connections(host, peer)?;
            while !open.is_empty() {
                cut.set();
                for &(local, remote) in &open {
                    self.send(number_of(host.address()), &mut Packet::challenge(remote, local));
                    self.take_packets(BATCH);
                }
                self.catch_up();
                let still_open = VecSet::from(connections(host, peer)?);
                open.retain(|connection| still_open.contains(connection));
                if !open.is_empty() && Instant::now() > deadline {
                    return Err(io::Error::other("a connection has outlasted its reset by 10s"));
                }
            }
        }
        Ok(())
    }

    pub(super) fn has_faults(&self, way: Way) -> bool {
        self.lanes.get(&way).is_some_and(Lane::has_faults)
    }

    fn is_silent(&self, way: Way) -> bool {
        self.lanes.get(&way).is_some_and(Lane::is_silent)
    }

    fn take_packets(&mut self, limit: usize) {
        for _ in 0..limit {
            let Some(frame) = self.carried.take() else { break };
            if !frame.is_whole {
                self.losses.failed += 1;
            } else if let Some(packet) = Packet::of(frame) {
                self.route(packet);
            }
        }
        for _ in 0..limit {
            let Some(frame) = self.stopped.as_mut().and_then(Tap::take) else { break };
            if let Some(packet) = Packet::of(frame) {
                self.route(packet);
            }
        }
    }

    fn route(&mut self, packet: Packet) {
        let (from, to) = (number_of(packet.source()), number_of(packet.destination()));
        if to < self.plugs.len() {
            return self.admit(Way { from, to }, packet);
        }
        for to in (0..self.plugs.len()).filter(|&to| to != from) {
            self.admit(Way { from, to }, packet.clone());
        }
    }

    fn admit(&mut self, way: Way, packet: Packet) {
        let Some(lane) = self.lanes.get_mut(&way).filter(|lane| lane.delays()) else {
            return self.pass(way, packet);
        };
        let size = packet.bytes().len() + OVERHEAD;
        if self.held_bytes + size > MAX_HELD {
            self.losses.unheld += 1;
        } else {
            self.held_bytes += size;
            lane.hold(packet, self.clock.now());
        }
    }

    fn release_due(&mut self) {
        let (now, mut due) = (self.clock.now(), Vec::new());
        for (way, lane) in self.lanes.iter() {
            if lane.due().is_some_and(|due| due <= now) {
                due.push(*way);
            }
        }
        for way in due {
            while let Some(packet) = self.lanes.get_mut(&way).and_then(|lane| lane.release(now)) {
                self.held_bytes -= packet.bytes().len() + OVERHEAD;
                self.pass(way, packet);
            }
        }
    }

    fn pass(&mut self, way: Way, mut packet: Packet) {
        match self.lanes.get_mut(&way).map_or(Fate::Passes, |lane| lane.fate(&packet)) {
            Fate::Passes => self.send(way.to, &mut packet),
            Fate::PassesTwice => {
                self.send(way.to, &mut packet);
                self.send(way.to, &mut packet);
            }
            Fate::Dropped => {}
            Fate::Refused => self.refuse(way, &packet),
        }
    }

    /// Nobody answers a packet that is meant for many.
    fn refuse(&mut self, way: Way, packet: &Packet) {
        if packet.destination() != address_of(way.to) {
            return;
        }
        if let Some(mut refusal) = packet.refusal() {
            self.send(way.from, &mut refusal);
        }
        if let Some(mut reset) = packet.reset_in_its_place().filter(|_| !self.is_silent(way)) {
            self.send(way.to, &mut reset);
        }
    }

    fn send(&mut self, host: usize, packet: &mut Packet) {
        // It was sent while its link was stopped, and the heal has not returned yet.
        if !packet.is_whole() {
            return;
        }
        let (plug, destination) = (self.plugs[host], packet.destination());
        if destination == address_of(host) {
            packet.address_to(plug.mac);
        } else if !destination.is_multicast() {
            packet.address_to([0xff; 6]);
        }
        if self.carried.send(plug.index, packet.bytes()).is_err() {
            self.losses.failed += 1;
        }
    }
}

/// The local and the remote address of each TCP connection that `host` has with `peer`.
fn connections(host: &Host, peer: &Host) -> io::Result<Vec<(SocketAddrV4, SocketAddrV4)>> {
    let mut connections = Vec::new();
    for socket in host.network().enter(SocketTable::read_tcp)?? {
        if let (SocketAddr::V4(local), Some(SocketAddr::V4(remote))) = (socket.local, socket.remote)
            && (*local.ip(), *remote.ip()) == (host.address(), peer.address())
        {
            connections.push((local, remote));
        }
    }
    Ok(connections)
}
