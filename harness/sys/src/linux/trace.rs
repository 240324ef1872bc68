//! Follows every fork, exec and exit below a warden with ptrace.
//!
//! Written on libc because nix has no `PTRACE_LISTEN` and cannot pass on real-time signals.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use nix::errno::Errno;
use nix::sys::wait::WaitStatus;

use super::stat::Stat;
use super::{arguments, identity, inspect};
use crate::{Backend, CallStop, Id, OsText, Pid, Traced, Tree};

/// The tracer's view of the processes it is attached to.
#[derive(Debug, Default)]
pub struct Tracer {
    processes: HashMap<Pid, Id>,
    /// The body and the wardens of commands, which are followed but not recorded.
    seized: HashMap<Pid, Id>,
}

/// The process that has last seized one. Those that it forks inherit this, and are no tracers.
static TRACER: AtomicU32 = AtomicU32::new(0);

pub(super) fn is_tracer() -> bool {
    TRACER.load(Relaxed) == std::process::id()
}

/// How a stopped tracee goes on.
#[derive(Clone, Copy)]
pub enum Resume {
    Continue = libc::PTRACE_CONT as isize,
    Listen = libc::PTRACE_LISTEN as isize,
    /// Until the call that it is in returns, or else until its next call.
    ToResult = libc::PTRACE_SYSCALL as isize,
}

/// This fails only when the tracee was killed meanwhile, and then its exit follows.
pub(crate) fn resume(pid: Pid, how: Resume, signal: usize) {
    #[cfg(feature = "observe")]
    let how = match how {
        Resume::Continue if crate::intercept::is_stepped(pid) => Resume::ToResult,
        how => how,
    };
    // SAFETY: none of these requests takes a pointer.
    unsafe { libc::syscall(libc::SYS_ptrace, how as isize, pid, 0_usize, signal) };
}

/// The child that a tracee has just made.
fn new_child(pid: Pid) -> Result<Pid, Errno> {
    let (request, mut child): (_, libc::c_ulong) = (libc::PTRACE_GETEVENTMSG as isize, 0);
    // SAFETY: the request writes one `c_ulong`, and `child` outlives the call.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request, pid, 0_usize, &raw mut child) };
    Errno::result(result).map(|_| child as Pid)
}

/// The child and the wait status in the SIGCHLD at which a tracee has stopped.
fn announced_exit(pid: Pid) -> Option<(Pid, i32)> {
    let request = libc::PTRACE_GETSIGINFO as isize;
    // SAFETY: a `siginfo_t` is plain numbers. The request writes one, and `info` outlives the call.
    let (code, child, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::syscall(libc::SYS_ptrace, request, pid, 0_usize, &raw mut info);
        (info.si_code, info.si_pid(), info.si_status())
    };
    match code {
        libc::CLD_EXITED => Some((child, status << 8)),
        libc::CLD_KILLED | libc::CLD_DUMPED => Some((child, status)),
        _ => None,
    }
}

impl Tracer {
    /// Attaches to a child that has not yet done anything, and so to all that it will start.
    /// `with_calls` is for one whose program gets the seccomp filter.
    pub fn seize(&mut self, pid: Pid, with_calls: bool) -> io::Result<()> {
        let options = libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_EXITKILL;
        let calls = libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACESYSGOOD;
        self.attach(pid, options | if with_calls { calls } else { 0 })
    }

    /// Attaches to a child only to see its signals. What it starts is not traced.
    pub fn seize_alone(&mut self, pid: Pid) -> io::Result<()> {
        self.attach(pid, 0)
    }

    /// If `status` is a stop of `parent` on its way to a SIGCHLD: the wait statuses and names of its
    /// children that have ended unsuccessfully. One that it has already collected has no name.
    pub fn failed_children(parent: Pid, status: i32) -> Vec<(Pid, i32, String)> {
        if !libc::WIFSTOPPED(status) || status >> 8 != libc::SIGCHLD {
            return Vec::new();
        }
        // One signal may stand for several exits.
        let mut ended = Vec::new();
        for child in Tree::children(parent, 0) {
            if let Some(zombie) = Stat::of(child).filter(|stat| stat.state == b'Z') {
                ended.push((
                    child,
                    zombie.exit_status,
                    String::from_utf8_lossy(&zombie.name).into(),
                ));
            }
        }
        ended.extend(announced_exit(parent).map(|(pid, status)| (pid, status, String::new())));
        ended.retain(|&(_, status, _)| status != 0);
        ended
    }

    fn attach(&mut self, pid: Pid, options: i32) -> io::Result<()> {
        if Backend::get() == Backend::Portable {
            return Err(io::Error::other("the portable back end has no ptrace"));
        }
        let request = libc::PTRACE_SEIZE as isize;
        // SAFETY: the request takes no pointer.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_ptrace, request, pid, 0_usize, options as usize)
        })?;
        TRACER.store(std::process::id(), Relaxed);
        let row = inspect(pid).ok_or_else(|| io::Error::other("cannot read /proc"))?;
        self.seized.insert(pid, row.id);
        Ok(())
    }

    /// Digests one wait status and lets a stopped tracee go on, unless it is held at a call.
    pub fn step(
        &mut self,
        pid: Pid,
        status: i32,
        mut record: impl FnMut(Id, Traced),
    ) -> Option<CallStop> {
        if !libc::WIFSTOPPED(status) {
            self.seized.remove(&pid);
            if let Some(id) = self.processes.remove(&pid) {
                record(id, Traced::Exit { status });
            }
            return None;
        }
        #[cfg(feature = "observe")]
        if status >> 16 == libc::PTRACE_EVENT_STOP {
            crate::intercept::step_like_its_process(pid);
        }
        let (mut how, mut deliver) = (Resume::Continue, 0);
        match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_SECCOMP, _) => return Some(CallStop::Before),
            (0, signal) if signal == libc::SIGTRAP | 0x80 => return Some(CallStop::After),
            (libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE, _) => {
                if let Ok(child) = new_child(pid) {
                    self.meet(child, &mut record);
                }
            }
            (libc::PTRACE_EVENT_EXEC, _) => {
                if let Some(&id) = self.processes.get(&pid) {
                    let name = inspect(pid).map(|row| row.name).unwrap_or_default();
                    let event = Traced::Exec {
                        name: OsString::from_vec(name).into(),
                        executable: identity::executable(pid)
                            .map(|(path, file)| (path.into(), file)),
                        arguments: arguments(pid).into_iter().map(OsText::from).collect(),
                    };
                    record(id, event);
                }
            }
            // A group stop: `LISTEN` keeps it stopped and still lets SIGCONT wake it.
            (
                libc::PTRACE_EVENT_STOP,
                libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU,
            ) => {
                self.meet(pid, &mut record);
                how = Resume::Listen;
            }
            // A new tracee's first stop, which may come before its parent's fork event.
            (libc::PTRACE_EVENT_STOP, _) => self.meet(pid, &mut record),
            (_, signal) => deliver = signal as usize,
        }
        resume(pid, how, deliver);
        None
    }

    /// Records the fork of `pid` unless it is known, is a thread, or has come and gone already.
    fn meet(&mut self, pid: Pid, record: &mut impl FnMut(Id, Traced)) {
        if self.processes.contains_key(&pid) || self.seized.contains_key(&pid) {
            return;
        }
        // A signal 0 to (group, thread) finds the thread only if it leads its own group.
        // SAFETY: `tgkill` takes no pointers, and signal 0 is never delivered.
        let probe = Errno::result(unsafe { libc::syscall(libc::SYS_tgkill, pid, pid, 0) });
        if probe == Err(Errno::ESRCH) {
            return;
        }
        // A child that ran and exited before its parent's event lingers as a zombie that is no
        // longer ours to wait for. One that was killed before its first stop still is.
        let Some(row) = inspect(pid).filter(|row| row.is_alive() || has_status(pid)) else {
            return;
        };
        // The parent is unknown only if it was killed in mid-fork and the test's warden took over.
        let known = self.processes.get(&row.parent).or(self.seized.get(&row.parent)).copied();
        let parent = known.or_else(|| Some(inspect(row.parent)?.id));
        self.processes.insert(pid, row.id);
        record(row.id, Traced::Fork { parent: parent.unwrap_or(Id { pid: row.parent, start: 0 }) });
    }
}

/// Whether `thread` has come to a stop that we have yet to collect.
pub(crate) fn has_stop(thread: Pid) -> bool {
    // nix gives an error for a stop by a real-time signal.
    !matches!(peek(thread), Ok(WaitStatus::StillAlive) | Err(Errno::ECHILD))
}

/// Whether a wait status of `pid` is there for us to collect.
fn has_status(pid: Pid) -> bool {
    peek(pid) != Err(Errno::ECHILD)
}

/// The exit of `pid`, or its stop if it is our tracee. It is left in place.
fn peek(pid: Pid) -> nix::Result<WaitStatus> {
    use nix::sys::wait::{Id, WaitPidFlag as Flag, waitid};
    let flags = Flag::WEXITED | Flag::WNOHANG | Flag::WNOWAIT | Flag::__WALL;
    waitid(Id::Pid(nix::unistd::Pid::from_raw(pid)), flags)
}
