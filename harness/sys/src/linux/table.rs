//! Reads the process table from `/proc`, and signals by identity.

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
use super::stat::{Stat, Status, from_ticks, peak_memory, resident_memory};
use super::user::look_into;
use crate::{FileId, Id, Pid, Proc, Resources, RunState};

/// How long a busy tracer may take to get round to a tracee, and how much CPU time, in 10 ms ticks.
const TRACER_LIMIT: Duration = Duration::from_millis(250);
const TRACER_TICKS: u64 = 3;
/// How long, if a loaded machine has not let it have that CPU time by then.
const STARVED_TRACER_LIMIT: Duration = Duration::from_secs(10);

/// The row for `pid`, if there is such a process.
pub fn inspect(pid: Pid) -> Option<Proc> {
    let mut stat = Stat::of(pid)?;
    if stat.state == b't' && waits_for_tracer(pid) {
        stat.state = b'R';
    }
    Some(Proc {
        id: Id { pid, start: stat.start },
        parent: stat.parent,
        group: stat.group,
        session: stat.session,
        state: match stat.state {
            // A leader that has exited reads as a zombie while its other threads run on.
            b'Z' | b'X' if stat.threads <= 1 => RunState::Zombie,
            b'T' | b't' => RunState::Stopped,
            b'Z' | b'X' if is_stopped_without_leader(pid) => RunState::Stopped,
            _ => RunState::Running,
        },
        threads: stat.threads,
        busy: stat.cpu_if_busy(),
        name: stat.name,
    })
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
    threads(pid).into_iter().find(has_memory).unwrap_or(pid)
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
        let status = Status::of(thread)?;
        (status.state == b't').then_some((status.tracer, status.sleeps))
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
    Stat::of(tracer)?.cpu_if_busy()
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
    let mut numbers = Vec::new();
    let Ok(entries) = fs::read_dir(folder) else { return numbers };
    for entry in entries {
        if let Ok(entry) = entry
            && let Some(Ok(number)) = entry.file_name().to_str().map(str::parse)
        {
            numbers.push(number);
        }
    }
    numbers
}

pub(crate) fn threads(pid: Pid) -> Vec<Pid> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub(crate) fn all_pids() -> Vec<Pid> {
    numbered_entries("/proc")
}

/// The children of every thread of `pid`, zombies included.
pub(crate) fn children(pid: Pid, thread_count: u32) -> Vec<Pid> {
    static LISTED: OnceLock<bool> = OnceLock::new();
    let mut children = Vec::new();
    if !LISTED.get_or_init(|| Path::new("/proc/thread-self/children").exists()) {
        children = all_pids();
        children.retain(|&other| Stat::of(other).is_some_and(|stat| stat.parent == pid));
    } else if thread_count == 1 {
        children = thread_children(pid, pid);
    } else {
        for thread in threads(pid) {
            children.append(&mut thread_children(pid, thread));
        }
    }
    children
}

/// `row`, busy if any of its threads is. As listed, only its first thread counts.
///
/// A zombie counts as runnable while its tracer is, which must pass the exit on before the parent can wake.
pub fn with_threads(mut row: Proc) -> Proc {
    if !row.is_alive() {
        let tracer = Status::of(row.id.pid).map(|status| status.tracer);
        row.busy = tracer.and_then(cpu_time_if_busy).map(|_| 0);
    } else if row.threads > 1 && row.busy.is_none() {
        row.busy = threads(row.id.pid).into_iter().find_map(|thread| inspect(thread)?.busy);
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
        let thread = threads(row.id.pid).into_iter().find(runs);
        row.busy = thread.and_then(Stat::of).map(|stat| stat.cpu);
    }
    row
}

/// Whether no thread of `row` runs on. Its first can have exited, or have stopped before the others.
pub fn is_stopped(row: &Proc) -> bool {
    for thread in threads(row.id.pid) {
        match Stat::of(thread).map(|stat| stat.state) {
            None | Some(b'T' | b'Z' | b'X') => {}
            Some(b't') if !waits_for_tracer(thread) => {}
            Some(_) => return false,
        }
    }
    true
}

/// What `pid` uses. Once it has been reaped, the error's kind is `NotFound`.
pub fn resources(pid: Pid) -> io::Result<Resources> {
    let thread = live_thread(pid);
    let descriptors =
        look_into(thread, || fs::read_dir(format!("/proc/{thread}/fd")).map(Iterator::count));
    // The times and the count of threads are the whole process's here too.
    let stat = Stat::of(thread).ok_or(io::ErrorKind::NotFound)?;
    Ok(Resources {
        memory: resident_memory(thread).ok_or(io::ErrorKind::NotFound)?,
        peak_memory: peak_memory(thread).unwrap_or(0),
        // From the moment that it begins to exit, only root may look.
        descriptors: if stat.has_memory { descriptors? } else { descriptors.unwrap_or(0) },
        threads: stat.threads as usize,
        cpu: from_ticks(stat.cpu),
        reaped_cpu: from_ticks(stat.reaped_cpu),
    })
}

/// How often the first live thread of `pid` has gone to sleep.
pub fn sleeps(pid: Pid) -> Option<u64> {
    Status::of(live_thread(pid))?.sleeps
}

/// The children that one thread of `pid` has started.
pub fn thread_children(pid: Pid, thread: Pid) -> Vec<Pid> {
    let mut list = String::new();
    // `take` avoids the `stat` and `lseek` with which `File` guesses the size.
    let _ = File::open(format!("/proc/{pid}/task/{thread}/children"))
        .and_then(|file| file.take(u64::MAX).read_to_string(&mut list));
    let mut children = Vec::new();
    for word in list.split_ascii_whitespace() {
        if let Ok(child) = word.parse() {
            children.push(child);
        }
    }
    children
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
    fn arguments_may_be_empty_and_need_not_be_text() {
        let words = [&b"sh"[..], b"-c", b"echo; read line", b"", b"a b\n", b"\xff", b""];
        let words = words.map(|word| OsString::from_vec(word.to_vec()));
        let mut shell = Command::new("sh");
        let mut shell =
            shell.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        shell.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let found = arguments(shell.id() as Pid);
        shell.wait().unwrap();
        assert_eq!(found, words);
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
