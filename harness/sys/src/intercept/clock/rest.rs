//! Whether some processes are all asleep at one instant. It is asked for every step, so it reads little.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use crate::Pid;
use crate::platform::{has_stop, threads};

pub(super) fn cpu_time(process: Pid) -> Option<Duration> {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(process)).ok()?;
    Some(clock.now().ok()?.into())
}

/// One of `processes` that is at work. `is_waiting` says of a thread that it is known to be in a wait.
pub(super) fn first_busy(processes: &[Pid], is_waiting: &dyn Fn(Pid) -> bool) -> Option<Pid> {
    let before = Vec::from_iter(processes.iter().map(|process| cpu_time(*process)));
    for &process in processes {
        if threads(process).into_iter().any(|thread| runs(process, thread, is_waiting(thread))) {
            return Some(process);
        }
    }
    // A thread may have woken one that we had passed, and have gone to sleep before we came to it.
    let mut times = processes.iter().zip(before);
    times.find(|(process, before)| cpu_time(**process) != *before).map(|(process, _)| *process)
}

fn runs(process: Pid, thread: Pid, is_waiting: bool) -> bool {
    let start_of = |file| {
        let mut start = [0; 32];
        let path = format!("/proc/{process}/task/{thread}/{file}");
        let _ = File::open(path).and_then(|mut file| file.read(&mut start));
        start
    };
    let stat = start_of("stat");
    match stat.iter().rposition(|&byte| byte == b')').and_then(|name_end| stat.get(name_end + 2)) {
        // It only seems to sleep if it has lost its core within a call such as `wait`.
        Some(b'S') => !is_waiting && start_of("syscall").starts_with(b"running"),
        Some(b't' | b'Z') => has_stop(thread),
        Some(b'T') => false,
        _ => true,
    }
}
