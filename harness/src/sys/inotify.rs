//! Linux's inotify, used directly. On macOS no instance can be made.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The size of `struct inotify_event` without its name.
const HEADER: usize = 16;

/// An instance, with its queue of events. Closing one blocks for milliseconds.
#[derive(Debug)]
pub(crate) struct Inotify(File);

#[derive(Debug)]
pub(crate) struct Notice {
    pub(crate) watch: i32,
    pub(crate) mask: u32,
    /// The entry of a watched folder that this is about; `None` for the watched inode itself.
    pub(crate) name: Option<OsString>,
}

/// The kernel's `IN_*` bits, spelled out so that their users compile everywhere.
impl Notice {
    pub(crate) const MODIFY: u32 = 0x2;
    pub(crate) const ATTRIB: u32 = 0x4;
    pub(crate) const CLOSE_WRITE: u32 = 0x8;
    pub(crate) const MOVED_FROM: u32 = 0x40;
    pub(crate) const MOVED_TO: u32 = 0x80;
    pub(crate) const CREATE: u32 = 0x100;
    pub(crate) const DELETE: u32 = 0x200;
    pub(crate) const DELETE_SELF: u32 = 0x400;
    pub(crate) const MOVE_SELF: u32 = 0x800;
    pub(crate) const UNMOUNT: u32 = 0x2000;
    pub(crate) const OVERFLOW: u32 = 0x4000;
    pub(crate) const IGNORED: u32 = 0x8000;
}

impl Inotify {
    pub(crate) fn new() -> io::Result<Self> {
        calls::init().map(Self)
    }

    /// Adds `mask` to what is reported for the inode at `path`. A link is not followed.
    pub(crate) fn watch(&self, path: &Path, mask: u32) -> io::Result<i32> {
        calls::add(&self.0, path, mask)
    }

    pub(crate) fn unwatch(&self, watch: i32) {
        calls::remove(&self.0, watch);
    }

    /// Takes all that is queued now, which covers every system call that has returned.
    ///
    /// It asks for the size first, since under a flood, reading until the queue is empty never ends.
    pub(crate) fn take_queued(&self) -> io::Result<Vec<Notice>> {
        let mut size: libc::c_int = 0;
        // SAFETY: FIONREAD writes one `int` through the pointer, which is valid for that.
        nix::errno::Errno::result(unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::FIONREAD, &raw mut size)
        })?;
        let mut bytes = vec![0; size as usize];
        (&self.0).read_exact(&mut bytes)?;
        let (mut notices, mut rest) = (Vec::new(), &bytes[..]);
        while let Some((header, tail)) = rest.split_first_chunk::<HEADER>() {
            let field = |index: usize| u32::from_ne_bytes(header.as_chunks().0[index]);
            let (name, next) =
                tail.split_at_checked(field(3) as usize).ok_or(io::ErrorKind::InvalidData)?;
            let name = CStr::from_bytes_until_nul(name).ok();
            let name = name.map(|name| OsStr::from_bytes(name.to_bytes()).into());
            notices.push(Notice { watch: field(0) as i32, mask: field(1), name });
            rest = next;
        }
        Ok(notices)
    }
}

impl AsFd for Inotify {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(target_os = "linux")]
mod calls {
    use std::ffi::CString;
    use std::os::fd::FromRawFd;

    use nix::errno::Errno;

    use super::{AsRawFd, File, OsStrExt, Path, io};

    pub(super) fn init() -> io::Result<File> {
        // SAFETY: the call takes no pointers.
        let fd =
            Errno::result(unsafe { libc::inotify_init1(libc::IN_CLOEXEC | libc::IN_NONBLOCK) })?;
        // SAFETY: the kernel has just made this descriptor for us; nothing else owns it.
        Ok(unsafe { File::from_raw_fd(fd) })
    }

    pub(super) fn add(instance: &File, path: &Path, mask: u32) -> io::Result<i32> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        let mask = mask | libc::IN_MASK_ADD | libc::IN_DONT_FOLLOW;
        // SAFETY: `path` ends with a NUL and outlives the call.
        let watch = unsafe { libc::inotify_add_watch(instance.as_raw_fd(), path.as_ptr(), mask) };
        Ok(Errno::result(watch)?)
    }

    pub(super) fn remove(instance: &File, watch: i32) {
        // SAFETY: the call takes no pointers, and refuses a watch that is gone.
        unsafe { libc::inotify_rm_watch(instance.as_raw_fd(), watch) };
    }
}

#[cfg(target_os = "macos")]
mod calls {
    use super::{File, Path, io};

    pub(super) fn init() -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn add(_instance: &File, _path: &Path, _mask: u32) -> io::Result<i32> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn remove(_instance: &File, _watch: i32) {}
}
