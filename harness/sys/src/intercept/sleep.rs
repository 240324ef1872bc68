//! Makes a thread wait before a call.
//!
//! Left in its ptrace stop, it would read as paused, and no signal but SIGKILL would end it. So it makes a
//! call that sleeps. Whatever wakes it, it is set back to make its own call again.

use std::fs;

use super::{Tracee, arch};
use crate::Pid;
use crate::platform::labelled;

const GET_SIGNAL_MASK: isize = 0x420a;
const SET_SIGNAL_MASK: isize = 0x420b;

impl Tracee {
    /// Blocks the signals that have a handler, which a wait for a disk does not run. Returns the former mask.
    pub fn block_handlers(&self) -> u64 {
        let status = fs::read(self.entry("status")).unwrap_or_default();
        let handled = labelled(&status, "\nSigCgt:", 16).unwrap_or(0);
        let former = self.transfer_mask(GET_SIGNAL_MASK, 0);
        self.set_signal_mask(former | handled);
        former
    }

    pub fn set_signal_mask(&self, mask: u64) {
        self.transfer_mask(SET_SIGNAL_MASK, mask);
    }

    fn transfer_mask(&self, request: isize, mut mask: u64) -> u64 {
        // SAFETY: the request reads or writes that many bytes of `mask`, which outlives the call.
        unsafe {
            libc::syscall(libc::SYS_ptrace, request, self.thread, size_of::<u64>(), &raw mut mask)
        };
        mask
    }

    /// Has it sleep in place of the call, and holds it again when it wakes, for [`Self::rewind`].
    pub fn sleep(&mut self) {
        self.alter(libc::SYS_ppoll, [0; 6]);
        self.follow();
    }

    /// Lets it go on, to the call that it slept in place of.
    pub fn rewind(&self) {
        let _ = arch::rewind(self.thread, self.pointers[0], self.number, self.arguments);
        Self::release(self.thread);
    }

    pub fn is_same_call(&self, other: &Self) -> bool {
        (self.number, self.pointers) == (other.number, other.pointers)
    }

    /// Brings a thread to a stop soon, even from a sleep.
    pub fn interrupt(thread: Pid) {
        let request = libc::PTRACE_INTERRUPT as isize;
        // SAFETY: the request takes no pointer.
        unsafe { libc::syscall(libc::SYS_ptrace, request, thread, 0_usize, 0_usize) };
    }
}
