//! Where a file has data, and whether its times tell of every change to that.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::SystemTime;

use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

/// The parts of these `bytes` of `file` that are no holes, in order. It moves the file's position.
pub fn data_within(file: &File, bytes: Range<u64>) -> io::Result<Vec<Range<u64>>> {
    let (mut ranges, mut at) = (Vec::new(), bytes.start);
    while at < bytes.end {
        let start = match lseek(file, at as libc::off_t, Whence::SeekData) {
            Err(Errno::ENXIO) => break,
            start => start?,
        };
        at = lseek(file, start, Whence::SeekHole)? as u64;
        ranges.push(start as u64..at.min(bytes.end));
    }
    ranges.retain(|range| !range.is_empty());
    Ok(ranges)
}

/// Whether a store to a memory map changes the time of a file like `empty`. On tmpfs it need not.
pub fn stores_change_times(empty: &File) -> io::Result<bool> {
    empty.set_len(1)?;
    empty.set_modified(SystemTime::UNIX_EPOCH)?;
    let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, empty.as_raw_fd());
    // SAFETY: the map is a new one, of a byte that the file has, and nothing else uses it.
    unsafe {
        let map = libc::mmap(std::ptr::null_mut(), 1, access, libc::MAP_SHARED, fd, 0);
        if map == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let byte = map.cast::<u8>();
        // Reading first is the case that tmpfs misses.
        byte.write_volatile(byte.read_volatile() + 1);
        libc::munmap(map, 1);
    }
    Ok(empty.metadata()?.modified()? != SystemTime::UNIX_EPOCH)
}
