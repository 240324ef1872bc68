//! Mounts, and whether a file can be executed yet.

use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

use nix::fcntl::{AtFlags, OFlag};
use nix::mount::MntFlags;
use nix::sys::stat::fstatat;
use nix::sys::statfs::statfs;

/// Opens a folder to find names in it.
pub const SEARCH: OFlag = OFlag::O_RDONLY.union(OFlag::O_CLOEXEC);

/// A number for the mount that `name` is on. Each has a device of its own here.
pub fn mount_of(folder: BorrowedFd<'_>, name: &Path) -> io::Result<u64> {
    Ok(fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)?.st_dev as u64)
}

/// A mount is left to `hdiutil` or `umount` here.
pub fn detach(_folder: BorrowedFd<'_>, _name: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Whether the folder is not mounted `noexec`.
pub fn runs_programs(folder: &Path) -> bool {
    statfs(folder).is_ok_and(|mount| !mount.flags().contains(MntFlags::MNT_NOEXEC))
}

/// macOS executes a file whoever has it open.
pub fn is_open_for_writing(_file: &File) -> bool {
    false
}
