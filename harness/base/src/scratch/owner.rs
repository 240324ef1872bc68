//! Gives the files that a test has made as root to another user, and nothing else.
//!
//! It follows no link, enters no mount, and leaves a file that has another name, which may be outside.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use harness_sys::{self as sys, User};
use nix::dir::Dir;
use nix::fcntl::{AtFlags, OFlag, open};
use nix::sys::stat::{Mode, fstatat};
use nix::unistd::fchownat;

const MAX_DEPTH: usize = 100;

/// Gives away what is at the real `path`, and all below it.
pub fn give(path: &Path, user: User) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    if parent.canonicalize()? != parent {
        return Err(io::Error::other(format!("{} has become a link", parent.display())));
    }
    let parent = open(parent, sys::SEARCH, Mode::empty())?;
    let mount = sys::mount_of(parent.as_fd(), ".".as_ref())?;
    give_entry(parent.as_fd(), name.as_ref(), user, mount, MAX_DEPTH)
}

fn give_entry(
    parent: BorrowedFd<'_>,
    name: &Path,
    user: User,
    mount: u64,
    depth: usize,
) -> io::Result<()> {
    let file = fstatat(parent, name, AtFlags::AT_SYMLINK_NOFOLLOW)?;
    let is_folder = file.st_mode & libc::S_IFMT == libc::S_IFDIR;
    let is_due = file.st_uid == 0 && (is_folder || file.st_nlink == 1);
    if !(is_due || is_folder) || sys::mount_of(parent, name)? != mount {
        return Ok(());
    } else if is_due {
        let (uid, gid) = (Some(user.uid.into()), Some(user.gid.into()));
        fchownat(parent, name, uid, gid, AtFlags::AT_SYMLINK_NOFOLLOW)?;
    }
    if !is_folder {
        return Ok(());
    }
    let too_deep = || io::Error::other(format!("folders nest more than {MAX_DEPTH} deep"));
    let depth = depth.checked_sub(1).ok_or_else(too_deep)?;
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let mut folder = Dir::openat(parent, name, flags, Mode::empty())?;
    let names: Vec<_> =
        folder.iter().flatten().map(|it| it.file_name().to_bytes().to_vec()).collect();
    for name in names.iter().filter(|name| !matches!(&name[..], b"." | b"..")) {
        match give_entry(
            folder.as_fd(),
            std::ffi::OsStr::from_bytes(name).as_ref(),
            user,
            mount,
            depth,
        ) {
            // A program that is running has removed it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            given => given?,
        }
    }
    Ok(())
}
