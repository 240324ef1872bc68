//! The sides' UDP and Unix sockets that are open to all, and whose callers leave no notice.
//!
//! A meter shows that one has been used. That is in order only if the test accounts for it.

use std::path::{Path, PathBuf};

use harness_base::{VecMap, VecSet};
use harness_core::process::command::Commands;
use harness_sys::{self as sys, Meter, MeterReading, OwnCall};

use super::bypass::{Look, Way, unix_label};
use super::holdings::Holder;
use super::sides::{TICK, before};

/// By inode.
#[derive(Default)]
pub(super) struct Doors(VecMap<u64, Door>);

struct Door {
    address: Address,
    /// The name of the command that has it.
    owner: String,
    meter: Option<Meter>,
    /// At the last look and at this one.
    readings: [Option<MeterReading>; 2],
    /// What this look finds has been sent since then.
    since: u64,
    /// The sockets that are connected to it, and whether the last look found a new one.
    guests: VecSet<u64>,
    had_new_guest: bool,
}

enum Address {
    Udp(std::net::SocketAddr),
    Unix(PathBuf),
}

impl Doors {
    pub(super) fn read_meters(&mut self) {
        for door in self.0.values_mut() {
            door.readings = [door.readings[1], door.meter.as_ref().and_then(Meter::read)];
        }
    }

    pub(super) fn judge(&mut self, look: &Look<'_>) {
        let udp = look.table.udp.iter().filter(|it| it.remote.is_none());
        let udp = udp.filter_map(|it| Some((it.inode?, Address::Udp(it.local))));
        let unix = look.table.unix.iter().filter(|it| it.is_open);
        let unix = unix.filter_map(|it| Some((it.inode, Address::Unix(it.name.clone()?))));
        let mut present = Vec::new();
        for (inode, address) in udp.chain(unix) {
            present.push(inode);
            if let Some(holder) = look.holdings.holder(Some(inode))
                && !self.0.contains_key(&inode)
            {
                self.0.insert(inode, Door::new(holder, address, look));
            }
        }
        self.0.values_mut().for_each(|door| door.judge(look));
        let present = VecSet::from(present);
        self.0.retain(&mut |inode, _| present.contains(inode));
    }
}

impl Door {
    fn new(holder: &Holder, address: Address, look: &Look<'_>) -> Self {
        let meter = match &address {
            Address::Udp(_) => Meter::of_udp(holder.socket),
            Address::Unix(name) => Meter::of_unix(holder.socket, name),
        };
        let now = meter.as_ref().and_then(Meter::read);
        // Every use counts of one that is younger than the partition.
        let readings =
            [if look.since.is_some() { Some(MeterReading::default()) } else { now }, now];
        let (owner, guests) = (holder.name.clone(), VecSet::new());
        Self { address, owner, meter, readings, since: 0, guests, had_new_guest: false }
    }

    fn judge(&mut self, look: &Look<'_>) {
        if self.readings[0].is_some_and(|reading| !reading.has_unread) {
            self.since = before(look.since.unwrap_or(0), TICK);
        }
        let is_explained = self.has_new_guest(look);
        let what = match self.readings {
            [_, None] => "may have been used unseen",
            [before, now] if before == now || is_explained || self.is_used_by_test(look) => return,
            _ => "was used by a caller that could not be seen",
        };
        let (way, label) = match &self.address {
            Address::Udp(address) => (Way::Port(address.port()), format!("UDP {address}")),
            Address::Unix(name) => (Way::Other(unix_label(Some(name))), unix_label(Some(name))),
        };
        look.bypasses.add(way, false, format!("{label} of `{}` {what}", self.owner));
    }

    /// Whether this look or the last has found a new connection to it. Those are judged by their holders.
    fn has_new_guest(&mut self, look: &Look<'_>) -> bool {
        let Address::Unix(name) = &self.address else { return false };
        let accepted = look.table.unix.iter().filter(|it| it.name.as_ref() == Some(name));
        let guests: VecSet<u64> = accepted.filter_map(|it| it.peer).collect();
        let has_new = look.since.is_some() && guests.iter().any(|it| !self.guests.contains(it));
        self.guests = guests;
        std::mem::replace(&mut self.had_new_guest, has_new) || has_new
    }

    fn is_used_by_test(&self, look: &Look<'_>) -> bool {
        let since = self.since;
        match &self.address {
            Address::Udp(address) => {
                sys::has_called(&OwnCall::Udp(address.port()), since)
                    || look.sides.has_sent_to(address.port(), since)
            }
            Address::Unix(name) => {
                let file = name.file_name().unwrap_or_default();
                // Some clients are told only the folder.
                let is_it =
                    |word: &Path| word.file_name() == Some(file) || Some(word) == name.parent();
                let names_it = |text: &str| {
                    let words =
                        text.split(|it: char| it.is_whitespace() || "=:,;&?'\"".contains(it));
                    words.filter(|word| !word.is_empty()).map(Path::new).any(is_it)
                };
                sys::has_called(&OwnCall::Unix(file.into()), since)
                    || Commands::of(&look.sides.reporter.scenario).has_run_with(since, &names_it)
            }
        }
    }
}
