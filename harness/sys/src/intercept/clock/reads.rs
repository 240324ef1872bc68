//! Calls that read the time. The kernel answers each, and we put the program's own time in its answer.

use std::mem::offset_of;

use libc::{CLOCK_REALTIME, c_long, clockid_t};

use super::program::Program;
use super::time::{SECOND, Unit};
use crate::Base;
use crate::intercept::{Tracee, arch};

/// All but `clock_gettime`, which stops only for some clocks.
pub(super) const ALWAYS: &[c_long] = &[
    libc::SYS_gettimeofday,
    libc::SYS_adjtimex,
    libc::SYS_clock_adjtime,
    libc::SYS_times,
    libc::SYS_sysinfo,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_time,
];

/// The unit of `times`, a hundredth of a second on both processors.
const TICK: i64 = SECOND / 100;

/// `call` has just returned `result`. Says which time it has read, if that is what it is called for.
///
/// A write fails for a null pointer, which asks for none.
pub(super) fn answer(program: &Program, call: &Tracee, result: i64) -> Option<Base> {
    let [first, second, ..] = call.arguments;
    let tell = |clock, address, unit: Unit| {
        let _ = program.write(address, &unit.split(program.now(clock)?));
        Base::of(clock)
    };
    let tell_in_timex = |address: u64| {
        let status = program.read_int(address + offset_of!(libc::timex, status) as u64)?;
        let unit = if status & libc::STA_NANO == 0 { Unit::Micro } else { Unit::Nano };
        tell(CLOCK_REALTIME, address + offset_of!(libc::timex, time) as u64, unit)
    };
    let passed = program.offset(Base::Steady);
    match call.number {
        libc::SYS_clock_gettime => tell(first as clockid_t, second, Unit::Nano),
        libc::SYS_gettimeofday if first != 0 => tell(CLOCK_REALTIME, first, Unit::Micro),
        libc::SYS_adjtimex => tell_in_timex(first),
        libc::SYS_clock_adjtime if first as clockid_t == CLOCK_REALTIME => tell_in_timex(second),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_time => {
            let now = program.now(libc::CLOCK_REALTIME_COARSE)? / SECOND;
            let _ = arch::set_result(call.thread, now).and(program.write(first, &[now]));
            Some(Base::Wall)
        }
        // Programs make these two mostly for their other figures, so they prove nothing.
        libc::SYS_times => arch::set_result(call.thread, result + passed / TICK).ok().and(None),
        libc::SYS_sysinfo => {
            let uptime = (program.now(libc::CLOCK_BOOTTIME)? + SECOND - 1) / SECOND;
            program.write(first, &[uptime]).ok().and(None)
        }
        _ => None,
    }
}
