//! Calls that wait as long as their socket's timeout says.
//!
//! Holding every read would cost too much. So these are found asleep when the clock is about to change,
//! and count from then. A thread is in the same call for as long as it has not been scheduled again.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::RawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;

use libc::c_long;

use super::calls::{RECEIVING, SENDING};
use super::program::Program;
use super::signals;
use super::time::{Deadline, Unit};
use crate::Pid;
use crate::intercept::{Tracee, arch};
use crate::platform::{labelled, look_into};

const MAX_TIMEOUTS: usize = 10_000;

/// The latest timeouts that programs have set, by a socket's inode and whether they are for receiving.
/// They serve where a socket cannot be borrowed, and miss only what it has from its listener.
#[derive(Default)]
pub(super) struct Timeouts(BTreeMap<(u64, bool), [i64; 2]>);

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

/// The inode of the socket that a thread has open as `fd`.
fn socket(thread: Pid, fd: RawFd) -> Option<u64> {
    let file = look_into(thread, || fs::metadata(format!("/proc/{thread}/fd/{fd}"))).ok()?;
    file.file_type().is_socket().then(|| file.ino())
}

impl Timeouts {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `call` is about to set one.
    pub(super) fn note(&mut self, program: &Program, call: &Tracee) {
        let [fd, _, option, value, ..] = call.arguments;
        let key = socket(call.thread, fd as RawFd).map(|inode| (inode, option % 2 == 0));
        self.0.extend(key.zip(program.read(value)));
        if self.0.len() > MAX_TIMEOUTS {
            self.0.pop_first();
        }
    }
}

impl SocketWait {
    pub(super) fn find(program: &Program, thread: Pid, timeouts: &Timeouts) -> Option<Self> {
        let (sleeps, (number, fd)) = (sleeps(thread)?, call_of(thread)?);
        let receives = RECEIVING.contains(&number);
        let inode = (receives || SENDING.contains(&number)).then(|| socket(thread, fd))??;
        let socket = program.borrow(fd).ok().map(UnixStream::from);
        let length = match &socket {
            Some(socket) if receives => socket.read_timeout().ok()??.as_nanos().try_into().ok()?,
            Some(socket) => socket.write_timeout().ok()??.as_nanos().try_into().ok()?,
            None => Unit::Micro.join(*timeouts.0.get(&(inode, receives))?).filter(|it| *it > 0)?,
        };
        let is_unix = socket.is_some_and(|socket| socket.local_addr().is_ok());
        let goes_on = number == libc::SYS_connect && !is_unix;
        let errno = if goes_on { libc::EINPROGRESS } else { libc::EAGAIN };
        let deadline = program.deadline_in(length);
        Some(Self { process: program.pid, deadline, sleeps, errno, is_ending: false })
    }

    pub(super) fn goes_on(&self, thread: Pid) -> bool {
        self.is_ending || sleeps(thread) == Some(self.sleeps)
    }

    /// The thread has stopped on its way out of the call.
    pub(super) fn finish(&self, thread: Pid) {
        if self.is_ending && signals::has_failed(thread) {
            let _ = arch::set_result(thread, (-self.errno).into());
        }
    }
}
