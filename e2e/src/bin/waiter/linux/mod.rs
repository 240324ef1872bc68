//! The part that makes Linux's own calls.

#[macro_use]
mod call;
mod reads;
mod timers;
mod waits;

use std::io::Write;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{io, ptr, thread};

use call::{Time, UNSUPPORTED, must};
use libc::*;

/// A kind of wait, which gives its outcome. Its name ends in `date` if its deadline is one on the wall clock.
type Wait = (String, Box<dyn FnOnce(Time) -> String + Send>);

/// All but SIGUSR1, which has a handler, SIGWINCH, which is ignored, SIGTERM, and the two that libc keeps.
const BLOCKED: u64 = !(bit(SIGUSR1) | bit(SIGWINCH) | bit(SIGTERM) | bit(32) | bit(33));

const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Returns the mask that the thread had.
fn block_signals() -> u64 {
    let (new, mut old) = (BLOCKED, 0_u64);
    must(call!(SYS_rt_sigprocmask, SIG_SETMASK, &raw const new, &raw mut old, 8));
    old
}

pub fn main(words: &[&str]) {
    block_signals();
    match *words {
        ["read"] => reads::print_on_demand(),
        ["wait", seconds, nanos, ref prefixes @ ..] => {
            wait(Time(seconds.parse().unwrap(), nanos.parse().unwrap()), prefixes);
        }
        ["tick"] => timers::tick(),
        ["write"] => timers::write_meanwhile(),
        ["exec"] => timers::set_and_execute(),
        ["inherit", timerfd] => timers::inherit(timerfd.parse().unwrap()),
        _ => panic!("no such arguments: {words:?}"),
    }
}

fn wait(time: Time, prefixes: &[&str]) {
    extern "C" fn handle(_: c_int) {}
    let mut action: sigaction = unsafe { std::mem::zeroed() };
    action.sa_sigaction = handle as *const () as usize;
    unsafe { sigaction(SIGUSR1, &action, ptr::null_mut()) };

    let mut waits = Vec::from_iter(waits::all().into_iter().chain(timers::all()));
    // With no prefix: all but those that have tests of their own.
    waits.retain(|(name, _)| match prefixes {
        [] => !["alarm", "cancel", "recvmmsg"].iter().any(|prefix| name.starts_with(prefix)),
        _ => prefixes.iter().any(|prefix| name.starts_with(prefix)),
    });
    static OPEN: AtomicUsize = AtomicUsize::new(0);
    let mut first_line = io::stdout().lock();
    OPEN.store(waits.len(), SeqCst);
    let threads = Vec::from_iter(waits.into_iter().map(|wait| {
        thread::spawn(move || {
            make(wait, time);
            if OPEN.fetch_sub(1, SeqCst) == 1 {
                println!("done");
            }
        })
    }));
    let ids = Vec::from_iter(threads.iter().map(JoinHandleExt::as_pthread_t));
    writeln!(first_line, "ready").unwrap();
    drop(first_line);
    // No thread is joined, so that each id stays valid.
    for line in io::stdin().lines() {
        match &*line.unwrap() {
            "wake" => waits::wake(),
            "handled" => ids.iter().for_each(|&id| _ = unsafe { pthread_kill(id, SIGUSR1) }),
            "ignored" => ids.iter().for_each(|&id| _ = unsafe { pthread_kill(id, SIGWINCH) }),
            other => panic!("no such line: {other}"),
        }
    }
}

/// A wait that says that its time is up must have taken that time, by the program's own clock.
fn make((name, wait): Wait, time: Time) {
    let clock = if name.ends_with("date") { CLOCK_REALTIME } else { CLOCK_MONOTONIC };
    let (mask, deadline) = (block_signals(), time.after_now(clock));
    let outcome = wait(time);
    let has_timed_out = ["0", "EAGAIN", "ETIMEDOUT", "fired"]
        .contains(&outcome.split(',').next().unwrap_or_default());
    let is_early = has_timed_out && time.0 > 0 && Time::now(clock) < deadline;
    assert_eq!(block_signals(), mask, "{name} changed the mask of signals");
    if outcome != UNSUPPORTED {
        println!("{name}: {outcome}{}", if is_early { ", early" } else { "" });
    }
}

/// Each clock that can be waited on, each way: the words for a wait's name, and whether it is absolute.
fn clocks() -> impl Iterator<Item = (String, clockid_t, bool)> {
    let clocks = [
        ("monotonic", CLOCK_MONOTONIC, "time"),
        ("boottime", CLOCK_BOOTTIME, "time"),
        ("boottime-alarm", CLOCK_BOOTTIME_ALARM, "time"),
        ("realtime", CLOCK_REALTIME, "date"),
        ("tai", CLOCK_TAI, "date"),
    ];
    clocks.into_iter().flat_map(|(name, clock, deadline)| {
        [(name.into(), clock, false), (format!("{name} until a {deadline}"), clock, true)]
    })
}

/// Takes `signal`, and gives the outcome with how often its timer has expired.
fn take_signal(signal: c_int) -> (i64, i32) {
    let (set, mut info) = (bit(signal), [0_i32; 32]);
    let result = call!(SYS_rt_sigtimedwait, &raw const set, &raw mut info, 0, 8);
    (result, 1 + if info[2] == SI_TIMER { info[5] } else { 0 })
}
