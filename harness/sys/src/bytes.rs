//! Bulk byte work through libc, which stays fast in the unoptimised builds that tests use.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

/// The offset of the first `needle` in `haystack`.
pub fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    if needle.is_empty() {
        return Some(0);
    }
    // SAFETY: both pointers are valid for the lengths passed with them.
    let found = unsafe {
        libc::memmem(haystack.as_ptr().cast(), haystack.len(), needle.as_ptr().cast(), needle.len())
    };
    (!found.is_null()).then(|| found as usize - haystack.as_ptr() as usize)
}

/// Appends up to `limit` bytes from `fd` to `buffer` with one `read`.
pub fn read_into(fd: BorrowedFd<'_>, buffer: &mut Vec<u8>, limit: usize) -> io::Result<usize> {
    buffer.reserve(limit);
    let unused = buffer.spare_capacity_mut().as_mut_ptr();
    // SAFETY: `reserve` left room for `limit` bytes at `unused`.
    let count = unsafe { libc::read(fd.as_raw_fd(), unused.cast(), limit) };
    let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
    // SAFETY: the kernel initialised `count` bytes, at most `limit`, after the old end.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}
