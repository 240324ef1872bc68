//! The calls that take a timeout.

use std::io::{PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, LazyLock};
use std::{fs, thread};

use libc::*;

use super::call::{Time, must, outcome};
use super::{BLOCKED, Wait, bit, clocks};

const SYS_FUTEX_WAIT: c_long = 455;
const SYS_IO_PGETEVENTS: c_long = if cfg!(target_arch = "x86_64") { 333 } else { 292 };
const FUTEX2_U32_PRIVATE: u64 = 2 | 128;
/// For the calls that take a mask. It is not the thread's own, which they must bring back.
static MASK: u64 = BLOCKED | bit(SIGTERM);
static WORD: AtomicU32 = AtomicU32::new(0);
static PIPE: LazyLock<(PipeReader, PipeWriter)> = LazyLock::new(|| std::io::pipe().unwrap());

pub fn wake() {
    (&PIPE.1).write_all(b"x").unwrap();
    must(call!(SYS_futex, WORD.as_ptr(), FUTEX_WAKE | FUTEX_PRIVATE_FLAG, i32::MAX));
}

pub fn all() -> Vec<Wait> {
    let mut waits = Vec::<Wait>::new();
    type Plain = (&'static str, fn(Time) -> String);
    let plain: &[Plain] = &[
        ("nanosleep", |time| sleep_with(time, |time, left| call!(SYS_nanosleep, time, left))),
        ("nanosleep in place", |time| time.given_to(|time| call!(SYS_nanosleep, time, time))),
        ("nanosleep with no remainder", |time| time.given_to(|time| call!(SYS_nanosleep, time, 0))),
        ("futex wait", |time| futex(FUTEX_WAIT, time)),
        ("futex bitset until a time", |time| futex(FUTEX_WAIT_BITSET, time)),
        ("futex bitset until a date", |time| futex(FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, time)),
        ("futex waitv until a time", |time| futex_waitv(CLOCK_MONOTONIC, time)),
        ("futex waitv until a date", |time| futex_waitv(CLOCK_REALTIME, time)),
        ("futex call until a time", |time| futex_wait(CLOCK_MONOTONIC, time)),
        ("futex call until a date", |time| futex_wait(CLOCK_REALTIME, time)),
        ("pi lock until a date", |time| futex(FUTEX_LOCK_PI, time)),
        ("pi lock2 until a time", |time| futex(FUTEX_LOCK_PI2, time)),
        ("pi lock2 until a date", |time| futex(FUTEX_LOCK_PI2 | FUTEX_CLOCK_REALTIME, time)),
        ("pi requeue until a time", |time| futex(FUTEX_WAIT_REQUEUE_PI, time)),
        ("pi requeue until a date", |time| {
            futex(FUTEX_WAIT_REQUEUE_PI | FUTEX_CLOCK_REALTIME, time)
        }),
        #[cfg(target_arch = "x86_64")]
        ("poll", |time| poll_with(|input| outcome(call!(SYS_poll, input, 1, time.millis())))),
        ("ppoll", |time| {
            poll_with(|input| {
                time.given_to(|it| call!(SYS_ppoll, input, 1, it, &raw const MASK, 8))
            })
        }),
        #[cfg(target_arch = "x86_64")]
        ("select", |time| select_with(SYS_select, time.in_micros())),
        ("pselect", |time| select_with(SYS_pselect6, time)),
        #[cfg(target_arch = "x86_64")]
        ("epoll_wait", |time| outcome(epoll(SYS_epoll_wait, time.millis() as usize))),
        ("epoll_pwait", |time| outcome(epoll(SYS_epoll_pwait, time.millis() as usize))),
        ("epoll_pwait2", |time| time.given_to(|time| epoll(SYS_epoll_pwait2, time as usize))),
        ("sigtimedwait", |time| {
            let set = bit(SIGUSR2);
            time.given_to(|time| call!(SYS_rt_sigtimedwait, &raw const set, 0, time, 8))
        }),
        ("semtimedop", semaphore),
        ("mq_timedreceive until a date", |time| queue(SYS_mq_timedreceive, time)),
        ("mq_timedsend until a date", |time| queue(SYS_mq_timedsend, time)),
        ("io_getevents", |time| events(SYS_io_getevents, time)),
        ("io_pgetevents", |time| events(SYS_IO_PGETEVENTS, time)),
        ("recvmmsg", datagrams),
    ];
    for &(name, wait) in plain {
        waits.push((name.into(), Box::new(wait)));
    }
    for (name, clock, is_absolute) in clocks() {
        let sleep = move |time: Time| {
            let time = if is_absolute { time.after_now(clock) } else { time };
            sleep_with(time, |time, left| {
                call!(SYS_clock_nanosleep, clock, is_absolute, time, left)
            })
        };
        waits.push((format!("clock_nanosleep {name}"), Box::new(sleep)));
    }
    waits
}

fn sleep_with(time: Time, sleep: impl FnOnce(*const Time, *mut Time) -> i64) -> String {
    let asked = time;
    let outcome = Time(-1, -1).given_to(|left| sleep(&raw const asked, left));
    assert_eq!(unsafe { (&raw const asked).read_volatile() }, time);
    outcome
}

fn futex(operation: c_int, time: Time) -> String {
    let is_date = operation & FUTEX_CLOCK_REALTIME != 0 || operation == FUTEX_LOCK_PI;
    let clock = if is_date { CLOCK_REALTIME } else { CLOCK_MONOTONIC };
    let time = if operation == FUTEX_WAIT { time } else { time.after_now(clock) };
    // The main thread seems to hold this lock.
    let (held, free) = (AtomicU32::new(std::process::id()), AtomicU32::new(0));
    let word = match operation & !FUTEX_CLOCK_REALTIME {
        FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => &held,
        FUTEX_WAIT_REQUEUE_PI => &free,
        _ => &WORD,
    };
    let operation = operation | FUTEX_PRIVATE_FLAG;
    time.given_to(|time| {
        woken(call!(SYS_futex, word.as_ptr(), operation, 0, time, held.as_ptr(), !0_u32))
    })
}

/// A futex gives 0 when it is woken, which here is what a timeout gives.
fn woken(result: i64) -> i64 {
    if result == 0 { 1 } else { result }
}

fn futex_waitv(clock: clockid_t, time: Time) -> String {
    let waiter = [0, WORD.as_ptr() as u64, FUTEX2_U32_PRIVATE];
    let wait = |time| woken(call!(SYS_futex_waitv, &raw const waiter, 1, 0, time, clock));
    time.after_now(clock).given_to(wait)
}

fn futex_wait(clock: clockid_t, time: Time) -> String {
    time.after_now(clock).given_to(|time| {
        woken(call!(SYS_FUTEX_WAIT, WORD.as_ptr(), 0, !0_u32, FUTEX2_U32_PRIVATE, time, clock))
    })
}

fn poll_with(poll: impl FnOnce(*mut pollfd) -> String) -> String {
    let mut input = pollfd { fd: PIPE.0.as_raw_fd(), events: POLLIN, revents: 0 };
    let outcome = poll(&raw mut input);
    format!("{outcome}, events {}", input.revents)
}

fn select_with(number: c_long, time: Time) -> String {
    let (input, mask) = (PIPE.0.as_raw_fd() as usize, [&raw const MASK as usize, 8]);
    let mut set = [0_u64; 16];
    set[input / 64] = 1 << (input % 64);
    let outcome =
        time.given_to(|time| call!(number, input + 1, &raw mut set, 0, 0, time, &raw const mask));
    format!("{outcome}, {} set", set[input / 64].count_ones())
}

fn epoll(number: c_long, timeout: usize) -> i64 {
    let poller = must(call!(SYS_epoll_create1, 0));
    let mut event = epoll_event { events: EPOLLIN as u32, u64: 0 };
    must(call!(SYS_epoll_ctl, poller, EPOLL_CTL_ADD, PIPE.0.as_raw_fd(), &raw mut event));
    call!(number, poller, &raw mut event, 1, timeout, &raw const MASK, 8)
}

/// The test owns the semaphore, since one outlives a program that is killed.
fn semaphore(time: Time) -> String {
    let id: c_int = std::env::var("SEMAPHORE").unwrap().parse().unwrap();
    let take = sembuf { sem_num: 0, sem_op: -1, sem_flg: 0 };
    time.given_to(|time| call!(SYS_semtimedop, id, &raw const take, 1, time))
}

/// Receives from an empty queue, or sends to a full one.
fn queue(number: c_long, time: Time) -> String {
    let name = format!("waiter-{}-{number}\0", std::process::id());
    let (one_byte, mut message) = ([0_i64, 1, 1, 0, 0, 0, 0, 0], 0_u8);
    let flags = O_CREAT | O_EXCL | O_RDWR;
    let queue = must(call!(SYS_mq_open, name.as_ptr(), flags, 0o600, &raw const one_byte));
    must(call!(SYS_mq_unlink, name.as_ptr()));
    if number == SYS_mq_timedsend {
        must(call!(number, queue, &raw const message, 1, 0, 0));
    }
    let deadline = time.after_now(CLOCK_REALTIME);
    deadline.given_to(|time| call!(number, queue, &raw mut message, 1, 0, time))
}

fn events(number: c_long, time: Time) -> String {
    let (mut context, mut event, mask) = (0_u64, [0_u64; 4], [&raw const MASK as usize, 8]);
    must(call!(SYS_io_setup, 1, &raw mut context));
    // The kernel does not check this timeout, and what it makes of a negative one depends on its version.
    let time = Time(time.0.max(0), time.1.max(0));
    time.given_to(|time| call!(number, context, 1, 1, &raw mut event, time, &raw const mask))
}

/// This call looks at its timeout only when a datagram comes. It asks for two, and one comes when the time is up.
fn datagrams(time: Time) -> String {
    let (sender, receiver) = UnixDatagram::pair().unwrap();
    let (state, waiting) = (format!("/proc/self/task/{}", call!(SYS_gettid)), Arc::new(()));
    let is_waiting = Arc::downgrade(&waiting);
    thread::spawn(move || {
        let has = |file, text: &str| {
            fs::read_to_string(format!("{state}/{file}")).is_ok_and(|it| it.contains(text))
        };
        // Its sleep must not begin before the call's does.
        while is_waiting.strong_count() > 0
            && !(has("syscall", &format!("{SYS_recvmmsg} 0x")) && has("stat", ") S "))
        {
            thread::yield_now();
        }
        while call!(SYS_nanosleep, &raw const time, 0) == (-EINTR).into() {}
        _ = sender.send(b"");
    });
    let mut messages: [mmsghdr; 2] = unsafe { std::mem::zeroed() };
    time.given_to(|time| call!(SYS_recvmmsg, receiver.as_raw_fd(), &raw mut messages, 2, 0, time))
}
