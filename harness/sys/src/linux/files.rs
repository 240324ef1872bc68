//! Mounts, and whether a file can be executed yet.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, fstat};
use nix::sys::statvfs::{FsFlags, statvfs};

/// Opens a folder only to find names in it, which takes no permission to list it.
pub const SEARCH: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

/// A number for the mount that `name` is on. A link is not followed, and nothing is opened.
pub fn mount_of(folder: BorrowedFd<'_>, name: &Path) -> io::Result<u64> {
    let file = openat(folder, name, SEARCH | OFlag::O_NOFOLLOW, Mode::empty())?;
    // A bind mount has the device of its source, so that serves only where mounts have no ids.
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))?;
    let id = info.lines().find_map(|line| line.strip_prefix("mnt_id:")?.trim().parse().ok());
    id.map_or_else(|| Ok(fstat(&file)?.st_dev), Ok)
}

/// Detaches the mount at `name`, with all below it.
pub fn detach(folder: BorrowedFd<'_>, name: &Path) -> io::Result<()> {
    let path = Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name);
    // The mounts below a shared one are shared with its source, which would lose them too.
    mount(None::<&str>, &path, None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
    Ok(umount2(&path, MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW)?)
}

/// Whether the folder is not mounted `noexec`.
pub fn runs_programs(folder: &Path) -> bool {
    statvfs(folder).is_ok_and(|mount| !mount.flags().contains(FsFlags::ST_NOEXEC))
}

/// Whether some process has the file open for writing, so that executing it would be refused.
pub fn is_open_for_writing(file: &File) -> bool {
    const F_SETSIG: i32 = 10;
    let fd = file.as_raw_fd();
    // The kernel refuses a read lease by the same count. Should a writer come while we hold one,
    // we get SIGURG, which is ignored, in place of SIGIO, which kills.
    // SAFETY: none of these takes a pointer.
    unsafe {
        libc::fcntl(fd, F_SETSIG, libc::SIGURG);
        let leased = Errno::result(libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK));
        libc::fcntl(fd, libc::F_SETLEASE, libc::F_UNLCK);
        leased == Err(Errno::EAGAIN)
    }
}
