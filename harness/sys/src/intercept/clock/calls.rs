//! The calls that have to do with time.

use libc::{c_long, clockid_t};

use super::time::Unit;
use super::{reads, stamps};
use crate::intercept::arch;
use crate::intercept::when::When;

// Too new for libc, and the same on every processor.
const EPOLL_PWAIT2: c_long = 441;
const FUTEX_WAITV: c_long = 449;
const FUTEX_WAIT: c_long = 455;

/// The operations of `futex` that wait: plain, `LOCK_PI`, `WAIT_BITSET`, `WAIT_REQUEUE_PI` and `LOCK_PI2`.
const FUTEX_WAITS: &[u32] = &[0, 6, 9, 11, 13];
const FUTEX_OPERATION: u32 = 0x7f;

/// `SO_RCVTIMEO` and `SO_SNDTIMEO` under their old numbers, and then under their new ones.
const SOCKET_TIMEOUTS: &[u32] = &[20, 21, 66, 67];

/// `TCSETS`, `TCSETSW` and `TCSETSF`, and the same for `termios2`.
pub(super) const TERMINAL_SETTINGS: &[u32] =
    &[0x5402, 0x5403, 0x5404, 0x402c_542b, 0x402c_542c, 0x402c_542d];

/// The calls that a file's timeout applies to.
#[rustfmt::skip]
pub(super) const RECEIVING: &[c_long] = {
    use libc::*;
    &[SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_accept, SYS_accept4]
};
#[rustfmt::skip]
pub(super) const SENDING: &[c_long] = {
    use libc::*;
    &[SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_sendfile, SYS_connect]
};

/// Those that stop for the tracer. A wait with no timeout does not.
pub(in crate::intercept) fn stopping() -> Vec<(c_long, When)> {
    use libc::*;
    let mut calls = vec![
        (
            SYS_futex,
            When::PointsIf { pointer: 3, argument: 1, mask: FUTEX_OPERATION, values: FUTEX_WAITS },
        ),
        (SYS_epoll_pwait, When::Positive(3)),
        (EPOLL_PWAIT2, When::Points(3)),
        (SYS_ppoll, When::Points(2)),
        (SYS_pselect6, When::Points(4)),
        (FUTEX_WAITV, When::Points(3)),
        (self::FUTEX_WAIT, When::Points(4)),
        (SYS_rt_sigtimedwait, When::Points(2)),
        (SYS_semtimedop, When::Points(3)),
        (SYS_mq_timedsend, When::Points(4)),
        (SYS_mq_timedreceive, When::Points(4)),
        (SYS_recvmmsg, When::Points(4)),
        (SYS_io_getevents, When::Points(4)),
        (arch::IO_PGETEVENTS, When::Points(4)),
        (SYS_clock_gettime, When::Is(0, &[0, 1, 4, 5, 6, 7, 8, 9, 11])),
        (SYS_ioctl, When::Is(1, TERMINAL_SETTINGS)),
        (SYS_setsockopt, When::Is(2, SOCKET_TIMEOUTS)),
        #[cfg(target_arch = "x86_64")]
        (SYS_epoll_wait, When::Positive(3)),
        #[cfg(target_arch = "x86_64")]
        (SYS_poll, When::Positive(2)),
        #[cfg(target_arch = "x86_64")]
        (SYS_select, When::Points(4)),
    ];
    #[rustfmt::skip]
    let always = [
        SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall,
        SYS_setitimer, SYS_getitimer, SYS_timerfd_settime, SYS_io_uring_setup,
        SYS_timer_create, SYS_timer_settime, SYS_timer_gettime, SYS_timer_getoverrun, SYS_timer_delete,
        #[cfg(target_arch = "x86_64")] SYS_alarm,
    ];
    let others = [reads::ALWAYS, stamps::READING, stamps::SETTING].concat();
    calls.extend(always.iter().chain(&others).map(|&number| (number, When::Always)));
    calls
}

/// How a call that waits is told for how long. Each number is that of an argument.
#[derive(Clone, Copy)]
pub(super) enum Timeout {
    Milliseconds(usize),
    Length(usize, Unit),
    /// A `timespec` on this clock.
    Until(usize, clockid_t),
}

/// What a call that waits writes back.
#[derive(Clone, Copy)]
pub(super) enum Output {
    Nothing,
    /// The time that is left, to this argument, if a signal has ended it.
    LeftIfInterrupted(usize),
    /// The time that is left, over its timeout.
    Left,
    /// The same, and three sets of descriptors.
    LeftAndSets,
}

#[derive(Clone, Copy)]
pub(super) struct Waiting {
    pub(super) timeout: Timeout,
    pub(super) output: Output,
    /// Its `errno` when the time is up, or 0.
    pub(super) errno: i32,
}

/// Whether it has done nothing if it fails with EINTR.
pub(super) fn only_waits(number: c_long) -> bool {
    number == libc::SYS_semop
        || RECEIVING.contains(&number)
        || SENDING.contains(&number)
        || waiting(number, [0; 6]).is_some()
}

/// `None` if the call is no wait, or waits for CPU time.
pub(super) fn waiting(number: c_long, arguments: [u64; 6]) -> Option<Waiting> {
    use Timeout::{Length, Milliseconds, Until};
    use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, EAGAIN, ETIMEDOUT};
    let [a, b, _, _, e, f] = arguments.map(|it| it as i32);
    let (timeout, output, errno) = match number {
        libc::SYS_epoll_pwait => (Milliseconds(3), Output::Nothing, 0),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => (Milliseconds(3), Output::Nothing, 0),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => (Milliseconds(2), Output::Nothing, 0),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => (Length(4, Unit::Micro), Output::LeftAndSets, 0),
        libc::SYS_pselect6 => (Length(4, Unit::Nano), Output::LeftAndSets, 0),
        libc::SYS_ppoll => (Length(2, Unit::Nano), Output::Left, 0),
        EPOLL_PWAIT2 => (Length(3, Unit::Nano), Output::Nothing, 0),
        libc::SYS_nanosleep => (Length(0, Unit::Nano), Output::LeftIfInterrupted(1), 0),
        libc::SYS_clock_nanosleep if crate::Base::of(a).is_none() => return None,
        libc::SYS_clock_nanosleep if b & libc::TIMER_ABSTIME != 0 => {
            (Until(2, a), Output::Nothing, 0)
        }
        libc::SYS_clock_nanosleep => (Length(2, Unit::Nano), Output::LeftIfInterrupted(3), 0),
        libc::SYS_futex => {
            let timeout = match b & FUTEX_OPERATION as i32 {
                libc::FUTEX_WAIT => Length(3, Unit::Nano),
                libc::FUTEX_LOCK_PI => Until(3, CLOCK_REALTIME),
                _ if b & libc::FUTEX_CLOCK_REALTIME != 0 => Until(3, CLOCK_REALTIME),
                _ => Until(3, CLOCK_MONOTONIC),
            };
            (timeout, Output::Nothing, ETIMEDOUT)
        }
        FUTEX_WAITV => (Until(3, e), Output::Nothing, ETIMEDOUT),
        FUTEX_WAIT => (Until(4, f), Output::Nothing, ETIMEDOUT),
        libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => {
            (Until(4, CLOCK_REALTIME), Output::Nothing, ETIMEDOUT)
        }
        libc::SYS_rt_sigtimedwait => (Length(2, Unit::Nano), Output::Nothing, EAGAIN),
        libc::SYS_semtimedop => (Length(3, Unit::Nano), Output::Nothing, EAGAIN),
        libc::SYS_io_getevents | arch::IO_PGETEVENTS => (Length(4, Unit::Nano), Output::Nothing, 0),
        _ => return None,
    };
    Some(Waiting { timeout, output, errno })
}
