//! Advisory locks on open files, which last until the file is closed. `File::lock` needs Rust 1.89.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// Takes the only lock on `file`. False if another holds one.
pub fn try_lock(file: &File) -> io::Result<bool> {
    match flock(file, libc::LOCK_EX | libc::LOCK_NB) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
        locked => locked.map(|()| true),
    }
}

/// Waits for the only lock on `file`.
pub fn lock(file: &File) -> io::Result<()> {
    flock(file, libc::LOCK_EX)
}

/// Waits for a lock on `file` that others may share.
pub fn lock_shared(file: &File) -> io::Result<()> {
    flock(file, libc::LOCK_SH)
}

/// nix's `Flock` would unlock when it is dropped, even in a process that only has a copy of the file.
fn flock(file: &File, operation: i32) -> io::Result<()> {
    // SAFETY: it takes no pointer, and the descriptor is open.
    nix::errno::Errno::result(unsafe { libc::flock(file.as_raw_fd(), operation) })?;
    Ok(())
}
