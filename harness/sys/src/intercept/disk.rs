//! What a disk needs of a tracee: the bytes that a call is about to change, and standing still.

use std::io;
use std::mem::offset_of;

use super::Tracee;
use crate::{Call, FileEdit};

const LONGEST_WRITE: u64 = 0x7fff_f000;

impl Tracee {
    /// What `call`, at which the thread is held, is about to do to its file. `None` if that is
    /// nothing, as when it is bound to fail or the thread has been killed.
    pub fn edit(&self, call: &Call) -> io::Result<Option<FileEdit>> {
        match self.decode_edit(call) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ESRCH)) => {
                Ok(None)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            edit => edit,
        }
    }

    fn decode_edit(&self, call: &Call) -> io::Result<Option<FileEdit>> {
        let [_, b, c, d, ..] = self.arguments;
        Ok(Some(match call {
            Call::Write(place, writing) => {
                let size = place.file.as_ref().map_or(0, |file| file.len());
                let (at, count) = (self.written(*writing, 0, size)?, self.bytes_to_write()?);
                let bytes = at.offset..at.offset.saturating_add(count.min(LONGEST_WRITE));
                FileEdit::Write { bytes, is_synced: at.is_synced }
            }
            Call::Open { truncates: true, .. } => FileEdit::Resize(0),
            Call::Resize(_) => FileEdit::Resize(b),
            Call::Allocate { keeps_data, .. } => {
                let bytes = c..c.saturating_add(d);
                match b as i32 & !libc::FALLOC_FL_KEEP_SIZE {
                    _ if *keeps_data => FileEdit::Allocate(bytes),
                    libc::FALLOC_FL_PUNCH_HOLE => FileEdit::Punch(bytes),
                    libc::FALLOC_FL_ZERO_RANGE => FileEdit::Zero(bytes),
                    _ => FileEdit::Shift(c..u64::MAX),
                }
            }
            Call::Reflink(_) => FileEdit::Shift(0..u64::MAX),
            _ => return Ok(None),
        }))
    }

    fn bytes_to_write(&self) -> io::Result<u64> {
        let [_, b, c, d, e, _] = self.arguments;
        let asked = match self.number {
            libc::SYS_write | libc::SYS_pwrite64 => c,
            libc::SYS_sendfile => d,
            libc::SYS_splice | libc::SYS_copy_file_range => e,
            _ => {
                let words = self.words(b, 2 * c.min(1024) as usize)?;
                words.chunks(2).fold(0, |sum: u64, buffer| sum.saturating_add(buffer[1]))
            }
        };
        Ok(asked.min(self.limit))
    }

    /// Has the `statfs` that has just succeeded tell of so many blocks of this size.
    pub fn report_space(&self, size: u64, blocks: u64, free: u64) {
        let fields = [
            (offset_of!(libc::statfs, f_bsize), size),
            (offset_of!(libc::statfs, f_frsize), size),
            (offset_of!(libc::statfs, f_blocks), blocks),
            (offset_of!(libc::statfs, f_bfree), free),
            (offset_of!(libc::statfs, f_bavail), free),
        ];
        for (offset, value) in fields {
            let _ = self.write_word(self.arguments[1] + offset as u64, value);
        }
    }
}
