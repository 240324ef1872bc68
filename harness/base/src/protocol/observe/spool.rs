//! A file of frames that the warden appends to, and that the body reads as it grows.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::protocol::wire::{self, Frame, Inbox};

const CHUNK: usize = 1 << 20;

/// It writes nothing when it is dropped, as it is in each child that the warden forks.
pub struct Spool {
    /// `None` once a write has failed. The reader then misses the last record, and says so.
    file: Option<File>,
    waiting: Vec<u8>,
    size: usize,
}

impl Spool {
    pub fn new(file: Option<OwnedFd>) -> Self {
        Self { file: file.map(File::from), waiting: Vec::new(), size: 0 }
    }

    pub(super) fn push(&mut self, kind: u8, number: u32, payload: &[u8]) {
        wire::encode(&mut self.waiting, kind, number, payload);
        self.size += payload.len();
        if self.waiting.len() > CHUNK {
            self.flush();
        }
    }

    /// How many bytes it has been given.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn flush(&mut self) {
        if !self.waiting.is_empty() {
            self.file = self.file.take().filter(|mut file| file.write_all(&self.waiting).is_ok());
            self.waiting.clear();
        }
    }
}

pub struct SpoolReader {
    file: File,
    offset: u64,
    inbox: Inbox,
}

impl SpoolReader {
    /// With the descriptor for the warden.
    pub fn create_in(folder: &Path) -> io::Result<(Self, OwnedFd)> {
        let file = tempfile::tempfile_in(folder)?;
        let theirs = file.try_clone()?.into();
        Ok((Self { file, offset: 0, inbox: Inbox::default() }, theirs))
    }

    /// The next frame, if all of it is there by now.
    pub(super) fn next(&mut self) -> Option<Frame> {
        loop {
            if let Some(frame) = self.inbox.next_frame() {
                return Some(frame);
            }
            let mut chunk = vec![0; CHUNK];
            let count =
                self.file.read_at(&mut chunk, self.offset).ok().filter(|count| *count > 0)?;
            self.inbox.buffer().extend_from_slice(&chunk[..count]);
            self.offset += count as u64;
        }
    }
}
