//! Whether a packet matters to a program. A fault has fired only if it has touched one that does.
//!
//! A packet does not show that by itself: TCP sends again what has arrived if an acknowledgement is
//! lost, and stalls for want of one. So we ask the kernels of the two hosts.

use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};

use harness_checks::outage::Fired;
use harness_core::host::Host;
use harness_sys::{self as sys, TcpProgress};

use super::packet::{Content, Packet};

/// How many quiet connections of one direction are remembered.
const MAX_QUIET: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stake {
    Nothing,
    /// The word that a connection has ended, or that a port is closed.
    End,
    /// A call, a datagram, or bytes that have not arrived.
    Data,
}

/// The sender and the receiver of a segment.
type Connection = (SocketAddrV4, SocketAddrV4);

/// Weighs the packets from one host to another.
pub(super) struct Stakes {
    from: Host,
    to: Host,
    /// The connections that had nothing at stake when a silence dropped a packet of theirs.
    quiet: Vec<Connection>,
}

impl Stake {
    pub(super) fn credit(self, fired: &Fired) {
        if self != Self::Nothing {
            fired.hold(self == Self::Data);
        }
    }
}

impl Stakes {
    pub(super) fn new(from: Host, to: Host) -> Self {
        Self { from, to, quiet: Vec::new() }
    }

    /// Notes that a fault has touched `packet`, which has not been passed on yet.
    pub(super) fn touch(&self, packet: &Packet, fired: &Fired) {
        if !fired.get() {
            self.of(packet).credit(fired);
        }
    }

    /// The same for a silence, which may do its harm later without meeting another packet.
    pub(super) fn silence(&mut self, packet: &Packet, fired: &Fired) {
        self.touch(packet, fired);
        if !fired.get()
            && let Content::Segment { from, to, .. } = packet.content()
            && self.quiet.len() < MAX_QUIET
            && !self.quiet.contains(&(from, to))
            && progress(&self.to, to, from).is_some_and(|receiver| receiver.is_held)
        {
            self.quiet.push((from, to));
        }
    }

    /// What the silence has done to the quiet connections since. One may be waiting for a lost
    /// acknowledgement before it sends more or its end, or have given up on its keep-alives.
    pub(super) fn of_quiet_connections(&mut self) -> Stake {
        let mut stake = Stake::Nothing;
        self.quiet.retain(|&(from, to)| {
            let (sender, receiver) = (progress(&self.from, from, to), progress(&self.to, to, from));
            stake = stake.max(match (sender, receiver) {
                (_, None) => Stake::End,
                (_, Some(receiver)) if receiver.unsent > 0 => Stake::Data,
                (Some(one), Some(other)) if keeps_end(one, other) || keeps_end(other, one) => {
                    Stake::End
                }
                _ => Stake::Nothing,
            });
            receiver.is_some()
        });
        stake
    }

    pub(super) fn forget_quiet_connections(&mut self) {
        self.quiet.clear();
    }

    fn of(&self, packet: &Packet) -> Stake {
        let is_for_many = packet.destination() != self.to.address();
        match packet.content() {
            Content::Notice => Stake::End,
            Content::Datagram(port) if is_for_many && !self.hears(packet.destination(), port) => {
                Stake::Nothing
            }
            Content::LaterFragment if is_for_many => Stake::Nothing,
            Content::Datagram(_) | Content::LaterFragment | Content::Other => Stake::Data,
            Content::Segment { from, to, has_data, is_last, is_reset } => {
                let Some(receiver) = progress(&self.to, to, from) else {
                    // Its sender would have been told that nobody is there.
                    return if has_data { Stake::Data } else { Stake::Nothing };
                };
                let is_behind = |sender: TcpProgress| sender.sent > receiver.received;
                let has_news = has_data && progress(&self.from, from, to).is_none_or(is_behind);
                if has_news || (receiver.unsent > 0 && !is_reset) {
                    Stake::Data
                } else if receiver.is_held && (is_reset || (is_last && receiver.is_receiving)) {
                    Stake::End
                } else {
                    Stake::Nothing
                }
            }
        }
    }

    /// Whether the receiving host has a UDP socket on `port`, and has joined `address` if that is a group.
    fn hears(&self, address: Ipv4Addr, port: u16) -> bool {
        let read = |name| fs::read_to_string(format!("/proc/thread-self/net/{name}"));
        let look = || ["udp", "udp6", "igmp"].map(|name| read(name).unwrap_or_default());
        let [udp, udp6, groups] = self.to.network().enter(look).unwrap_or_default();
        let port = format!(":{port:04X}");
        let group = format!("{:08X}", u32::from_ne_bytes(address.octets()));
        let mut bound =
            udp.lines().chain(udp6.lines()).filter_map(|row| row.split_whitespace().nth(1));
        bound.any(|local| local.ends_with(&port))
            && (!address.is_multicast() || groups.contains(&group))
    }
}

/// Whether a program has yet to hear that the other has ended its stream.
fn keeps_end(sender: TcpProgress, receiver: TcpProgress) -> bool {
    sender.is_ending && receiver.is_held && receiver.is_receiving
}

fn progress(host: &Host, local: SocketAddrV4, remote: SocketAddrV4) -> Option<TcpProgress> {
    host.network().enter(|| sys::tcp_progress(local.into(), remote.into())).ok()?
}
