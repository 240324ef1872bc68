//! Changes to this process's variables and standard streams.

use std::ffi::{CString, OsString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicPtr, Ordering};

use nix::errno::Errno;

use crate::platform;

/// Sets variables of this process, and removes those that have no value. No name may come twice.
///
/// `setenv` frees the list that another thread may be reading, as a plain `#[test]` can beside a
/// test that runs in the runner's process. This puts a new list in its place, and frees neither.
pub fn change_env(changes: &[(&str, Option<OsString>)]) {
    // SAFETY: `environ` is an aligned pointer that lives as long as the program.
    let environ = unsafe { AtomicPtr::from_ptr(platform::environ()) };
    let (mut list, mut old) = (Vec::new(), environ.load(Ordering::Acquire));
    // SAFETY: a list that is not null ends with a null.
    while let Some(&entry) = unsafe { old.as_ref() }.filter(|entry| !entry.is_null()) {
        list.push(entry);
        old = old.wrapping_add(1);
    }
    for (name, value) in changes {
        let start = [name.as_bytes(), b"="].concat();
        // Most are not set, which the C library finds out much sooner than this loop would.
        if std::env::var_os(name).is_some() {
            let (start, length) = (start.as_ptr().cast(), start.len());
            // SAFETY: each entry is terminated, and no more of `start` is read than it has.
            list.retain(|&entry| unsafe { libc::strncmp(entry, start, length) } != 0);
        }
        if let Some(value) = value
            && let Ok(entry) = CString::new([&start, value.as_encoded_bytes()].concat())
        {
            list.push(entry.into_raw());
        }
    }
    list.push(std::ptr::null_mut());
    environ.store(list.leak().as_mut_ptr(), Ordering::Release);
}

/// Points the standard stream numbered `stream` at `to`.
pub fn redirect(stream: RawFd, to: BorrowedFd<'_>) -> io::Result<()> {
    debug_assert!(stream <= 2);
    // SAFETY: no Rust value owns a standard stream's descriptor, and it stays open.
    Errno::result(unsafe { libc::dup2(to.as_raw_fd(), stream) })?;
    Ok(())
}
