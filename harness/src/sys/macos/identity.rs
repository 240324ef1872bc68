//! What tells one process, and the file that it runs, from every other.

use std::ffi::{CStr, OsStr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::sys::{FileId, Id, Pid};

/// macOS has no descriptor for a process.
pub(crate) fn pidfd(_id: Id) -> Option<OwnedFd> {
    None
}

/// Never made, since [`pidfd`] gives nothing to put in it.
pub(crate) enum ExitQueue {}

impl ExitQueue {
    pub(crate) fn new() -> Option<Self> {
        None
    }

    pub(crate) fn add(&self, _pidfd: &OwnedFd, _key: usize) -> bool {
        match *self {}
    }

    pub(crate) fn take(&self) -> Vec<usize> {
        match *self {}
    }
}

/// The path of the file that `pid` runs, and the device and inode that are at that path now.
pub(crate) fn executable(pid: Pid) -> Option<(PathBuf, FileId)> {
    let mut buffer = [0_u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the buffer has the size passed with it.
    let length =
        unsafe { libc::proc_pidpath(pid, buffer.as_mut_ptr().cast(), buffer.len() as u32) };
    let path = PathBuf::from(OsStr::from_bytes(buffer.get(..usize::try_from(length).ok()?)?));
    FileId::at(&path).map(|file| (path, file))
}

/// The name of this boot.
pub(crate) fn boot_id() -> Option<String> {
    let mut buffer = [0_u8; 64];
    let mut length = buffer.len();
    let (name, old, new) = (c"kern.bootsessionuuid", buffer.as_mut_ptr(), std::ptr::null_mut());
    // SAFETY: the name ends in a zero byte, and the buffer has the length passed with it.
    let failed = unsafe { libc::sysctlbyname(name.as_ptr(), old.cast(), &mut length, new, 0) };
    let id = CStr::from_bytes_until_nul(&buffer).ok().filter(|_| failed == 0)?;
    Some(id.to_string_lossy().into())
}

/// When `process` started, as `ps` has it.
pub(crate) fn listed_start_time(process: Id) -> SystemTime {
    start_time(process)
}

/// When `process` started, by the wall clock.
pub(crate) fn start_time(process: Id) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(process.start)
}
