//! Timers that send a signal: `alarm`, `setitimer` and `timer_create`.
//!
//! No other process can change these in the kernel, so they are never armed there. We answer their calls,
//! and send their signals.

use std::io;

use libc::clockid_t;
use nix::errno::Errno;

use super::program::Program;
use super::signals::{Signals, bit};
use super::time::{Deadline, Unit};
use crate::intercept::Tracee;
use crate::platform::look_into;
use crate::{Base, Pid};

/// The id under which a process's one alarm is kept. The kernel gives no timer a negative one.
pub(super) const ALARM: i32 = -1;

pub(super) struct Timer {
    clock: clockid_t,
    /// 0 for none.
    signal: i32,
    value: i64,
    thread: Option<Pid>,
    pub(super) deadline: Option<Deadline>,
    interval: i64,
    /// How often it has expired since its last signal.
    pub(super) owed: i64,
    /// How many expiries beyond one its last signal stood for.
    pub(super) overrun: i32,
}

/// The `siginfo_t` of a timer.
#[derive(Default)]
#[repr(C)]
struct SignalInfo {
    signal: i32,
    errno: i32,
    code: i32,
    padding: i32,
    timer: i32,
    overrun: i32,
    value: i64,
    rest: [i64; 12],
}

impl Timer {
    pub(super) fn alarm() -> Self {
        Self {
            clock: libc::CLOCK_MONOTONIC,
            signal: libc::SIGALRM,
            value: 0,
            thread: None,
            deadline: None,
            interval: 0,
            owed: 0,
            overrun: 0,
        }
    }

    /// What `timer_create` has just made, with its id. `None` for a timer of CPU time.
    pub(super) fn created(program: &Program, call: &Tracee) -> Option<(i32, Self)> {
        let [clock, event, id, ..] = call.arguments;
        let (clock, id) = (clock as clockid_t, program.read_int(id)?);
        Base::of(clock)?;
        let mut timer = Self { clock, value: id.into(), ..Self::alarm() };
        if event != 0 {
            let [value, how, thread] = program.read(event)?;
            let (signal, notify) = (how as i32, (how >> 32) as i32);
            timer.value = value;
            timer.signal = if notify == libc::SIGEV_NONE { 0 } else { signal };
            timer.thread = (notify == libc::SIGEV_THREAD_ID).then_some(thread as Pid);
        }
        Some((id, timer))
    }

    /// Its interval and the time that it has left, which is 0 only if it is not set.
    pub(super) fn setting(&self, program: &Program, unit: Unit) -> [i64; 2] {
        let left = self.deadline.map(|deadline| program.left_until(deadline).max(unit as i64));
        [self.interval, left.unwrap_or(0)]
    }

    pub(super) fn set(&mut self, program: &Program, [interval, time]: [i64; 2], is_absolute: bool) {
        self.deadline = match time {
            0 => None,
            _ if is_absolute => program.deadline_at(self.clock, time),
            _ => Some(program.deadline_in(time)),
        };
        self.interval = if time == 0 { 0 } else { interval };
        (self.owed, self.overrun) = (0, 0);
    }

    /// Sends its signal if that is due. While the last one is pending it waits, as the kernel's would.
    pub(super) fn fire(&mut self, program: &Program, id: i32) {
        if let Some(deadline) = self.deadline
            && let late @ 0.. = -program.left_until(deadline)
        {
            let count = 1 + late.checked_div(self.interval).unwrap_or(0);
            let at = deadline.at.saturating_add(count.saturating_mul(self.interval));
            self.deadline = (self.interval > 0).then_some(Deadline { at, ..deadline });
            self.owed += count;
        }
        if self.owed == 0 || (id != ALARM && self.is_pending(program.pid)) {
            return;
        }
        self.overrun = (std::mem::take(&mut self.owed) - 1).try_into().unwrap_or(i32::MAX);
        if self.signal != 0 {
            let _ = look_into(program.pid, || self.send(program.pid, id));
        }
    }

    fn is_pending(&self, process: Pid) -> bool {
        let [own, shared] = Signals::of(self.thread.unwrap_or(process)).pending();
        self.signal != 0 && bit(self.signal) & if self.thread.is_some() { own } else { shared } != 0
    }

    fn send(&self, process: Pid, timer: i32) -> io::Result<()> {
        let Self { signal, value, overrun, .. } = *self;
        let code = libc::SI_TIMER;
        let info = SignalInfo { signal, code, timer, overrun, value, ..SignalInfo::default() };
        let info = &raw const info;
        // SAFETY: the kernel only reads `info`, which has the size of a `siginfo_t` and outlives the call.
        Errno::result(unsafe {
            match self.thread {
                _ if timer == ALARM => libc::kill(process, signal).into(),
                Some(it) => libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, it, signal, info),
                None => libc::syscall(libc::SYS_rt_sigqueueinfo, process, signal, info),
            }
        })?;
        Ok(())
    }

    /// Does what a call that sets or reads it asks for, and returns its result.
    pub(super) fn serve(&mut self, program: &Program, call: &Tracee) -> Result<i64, Errno> {
        let [_, b, c, d, ..] = call.arguments;
        let (unit, new, old, flags) = match call.number {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_alarm => {
                use super::time::SECOND;
                let [_, left] = self.setting(program, Unit::Nano);
                self.set(program, [0, call.arguments[0] as u32 as i64 * SECOND], false);
                return Ok((left.saturating_add(SECOND / 2) / SECOND).max(left.signum()));
            }
            libc::SYS_timer_getoverrun => return Ok(self.overrun.into()),
            libc::SYS_setitimer => (Unit::Micro, Some(b), c, 0),
            libc::SYS_getitimer => (Unit::Micro, None, b, 0),
            libc::SYS_timer_settime if c == 0 => return Err(Errno::EINVAL),
            libc::SYS_timer_settime => (Unit::Nano, Some(c), d, b as i32),
            _ => (Unit::Nano, None, b, 0),
        };
        let before = self.setting(program, unit).map(|time| unit.split(time));
        if let Some(new) = new {
            let words = if new == 0 { Some([0; 4]) } else { program.read(new) };
            let [a, b, c, d] = words.ok_or(Errno::EFAULT)?;
            let setting = unit.join([a, b]).zip(unit.join([c, d])).ok_or(Errno::EINVAL)?;
            self.set(program, setting.into(), flags & libc::TIMER_ABSTIME != 0);
        }
        if new.is_none() || old != 0 {
            program.write(old, before.as_flattened()).map_err(|_| Errno::EFAULT)?;
        }
        Ok(0)
    }
}
