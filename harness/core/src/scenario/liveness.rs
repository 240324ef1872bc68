//! When each running program was last known to be alive, which is what orders its exit.
//!
//! A few are looked up one by one. Past that, the kernel keeps a queue of their exits, and one empty
//! read of it shows that all the rest live.

use std::os::fd::OwnedFd;

use harness_base::{VecMap, VecSet};
use harness_sys::identity::{self, ExitQueue};
use harness_sys::{self as sys, Id, Pid};

const MOST_POLLED: usize = 8;

/// Programs go by the serial numbers of their starts.
#[derive(Default)]
pub(crate) struct Liveness {
    polled: VecMap<usize, Id>,
    queue: Option<ExitQueue>,
    /// Each was alive at `checked`.
    queued: VecMap<usize, OwnedFd>,
    checked: u64,
    /// The time for each of the others.
    alive_at: VecMap<usize, u64>,
    /// The starts whose wardens have not named a program yet, and what was alive meanwhile.
    unannounced: VecSet<usize>,
    candidates: VecMap<Id, u64>,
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
        for warden in sys::children_of(root) {
            for program in sys::children_of(warden.id.pid) {
                if program.is_alive() {
                    self.candidates.insert(program.id, now);
                }
            }
        }
    }

    /// Notes which programs are alive now.
    pub(crate) fn check(&mut self) {
        let now = sys::now();
        if let Some(queue) = &self.queue {
            for serial in queue.take() {
                if self.queued.remove(&serial).is_some() {
                    self.alive_at.insert(serial, self.checked);
                }
            }
        }
        self.checked = now;
        let is_crowded = self.polled.len() > MOST_POLLED;
        if is_crowded && self.queue.is_none() {
            self.queue = ExitQueue::new();
        }
        self.polled.retain(&mut |&serial, program| {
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
