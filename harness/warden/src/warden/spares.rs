//! The command wardens that a test's warden can use again, which saves a fork for each command.
//!
//! One is idle from when the body says that it has reported `ECHILD`, until it gets its next command.
//! For so long it has no descendants, and is no part of any test.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::wait::waitpid;

use crate::base::Scratch;
use crate::sys::{self, Channel, Pid};

const MAX_SPARES: usize = 8;

#[derive(Default)]
pub(super) struct Spares(Vec<Spare>);

struct Spare {
    pid: Pid,
    /// Brings it each command. Once this closes, it exits when it has none.
    orders: Channel,
    is_idle: bool,
}

impl Spares {
    /// The two ends of a new one's `orders`, if there is room for it.
    pub(super) fn vacancy(&self) -> Option<(Channel, OwnedFd)> {
        (self.0.len() < MAX_SPARES).then(Channel::pair).and_then(io::Result::ok)
    }

    pub(super) fn add(&mut self, pid: Pid, orders: Channel) {
        self.0.push(Spare { pid, orders, is_idle: false });
    }

    /// Gives a command's descriptors to an idle one, and says whether there was one.
    pub(super) fn employ(&mut self, scratch: &Scratch, fds: &[OwnedFd; 4]) -> bool {
        let fds = fds.each_ref().map(AsRawFd::as_raw_fd);
        self.0.iter_mut().filter(|spare| spare.is_idle).any(|spare| {
            spare.is_idle = false;
            spare.orders.send_with(scratch, &fds).is_ok()
        })
    }

    pub(super) fn set_idle(&mut self, pid: Pid) {
        self.0.iter_mut().for_each(|spare| spare.is_idle |= spare.pid == pid);
    }

    pub(super) fn is_idle(&self, pid: Pid) -> bool {
        self.0.iter().any(|spare| spare.pid == pid && spare.is_idle)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For one that has been reaped.
    pub(super) fn forget(&mut self, pid: Pid) {
        self.0.retain(|spare| spare.pid != pid);
    }

    /// Ends the idle ones, and reaps them.
    pub(super) fn end_idle(&mut self) {
        for Spare { pid, .. } in self.0.drain(..).filter(|spare| spare.is_idle) {
            sys::kill_child(pid, libc::SIGKILL);
            let _ = waitpid(nix::unistd::Pid::from_raw(pid), None);
        }
    }

    /// Lets each that has a command exit after it.
    pub(super) fn dismiss_busy(&mut self) {
        self.0.retain(|spare| spare.is_idle);
    }
}
