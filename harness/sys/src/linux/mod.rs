//! Linux: a subreaper, `/proc`, pidfds and ptrace.

#[cfg(feature = "isolated")]
mod capabilities;
#[cfg(feature = "proxy")]
mod closings;
mod diag;
mod files;
pub mod identity;
pub(super) mod inotify;
#[cfg(feature = "isolated")]
mod loopback;
#[cfg(feature = "proxy")]
mod meter;
#[cfg(feature = "isolated")]
mod mounts;
#[cfg(feature = "isolated")]
mod namespaces;
#[cfg(feature = "proxy")]
mod own_calls;
#[cfg(feature = "isolated")]
mod refusal;
mod segments;
#[cfg(any(feature = "isolated", feature = "proxy"))]
mod socket_table;
mod sockets;
mod spawn;
mod stat;
mod table;
mod trace;
mod user;

use std::ffi::{CString, c_char};
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use nix::sys::prctl;
use nix::sys::signal::Signal;

use super::{FileId, Pid};

#[cfg(feature = "isolated")]
pub use capabilities::pass_on_capabilities;
#[cfg(feature = "proxy")]
pub use closings::Closings;
#[cfg(feature = "isolated")]
pub use diag::tcp_progress;
pub use diag::tcp_socket;
pub use files::{SEARCH, detach, is_open_for_writing, mount_of, runs_programs};
#[cfg(feature = "isolated")]
pub use loopback::loopback_listeners;
#[cfg(feature = "proxy")]
pub use meter::Meter;
#[cfg(feature = "isolated")]
pub(super) use mounts::show_host;
#[cfg(feature = "isolated")]
pub use mounts::{cover, make_extensible};
#[cfg(feature = "isolated")]
pub use namespaces::{Inside, Outsider, open_network, start_isolated};
pub(super) use nix::pty::ptsname_r;
#[cfg(feature = "proxy")]
pub use own_calls::{has_called, remember_own_calls};
pub use segments::Segment;
pub(super) use sockets::protocol_at;
pub use sockets::{Lease, Listeners, peer_pid};
pub use spawn::spawn;
pub(super) use stat::labelled;
pub(super) use table::{all_pids, children, descriptors, live_thread, threads};
pub use table::{
    arguments, inspect, is_stopped, open_file, resources, signal, sleeps, thread_children,
    thread_id, with_preempted, with_threads,
};
pub use trace::Tracer;
#[cfg(feature = "clock")]
pub(super) use trace::has_stop;
pub(super) use trace::{Resume, resume};
pub(super) use user::look_into;

pub(super) const HAS_SUBREAPER: bool = true;
/// A file's watcher reports only what has changed it.
pub const EVENTS_ARE_CHANGES: bool = true;
/// Of typed input, while the kernel edits it.
pub const LONGEST_LINE: usize = 4095;
pub(super) const WAIT_ALL: i32 = libc::__WALL;
/// The unit of `ru_maxrss`, in bytes.
pub(super) const PEAK_UNIT: u64 = 1024;
pub(super) const OWN_DESCRIPTORS: &str = "/proc/self/fd";

/// Where the C library keeps the list of variables.
pub(super) fn environ() -> *mut *mut *mut c_char {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    &raw mut environ
}

/// A locale with UTF-8 that needs no installing.
pub fn utf8_locale() -> &'static str {
    "C.UTF-8"
}

/// How many threads this process has.
pub(crate) fn own_threads() -> usize {
    inspect(std::process::id() as Pid).map_or(1, |row| row.threads as usize)
}

/// Makes this process the parent of every orphan below it.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    prctl::set_child_subreaper(true).map_err(|error| {
        io::Error::other(format!(
            "this system lets no process adopt orphans ({error}), as under qemu-user; \
             HARNESS_BACKEND=portable does without"
        ))
    })
}

/// Asks for SIGKILL when `parent` dies, and exits if it already has.
pub(crate) fn die_with_parent(parent: Pid) {
    let _ = prctl::set_pdeathsig(Signal::SIGKILL);
    if nix::unistd::getppid().as_raw() != parent {
        super::exit_now(1);
    }
}

/// Sets the short name that `ps` shows.
pub fn set_name(name: &str) {
    if let Ok(name) = CString::new(name) {
        let _ = prctl::set_name(&name);
    }
}

/// Opens what another process has as its stderr, so that we can still write there once it has gone.
pub fn stderr_of(pid: Pid) -> Option<File> {
    let mut options = File::options();
    options.append(true).custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK);
    options.open(format!("/proc/{pid}/fd/2")).ok()
}

/// A path that runs this very binary, even if the file has been rebuilt since.
pub fn own_executable() -> io::Result<PathBuf> {
    let (running, named) = (PathBuf::from("/proc/self/exe"), std::env::current_exe()?);
    // Under valgrind or an emulator, the running file is that tool, and only the name is ours.
    // After a rebuild the name ends in " (deleted)", and there is no such file.
    let is_another = FileId::at(&named).is_some_and(|named| Some(named) != FileId::at(&running));
    Ok(if is_another { named } else { running })
}

/// Whether a signal waits for `pid`, as one that is killing it does to the end, or it has exited.
pub fn is_signalled_or_gone(pid: Pid) -> bool {
    stat::Status::of(pid).is_none_or(|status| status.is_signalled || status.state == b'Z')
}
