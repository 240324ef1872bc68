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

/// The call that a thread waits at.
pub struct Postponed {
    call: Tracee,
    /// The signals that the thread itself had blocked.
    own_mask: u64,
}

impl Postponed {
    /// Lets the thread go on from its sleep, to this call.
    pub fn rewind(&self) {
        let Tracee { thread, pointers: [next, _], number, arguments, .. } = self.call;
        let _ = arch::rewind(thread, next, number, arguments);
        Tracee::release(thread);
    }

    /// Whether the thread has come to it again.
    pub fn is(&self, call: &Tracee) -> bool {
        (self.call.number, self.call.pointers) == (call.number, call.pointers)
    }

    /// The thread is held at it again, and is to make it now.
    pub fn end(&self) {
        self.call.transfer_mask(SET_SIGNAL_MASK, self.own_mask);
    }
}

impl Tracee {
    /// Begins to [sleep](Self::sleep), and blocks the signals that have a handler, which a wait for a disk
    /// does not run.
    pub fn postpone(&mut self) -> Postponed {
        let status = fs::read(self.entry("status")).unwrap_or_default();
        let handled = labelled(&status, "\nSigCgt:", 16).unwrap_or(0);
        let own_mask = self.transfer_mask(GET_SIGNAL_MASK, 0);
        self.transfer_mask(SET_SIGNAL_MASK, own_mask | handled);
        self.sleep();
        Postponed { call: self.clone(), own_mask }
    }

    fn transfer_mask(&self, request: isize, mut mask: u64) -> u64 {
        // SAFETY: the request reads or writes that many bytes of `mask`, which outlives the call.
        unsafe {
            libc::syscall(libc::SYS_ptrace, request, self.thread, size_of::<u64>(), &raw mut mask)
        };
        mask
    }

    /// Has it sleep in place of the call, and holds it again when it wakes, for [`Postponed::rewind`].
    pub fn sleep(&mut self) {
        self.alter(libc::SYS_ppoll, [0; 6]);
        self.follow();
    }

    /// Brings a thread to a stop soon, even from a sleep.
    pub fn interrupt(thread: Pid) {
        let request = libc::PTRACE_INTERRUPT as isize;
        // SAFETY: the request takes no pointer.
        unsafe { libc::syscall(libc::SYS_ptrace, request, thread, 0_usize, 0_usize) };
    }
}
