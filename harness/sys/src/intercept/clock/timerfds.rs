//! Timers that are files. The kernel keeps them in real time, and we set them anew at each change.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::{fs, io};

use libc::clockid_t;
use nix::errno::Errno;

use super::layout;
use super::program::Program;
use super::time::{Unit, real};
use crate::intercept::Tracee;
use crate::platform::{descriptors, labelled, live_thread, look_into};
use crate::{Base, Pid};

const SET_TICKS: u32 = 0x4008_5400;
/// A timer is late by as long as it took to read it. So a reading that took over this many nanoseconds is repeated.
const PROMPT: i64 = 20_000;
const MAX_READINGS: usize = 10;
const KCMP_FILE: i32 = 0;
const UNSET: &[u8] = b"it_value: (0, 0)\nit_interval: (0, 0)";

/// One that we have borrowed.
pub(super) struct Timerfd {
    pub(super) process: Pid,
    file: OwnedFd,
}

/// How one stands.
pub(super) struct Setting {
    pub(super) base: Base,
    pub(super) left: i64,
    /// What its clock read just after that was so.
    read_at: i64,
    interval: i64,
    clock: clockid_t,
    flags: i32,
    /// The expiries that have not been read.
    ticks: u64,
}

fn describe(thread: Pid, fd: RawFd) -> Option<Vec<u8>> {
    look_into(thread, || fs::read(format!("/proc/{thread}/fdinfo/{fd}"))).ok()
}

/// If `call` sets one to a time on a clock: has it name the real time for that. Returns that clock's base.
pub(super) fn translate(program: &Program, call: &mut Tracee) -> Option<Base> {
    let mut arguments @ [fd, flags, setting, ..] = call.arguments;
    if flags as i32 & libc::TFD_TIMER_ABSTIME == 0 {
        return None;
    }
    let [interval @ .., seconds, part] = program.read::<4>(setting)?;
    let time = Unit::Nano.join([seconds, part]).filter(|time| *time > 0)?;
    let base = Base::of(labelled(&describe(call.thread, fd as RawFd)?, "clockid:", 10)? as _)?;
    let real = Unit::Nano.split(time.saturating_sub(program.offset(base)).max(1));
    arguments[2] = program.address(layout::SCRATCH);
    program.write(arguments[2], [interval, real].as_flattened()).ok()?;
    call.alter(call.number, arguments);
    Some(base)
}

/// Adds those of `program` that are set to `all`, unless they are there already. Returns whether it has any.
pub(super) fn gather(program: &Program, all: &mut Vec<Timerfd>) -> io::Result<bool> {
    let thread = live_thread(program.pid);
    let mut open = look_into(thread, || descriptors(thread))?;
    open.retain(|(_, target)| target.as_os_str() == "anon_inode:[timerfd]");
    'files: for &(fd, _) in &open {
        let is_unset = |text: Vec<u8>| crate::find(&text, UNSET).is_some();
        if describe(thread, fd).is_none_or(is_unset) {
            continue;
        }
        let file = match program.borrow(fd) {
            Err(error) if error.raw_os_error() == Some(libc::EBADF) => continue,
            file => file?,
        };
        for other in all.iter() {
            let (us, one, other) = (std::process::id(), file.as_raw_fd(), other.file.as_raw_fd());
            // SAFETY: this comparison takes no pointers.
            let order = unsafe { libc::syscall(libc::SYS_kcmp, us, us, KCMP_FILE, one, other) };
            if Errno::result(order)? == 0 {
                continue 'files;
            }
        }
        all.push(Timerfd { process: program.pid, file });
    }
    Ok(!open.is_empty())
}

impl Timerfd {
    /// Its interval, and the time that it has left. Asking also brings its count of ticks up to date.
    fn times(&self) -> Option<(i64, i64)> {
        let mut words = [[0_i64; 2]; 2];
        // SAFETY: the kernel writes an `itimerspec`, which is these four words.
        unsafe { libc::timerfd_gettime(self.file.as_raw_fd(), words.as_mut_ptr().cast()) };
        Unit::Nano.join(words[0]).zip(Unit::Nano.join(words[1])).filter(|(_, left)| *left > 0)
    }

    /// `None` unless it is set.
    pub(super) fn setting(&self) -> Option<Setting> {
        self.times()?;
        let text = describe(std::process::id() as Pid, self.file.as_raw_fd())?;
        let clock = labelled(&text, "clockid:", 10)? as clockid_t;
        let read = || Some((real(clock)?, self.times()?, real(clock)?));
        let is_prompt =
            |reading: &Option<(i64, _, i64)>| reading.is_none_or(|it| it.2 - it.0 < PROMPT);
        let mut readings = std::iter::repeat_with(read).take(MAX_READINGS);
        let (_, (interval, left), read_at) = readings.find(is_prompt).unwrap_or_else(read)?;
        let flags = labelled(&text, "settime flags:", 8)? as i32;
        let is_absolute = flags & libc::TFD_TIMER_ABSTIME != 0;
        let base = if is_absolute { Base::of(clock)? } else { Base::Steady };
        Some(Setting {
            base,
            left,
            read_at,
            interval,
            clock,
            flags,
            ticks: labelled(&text, "ticks:", 10)?,
        })
    }

    /// Has the time pass for it that `gain` gives for its base. That may be negative.
    pub(super) fn pass(&self, gain: impl Fn(Base) -> i64) -> io::Result<()> {
        let Some(setting) = self.setting().filter(|it| gain(it.base) != 0) else { return Ok(()) };
        let Setting { base, read_at, interval, clock, mut flags, mut ticks, .. } = setting;
        if flags & libc::TFD_TIMER_CANCEL_ON_SET != 0 && gain(base) != gain(Base::Steady) {
            return Err(io::Error::other("only the real date can cancel it"));
        }
        let mut left = setting.left.saturating_sub(gain(base));
        if left <= 0 && interval > 0 {
            ticks += (1 + -left / interval) as u64;
            left = interval - -left % interval;
        }
        // A time on the clock does not drift. On a wall clock it would make the timer one for a date.
        if Base::of(clock) == Some(Base::Steady) {
            flags |= libc::TFD_TIMER_ABSTIME;
        }
        let origin = if flags & libc::TFD_TIMER_ABSTIME == 0 { real(clock) } else { Some(0) };
        let time = (read_at.saturating_add(left) - origin.unwrap_or(read_at)).max(1);
        let (fd, words) = (self.file.as_raw_fd(), [interval, time].map(|it| Unit::Nano.split(it)));
        // SAFETY: the kernel reads an `itimerspec`, which is these four words, and then one word.
        unsafe {
            let none = std::ptr::null_mut();
            Errno::result(libc::timerfd_settime(fd, flags, words.as_ptr().cast(), none))?;
            if ticks > 0 {
                Errno::result(libc::ioctl(fd, SET_TICKS as _, &raw const ticks))?;
            }
        }
        Ok(())
    }
}
