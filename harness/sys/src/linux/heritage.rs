//! What a process passes on to its children, and another process can change.

use std::mem::MaybeUninit;

use nix::sched::{CpuSet, sched_getaffinity};

/// A warden serves again only while its own is unchanged, since a program can limit, renice or move its parent.
#[derive(PartialEq)]
pub struct Heritage {
    limits: [(libc::rlim_t, libc::rlim_t); 16],
    /// Its niceness, its scheduling policy and its priority for disks.
    priorities: [libc::c_long; 3],
    cores: Option<CpuSet>,
    files: [Option<Vec<u8>>; 2],
}

impl Heritage {
    pub fn of_this_process() -> Self {
        let limit = |resource: usize| {
            let mut limit = MaybeUninit::<libc::rlimit>::zeroed();
            // SAFETY: the structure holds only integers, and is a valid place for the result.
            let limit = unsafe {
                libc::getrlimit(resource as _, limit.as_mut_ptr());
                limit.assume_init()
            };
            (limit.rlim_cur, limit.rlim_max)
        };
        // SAFETY: these take no pointers. To `ioprio_get`, 1 means a process.
        let priorities = unsafe {
            [
                libc::getpriority(libc::PRIO_PROCESS, 0).into(),
                libc::sched_getscheduler(0).into(),
                libc::syscall(libc::SYS_ioprio_get, 1, 0),
            ]
        };
        Self {
            limits: std::array::from_fn(limit),
            priorities,
            cores: sched_getaffinity(nix::unistd::Pid::from_raw(0)).ok(),
            files: ["/proc/self/cgroup", "/proc/self/oom_score_adj"]
                .map(|it| std::fs::read(it).ok()),
        }
    }
}
