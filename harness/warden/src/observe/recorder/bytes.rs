//! Reading a part of a file, within the bounds of a recording.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use harness_base::protocol::observe::recording::MAX_BYTES;

pub(super) fn read(file: &File, offset: u64, count: u64) -> io::Result<Vec<u8>> {
    if count > MAX_BYTES as u64 {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = vec![0; count as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}
