//! What tells one process, and the file that it runs, from every other.

use std::ffi::{CStr, OsStr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::{FileId, Id, Pid};

/// macOS has no descriptor for a process.
pub fn pidfd(_id: Id) -> Option<OwnedFd> {
    None
}

/// Never made, since [`pidfd`] gives nothing to put in it.
pub enum ExitQueue {}

impl ExitQueue {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn add(&self, _pidfd: &OwnedFd, _key: usize) -> bool {
        match *self {}
    }

    pub fn take(&self) -> Vec<usize> {
        match *self {}
    }
}

/// The path of the file that `pid` runs, and the device and inode that are at that path now.
pub fn executable(pid: Pid) -> Option<(PathBuf, FileId)> {
    let mut buffer = [0_u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the buffer has the size passed with it.
    let length =
        unsafe { libc::proc_pidpath(pid, buffer.as_mut_ptr().cast(), buffer.len() as u32) };
    let path = PathBuf::from(OsStr::from_bytes(buffer.get(..usize::try_from(length).ok()?)?));
    FileId::at(&path).map(|file| (path, file))
}

/// The name of this boot.
pub fn boot_id() -> Option<String> {
    let mut buffer = [0_u8; 64];
    let mut length = buffer.len();
    let (name, old, new) = (c"kern.bootsessionuuid", buffer.as_mut_ptr(), std::ptr::null_mut());
    // SAFETY: the name ends in a zero byte, and the buffer has the length passed with it.
    let failed = unsafe { libc::sysctlbyname(name.as_ptr(), old.cast(), &mut length, new, 0) };
    let id = CStr::from_bytes_until_nul(&buffer).ok().filter(|_| failed == 0)?;
    Some(id.to_string_lossy().into())
}

/// When `process` started, as `ps` has it.
pub fn listed_start_time(process: Id) -> SystemTime {
    start_time(process)
}

/// When `process` started, by the wall clock.
pub fn start_time(process: Id) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(process.start)
}

/// There is only one process table.
pub fn table_id() -> u64 {
    0
}
