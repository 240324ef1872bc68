//! When each running program was last known to be alive, which is what orders its exit.
//!
//! A few are looked up one by one. Past that, the kernel keeps a queue of their exits, and one empty
//! read of it shows that all the rest live.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;

use crate::sys::identity::{self, ExitQueue};
use crate::sys::{self, Id, Pid};

const MOST_POLLED: usize = 8;

/// Programs go by the serial numbers of their starts.
#[derive(Default)]
pub(crate) struct Liveness {
    polled: HashMap<usize, Id>,
    queue: Option<ExitQueue>,
    /// Each was alive at `checked`.
    queued: HashMap<usize, OwnedFd>,
    checked: u64,
    /// The time for each of the others.
    alive_at: HashMap<usize, u64>,
    /// The starts whose wardens have not named a program yet, and what was alive meanwhile.
    unannounced: HashSet<usize>,
    candidates: HashMap<Id, u64>,
}

impl Liveness {
    pub(crate) fn expect(&mut self, serial: usize) {
        if self.unannounced.is_empty() {
            self.candidates.clear();
        }
        self.unannounced.insert(serial);
    }

    pub(crate) fn watch(&mut self, serial: usize, program: Id, since: u64) {
        self.unannounced.remove(&serial);
        self.polled.insert(serial, program);
        self.alive_at.insert(serial, self.candidates.remove(&program).unwrap_or(since));
    }

    /// A program can call a fake, and exit, before its warden's word of its start is read. So until
    /// then, this notes every live child of a warden below the test's own, `root`.
    pub(crate) fn check_unannounced(&mut self, root: Pid) {
        if self.unannounced.is_empty() {
            return;
        }
        let now = sys::now();
        let wardens = sys::children_of(root).into_iter();
        let programs = wardens.flat_map(|warden| sys::children_of(warden.id.pid));
        let alive = programs.filter(|row| row.is_alive());
        self.candidates.extend(alive.map(|row| (row.id, now)));
    }

    /// Notes which programs are alive now.
    pub(crate) fn check(&mut self) {
        let now = sys::now();
        for serial in self.queue.iter().flat_map(ExitQueue::take) {
            self.alive_at.extend(self.queued.remove(&serial).map(|_| (serial, self.checked)));
        }
        self.checked = now;
        let is_crowded = self.polled.len() > MOST_POLLED;
        if is_crowded && self.queue.is_none() {
            self.queue = ExitQueue::new();
        }
        self.polled.retain(|&serial, program| {
            if !program.is_alive() {
                return false;
            }
            self.alive_at.insert(serial, now);
            let queue = self.queue.as_ref().filter(|_| is_crowded);
            let pidfd = queue
                .and_then(|queue| identity::pidfd(*program).filter(|fd| queue.add(fd, serial)));
            pidfd.map(|pidfd| self.queued.insert(serial, pidfd)).is_none()
        });
    }

    /// Stops watching a program that has exited, and returns when it was last known to be alive.
    pub(crate) fn forget(&mut self, serial: usize) -> Option<u64> {
        self.unannounced.remove(&serial);
        self.polled.remove(&serial);
        let alive_at = self.alive_at.remove(&serial);
        self.queued.remove(&serial).map(|_| self.checked).or(alive_at)
    }
}
