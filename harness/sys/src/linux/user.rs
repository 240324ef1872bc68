//! Changing one thread's user. The C library's own calls would change that of every thread.

use std::io;
use std::os::unix::fs::MetadataExt;

use nix::sys::prctl;

use crate::{Pid, User};

const UNCHANGED: libc::c_long = -1;

/// Gives up root for good, and leaves the reason in `errno` if it cannot. It only makes system calls.
pub(super) fn become_user(User { uid, gid }: User) -> bool {
    // SAFETY: the only pointer is to an empty list.
    unsafe {
        libc::syscall(libc::SYS_setgroups, 0_usize, 0_usize) == 0
            && libc::syscall(libc::SYS_setresgid, gid, gid, gid) == 0
            && libc::syscall(libc::SYS_setresuid, uid, uid, uid) == 0
    }
}

/// Does `work` as `user`, if we are root. In a container, root may lack what a thing's owner may do.
pub(super) fn as_user<T>(user: User, work: impl FnOnce() -> T) -> Option<T> {
    let set = |call, id: u32| {
        // SAFETY: neither call takes a pointer.
        unsafe { libc::syscall(call, UNCHANGED, id, UNCHANGED) == 0 }
    };
    let (death, group) = (prctl::get_pdeathsig().ok()?, nix::unistd::getegid().as_raw());
    if user.uid == 0 || !nix::unistd::geteuid().is_root() {
        return None;
    }
    let done =
        (set(libc::SYS_setresgid, user.gid) && set(libc::SYS_setresuid, user.uid)).then(work);
    set(libc::SYS_setresuid, 0);
    set(libc::SYS_setresgid, group);
    // The kernel clears both with any change of user.
    let _ = prctl::set_pdeathsig(death).and(prctl::set_dumpable(true));
    done
}

/// Looks into `/proc/<pid>`, and if that is denied, again as that process's user.
pub(crate) fn look_into<T>(pid: Pid, mut look: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    look().or_else(|error| {
        if error.kind() != io::ErrorKind::PermissionDenied {
            return Err(error);
        }
        let folder = std::fs::metadata(format!("/proc/{pid}"))?;
        as_user(User { uid: folder.uid(), gid: folder.gid() }, look).unwrap_or(Err(error))
    })
}
