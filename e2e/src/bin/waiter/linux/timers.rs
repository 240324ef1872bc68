//! The timers that the kernel keeps: `alarm`, `setitimer`, POSIX timers and timerfds.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::thread;

use libc::*;

use super::call::{Time, must, outcome};
use super::{Wait, clocks, take_signal};

const HOUR: Time = Time(3600, 0);
const ONCE: Time = Time(0, 0);
const FIRST_FREE_SIGNAL: c_int = 40;

#[derive(Clone, Copy)]
enum Timer {
    /// With its kind.
    Interval(c_int),
    /// With its id and its signal.
    Posix(c_int, c_int),
    File(i64),
}

impl Timer {
    fn posix(clock: clockid_t, signal: c_int) -> Result<Self, i64> {
        let (mut event, mut id): (sigevent, c_int) = (unsafe { std::mem::zeroed() }, 0);
        (event.sigev_notify, event.sigev_signo) = (SIGEV_SIGNAL, signal);
        match call!(SYS_timer_create, clock, &raw const event, &raw mut id) {
            0 => Ok(Self::Posix(id, signal)),
            error => Err(error),
        }
    }

    fn file(clock: clockid_t) -> Result<Self, i64> {
        let file = call!(SYS_timerfd_create, clock, 0);
        if file < 0 { Err(file) } else { Ok(Self::File(file)) }
    }

    fn set(self, flags: c_int, first: Time, period: Time) -> i64 {
        let (nanos, micros) = ([period, first], [period.in_micros(), first.in_micros()]);
        match self {
            Self::Interval(kind) => call!(SYS_setitimer, kind, &raw const micros, 0),
            Self::Posix(id, _) => call!(SYS_timer_settime, id, flags, &raw const nanos, 0),
            Self::File(file) => call!(SYS_timerfd_settime, file, flags, &raw const nanos, 0),
        }
    }

    fn left(self) -> String {
        let mut times = [Time::default(); 2];
        must(match self {
            Self::Interval(kind) => call!(SYS_getitimer, kind, &raw mut times),
            Self::Posix(id, _) => call!(SYS_timer_gettime, id, &raw mut times),
            Self::File(file) => call!(SYS_timerfd_gettime, file, &raw mut times),
        });
        times[1].left()
    }

    /// Blocks, with no timeout, until it has expired.
    fn wait(self) -> String {
        let (result, count) = match self {
            Self::Interval(_) => take_signal(SIGALRM),
            Self::Posix(_, signal) => take_signal(signal),
            Self::File(file) => {
                let mut count = 0_u64;
                (call!(SYS_read, file, &raw mut count, 8), count as i32)
            }
        };
        let outcome = if result < 0 { outcome(result) } else { format!("fired, {count} times") };
        format!("{outcome}, {}", self.left())
    }

    fn run(self, flags: c_int, first: Time) -> String {
        match self.set(flags, first, ONCE) {
            0 if first == Time(0, 0) => "disarmed".into(),
            0 => self.wait(),
            error => outcome(error),
        }
    }
}

pub fn all() -> Vec<Wait> {
    let mut waits: Vec<Wait> = vec![
        ("alarm".into(), Box::new(alarm_for)),
        ("setitimer".into(), Box::new(|time| Timer::Interval(ITIMER_REAL).run(0, time))),
        ("timerfd under another number".into(), Box::new(moved)),
        ("cancel on set, until a date".into(), Box::new(cancelled)),
    ];
    for ((name, clock, is_absolute), signal) in clocks().zip(FIRST_FREE_SIGNAL..) {
        let run = move |timer: Result<Timer, i64>, time: Time| {
            let first = if is_absolute { time.after_now(clock) } else { time };
            timer.map_or_else(outcome, |timer| timer.run(is_absolute.into(), first))
        };
        let posix = move |time| run(Timer::posix(clock, signal), time);
        waits.push((format!("timer_settime {name}"), Box::new(posix)));
        if clock != CLOCK_TAI {
            waits
                .push((format!("timerfd {name}"), Box::new(move |it| run(Timer::file(clock), it))));
        }
    }
    waits
}

fn alarm_for(time: Time) -> String {
    unsafe { alarm(time.0 as u32) };
    let outcome = Timer::Interval(ITIMER_REAL).wait();
    format!("{outcome}, and by `alarm` {}", Time(unsafe { alarm(0) }.into(), 0).left())
}

fn moved(time: Time) -> String {
    let first = must(call!(SYS_timerfd_create, CLOCK_MONOTONIC, 0));
    match Timer::File(first).set(0, time, ONCE) {
        0 if time != Time(0, 0) => {
            let second = must(call!(SYS_dup, first));
            must(call!(SYS_close, first));
            Timer::File(second).wait()
        }
        result => outcome(result),
    }
}

fn cancelled(time: Time) -> String {
    let flags = TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET;
    Timer::file(CLOCK_REALTIME).unwrap().run(flags, time.after_now(CLOCK_REALTIME))
}

fn one_of_each() -> [(&'static str, Timer); 3] {
    [
        ("setitimer", Timer::Interval(ITIMER_REAL)),
        ("timer_settime", Timer::posix(CLOCK_MONOTONIC, FIRST_FREE_SIGNAL).unwrap()),
        ("timerfd", Timer::file(CLOCK_MONOTONIC).unwrap()),
    ]
}

pub fn tick() {
    for (name, timer) in one_of_each() {
        must(timer.set(0, HOUR, HOUR));
        thread::spawn(move || {
            loop {
                println!("{name}: {}", timer.wait());
            }
        });
    }
    println!("ready");
    io::stdin().lines().for_each(drop);
}

/// The process has one thread, so a tracer that borrows one to set the timers must take the one that writes.
pub fn write_meanwhile() {
    let (mut reader, mut writer) = io::pipe().unwrap();
    if unsafe { fork() } == 0 {
        drop(writer);
        io::stdin().lines().next();
        reader.read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let mut timers = one_of_each().to_vec();
    timers.push(("setitimer of CPU time", Timer::Interval(ITIMER_VIRTUAL)));
    timers.push(("timer of CPU time", Timer::posix(CLOCK_PROCESS_CPUTIME_ID, SIGUSR2).unwrap()));
    timers.push(("disarmed", Timer::file(CLOCK_MONOTONIC).unwrap()));
    for (_, timer) in &timers {
        must(timer.set(0, Time(2 * HOUR.0, 0), ONCE));
    }
    must(timers[timers.len() - 1].1.set(0, Time(0, 0), ONCE));
    // A timed wait that ends long before its deadline.
    let mut room =
        pollfd { fd: std::os::fd::AsRawFd::as_raw_fd(&writer), events: POLLOUT, revents: 0 };
    assert_eq!(unsafe { poll(&mut room, 1, 1_800_000) }, 1);
    println!("ready");
    println!("wrote {}", writer.write(&vec![0; 1 << 20]).unwrap());
    for (name, timer) in timers {
        println!("{name}: {}", timer.left());
    }
    drop(writer);
    unsafe { wait(std::ptr::null_mut()) };
}

pub fn set_and_execute() {
    let file = must(call!(SYS_timerfd_create, CLOCK_MONOTONIC, 0));
    for timer in [Timer::Interval(ITIMER_REAL), Timer::File(file)] {
        must(timer.set(0, HOUR, ONCE));
    }
    let mut again = std::process::Command::new("/proc/self/exe");
    panic!("{}", again.args(["inherit", &file.to_string()]).exec());
}

pub fn inherit(file: i64) {
    let other = thread::spawn(move || println!("timerfd: {}", Timer::File(file).wait()));
    println!("ready");
    println!("setitimer: {}", Timer::Interval(ITIMER_REAL).wait());
    other.join().unwrap();
}
