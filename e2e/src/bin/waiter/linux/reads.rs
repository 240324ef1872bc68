//! The ways to read a clock. Each line is the kind of clock, the way, and the seconds.

use std::{io, mem, ptr};

use libc::*;

use super::call::{Time, must};

const CLOCKS: [(&str, &str, clockid_t); 11] = [
    ("wall", "realtime", CLOCK_REALTIME),
    ("wall", "realtime-coarse", CLOCK_REALTIME_COARSE),
    ("wall", "realtime-alarm", CLOCK_REALTIME_ALARM),
    ("wall", "tai", CLOCK_TAI),
    ("steady", "monotonic", CLOCK_MONOTONIC),
    ("steady", "monotonic-coarse", CLOCK_MONOTONIC_COARSE),
    ("steady", "monotonic-raw", CLOCK_MONOTONIC_RAW),
    ("steady", "boottime", CLOCK_BOOTTIME),
    ("steady", "boottime-alarm", CLOCK_BOOTTIME_ALARM),
    ("cpu", "process", CLOCK_PROCESS_CPUTIME_ID),
    ("cpu", "thread", CLOCK_THREAD_CPUTIME_ID),
];

pub fn print_on_demand() {
    println!("ready");
    for _ in io::stdin().lines() {
        print_all();
        println!("done");
    }
}

fn print_all() {
    let mut now = Time::default();
    for (kind, name, clock) in CLOCKS {
        // A machine with no hardware clock lacks the alarm clocks.
        if call!(SYS_clock_gettime, clock, &raw mut now) == 0 {
            assert!((0..1_000_000_000).contains(&now.1), "{name} reads {now:?}");
            println!("{kind} {name}-by-call {}", now.0);
            println!("{kind} {name} {}", Time::now(clock).0);
        }
    }
    assert_eq!(call!(SYS_clock_gettime, CLOCK_REALTIME, 0), (-EFAULT).into());
    assert_eq!(call!(SYS_clock_gettime, 99, &raw mut now), (-EINVAL).into());
    assert_eq!(call!(SYS_gettimeofday, 0, 0), 0);

    must(call!(SYS_gettimeofday, &raw mut now, 0));
    println!("wall gettimeofday-by-call {}", now.0);
    unsafe { gettimeofday((&raw mut now).cast(), ptr::null_mut()) };
    assert!((0..1_000_000).contains(&now.1), "gettimeofday reads {now:?}");
    println!("wall gettimeofday {}", now.0);

    println!("wall time {}", unsafe { time(ptr::null_mut()) });
    unsafe { time(&raw mut now.0) };
    println!("wall time-in-place {}", now.0);
    #[cfg(target_arch = "x86_64")]
    {
        println!("wall time-by-call {}", call!(SYS_time, &raw mut now.0));
        println!("wall time-by-call-in-place {}", now.0);
    }

    // With no modes, these two only read.
    let mut state: timex = unsafe { mem::zeroed() };
    must(call!(SYS_adjtimex, &raw mut state));
    println!("wall adjtimex {}", state.time.tv_sec);
    state = unsafe { mem::zeroed() };
    must(call!(SYS_clock_adjtime, CLOCK_REALTIME, &raw mut state));
    println!("wall clock_adjtime {}", state.time.tv_sec);

    println!("steady times {}", call!(SYS_times, 0) / unsafe { sysconf(_SC_CLK_TCK) });
    let mut system: sysinfo = unsafe { mem::zeroed() };
    must(call!(SYS_sysinfo, &raw mut system));
    println!("steady sysinfo {}", system.uptime);
}
