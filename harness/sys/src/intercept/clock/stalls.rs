//! Calls that wait as long as their file's timeout says: a socket's, or a terminal's `VTIME`.
//!
//! Holding every read would cost too much. So these are found asleep when the clock is about to change,
//! and count from then. A thread is in the same call for as long as it has not gone to sleep again.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::RawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;

use libc::c_long;

use super::calls::{RECEIVING, SENDING};
use super::program::Program;
use super::time::{Deadline, SECOND, Unit};
use crate::Pid;
use crate::intercept::{Tracee, arch};
use crate::platform::{labelled, look_into};

const MAX_TIMEOUTS: usize = 10_000;
/// The results of a call that a signal has woken: EINTR, `ERESTARTSYS` and `ERESTARTNOHAND`.
const WOKEN: [i64; 3] = [-libc::EINTR as i64, -512, -514];

/// The latest timeouts that programs have set, by a file's inode and whether they are for receiving.
/// They serve where a file cannot be borrowed, and miss what a socket has from its listener.
#[derive(Default)]
pub(super) struct Timeouts(BTreeMap<(u64, bool), i64>);

pub(super) struct Stall {
    pub(super) process: Pid,
    pub(super) deadline: Deadline,
    pub(super) length: i64,
    /// See [`Due::leeway`](crate::Due::leeway).
    pub(super) leeway: i64,
    call: (c_long, RawFd),
    /// How often the thread has gone to sleep, once it is asleep in the call.
    sleeps: u64,
    /// When the time is up. A terminal gives 0.
    errno: i32,
    /// We have interrupted it, since its time is up.
    pub(super) is_ending: bool,
}

/// The call that a thread is asleep or stopped in, and its first argument.
pub(super) fn call_of(thread: Pid) -> Option<(c_long, RawFd)> {
    let text = look_into(thread, || fs::read_to_string(format!("/proc/{thread}/syscall"))).ok()?;
    let mut words = text.split(" 0x");
    Some((words.next()?.parse().ok()?, u64::from_str_radix(words.next()?, 16).ok()? as RawFd))
}

/// How often a thread has gone to sleep, if it is in this state.
fn sleeps(thread: Pid, state: char) -> Option<u64> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    crate::find(&status, format!("\nState:\t{state}").as_bytes())?;
    labelled(&status, "\nvoluntary_ctxt_switches:", 10)
}

fn file(thread: Pid, fd: RawFd) -> Option<fs::Metadata> {
    look_into(thread, || fs::metadata(format!("/proc/{thread}/fd/{fd}"))).ok()
}

/// How long a read waits for its first byte under these settings of a terminal, or 0 for good.
fn patience(local_modes: u32, minimum: u8, tenths: u8) -> i64 {
    i64::from(local_modes & libc::ICANON == 0 && minimum == 0) * i64::from(tenths) * SECOND / 10
}

impl Timeouts {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `call` is about to set a socket's timeout, or a terminal's settings.
    pub(super) fn note(&mut self, program: &Program, call: &Tracee) -> Option<()> {
        let [fd, _, third, fourth, ..] = call.arguments;
        let (receives, length) = if call.number == libc::SYS_setsockopt {
            (third % 2 == 0, Unit::Micro.join(program.read(fourth)?)?)
        } else {
            // Four sets of modes and one more byte come before the control characters.
            let character = |index| Some(program.read_int(third + 17 + index as u64)? as u8);
            let modes = program.read_int(third + 12)? as u32;
            (true, patience(modes, character(libc::VMIN)?, character(libc::VTIME)?))
        };
        let key = (file(call.thread, fd as RawFd)?.ino(), receives);
        if length > 0 || self.0.contains_key(&key) {
            self.0.insert(key, length);
        }
        (self.0.len() > MAX_TIMEOUTS).then(|| _ = self.0.pop_first())
    }
}

impl Stall {
    pub(super) fn find(program: &Program, thread: Pid, timeouts: &Timeouts) -> Option<Self> {
        let (sleeps, call @ (number, fd)) = (sleeps(thread, 'S')?, call_of(thread)?);
        let receives = RECEIVING.contains(&number);
        let file = (receives || SENDING.contains(&number)).then(|| file(thread, fd))??;
        let is_socket = file.file_type().is_socket();
        if !(is_socket || receives && file.file_type().is_char_device()) {
            return None;
        }
        let mut is_unix = false;
        let length = match program.borrow(fd).map(UnixStream::from) {
            Ok(socket) if is_socket => {
                is_unix = socket.local_addr().is_ok();
                let timeout = if receives { socket.read_timeout() } else { socket.write_timeout() };
                timeout.ok()??.as_nanos().try_into().ok()?
            }
            Ok(terminal) => {
                let set = libc::termios::from(nix::sys::termios::tcgetattr(terminal).ok()?);
                patience(set.c_lflag, set.c_cc[libc::VMIN], set.c_cc[libc::VTIME])
            }
            Err(_) => *timeouts.0.get(&(file.ino(), receives))?,
        };
        let errno = match number {
            _ if !is_socket => 0,
            libc::SYS_connect if !is_unix => libc::EINPROGRESS,
            _ => libc::EAGAIN,
        };
        let (process, deadline, is_ending) = (program.pid, program.deadline_in(length), false);
        let stall = Self { process, deadline, length, leeway: 0, call, sleeps, errno, is_ending };
        (length > 0).then_some(stall)
    }

    /// AArch64 has begun a terminal's read again before the tracer can give it a result.
    pub(super) fn can_be_ended(&self) -> bool {
        self.errno != 0 || cfg!(target_arch = "x86_64")
    }

    pub(super) fn goes_on(&self, thread: Pid) -> bool {
        self.is_ending
            || (sleeps(thread, 'S') == Some(self.sleeps) && call_of(thread) == Some(self.call))
    }

    /// The thread has stopped. Returns whether it is still in the call, or on its way back into it, which
    /// it can be if the stop `is_idle`: for a signal that it ignores, or for the tracer's sake.
    pub(super) fn outlasts_stop(&mut self, thread: Pid, is_idle: bool) -> bool {
        let Ok(result) = arch::result(thread) else { return false };
        if self.is_ending && WOKEN.contains(&result) {
            let _ = arch::set_result(thread, (-self.errno).into());
        }
        // A stop counts as a sleep.
        let Some(now) = sleeps(thread, 't').filter(|_| is_idle && !self.is_ending) else {
            return false;
        };
        let is_same = match now.checked_sub(std::mem::replace(&mut self.sleeps, now + 1)) {
            Some(0) => WOKEN.contains(&result) || result == (-libc::ENOSYS).into(),
            Some(1) => WOKEN.contains(&result),
            _ => false,
        };
        is_same && call_of(thread) == Some(self.call)
    }
}
