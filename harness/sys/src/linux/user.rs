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

/// Gives up the capability to raise limits, for all that is executed from here on. It leaves the reason in
/// `errno` if it cannot, and only makes system calls.
pub(super) fn forgo_raising_limits() -> bool {
    const CAP_SYS_RESOURCE: usize = 24;
    const VERSION_3: u32 = 0x2008_0522;
    // The effective, permitted and inheritable sets: first their low halves, then their high ones.
    let (mut header, mut sets) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: both arrays have the layout that this version stands for, and outlive the calls.
    unsafe {
        if libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) != 0 {
            return false;
        } else if sets[1] & (1 << CAP_SYS_RESOURCE) == 0 {
            return true;
        }
        for set in &mut sets[..3] {
            *set &= !(1 << CAP_SYS_RESOURCE);
        }
        // Executing gives root all that is in its bounding set.
        (libc::prctl(libc::PR_CAPBSET_DROP, CAP_SYS_RESOURCE) == 0 || libc::geteuid() != 0)
            && libc::syscall(libc::SYS_capset, &raw mut header, &raw const sets) == 0
    }
}

/// Does `work` as `user`, if we are root. In a container, root may lack what a thing's owner may do.
pub(super) fn as_user(user: User, work: &mut dyn FnMut()) {
    let set = |call, id: u32| {
        // SAFETY: neither call takes a pointer.
        unsafe { libc::syscall(call, UNCHANGED, id, UNCHANGED) == 0 }
    };
    let (Ok(death), group) = (prctl::get_pdeathsig(), nix::unistd::getegid().as_raw()) else {
        return;
    };
    if user.uid == 0 || !nix::unistd::geteuid().is_root() {
        return;
    }
    if set(libc::SYS_setresgid, user.gid) && set(libc::SYS_setresuid, user.uid) {
        work();
    }
    set(libc::SYS_setresuid, 0);
    set(libc::SYS_setresgid, group);
    // The kernel clears both with any change of user.
    let _ = prctl::set_pdeathsig(death).and(prctl::set_dumpable(true));
}

/// Looks into `/proc/<pid>`, and if that is denied, again as that process's user.
pub(crate) fn look_into<T>(pid: Pid, mut look: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut seen = look();
    if let Err(error) = &seen
        && error.kind() == io::ErrorKind::PermissionDenied
    {
        as_user(user_of(pid)?, &mut || seen = look());
    }
    seen
}

fn user_of(pid: Pid) -> io::Result<User> {
    let folder = std::fs::metadata(format!("/proc/{pid}"))?;
    Ok(User { uid: folder.uid(), gid: folder.gid() })
}
