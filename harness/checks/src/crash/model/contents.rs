//! One version of a file. Copying and comparing one costs what the run has changed, not its size.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use harness_base::VecSet;
use harness_base::protocol::observe::Data;
use harness_base::protocol::observe::recording::{PAGE, Time};

use super::mix;

#[derive(Clone)]
pub(in crate::crash) struct Contents {
    /// What the file had at first, and how much of that no truncation has taken.
    base: Arc<Data>,
    kept: usize,
    length: usize,
    /// The pages that differ from that. They have zeros beyond the length.
    pages: Arc<BTreeMap<usize, Arc<Page>>>,
    /// The sum of their hashes.
    sum: u64,
    pub(in crate::crash) modified: Time,
    /// The time that the program has set. Other times do not tell one state from another.
    pub(super) touched: Option<Time>,
}

struct Page {
    bytes: Vec<u8>,
    hash: u64,
}

impl Contents {
    pub(super) fn new(base: Data, modified: Time) -> Self {
        let (length, base) = (base.length as usize, Arc::new(base));
        Self { base, kept: length, length, pages: Arc::default(), sum: 0, modified, touched: None }
    }

    pub(in crate::crash) fn length(&self) -> usize {
        self.length
    }

    /// Tells versions of one file apart.
    pub(super) fn version(&self) -> u64 {
        let (seconds, nanoseconds) = self.touched.unwrap_or((0, -1));
        mix(&[self.sum, self.kept as u64, self.length as u64, seconds as u64, nanoseconds as u64])
    }

    pub(in crate::crash) fn has_base_of(&self, other: &Self) -> bool {
        self.kept == other.kept && (self.kept == 0 || Arc::ptr_eq(&self.base, &other.base))
    }

    pub(in crate::crash) fn is(&self, other: &Self) -> bool {
        self.has_base_of(other) && self.version() == other.version()
    }

    pub(in crate::crash) fn base(&self) -> Data {
        self.base.start(self.kept as u64)
    }

    /// Where it differs from its [base](Self::base).
    pub(in crate::crash) fn changed_pages(&self) -> Vec<usize> {
        self.pages.keys().copied().collect()
    }

    /// All its pages but the holes.
    fn used_pages(&self) -> VecSet<usize> {
        let kept = self.base.pages().into_iter().filter(|index| index * PAGE < self.kept);
        kept.chain(self.pages.keys().copied()).collect()
    }

    /// Where it differs from another version.
    pub(in crate::crash) fn pages_unlike(&self, other: &Self) -> Vec<usize> {
        let cut = self.kept.min(other.kept) / PAGE..self.kept.max(other.kept).div_ceil(PAGE);
        let mut all = if self.kept == other.kept { Vec::new() } else { self.base.pages() };
        all.retain(|index| cut.contains(index));
        if !Arc::ptr_eq(&self.pages, &other.pages) {
            all.extend(self.pages.keys());
            all.extend(other.pages.keys().filter(|index| !self.pages.contains_key(index)));
        }
        all.retain(|index| match (self.pages.get(index), other.pages.get(index)) {
            _ if index * PAGE >= self.length => false,
            (Some(ours), Some(theirs)) => ours.hash != theirs.hash,
            _ => self.page(*index) != other.page(*index),
        });
        VecSet::from(all).into_vec()
    }

    /// Where a page begins, and its bytes up to the file's end.
    pub(in crate::crash) fn used_part(&self, index: usize) -> (u64, Vec<u8>) {
        let mut bytes = self.page(index);
        bytes.truncate(self.length.saturating_sub(index * PAGE));
        ((index * PAGE) as u64, bytes)
    }

    /// The stretches between its holes, each with its offset.
    pub(in crate::crash) fn stretches(&self) -> Vec<(u64, Vec<u8>)> {
        let mut stretches = Vec::<(u64, Vec<u8>)>::new();
        for (offset, bytes) in self.used_pages().into_iter().map(|index| self.used_part(index)) {
            match stretches.last_mut() {
                Some((start, last)) if *start + last.len() as u64 == offset => last.extend(bytes),
                _ => stretches.push((offset, bytes)),
            }
        }
        stretches
    }

    /// For a small file, or a link's target.
    pub(in crate::crash) fn to_vec(&self) -> Vec<u8> {
        let mut all = vec![0; self.length];
        for (offset, bytes) in self.stretches() {
            all[offset as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        all
    }

    pub(in crate::crash) fn equals(&self, data: &Data) -> bool {
        let pages = VecSet::from_iter(self.used_pages().into_iter().chain(data.pages()));
        self.length as u64 == data.length && pages.iter().all(|it| self.page(*it) == data.page(*it))
    }

    fn base_page(&self, index: usize) -> Vec<u8> {
        let mut bytes = self.base.page(index);
        let kept = self.kept.saturating_sub(index * PAGE).min(PAGE);
        bytes[kept..].copy_from_slice(&[0; PAGE][kept..]);
        bytes
    }

    pub(super) fn page(&self, index: usize) -> Vec<u8> {
        self.pages.get(&index).map_or_else(|| self.base_page(index), |page| page.bytes.clone())
    }

    fn set_page(&mut self, index: usize, bytes: Vec<u8>) {
        if self.page(index) == bytes {
            return;
        }
        let is_changed = bytes != self.base_page(index);
        let pages = Arc::make_mut(&mut self.pages);
        self.sum = self.sum.wrapping_sub(pages.remove(&index).map_or(0, |old| old.hash));
        if is_changed {
            let mut hasher = DefaultHasher::new();
            (index, &bytes).hash(&mut hasher);
            self.sum = self.sum.wrapping_add(hasher.finish());
            pages.insert(index, Arc::new(Page { bytes, hash: hasher.finish() }));
        }
    }

    pub(super) fn write(&mut self, mut offset: usize, mut bytes: &[u8]) {
        self.length = self.length.max(offset + bytes.len());
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(bytes.len().min(PAGE - offset % PAGE));
            let mut page = self.page(offset / PAGE);
            page[offset % PAGE..][..part.len()].copy_from_slice(part);
            self.set_page(offset / PAGE, page);
            (offset, bytes) = (offset + part.len(), rest);
        }
    }

    pub(super) fn rewrite(&mut self, data: &Data) {
        self.resize(data.length as usize);
        for index in VecSet::from_iter(self.used_pages().into_iter().chain(data.pages())) {
            self.set_page(index, data.page(index));
        }
    }

    pub(super) fn resize(&mut self, length: usize) {
        if length < self.length {
            let (last, mut page) = (length / PAGE, self.page(length / PAGE));
            let gone = Arc::make_mut(&mut self.pages).split_off(&last);
            self.sum = gone.values().fold(self.sum, |sum, page| sum.wrapping_sub(page.hash));
            self.kept = self.kept.min(length);
            page[length % PAGE..].copy_from_slice(&[0; PAGE][length % PAGE..]);
            self.set_page(last, page);
        }
        self.length = length;
    }

    /// Takes these bytes from another version, as far as this one reaches.
    pub(super) fn take_from(&mut self, other: &Self, bytes: Range<usize>) {
        let end = bytes.end.min(self.length);
        let wanted = bytes.start / PAGE..end.div_ceil(PAGE);
        let pages = match wanted.len() {
            0..=16 => wanted.collect(),
            _ => self.pages_unlike(other).into_iter().filter(|it| wanted.contains(it)).collect(),
        };
        for index in Vec::into_iter(pages).filter(|_| bytes.start < end) {
            let (from, to) = (bytes.start.max(index * PAGE), end.min((index + 1) * PAGE));
            self.write(from, &other.page(index)[from % PAGE..][..to - from]);
        }
    }
}
