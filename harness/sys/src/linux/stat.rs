//! The few fields that we need of a thread's `stat` and `status` in `/proc`, and their units.
//!
//! Sweeps read these by the thousand in unoptimised builds, and a name in them need not be UTF-8.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use crate::{self as sys, Pid};

/// The numbers that `proc(5)` gives to fields of `stat`.
const STATE: usize = 3;
const PARENT: usize = 4;
const GROUP: usize = 5;
const SESSION: usize = 6;
const USER_TIME: usize = 14;
const SYSTEM_TIME: usize = 15;
const REAPED_USER_TIME: usize = 16;
const REAPED_SYSTEM_TIME: usize = 17;
const THREADS: usize = 20;
const START: usize = 22;
const VIRTUAL_SIZE: usize = 23;
const EXIT_STATUS: usize = 52;

/// Its times are in ticks. Read by a process's own number, they are those of all its threads.
#[derive(Debug)]
pub(super) struct Stat {
    pub(super) name: Vec<u8>,
    /// A letter, such as `R` or `Z`.
    pub(super) state: u8,
    pub(super) parent: Pid,
    pub(super) group: Pid,
    pub(super) session: Pid,
    pub(super) cpu: u64,
    pub(super) reaped_cpu: u64,
    pub(super) threads: u32,
    pub(super) start: u64,
    pub(super) has_memory: bool,
    /// A zombie's raw wait status, and otherwise 0.
    pub(super) exit_status: i32,
}

impl Stat {
    pub(super) fn of(thread: Pid) -> Option<Self> {
        Self::read(&File::open(format!("/proc/{thread}/stat")).ok()?)
    }

    pub(super) fn read(file: &File) -> Option<Self> {
        let mut buffer = [0; 2048];
        let length = file.read_at(&mut buffer, 0).ok()?;
        Self::parse(&buffer[..length])
    }

    fn parse(line: &[u8]) -> Option<Self> {
        // The name may hold anything, parentheses included, but it ends within the first 80 bytes.
        let head = &line[..line.len().min(80)];
        let open = head.iter().position(|&byte| byte == b'(')?;
        let close = head.iter().rposition(|&byte| byte == b')')?;
        let (&state, rest) = line.get(close + 2..)?.split_first()?;
        let last = if state == b'Z' { EXIT_STATUS } else { VIRTUAL_SIZE };
        let (mut fields, mut field, mut at) = ([0_u64; EXIT_STATUS + 1], STATE, 0);
        while field <= last && at < rest.len() {
            match rest[at] {
                b' ' => field += 1,
                digit @ b'0'..=b'9' => {
                    fields[field] =
                        fields[field].wrapping_mul(10).wrapping_add((digit - b'0') as u64);
                }
                _ => {}
            }
            at += 1;
        }
        if field <= VIRTUAL_SIZE {
            return None;
        }
        Some(Self {
            name: line.get(open + 1..close)?.to_vec(),
            state,
            parent: fields[PARENT] as Pid,
            group: fields[GROUP] as Pid,
            session: fields[SESSION] as Pid,
            cpu: fields[USER_TIME] + fields[SYSTEM_TIME],
            reaped_cpu: fields[REAPED_USER_TIME] + fields[REAPED_SYSTEM_TIME],
            threads: fields[THREADS] as u32,
            start: fields[START],
            has_memory: fields[VIRTUAL_SIZE] > 0,
            exit_status: fields[EXIT_STATUS] as i32,
        })
    }

    /// Its CPU time, if it is runnable or waits for a disk.
    pub(super) fn cpu_if_busy(&self) -> Option<u64> {
        matches!(self.state, b'R' | b'D').then_some(self.cpu)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Status {
    pub(super) state: u8,
    /// 0 if there is none.
    pub(super) tracer: Pid,
    /// How often it has gone to sleep.
    pub(super) sleeps: Option<u64>,
    /// A signal waits for it, or for its process.
    pub(super) is_signalled: bool,
}

impl Status {
    pub(super) fn of(thread: Pid) -> Option<Self> {
        // The kernel escapes a line feed in the name, so that no name passes for a label.
        let text = fs::read(format!("/proc/{thread}/status")).ok()?;
        let has_any = |mask| labelled(&text, mask, 16).is_some_and(|signals| signals != 0);
        Some(Self {
            state: *after(&text, "\nState:")?.as_bytes().first()?,
            tracer: labelled(&text, "\nTracerPid:", 10)? as Pid,
            sleeps: labelled(&text, "\nvoluntary_ctxt_switches:", 10),
            is_signalled: has_any("\nSigPnd:") || has_any("\nShdPnd:"),
        })
    }
}

/// The rest of the line after `label`, trimmed.
fn after<'a>(text: &'a [u8], label: &str) -> Option<&'a str> {
    let rest = &text[sys::find(text, label.as_bytes())? + label.len()..];
    Some(str::from_utf8(&rest[..sys::find(rest, b"\n")?]).ok()?.trim())
}

/// The number after `label` in a file of `/proc`.
pub(crate) fn labelled(text: &[u8], label: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(after(text, label)?, radix).ok()
}

/// The bytes of memory that `thread` has resident. The figure in `stat` is a rougher one.
pub(super) fn resident_memory(thread: Pid) -> Option<u64> {
    let sizes = fs::read_to_string(format!("/proc/{thread}/statm")).ok()?;
    let pages: u64 = sizes.split(' ').nth(1)?.parse().ok()?;
    Some(pages * setting(libc::_SC_PAGESIZE))
}

/// The most that it has had since it executed its program.
pub(super) fn peak_memory(thread: Pid) -> Option<u64> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let kibibytes: u64 = after(&status, "\nVmHWM:")?.strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes * 1024)
}

pub(super) fn from_ticks(ticks: u64) -> Duration {
    Duration::from_millis(ticks * 1000 / setting(libc::_SC_CLK_TCK))
}

/// When the machine started, in whole seconds since 1970.
pub(super) fn boot_seconds() -> Option<u64> {
    labelled(&fs::read("/proc/stat").ok()?, "\nbtime", 10)
}

fn setting(name: i32) -> u64 {
    // SAFETY: `sysconf` takes no pointers.
    unsafe { libc::sysconf(name) as u64 }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::io::Write;
    use std::os::unix::ffi::OsStrExt;
    use std::process::{Child, Command, Stdio};

    use nix::sys::wait::{Id, WaitPidFlag, waitid};
    use procfs::{FromRead, process};

    use super::*;

    const NAMES: [&[u8]; 7] = [
        b"plain",
        b"two words ",
        b"a) Z 1 (b",
        b"))",
        b"x\nState:\tZ",
        b"\nTracerPid:\t9",
        b"\xff) \xfe",
    ];

    /// A shell under `name` that has stopped itself, so that its fields stand still.
    fn stopped_shell(name: &[u8]) -> (Child, Pid) {
        let script = r#"printf %s "$1" > /proc/self/comm; kill -STOP $$; read line; exit 3"#;
        let mut shell = Command::new("sh");
        shell.args(["-c", script, "sh"]).arg(OsStr::from_bytes(name)).stdin(Stdio::piped());
        let shell = shell.spawn().unwrap();
        let pid = shell.id() as Pid;
        wait_for(pid, WaitPidFlag::WSTOPPED);
        // This file is read only once the process is off the run queue.
        while fs::read(format!("/proc/{pid}/syscall"))
            .is_ok_and(|call| call.starts_with(b"running"))
        {}
        (shell, pid)
    }

    fn wait_for(pid: Pid, event: WaitPidFlag) {
        let flags = event | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(nix::unistd::Pid::from_raw(pid)), flags).unwrap();
    }

    /// What procfs makes of a file, once that is text.
    fn theirs<T: FromRead>(pid: Pid, file: &str) -> T {
        let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap();
        T::from_read(String::from_utf8_lossy(&bytes).as_bytes()).unwrap()
    }

    fn assert_stat_agrees(ours: &Stat, theirs: &process::Stat) {
        assert_eq!(String::from_utf8_lossy(&ours.name), theirs.comm);
        assert_eq!((ours.state as char, ours.start), (theirs.state, theirs.starttime));
        assert_eq!((ours.parent, ours.group), (theirs.ppid, theirs.pgrp));
        assert_eq!((ours.session, ours.threads), (theirs.session, theirs.num_threads as u32));
        assert_eq!(ours.cpu, theirs.utime + theirs.stime);
        assert_eq!(ours.reaped_cpu, (theirs.cutime + theirs.cstime) as u64);
        assert_eq!(ours.has_memory, theirs.vsize > 0);
    }

    #[test]
    fn a_process_reads_as_in_procfs_whatever_its_name() {
        for name in NAMES {
            let (mut shell, pid) = stopped_shell(name);
            let send = |signal| nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), signal);
            let (stat, status) = (Stat::of(pid), Status::of(pid));
            let (their_stat, their_status) = (theirs(pid, "stat"), theirs(pid, "status"));
            let (memory, sizes) = (resident_memory(pid), theirs::<process::StatM>(pid, "statm"));
            shell.stdin.take().unwrap().write_all(b"\n").unwrap();
            send(nix::sys::signal::SIGCONT).unwrap();
            wait_for(pid, WaitPidFlag::WEXITED);
            let zombie = Stat::of(pid);
            shell.wait().unwrap();

            let (stat, zombie) = (stat.unwrap(), zombie.unwrap());
            assert_eq!((&stat.name[..], stat.state, stat.exit_status), (name, b'T', 0));
            assert_stat_agrees(&stat, &their_stat);
            let process::Status { tracerpid: tracer, voluntary_ctxt_switches: sleeps, .. } =
                their_status;
            assert_eq!(status, Some(Status { state: b'T', tracer, sleeps, is_signalled: false }));
            assert_eq!(memory, Some(sizes.resident * procfs::page_size()));
            assert_eq!(
                (zombie.state, zombie.exit_status, zombie.has_memory),
                (b'Z', 3 << 8, false)
            );
        }
    }

    #[test]
    fn each_field_comes_from_its_own_place() {
        let numbers = Vec::from_iter((PARENT..=EXIT_STATUS).map(|field| (field * 3).to_string()));
        let line = format!("7 (a) S (b) Z {}\n", numbers.join(" "));
        let ours = Stat::parse(line.as_bytes()).unwrap();
        let theirs = process::Stat::from_read(line.as_bytes()).unwrap();
        assert_stat_agrees(&ours, &theirs);
        assert_eq!(Some(ours.exit_status), theirs.exit_code);
        assert!(Stat::parse(&line.as_bytes()[..60]).is_none());
    }

    #[test]
    fn a_signal_that_waits_is_seen() {
        let (mut shell, pid) = stopped_shell(b"\xff");
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), nix::sys::signal::SIGTERM).unwrap();
        let status = Status::of(pid);
        shell.kill().and_then(|()| shell.wait()).unwrap();
        assert!(status.unwrap().is_signalled);
    }

    #[test]
    fn the_units_are_those_of_procfs() {
        assert_eq!(from_ticks(procfs::ticks_per_second()), Duration::from_secs(1));
        assert!(boot_seconds().unwrap().abs_diff(procfs::boot_time_secs().unwrap()) <= 1);
    }
}
