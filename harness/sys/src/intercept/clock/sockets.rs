//! Calls that wait as long as their socket's timeout says.
//!
//! Holding every read would cost too much. So these are found asleep when the clock is about to change,
//! and count from then. A thread is in the same call for as long as it has not been scheduled again.

use std::os::fd::RawFd;
use std::os::unix::fs::FileTypeExt;
use std::{fs, io};

use libc::c_long;
use nix::sys::socket::{getsockopt, sockopt};

use super::program::Program;
use super::time::{Deadline, Unit};
use crate::Pid;
use crate::intercept::arch;
use crate::platform::{labelled, look_into};

#[rustfmt::skip]
const RECEIVING: &[c_long] = {
    use libc::*;
    &[SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_accept, SYS_accept4]
};
#[rustfmt::skip]
const SENDING: &[c_long] = {
    use libc::*;
    &[SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_sendfile, SYS_connect]
};

pub(super) struct SocketWait {
    pub(super) process: Pid,
    pub(super) deadline: Deadline,
    /// How often the thread had gone to sleep.
    sleeps: u64,
    errno: i32,
    /// We have interrupted it, since its time is up.
    pub(super) is_ending: bool,
}

/// The call that a thread is asleep in, and its first argument.
pub(super) fn call_of(thread: Pid) -> Option<(c_long, RawFd)> {
    let text = look_into(thread, || fs::read_to_string(format!("/proc/{thread}/syscall"))).ok()?;
    let mut words = text.split(" 0x");
    Some((words.next()?.parse().ok()?, u64::from_str_radix(words.next()?, 16).ok()? as RawFd))
}

/// How often a thread has gone to sleep, if it is asleep.
fn sleeps(thread: Pid) -> Option<u64> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    crate::find(&status, b"\nState:\tS")?;
    labelled(&status, "\nvoluntary_ctxt_switches:", 10)
}

impl SocketWait {
    pub(super) fn find(program: &Program, thread: Pid) -> io::Result<Option<Self>> {
        let Some((sleeps, (number, fd))) = sleeps(thread).zip(call_of(thread)) else {
            return Ok(None);
        };
        let file = || look_into(thread, || fs::metadata(format!("/proc/{thread}/fd/{fd}")));
        if !(RECEIVING.contains(&number) || SENDING.contains(&number))
            || !file()?.file_type().is_socket()
        {
            return Ok(None);
        }
        let socket = program.borrow(fd)?;
        let timeout = match RECEIVING.contains(&number) {
            true => getsockopt(&socket, sockopt::ReceiveTimeout)?,
            false => getsockopt(&socket, sockopt::SendTimeout)?,
        };
        let is_unix = std::os::unix::net::UnixStream::from(socket).local_addr().is_ok();
        let goes_on = number == libc::SYS_connect && !is_unix;
        let errno = if goes_on { libc::EINPROGRESS } else { libc::EAGAIN };
        let length = Unit::Micro.join([timeout.tv_sec(), timeout.tv_usec()]).filter(|it| *it > 0);
        Ok(length.map(|length| {
            let deadline = program.deadline_in(length);
            Self { process: program.pid, deadline, sleeps, errno, is_ending: false }
        }))
    }

    pub(super) fn goes_on(&self, thread: Pid) -> bool {
        self.is_ending || sleeps(thread) == Some(self.sleeps)
    }

    /// The thread has stopped on its way out of the call.
    pub(super) fn finish(&self, thread: Pid) {
        if self.is_ending && arch::result(thread).is_ok_and(|it| it == (-libc::EINTR).into()) {
            let _ = arch::set_result(thread, (-self.errno).into());
        }
    }
}
