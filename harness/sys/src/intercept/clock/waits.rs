//! Calls that wait with a timeout. Each is held before and after, so we know exactly who is waiting.
//!
//! The clock never runs slower than real time, so the kernel's own timeout can be late but not early.
//! Only a date can, and the kernel is given one that never comes. Once the deadline has passed on the
//! program's clock, the call is interrupted and given the result of a timeout.

use super::calls::{Output, Timeout, Waiting};
use super::layout;
use super::program::Program;
use super::signals::{self, Signals};
use super::time::{Deadline, Unit};
use crate::intercept::{Tracee, arch};
use crate::platform::labelled;
use crate::{Base, Pid};

/// A wait that is no longer than this may well be a part of some work.
const NAP: i64 = 10_000_000;

pub(super) struct Wait {
    pub(super) process: Pid,
    call: Tracee,
    waiting: Waiting,
    pub(super) deadline: Deadline,
    /// The program's offset under which the kernel ends it on time.
    kernel_offset: Option<i64>,
    /// What was in the place for its remainder, which a sleep that lasts its time leaves alone.
    unwritten: Option<[i64; 2]>,
    pub(super) is_nap: bool,
    /// See [`Due::leeway`](crate::Due::leeway).
    pub(super) leeway: i64,
    pub(super) phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Asleep,
    /// We have interrupted it, since its time is up.
    Ending,
    /// A signal has interrupted it, and the kernel will begin it again unless a handler runs.
    Suspended,
}

impl Wait {
    /// `None` if the call will not wait, since its timeout is zero or invalid.
    pub(super) fn begin(program: &Program, mut call: Tracee, waiting: Waiting) -> Option<Self> {
        let mut arguments = call.arguments;
        let read = |index: usize, unit: Unit| unit.join(program.read(arguments[index])?);
        let relative = |length| {
            let kernel_offset = Some(program.offset(Base::Steady));
            (length > 0).then(|| (program.deadline_in(length), kernel_offset))
        };
        let (deadline, kernel_offset) = match waiting.timeout {
            Timeout::Milliseconds(index) => relative(arguments[index] as i32 as i64 * 1_000_000)?,
            Timeout::Length(index, unit) => relative(read(index, unit)?)?,
            Timeout::Until(index, clock) => {
                let deadline = program.deadline_at(clock, read(index, Unit::Nano)?)?;
                if deadline.base == Base::Wall {
                    arguments[index] = program.address(layout::NEVER);
                    call.alter(call.number, arguments);
                }
                (deadline, (deadline.base == Base::Steady).then_some(0))
            }
        };
        let (process, is_nap) = (program.pid, program.left_until(deadline) <= NAP);
        let unwritten = match waiting.output {
            Output::LeftIfInterrupted(index) if arguments[index] != 0 => {
                program.read(arguments[index])
            }
            _ => None,
        };
        let (leeway, phase) = (0, Phase::Asleep);
        Some(Self {
            process,
            call,
            waiting,
            deadline,
            kernel_offset,
            unwritten,
            is_nap,
            leeway,
            phase,
        })
    }

    /// Whether `call` is the kernel's way of going on with this one.
    pub(super) fn goes_on_as(&self, call: &Tracee) -> bool {
        self.call.pointers == call.pointers
            && [self.call.number, libc::SYS_restart_syscall].contains(&call.number)
    }

    /// For the call that goes on with a `suspended` one, and has been given its timeout anew.
    pub(super) fn take_over(&mut self, suspended: &Self) {
        (self.deadline, self.is_nap) = (suspended.deadline, suspended.is_nap);
        (self.leeway, self.kernel_offset) = (suspended.leeway, None);
    }

    /// Its time is up. A call that can do its work at once still does.
    pub(super) fn end(&mut self) {
        self.phase = Phase::Ending;
        Tracee::interrupt(self.call.thread);
    }

    pub(super) fn is_absolute(&self) -> bool {
        matches!(self.waiting.timeout, Timeout::Until(..))
    }

    /// Whether it is left to us to end it.
    pub(super) fn is_ours(&self, program: &Program) -> bool {
        self.kernel_offset != Some(program.offset(self.deadline.base))
    }

    /// The thread is held after the call. Gives it the outcome that suits its clock, and leaves it held.
    /// Returns whether it is suspended.
    pub(super) fn finish(&mut self, program: &Program) -> bool {
        let Some(result) = self.call.result() else { return false };
        let is_interrupted = result == Err(libc::EINTR);
        let has_timed_out = is_interrupted && self.phase == Phase::Ending;
        let left = if has_timed_out { 0 } else { program.left_until(self.deadline).max(0) };
        let (thread, arguments) = (self.call.thread, self.call.arguments);
        let remainder = match (self.waiting.output, self.waiting.timeout) {
            (Output::LeftIfInterrupted(index), _) if is_interrupted && !has_timed_out => {
                self.unwritten.map(|_| (index, Unit::Nano.split(left)))
            }
            (Output::LeftIfInterrupted(index), _) => self.unwritten.map(|words| (index, words)),
            (Output::Left | Output::LeftAndSets, Timeout::Length(index, unit)) => {
                Some((index, unit.split(left)))
            }
            _ => None,
        };
        if let Some((index, words)) = remainder {
            let _ = program.write(arguments[index], &words);
        }
        if has_timed_out {
            if let Output::LeftAndSets = self.waiting.output {
                self.empty_sets(program);
            }
            let _ = arch::set_result(thread, (-self.waiting.errno).into());
        } else if is_interrupted {
            if signals::has_failed(thread) {
                if !Signals::of(thread).has_idle_one() {
                    return false;
                }
                signals::begin_again(thread);
            }
            self.phase = Phase::Suspended;
        }
        self.phase == Phase::Suspended
    }

    /// As `select` does when its time is up. It looks at no more descriptors than the process has room for.
    fn empty_sets(&self, program: &Program) {
        let [count, sets @ .., _, _] = self.call.arguments;
        let status = std::fs::read(self.call.entry("status")).unwrap_or_default();
        let count = labelled(&status, "\nFDSize:", 10).unwrap_or(0).min((count as u32).into());
        for set in sets {
            let _ = program.write(set, &vec![0; count.div_ceil(64) as usize]);
        }
    }
}
