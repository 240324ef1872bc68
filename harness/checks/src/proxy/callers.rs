//! Accounts for every TCP connection to a port on which a side listens.
//!
//! One that is open at a look has a holder. One that has come and gone is in the kernel's notices, and
//! is in order only if the test has made it, or a command that the test has sent to that port.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;

use harness_base::{VecMap, VecSet};
use harness_sys::{self as sys, Closings, InetSocket};

use super::bypass::{Look, Way, is_local, reaches};
use super::holdings::Holder;
use super::sides::{TICK, before, is_own};

/// The two ends of a connection.
type Ends = (SocketAddr, SocketAddr);

#[derive(Default)]
pub(super) struct Callers {
    /// What has been idle since then was over before the partition.
    began: u64,
    heard_at: u64,
    /// Those of the last look.
    listeners: Vec<(SocketAddr, Holder)>,
    /// Every port that a side has listened on.
    ports: VecSet<u16>,
    /// From the client to the server, those that have been judged.
    settled: HashSet<Ends>,
    /// Those that have ended since the last look, from either end, with the earliest time of their last data.
    closed: Vec<(Ends, u64)>,
}

impl Callers {
    /// Keeps the notices that `take` gives, for the next look.
    pub(super) fn hear(
        &mut self,
        take: &dyn Fn() -> io::Result<Vec<InetSocket>>,
    ) -> io::Result<()> {
        // A notice has no time of its own. It has come since the last were taken.
        let earliest = std::mem::replace(&mut self.heard_at, sys::now()).max(self.began);
        let (closed, latest) = (take()?, sys::now());
        // One that was reset long ago ends only when its process gets round to closing it.
        for socket in closed.iter().filter(|it| before(latest, it.idle) >= self.began) {
            if let Some(remote) = socket.remote {
                self.closed.push(((socket.local, remote), before(earliest, socket.idle)));
            }
        }
        Ok(())
    }

    pub(super) fn judge(&mut self, look: &Look<'_>, closings: &Closings) -> io::Result<()> {
        let (mut listeners, mut open) = (Vec::new(), Vec::new());
        for socket in &look.table.tcp {
            match (socket.remote, look.holdings.holder(socket.inode)) {
                (Some(remote), _) => open.push(((socket.local, remote), socket.inode)),
                (None, Some(holder)) => listeners.push((socket.local, holder.clone())),
                (None, None) => {}
            }
        }
        let (open, known) = (VecMap::from(open), self.ports.len());
        for (address, _) in &listeners {
            self.ports.insert(address.port());
        }
        if self.ports.len() > known {
            closings.follow(&self.ports)?;
        }
        let earlier = std::mem::replace(&mut self.listeners, listeners.clone());
        listeners.extend(earlier);
        let callee = |(client, server): Ends| {
            let found = listeners.iter().find(|(bound, _)| reaches(server, *bound));
            found.map(|(_, holder)| holder).filter(|_| is_local(client, server))
        };
        let mut unseen = Vec::new();
        for &((server, client), accepted) in &open {
            let (ends, inode) = ((client, server), open.get(&(client, server)).copied().flatten());
            // A server may have closed its listener. Then the lower port is likely to be its own.
            let is_server = || callee((server, client)).is_none() && server.port() <= client.port();
            let holder = || look.holdings.holder(accepted).filter(|_| is_server());
            let Some(to) = callee(ends).or_else(holder) else { continue };
            if let Some(from) = look.holdings.holder(inode) {
                look.report_across(from, to, Way::Port(server.port()), &format!("TCP {server}"));
            } else if look.since.is_some() && !self.settled.contains(&ends) {
                // It is an outsider's only if it has outlasted the look at the sides.
                if inode.is_none() || caller_of(ends) != inode {
                    unseen.push((ends, u64::MAX));
                    continue;
                }
            }
            self.settled.insert(ends);
        }
        let Some(since) = look.since else {
            self.began = sys::now() + TICK.as_nanos() as u64;
            return Ok(());
        };
        for ((one, other), active) in VecMap::from(std::mem::take(&mut self.closed)) {
            unseen.extend([((one, other), active), ((other, one), active)]);
        }
        for (ends @ (client, server), active) in unseen {
            let Some(to) = callee(ends).filter(|_| !self.settled.contains(&ends)) else { continue };
            let since = before(since.min(active), TICK);
            // One that is still open is too new for this look.
            if caller_of(ends).is_some() || is_own(client, server, since) {
                continue;
            } else if !look.sides.has_sent_to(server.port(), since) {
                let what = format!(
                    "a caller of TCP {server} of `{}` was gone before it could be seen",
                    to.name
                );
                look.bypasses.add(Way::Port(server.port()), false, what);
            }
            self.settled.insert(ends);
        }
        Ok(())
    }
}

/// The inode of the client's socket, while a process holds it.
fn caller_of((client, server): Ends) -> Option<u64> {
    sys::tcp_socket(client, Some(server))?.inode
}
