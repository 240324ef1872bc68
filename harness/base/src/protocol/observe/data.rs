//! The contents of a file, in which holes cost nothing.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use harness_sys::{self as sys, message};

use super::recording::{MAX_BYTES, PAGE};

#[derive(Clone, Debug, Default)]
pub struct Data {
    pub length: u64,
    /// Each with its offset, in order. All else is zeros.
    pub parts: Vec<(u64, Arc<[u8]>)>,
}

message!(Data { length, parts });

impl From<&[u8]> for Data {
    fn from(bytes: &[u8]) -> Self {
        let parts = Vec::from_iter((!bytes.is_empty()).then(|| (0, bytes.into())));
        Self { length: bytes.len() as u64, parts }
    }
}

impl Data {
    /// The error's kind is `FileTooLarge` if a recording could not hold it.
    pub fn read(file: &File) -> io::Result<Self> {
        let (length, ranges) = (file.metadata()?.len(), sys::data_within(file, 0..u64::MAX)?);
        if ranges.iter().map(|range| range.end - range.start).sum::<u64>() > MAX_BYTES as u64 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut parts = Vec::new();
        for range in ranges {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start)?;
            parts.push((range.start, bytes.into()));
        }
        Ok(Self { length, parts })
    }

    /// Its first `length` bytes.
    pub fn start(&self, length: u64) -> Self {
        let parts = self.parts.iter().filter(|(offset, _)| *offset < length);
        let cut = |(offset, bytes): &(u64, Arc<[u8]>)| match bytes.get(..(length - offset) as usize)
        {
            Some(kept) => (*offset, kept.into()),
            None => (*offset, bytes.clone()),
        };
        Self { length: length.min(self.length), parts: parts.map(cut).collect() }
    }

    /// The numbers of the pages that are no holes, in order.
    pub fn pages(&self) -> Vec<usize> {
        let mut pages = Vec::new();
        for (offset, bytes) in &self.parts {
            let start = *offset as usize;
            pages.extend(start / PAGE..(start + bytes.len()).div_ceil(PAGE));
        }
        pages.dedup();
        pages
    }

    /// A whole page, with zeros beyond the length.
    pub fn page(&self, index: usize) -> Vec<u8> {
        let (mut page, start) = (vec![0; PAGE], index * PAGE);
        let first = self.parts.partition_point(|(at, bytes)| *at as usize + bytes.len() <= start);
        for (offset, bytes) in &self.parts[first..] {
            let offset = *offset as usize;
            let (from, to) = (offset.max(start), (offset + bytes.len()).min(start + PAGE));
            if from >= to {
                break;
            }
            page[from - start..to - start].copy_from_slice(&bytes[from - offset..to - offset]);
        }
        page
    }
}
