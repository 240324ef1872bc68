//! The ways round a partition that have been found, and those which one look shows outright.

use std::net::SocketAddr;
use std::sync::Mutex;

use harness_base::{Error, lock};
use harness_base::{VecMap, VecSet};
use harness_sys::SocketTable;

use super::holdings::{Holder, Holdings};
use super::sides::Sides;

const MAX_BYPASSES: usize = 100;

/// What a bypass leads to. Each is reported once.
#[derive(PartialEq)]
pub(super) enum Way {
    Port(u16),
    Other(String),
}

#[derive(Default)]
pub(super) struct Bypasses(Mutex<Found>);

#[derive(Default)]
struct Found {
    all: Vec<(Way, Error)>,
    allowed: Vec<Way>,
}

impl Bypasses {
    /// `is_sure` if it is known to be between the sides.
    pub(super) fn add(&self, way: Way, is_sure: bool, what: String) {
        let Found { all, allowed } = &mut *lock(&self.0);
        if all.len() >= MAX_BYPASSES || allowed.contains(&way) || all.iter().any(|it| it.0 == way) {
            return;
        }
        let help = match way {
            Way::Port(_) => {
                "have each caller use the port of a proxy, also where nodes tell each other their\n\
                addresses. If this is meant, call `allow_port(..)` on the partition"
            }
            Way::Other(_) => {
                "have the sides use TCP, through proxies. If this is meant, read the `reasons()` of\n\
                the partition's `finish()`"
            }
        };
        let message = match is_sure {
            true => format!("the sides have a way round the partition: {what}"),
            false => format!("the sides may have talked round the partition: {what}"),
        };
        all.push((way, Error::unproven(message).note("help", help)));
    }

    pub(super) fn allow(&self, way: Way) {
        let found = &mut *lock(&self.0);
        found.all.retain(|(known, _)| *known != way);
        found.allowed.push(way);
    }

    pub(super) fn errors(&self) -> Vec<Error> {
        lock(&self.0).all.iter().map(|(_, error)| error.clone()).collect()
    }
}

/// Whether what is sent to `address` comes to a socket that is bound to `bound`, if it stays on the machine.
pub(super) fn reaches(address: SocketAddr, bound: SocketAddr) -> bool {
    address.port() == bound.port() && (bound.ip().is_unspecified() || address.ip() == bound.ip())
}

/// Whether the two ends of a connection are on this machine, as far as their addresses show.
pub(super) fn is_local(one: SocketAddr, other: SocketAddr) -> bool {
    one.ip() == other.ip() || one.ip().is_loopback() || other.ip().is_loopback()
}

pub(super) struct Look<'a> {
    pub(super) sides: &'a Sides,
    pub(super) bypasses: &'a Bypasses,
    pub(super) table: SocketTable,
    pub(super) holdings: Holdings,
    /// When the look before this one began. The first only learns how things stand.
    pub(super) since: Option<u64>,
}

impl Look<'_> {
    /// Reports `what` if the two are on different sides.
    pub(super) fn report_across(&self, from: &Holder, to: &Holder, way: Way, what: &str) {
        if from.side != to.side {
            let what = format!("`{}` is connected to {what} of `{}`", from.name, to.name);
            self.bypasses.add(way, true, what);
        }
    }

    /// Reports the connections between the sides, in every protocol but TCP.
    pub(super) fn report_connections(&self) {
        let held = |inode| self.holdings.holder(inode);
        let udp =
            Vec::from_iter(self.table.udp.iter().filter_map(|it| Some((it, held(it.inode)?))));
        for (socket, from) in &udp {
            let Some(remote) = socket.remote.filter(|&it| is_local(it, socket.local)) else {
                continue;
            };
            for (_, to) in udp.iter().filter(|(other, _)| reaches(remote, other.local)) {
                self.report_across(from, to, Way::Port(remote.port()), &format!("UDP {remote}"));
            }
        }
        for socket in &self.table.unix {
            let (Some(from), Some(to)) = (held(Some(socket.inode)), held(socket.peer)) else {
                continue;
            };
            let peer = self.table.unix.iter().find(|it| Some(it.inode) == socket.peer);
            let name = peer.and_then(|it| it.name.as_deref());
            // A server's end has its name, and is reported from the client's.
            if name.is_some() || socket.name.is_none() {
                self.report_across(from, to, Way::Other(unix_label(name)), &unix_label(name));
            }
        }
        self.report_other_protocols();
    }

    /// Of these nothing is known but who has such sockets.
    fn report_other_protocols(&self) {
        let inet = self.table.tcp.iter().chain(&self.table.udp).filter_map(|it| it.inode);
        let listed = VecSet::from_iter(inet.chain(self.table.unix.iter().map(|it| it.inode)));
        let mut first_holders = VecMap::new();
        for (_, holder) in self.holdings.holders.iter().filter(|it| !listed.contains(&it.0)) {
            let is_other =
                |name: &String| !self.table.protocols.iter().any(|it| name.starts_with(it));
            let Some(name) = holder.socket.protocol().filter(is_other) else { continue };
            let name = name.trim_end_matches("v6");
            let first: &Holder = first_holders.or_insert(name.to_owned(), holder);
            if first.side != holder.side {
                let what =
                    format!("`{}` and `{}` both have {name} sockets", first.name, holder.name);
                self.bypasses.add(Way::Other(name.into()), false, what);
            }
        }
    }
}

pub(super) fn unix_label(name: Option<&std::path::Path>) -> String {
    match name {
        Some(name) => format!("the Unix socket {}", name.to_string_lossy().replace('\0', "@")),
        None => "a Unix socket".into(),
    }
}
