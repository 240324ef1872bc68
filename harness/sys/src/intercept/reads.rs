//! Reads, which the filter lets pass, since stopping each would double what observing costs.
//!
//! To see them for a while, a thread is *stepped*: it stops before and after every call.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::RawFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::filter::{FICLONE, FICLONERANGE};
use super::{Tracee, process_of};
use crate::platform::threads;
use crate::{Pid, Place};

fn stepped() -> MutexGuard<'static, BTreeSet<Pid>> {
    static STEPPED: Mutex<BTreeSet<Pid>> = Mutex::new(BTreeSet::new());
    STEPPED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn is_stepped(thread: Pid) -> bool {
    stepped().contains(&thread)
}

/// Has a thread that may be new stepped, if its process is.
pub(crate) fn step_like_its_process(thread: Pid) {
    let mut stepped = stepped();
    if !stepped.is_empty() && process_of(thread).is_some_and(|process| stepped.contains(&process)) {
        stepped.insert(thread);
    }
}

impl Tracee {
    /// It holds from the thread's next stop on. Returns whether that is a change.
    pub fn set_stepped(thread: Pid, is_stepped: bool) -> bool {
        if is_stepped { stepped().insert(thread) } else { stepped().remove(&thread) }
    }

    pub fn threads_of(process: Pid) -> Vec<Pid> {
        threads(process)
    }

    /// Whether the call reads into the program's memory.
    pub fn is_read(&self) -> bool {
        use libc::{SYS_pread64, SYS_preadv, SYS_preadv2, SYS_read, SYS_readv};
        [SYS_read, SYS_pread64, SYS_readv, SYS_preadv, SYS_preadv2].contains(&self.number)
    }

    /// The regular file that the call reads, or copies from.
    pub fn source(&self) -> io::Result<Option<Place>> {
        let [a, b, c, ..] = self.arguments;
        self.regular_file(match self.number {
            _ if self.is_read() => a,
            libc::SYS_splice | libc::SYS_copy_file_range => a,
            libc::SYS_sendfile => b,
            libc::SYS_ioctl if b as u32 == FICLONE => c,
            libc::SYS_ioctl if b as u32 == FICLONERANGE => match self.words(c, 1) {
                Ok(words) => words[0],
                Err(_) => return Ok(None),
            },
            _ => return Ok(None),
        })
    }

    /// The regular file that the call maps.
    pub fn file_to_map(&self) -> io::Result<Option<Place>> {
        let [.., flags, fd, _] = self.arguments;
        if self.number != libc::SYS_mmap || flags as i32 & libc::MAP_ANONYMOUS != 0 {
            return Ok(None);
        }
        self.regular_file(fd)
    }

    fn regular_file(&self, fd: u64) -> io::Result<Option<Place>> {
        Ok(Some(self.descriptor(fd as RawFd)?).filter(Place::is_file))
    }
}
