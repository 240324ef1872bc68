//! macOS: no subreaper, `/proc` or ptrace, so only what the portable back end needs.

mod files;
pub mod identity;
pub(super) mod inotify;
#[cfg(feature = "isolated")]
mod namespaces;
mod sockets;
mod table;

use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use nix::sys::socket::{getsockopt, sockopt};

use super::{CallStop, HeldSocket, Id, Pid, Proc, Spawn, Traced};

pub use files::{SEARCH, detach, is_open_for_writing, mount_of, runs_programs};
#[cfg(feature = "isolated")]
pub use namespaces::{
    Inside, Outsider, cover, loopback_listeners, make_extensible, open_network,
    pass_on_capabilities, start_isolated,
};
pub use sockets::{Closings, Meter, has_called, remember_own_calls, tcp_socket};
pub(super) use table::{all_pids, children};
pub use table::{arguments, inspect, open_file, resources, signal, with_threads};

pub(super) const HAS_SUBREAPER: bool = false;
/// Cloning a file raises an event on the original.
pub const EVENTS_ARE_CHANGES: bool = false;
/// Of typed input, while the kernel edits it.
pub const LONGEST_LINE: usize = 1023;
pub(super) const WAIT_ALL: i32 = 0;
/// The unit of `ru_maxrss`, in bytes.
pub(super) const PEAK_UNIT: u64 = 1;
pub(super) const OWN_DESCRIPTORS: &str = "/dev/fd";

/// Where the C library keeps the list of variables.
pub(super) fn environ() -> *mut *mut *mut std::ffi::c_char {
    // SAFETY: this takes no arguments, and only returns an address.
    unsafe { libc::_NSGetEnviron() }
}

/// A locale with UTF-8 that needs no installing. `C.UTF-8` came with macOS 15.
pub fn utf8_locale() -> &'static str {
    if Path::new("/usr/share/locale/C.UTF-8").exists() { "C.UTF-8" } else { "en_US.UTF-8" }
}

/// How many threads this process has.
pub(crate) fn own_threads() -> usize {
    resources(std::process::id() as Pid).map_or(1, |used| used.threads)
}

/// Never found: there is no table of System V shared memory to read here.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub number: u64,
}

crate::message!(Segment { number });

impl Segment {
    pub fn made_by(_members: impl FnOnce() -> Vec<Id>) -> Vec<Self> {
        Vec::new()
    }

    pub fn remove(self) {}
}

/// Orphans go to launchd here; the portable back end finds them by sampling.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// Gives the program default signal handling and its own group.
pub fn spawn(spawn: Spawn) -> io::Result<Pid> {
    let ([stdin, stdout, stderr], mut arguments) = (spawn.streams, spawn.arguments.into_iter());
    let mut command = std::process::Command::new(spawn.path);
    command.arg0(arguments.next().unwrap_or_default()).args(arguments).env_clear().envs(spawn.env);
    command.current_dir(spawn.dir).stdin(stdin).stdout(stdout).stderr(stderr);
    if let Some(user) = spawn.user {
        command.gid(user.gid).uid(user.uid);
    }
    let (takes_terminal, closes_stdout, limits) =
        (spawn.takes_terminal, spawn.closes_stdout, spawn.limits);
    // SAFETY: the closure makes only system calls, in the child of a single-threaded process.
    unsafe {
        command.pre_exec(move || {
            super::reset_signals();
            if closes_stdout {
                libc::close(1);
            }
            let leads =
                if takes_terminal { super::take_terminal(2) } else { libc::setpgid(0, 0) == 0 };
            if leads && limits.impose() { Ok(()) } else { Err(io::Error::last_os_error()) }
        });
    }
    match command.spawn() {
        Ok(child) => Ok(child.id() as Pid),
        Err(error)
            if !limits.is_empty()
                && matches!(error.raw_os_error(), Some(libc::EPERM | libc::EINVAL)) =>
        {
            Err(super::limits_refused(&error))
        }
        Err(error) => Err(error),
    }
}

/// The path of a pseudo-terminal's other end.
pub(super) fn ptsname_r(master: &nix::pty::PtyMaster) -> io::Result<String> {
    let mut name = [0_u8; 128];
    // SAFETY: TIOCPTYGNAME writes at most 128 bytes through the pointer.
    let asked =
        unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCPTYGNAME.into(), name.as_mut_ptr()) };
    nix::errno::Errno::result(asked)?;
    let name = std::ffi::CStr::from_bytes_until_nul(&name).map_err(io::Error::other)?;
    Ok(name.to_string_lossy().into())
}

/// macOS does not say which thread started a child.
pub fn thread_children(_pid: Pid, _thread: Pid) -> Vec<Pid> {
    Vec::new()
}

/// A thread that has lost its core is still counted as runnable here.
pub fn with_preempted(row: Proc) -> Proc {
    row
}

pub fn is_stopped(row: &Proc) -> bool {
    row.state != super::RunState::Running
}

/// It is asked only of the orphans that a subreaper adopts.
pub fn is_signalled_or_gone(_pid: Pid) -> bool {
    false
}

pub fn sleeps(_pid: Pid) -> Option<u64> {
    None
}

pub fn thread_id() -> Pid {
    0
}

/// macOS has no parent-death signal.
pub(crate) fn die_with_parent(_parent: Pid) {}

/// A process cannot rename itself here; [`inspect`] knows a warden by its executable and session.
pub fn set_name(_name: &str) {}

/// No process can open another's descriptors here.
pub fn stderr_of(_pid: Pid) -> Option<std::fs::File> {
    None
}

/// A path that runs this binary.
pub fn own_executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// The process at the other end of a Unix socket, as the kernel recorded it.
pub fn peer_pid(socket: &impl AsFd) -> io::Result<Pid> {
    Ok(getsockopt(socket, sockopt::LocalPeerPid)?)
}

/// Never made: the portable back end cannot tell whose a listening socket is.
#[derive(Debug)]
pub enum Listeners {}

impl Listeners {
    pub fn of(_members: &[Proc]) -> Option<Self> {
        None
    }

    pub fn sockets(&self) -> Vec<HeldSocket> {
        match *self {}
    }

    #[cfg(feature = "isolated")]
    pub fn udp_sender(&self, _port: u16) -> Option<Pid> {
        match *self {}
    }

    pub fn hides_none(&self) -> bool {
        match *self {}
    }

    pub fn is_complete(&self) -> bool {
        match *self {}
    }

    pub fn has_port(&self, _port: u16, _was_taken: bool) -> bool {
        match *self {}
    }

    pub fn has_udp_port(&self, _port: u16, _was_taken: bool) -> bool {
        match *self {}
    }

    pub fn anyone_has_port(_port: u16) -> bool {
        false
    }

    pub fn anyone_has_udp_port(_port: u16) -> bool {
        false
    }

    pub fn has_socket(&self, _path: &Path) -> bool {
        match *self {}
    }
}

/// A claim on a port number that ends with its process: a UDP socket on a companion number.
#[derive(Debug)]
pub struct Lease {
    _socket: UdpSocket,
}

impl Lease {
    /// Fails with `AddrInUse` while another holds the lease.
    pub fn take(port: u16) -> io::Result<Self> {
        Ok(Self { _socket: UdpSocket::bind((Ipv4Addr::LOCALHOST, port + 20_000))? })
    }

    /// The ports to keep clear of: the companions above 30,000, and the kernel's own range.
    pub fn ephemeral_ports() -> (u16, u16) {
        (29_000, u16::MAX)
    }
}

/// Refuses to trace.
#[derive(Debug, Default)]
pub struct Tracer {}

impl Tracer {
    pub fn seize(&mut self, _pid: Pid, _with_calls: bool) -> io::Result<()> {
        Err(io::Error::other("macOS cannot follow forks with ptrace"))
    }

    pub fn seize_alone(&mut self, pid: Pid) -> io::Result<()> {
        self.seize(pid, false)
    }

    pub fn failed_children(_parent: Pid, _status: i32) -> Vec<(Pid, i32, String)> {
        Vec::new()
    }

    pub fn step(
        &mut self,
        _pid: Pid,
        _status: i32,
        _record: impl FnMut(Id, Traced),
    ) -> Option<CallStop> {
        None
    }
}
