//! Linux: a subreaper, `/proc`, pidfds and ptrace.

pub(crate) mod identity;
mod sockets;
mod spawn;
mod table;
mod trace;

use std::ffi::CString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use nix::sys::prctl;
use nix::sys::signal::Signal;

use super::Pid;
pub(crate) use sockets::{Lease, Listeners, peer_pid};
pub(crate) use spawn::spawn;
pub(super) use table::{all_pids, children, open_file};
pub(crate) use table::{arguments, inspect, signal};
pub(crate) use trace::Tracer;

pub(super) const HAS_SUBREAPER: bool = true;
pub(super) const WAIT_ALL: i32 = libc::__WALL;

/// Makes this process the parent of every orphan below it.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(prctl::set_child_subreaper(true)?)
}

/// Asks for SIGKILL when `parent` dies, and exits if it already has.
pub(crate) fn die_with_parent(parent: Pid) {
    let _ = prctl::set_pdeathsig(Signal::SIGKILL);
    if nix::unistd::getppid().as_raw() != parent {
        super::exit_now(1);
    }
}

/// Sets the short name that `ps` shows.
pub(crate) fn set_name(name: &str) {
    if let Ok(name) = CString::new(name) {
        let _ = prctl::set_name(&name);
    }
}

/// A path that runs this very binary, even if the file has been rebuilt since.
pub(crate) fn own_executable() -> io::Result<PathBuf> {
    let (running, named) = (PathBuf::from("/proc/self/exe"), std::env::current_exe()?);
    // Under valgrind or an emulator, the running file is that tool, and only the name is ours.
    // After a rebuild the name ends in " (deleted)", and there is no such file.
    let file = |path: &PathBuf| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    Ok(if file(&named).is_some_and(|named| Some(named) != file(&running)) {
        named
    } else {
        running
    })
}
