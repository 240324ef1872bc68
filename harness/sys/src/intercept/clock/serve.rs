//! What becomes of each call that has to do with time.

use super::keeper::Timekeeper;
use super::signals::{self, Signals, bit};
use super::timers::{ALARM, Timer};
use super::waits::{Phase, Wait};
use super::{calls, reads, stalls, stamps, timerfds};
use crate::intercept::tracee::FOREIGN;
use crate::intercept::{Tracee, arch};
use crate::{Base, ClockNews, Pid};

impl Timekeeper {
    /// A thread of `process` is held before `call`. Returns whether that is now seen to.
    pub fn before(&mut self, process: Pid, call: &Tracee) -> bool {
        if call.number == libc::SYS_ioctl
            && calls::TERMINAL_SETTINGS.contains(&(call.arguments[1] as u32))
        {
            self.programs.get(&process).and_then(|it| self.file_timeouts.note(it, call));
            // The observer would take it for a change of a file.
            Tracee::release(call.thread);
            return true;
        }
        let Some(program) = self.programs.get(&process) else { return false };
        let first = call.arguments[0] as i32;
        if let Some(waiting) = calls::waiting(call.number, call.arguments) {
            let suspended = self.waits.remove(&call.thread).filter(|it| it.goes_on_as(call));
            let Some(mut wait) = Wait::begin(program, call.clone(), waiting) else { return false };
            wait.leeway = self.leeway(program.left_until(wait.deadline));
            suspended.inspect(|suspended| wait.take_over(suspended));
            self.follow_wait(call, wait);
            return true;
        }
        match call.number {
            libc::SYS_restart_syscall => {
                let suspended = self.waits.remove(&call.thread).filter(|it| it.goes_on_as(call));
                return suspended.map(|wait| self.follow_wait(call, wait)).is_some();
            }
            // The real vDSO has fallen back on the call, and the patch will add the offset.
            _ if program.vdso.contains(&call.pointers[0]) => return false,
            libc::SYS_clock_gettime | libc::SYS_timer_create => self.follow(process, call.clone()),
            number if reads::ALWAYS.contains(&number) => self.follow(process, call.clone()),
            number if stamps::READING.contains(&number) && !self.stamps.are_real() => {
                self.follow(process, call.clone());
            }
            #[cfg(target_arch = "x86_64")]
            libc::SYS_alarm => return self.serve_timer(process, ALARM, call),
            libc::SYS_setitimer | libc::SYS_getitimer => {
                return first == libc::ITIMER_REAL && self.serve_timer(process, ALARM, call);
            }
            libc::SYS_timer_settime | libc::SYS_timer_gettime | libc::SYS_timer_getoverrun => {
                return first >= 0 && self.serve_timer(process, first, call);
            }
            libc::SYS_timerfd_settime => {
                self.next_setters.push((process, call.clone()));
                self.admit_setter();
            }
            _ => {
                self.take_note(process, call);
                return false;
            }
        }
        true
    }

    fn take_note(&mut self, process: Pid, call: &Tracee) {
        let [first, second, ..] = call.arguments.map(|it| it as i32);
        match call.number {
            libc::SYS_timer_delete if first >= 0 => _ = self.timers.remove(&(process, first)),
            libc::SYS_setsockopt if second == libc::SOL_SOCKET => {
                self.file_timeouts.note(&self.programs[&process], call);
            }
            libc::SYS_io_uring_setup => {
                self.has_rings = true;
                self.news.push((process, ClockNews::Uses("an io_uring")));
            }
            libc::SYS_recvmmsg if call.arguments[4] != 0 => {
                self.news.push((process, ClockNews::Uses("`recvmmsg`")));
            }
            number if stamps::SETTING.contains(&number) => self.note_file_times(process, call),
            FOREIGN => {
                let why = "made a system call of a foreign architecture";
                self.news.push((process, ClockNews::Blind(why.into())));
            }
            _ => {}
        }
    }

    /// A thread is held after a call. Returns whether that was one of ours.
    pub fn after(&mut self, thread: Pid) -> bool {
        if let Some(wait) = self.waits.get_mut(&thread).filter(|it| it.phase != Phase::Suspended) {
            let (process, program) = (wait.process, &self.programs[&wait.process]);
            let was_asleep = wait.phase == Phase::Asleep;
            if !wait.finish(program) {
                let deadline = wait.deadline;
                self.waits.remove(&thread);
                if let Some(parked) = &mut self.parked
                    && was_asleep
                    && program.left_until(deadline) <= 0
                {
                    parked.push((thread, process));
                    return true;
                }
            }
        } else if let Some((process, call)) = self.followed.remove(&thread) {
            let program = &self.programs[&process];
            match call.result() {
                Some(Ok(_)) if call.number == libc::SYS_timer_create => {
                    let created = Timer::created(program, &call);
                    self.timers.extend(created.map(|(id, timer)| ((process, id), timer)));
                }
                Some(Ok(_)) if stamps::READING.contains(&call.number) => {
                    self.show_file_times(process, &call);
                }
                Some(Ok(result)) => {
                    let base = reads::answer(program, &call, result as i64);
                    base.inspect(|&base| self.note_read(process, base));
                }
                _ => {}
            }
            self.admit_setter();
        } else {
            return false;
        }
        Tracee::release(thread);
        true
    }

    /// A thread has come to any kind of stop, with this wait status.
    pub fn stopped(&mut self, thread: Pid, status: i32) {
        let signal = status >> 8;
        let is_ignored =
            || signal != libc::SIGCONT && Signals::of(thread).ignored() & bit(signal) != 0;
        if let Some(stall) = self.stalls.get_mut(&thread) {
            let is_at_call =
                signal == libc::SIGTRAP | 0x80 || status >> 16 == libc::PTRACE_EVENT_SECCOMP;
            if !stall.outlasts_stop(thread, is_at_call || (signal <= 64 && is_ignored())) {
                self.stalls.remove(&thread);
            }
        }
        if signal > 64 {
            return;
        }
        if self.waits.contains_key(&thread) {
            if Signals::of(thread).handled() & bit(signal) != 0 {
                // The handler ends the suspended wait. The same call is a new one from here on.
                self.waits.remove(&thread);
            }
        // This is for the waits that we do not follow. AArch64 has forgotten the call by now.
        } else if cfg!(target_arch = "x86_64")
            && !self.programs.is_empty()
            && signals::has_failed(thread)
            && is_ignored()
            && stalls::call_of(thread).is_some_and(|(number, _)| calls::only_waits(number))
        {
            signals::begin_again(thread);
        }
    }

    /// Lets the next thread set its timerfd, unless one is still at it.
    pub(super) fn admit_setter(&mut self) {
        self.setter.take_if(|thread| !self.followed.contains_key(thread));
        if self.setter.is_some() || self.next_setters.is_empty() {
            return;
        }
        let (process, mut call) = self.next_setters.remove(0);
        if let Some(base) = timerfds::translate(&self.programs[&process], &mut call) {
            self.note_read(process, base);
        }
        self.note_wait(process);
        self.with_timerfds.get_or_insert_default().insert(process);
        self.setter = Some(call.thread);
        self.follow(process, call);
    }

    fn follow(&mut self, process: Pid, call: Tracee) {
        call.follow();
        self.followed.insert(call.thread, (process, call));
    }

    fn follow_wait(&mut self, call: &Tracee, mut wait: Wait) {
        call.follow();
        wait.phase = Phase::Asleep;
        let program = &self.programs[&wait.process];
        let is_news = program.reported & wait.deadline.base.clocks() != 0 && wait.is_absolute();
        match wait.is_ours(program).then(|| program.left_until(wait.deadline)) {
            Some(left @ 1..) => self.wake_in(left),
            Some(_) => wait.end(),
            None => {}
        }
        if is_news {
            self.note_read(wait.process, wait.deadline.base);
        }
        self.note_wait(wait.process);
        self.waits.insert(call.thread, wait);
    }

    /// False for a timer that is not ours.
    fn serve_timer(&mut self, process: Pid, id: i32, call: &Tracee) -> bool {
        if id == ALARM {
            self.timers.entry((process, id)).or_insert_with(Timer::alarm);
        }
        let Some(timer) = self.timers.get_mut(&(process, id)) else { return false };
        let program = &self.programs[&process];
        let result = timer.serve(program, call).unwrap_or_else(|errno| -(errno as i64));
        let _ = arch::set_number(call.thread, -1).and(arch::set_result(call.thread, result));
        Tracee::release(call.thread);
        if let Some(deadline) = timer.deadline {
            self.wake_in(program.left_until(deadline));
            self.note_wait(process);
            let is_absolute = call.arguments[1] as i32 & libc::TIMER_ABSTIME != 0;
            if call.number == libc::SYS_timer_settime && is_absolute {
                self.note_read(process, deadline.base);
            }
        }
        true
    }

    fn note_read(&mut self, process: Pid, base: Base) {
        if let Some(program) = self.programs.get_mut(&process) {
            program.report(program.reported & !base.clocks());
            self.news.push((process, ClockNews::Read(base)));
        }
    }

    fn note_wait(&mut self, process: Pid) {
        if let Some(program) = self.programs.get_mut(&process)
            && !std::mem::replace(&mut program.has_waited, true)
        {
            self.news.push((process, ClockNews::Waited));
        }
    }
}
