//! Finds and makes folders below one of ours, by no way that leads out of it.
//!
//! A subject can put a link or a mount anywhere in the test's folders. So a path is first resolved,
//! and then opened name by name, with no link followed.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use harness_sys as sys;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::{Mode, mkdirat};

/// The kind of the error for a way that leads out.
pub const LEADS_OUT: io::ErrorKind = io::ErrorKind::CrossesDevices;
const MAX_LINKS: usize = 40;

/// Where the absolute `path` leads, with no link or `..` left in it. It need not exist.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let (mut real, mut links) = (PathBuf::new(), 0);
    follow(path, &mut real, &mut links).map(|()| real)
}

fn follow(path: &Path, real: &mut PathBuf, links: &mut usize) -> io::Result<()> {
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(part);
        if let Ok(target) = real.read_link() {
            *links += 1;
            if *links > MAX_LINKS {
                return Err(Errno::ELOOP.into());
            }
            real.pop();
            follow(&target, real, links)?;
        }
    }
    Ok(())
}

/// Opens `folder`, which is `top` or below it, and makes what is missing of it with `mode`.
pub fn open_folder(top: &Path, folder: &Path, mode: Mode) -> io::Result<OwnedFd> {
    let flags = sys::SEARCH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW;
    let mut here = open(top, flags, Mode::empty())?;
    let mount = sys::mount_of(here.as_fd(), ".".as_ref())?;
    let stays_on_mount = |here: &OwnedFd| match sys::mount_of(here.as_fd(), ".".as_ref())? {
        found if found == mount => Ok(()),
        _ => Err(io::Error::new(LEADS_OUT, "it is in a mount, whose files may be anyone's")),
    };
    for part in folder.strip_prefix(top).map_err(io::Error::other)?.components() {
        let Component::Normal(name) = part else { return Err(LEADS_OUT.into()) };
        let mut next = openat(&here, name, flags, Mode::empty());
        if matches!(next, Err(Errno::ENOENT)) {
            stays_on_mount(&here)?;
            next = match mkdirat(&here, name, mode) {
                Ok(()) | Err(Errno::EEXIST) => openat(&here, name, flags, Mode::empty()),
                Err(error) => Err(error),
            };
        }
        here = next?;
    }
    stays_on_mount(&here).map(|()| here)
}
