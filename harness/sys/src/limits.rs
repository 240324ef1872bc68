//! Limits on what each process of a program may have.

use std::io;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub descriptors: Option<u64>,
    /// In bytes.
    pub file_size: Option<u64>,
}

crate::message!(Limits { descriptors, file_size });

impl Limits {
    pub fn is_empty(&self) -> bool {
        self.descriptors.is_none() && self.file_size.is_none()
    }

    /// Sets them for good, and leaves the reason in `errno` if it cannot. It only makes system calls.
    pub(crate) fn impose(&self) -> bool {
        let set = |resource, limit: Option<u64>| {
            let Some(limit) = limit else { return true };
            // The kernel compares a file's offset with it as a signed number.
            let limit = if limit > i64::MAX as u64 { libc::RLIM_INFINITY as _ } else { limit };
            let limit = libc::rlimit { rlim_cur: limit as _, rlim_max: limit as _ };
            // SAFETY: the call only reads `limit`.
            unsafe { libc::setrlimit(resource, &limit) == 0 }
        };
        set(libc::RLIMIT_NOFILE, self.descriptors) && set(libc::RLIMIT_FSIZE, self.file_size)
    }
}

pub(crate) fn limits_refused(error: &io::Error) -> io::Error {
    let help = "none may be above the test's own, which `ulimit -Ha` shows";
    io::Error::other(format!("its limits cannot be set: {error}; {help}"))
}
