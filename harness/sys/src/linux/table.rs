//! Reads the process table from `/proc`, and signals by identity.
//!
//! `stat` and `cmdline` are parsed here: sweeps read them by the thousand in unoptimised builds,
//! and procfs drops empty arguments and fails on ones that are not UTF-8.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::identity::open_pidfd;
use super::user::look_into;
use crate::{FileId, Id, Pid, Proc, Resources, RunState};

/// How long a busy tracer may take to get round to a tracee, and how much CPU time, in 10 ms ticks.
const TRACER_LIMIT: Duration = Duration::from_millis(250);
const TRACER_TICKS: u64 = 3;
/// How long, if a loaded machine has not let it have that CPU time by then.
const STARVED_TRACER_LIMIT: Duration = Duration::from_secs(10);

/// The row for `pid`, if there is such a process.
pub fn inspect(pid: Pid) -> Option<Proc> {
    let mut buffer = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
    parse_stat(pid, &buffer[..length])
}

/// A thread of `pid` that has not exited, if there is one. Once the first has, `/proc/<pid>` shows no
/// descriptors, memory, arguments, executable, folder or network, but `/proc/<thread>` does.
pub(crate) fn live_thread(pid: Pid) -> Pid {
    // Its memory is the first thing that an exiting thread gives up.
    let has_memory = |thread: &Pid| {
        let mut size = [b'0'];
        let _ = File::open(format!("/proc/{thread}/statm")).and_then(|mut it| it.read(&mut size));
        size != *b"0"
    };
    if has_memory(&pid) {
        return pid;
    }
    numbered_entries(&format!("/proc/{pid}/task")).into_iter().find(has_memory).unwrap_or(pid)
}

/// What `look` finds for `pid`, or else for another of its threads if the first has exited.
pub(super) fn in_any_thread<T>(pid: Pid, look: impl Fn(Pid) -> Option<T>) -> Option<T> {
    look(pid).or_else(|| look(Some(live_thread(pid)).filter(|&thread| thread != pid)?))
}

/// Whether a traced thread is stopped only for the moment that its tracer needs, and not by a signal.
///
/// Both read the same. But a tracer does not go to sleep while a tracee waits for it.
fn waits_for_tracer(thread: Pid) -> bool {
    if super::trace::is_tracer() {
        return super::trace::has_stop(thread);
    }
    let look = || {
        let status = procfs::process::Process::new(thread).ok()?.status().ok()?;
        status.state.starts_with('t').then_some((status.tracerpid, status.voluntary_ctxt_switches))
    };
    let Some(first @ (tracer, _)) = look() else { return true };
    let (began, mut at_first) = (Instant::now(), None);
    loop {
        let busy = cpu_time_if_busy(tracer);
        if look() != Some(first) {
            return true;
        }
        let Some(ticks) = busy else { return false };
        let has_run = ticks >= *at_first.get_or_insert(ticks) + TRACER_TICKS;
        if began.elapsed() >= if has_run { TRACER_LIMIT } else { STARVED_TRACER_LIMIT } {
            return false;
        }
        // Asleep, so as not to take the core that the tracer is waiting for.
        std::thread::sleep((began.elapsed() / 4).min(TRACER_LIMIT / 25));
    }
}

fn cpu_time_if_busy(tracer: Pid) -> Option<u64> {
    let stat = procfs::process::Process::new(tracer).ok()?.stat().ok()?;
    "RD".contains(stat.state).then_some(stat.utime + stat.stime)
}

fn parse_stat(pid: Pid, stat: &[u8]) -> Option<Proc> {
    // The name may hold anything, parentheses included, but it ends within the first 80 bytes.
    let head = &stat[..stat.len().min(80)];
    let open = head.iter().position(|&byte| byte == b'(')?;
    let close = head.iter().rposition(|&byte| byte == b')')?;
    let mut numbers = [0_u64; 20];
    let (state, rest) = stat.get(close + 2..)?.split_first()?;
    let (mut field, mut at) = (0, 0);
    while field < numbers.len() {
        match *rest.get(at)? {
            b' ' => field += 1,
            digit @ b'0'..=b'9' => {
                numbers[field] =
                    numbers[field].wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            }
            _ => {}
        }
        at += 1;
    }
    let threads = numbers[17] as u32;
    let state = if *state == b't' && waits_for_tracer(pid) { b'R' } else { *state };
    Some(Proc {
        id: Id { pid, start: numbers[19] },
        parent: numbers[1] as Pid,
        group: numbers[2] as Pid,
        session: numbers[3] as Pid,
        state: match state {
            // A leader that has exited reads as a zombie while its other threads run on.
            b'Z' | b'X' if threads <= 1 => RunState::Zombie,
            b'T' | b't' => RunState::Stopped,
            b'Z' | b'X' if is_stopped_without_leader(pid) => RunState::Stopped,
            _ => RunState::Running,
        },
        threads,
        busy: matches!(state, b'R' | b'D').then(|| numbers[11] + numbers[12]),
        name: stat.get(open + 1..close)?.to_vec(),
    })
}

fn is_stopped_without_leader(pid: Pid) -> bool {
    let thread = live_thread(pid);
    thread != pid && inspect(thread).is_some_and(|row| row.state == RunState::Stopped)
}

/// The argument list, program name first. It is empty for a zombie, and briefly during `exec`.
pub fn arguments(pid: Pid) -> Vec<OsString> {
    let read = |it| read_at_once(&format!("/proc/{it}/cmdline")).ok().filter(|it| !it.is_empty());
    let Some(bytes) = in_any_thread(pid, read) else { return Vec::new() };
    let bytes = bytes.strip_suffix(b"\0").unwrap_or(&bytes);
    bytes.split(|&byte| byte == 0).map(|word| OsString::from_vec(word.to_vec())).collect()
}

/// The whole file from a single `read`, since an `exec` or an exit can come between two.
fn read_at_once(path: &str) -> io::Result<Vec<u8>> {
    let (file, mut size) = (File::open(path)?, 4096);
    loop {
        let mut bytes = vec![0; size];
        let length = file.read_at(&mut bytes, 0)?;
        if length < size {
            bytes.truncate(length);
            return Ok(bytes);
        }
        size *= 16;
    }
}

fn numbered_entries(folder: &str) -> Vec<Pid> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(crate) fn all_pids() -> Vec<Pid> {
    numbered_entries("/proc")
}

/// The children of every thread of `pid`, zombies included.
pub fn children(pid: Pid, threads: u32) -> Vec<Pid> {
    static LISTED: OnceLock<bool> = OnceLock::new();
    if !LISTED.get_or_init(|| Path::new("/proc/thread-self/children").exists()) {
        let rows = all_pids().into_iter().filter_map(inspect);
        return rows.filter(|row| row.parent == pid).map(|row| row.id.pid).collect();
    }
    let tasks =
        if threads == 1 { vec![pid] } else { numbered_entries(&format!("/proc/{pid}/task")) };
    tasks.into_iter().flat_map(|task| thread_children(pid, task)).collect()
}

/// `row`, busy if any of its threads is. As listed, only its first thread counts.
///
/// A zombie counts as runnable while its tracer is, which must pass the exit on before the parent can wake.
pub fn with_threads(mut row: Proc) -> Proc {
    if !row.is_alive() {
        let status = procfs::process::Process::new(row.id.pid).and_then(|it| it.status());
        row.busy = status.ok().and_then(|status| cpu_time_if_busy(status.tracerpid)).map(|_| 0);
    } else if row.threads > 1 && row.busy.is_none() {
        let threads = numbered_entries(&format!("/proc/{}/task", row.id.pid));
        row.busy = threads.into_iter().find_map(|thread| inspect(thread)?.busy);
    }
    row
}

/// `row`, busy if a thread of it only seems to sleep, because it lost its core within a call such as `wait`.
///
/// The kernel names a thread's call only once the thread is off the run queue, which can take a while.
pub fn with_preempted(mut row: Proc) -> Proc {
    if row.is_alive() && row.busy.is_none() {
        let runs = |thread: &Pid| {
            fs::read(format!("/proc/{thread}/syscall")).is_ok_and(|it| it.starts_with(b"running"))
        };
        let thread = numbered_entries(&format!("/proc/{}/task", row.id.pid)).into_iter().find(runs);
        let stat = thread.and_then(|it| procfs::process::Process::new(it).ok()?.stat().ok());
        row.busy = stat.map(|stat| stat.utime + stat.stime);
    }
    row
}

/// Whether no thread of `row` runs on. Its first can have exited, or have stopped before the others.
pub fn is_stopped(row: &Proc) -> bool {
    let threads = numbered_entries(&format!("/proc/{}/task", row.id.pid));
    threads.into_iter().all(|thread| {
        let stat = procfs::process::Process::new(thread).and_then(|it| it.stat());
        !stat.is_ok_and(|stat| {
            !"TtZX".contains(stat.state) || (stat.state == 't' && waits_for_tracer(thread))
        })
    })
}

/// What `pid` uses. Once it has been reaped, the error's kind is `NotFound`.
pub fn resources(pid: Pid) -> io::Result<Resources> {
    let thread = live_thread(pid);
    let descriptors =
        look_into(thread, || fs::read_dir(format!("/proc/{thread}/fd")).map(Iterator::count));
    // The times and the count of threads are the whole process's here too.
    let process = procfs::process::Process::new(thread);
    let (stat, memory) = process
        .and_then(|it| Ok((it.stat()?, it.statm()?)))
        .map_err(|_| io::ErrorKind::NotFound)?;
    let time = |ticks: u64| Duration::from_millis(ticks * 1000 / procfs::ticks_per_second());
    Ok(Resources {
        memory: memory.resident * procfs::page_size(),
        // From the moment that it begins to exit, only root may look.
        descriptors: if stat.vsize == 0 { descriptors.unwrap_or(0) } else { descriptors? },
        threads: stat.num_threads as usize,
        cpu: time(stat.utime + stat.stime),
        reaped_cpu: time((stat.cutime + stat.cstime) as u64),
    })
}

/// How often the first live thread of `pid` has gone to sleep.
pub fn sleeps(pid: Pid) -> Option<u64> {
    procfs::process::Process::new(live_thread(pid)).ok()?.status().ok()?.voluntary_ctxt_switches
}

/// The children that one thread of `pid` has started.
pub fn thread_children(pid: Pid, thread: Pid) -> Vec<Pid> {
    let mut list = String::new();
    // `take` avoids the `stat` and `lseek` with which `File` guesses the size.
    let _ = File::open(format!("/proc/{pid}/task/{thread}/children"))
        .and_then(|file| file.take(u64::MAX).read_to_string(&mut list));
    list.split_ascii_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

/// The calling thread, as [`thread_children`] takes it.
pub fn thread_id() -> Pid {
    nix::unistd::gettid().as_raw()
}

/// Each descriptor of a [live thread](live_thread), with what it leads to. It is an error if they are hidden from us.
pub(crate) fn descriptors(thread: Pid) -> io::Result<Vec<(RawFd, PathBuf)>> {
    let mut all = Vec::new();
    for entry in fs::read_dir(format!("/proc/{thread}/fd"))?.flatten() {
        let number = entry.file_name().to_str().and_then(|name| name.parse().ok());
        match entry.path().read_link() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
            target => all.extend(number.zip(target.ok())),
        }
    }
    Ok(all)
}

/// The device and inode of the file that `pid` has open as `fd`.
pub fn open_file(pid: Pid, fd: RawFd) -> Option<FileId> {
    in_any_thread(pid, |thread| FileId::at(format!("/proc/{thread}/fd/{fd}")))
}

/// Sends `signals` in order to exactly this process; false if it is gone or its PID was reused.
pub fn signal(id: Id, signals: &[i32]) -> io::Result<bool> {
    if id.pid <= 1 {
        return Ok(false);
    }
    let pidfd = open_pidfd(id.pid);
    // Checked after opening: if the row matches now, the descriptor is that process for good.
    // Where there are no pidfds (before Linux 5.3) a window of microseconds remains.
    if inspect(id.pid).is_none_or(|row| row.id != id) {
        return Ok(false);
    }
    for (index, &signal) in signals.iter().enumerate() {
        let sent = match &pidfd {
            // SAFETY: the descriptor is open, and a null `siginfo` is allowed.
            Some(fd) => unsafe {
                libc::syscall(libc::SYS_pidfd_send_signal, fd.as_raw_fd(), signal, 0_usize, 0)
            },
            // SAFETY: `kill` takes no pointers.
            None => unsafe { libc::kill(id.pid, signal) }.into(),
        };
        match Errno::result(sent) {
            Ok(_) => {}
            Err(Errno::ESRCH) => return Ok(index > 0),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_name_may_hold_parentheses_spaces_and_bad_utf8() {
        let stat = b"7 (a) Z (\xff) S 3 4 5 0 -1 4194560 1 0 0 0 0 0 0 0 20 0 2 0 991 1 2\n";
        let row = parse_stat(7, stat).unwrap();
        assert_eq!(row.name, b"a) Z (\xff");
        assert_eq!((row.parent, row.group, row.session, row.threads), (3, 4, 5, 2));
        assert_eq!((row.id.start, row.state), (991, RunState::Running));
    }

    #[test]
    fn a_process_with_the_same_pid_and_another_start_time_is_not_signalled() {
        let mut bystander = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let id = inspect(bystander.id() as Pid).unwrap().id;

        assert!(!signal(Id { start: id.start - 1, ..id }, &[libc::SIGKILL]).unwrap());
        assert!(signal(id, &[libc::SIGTERM]).unwrap());

        assert_eq!(bystander.wait().unwrap().signal(), Some(libc::SIGTERM));
    }
}
