//! One version of a file. Copying and comparing one costs what the run has changed, not its size.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use harness_base::VecSet;
use harness_base::protocol::observe::recording::{PAGE, Time};

#[derive(Clone)]
pub(in crate::crash) struct Contents {
    /// What the file had at first, and how much of that no truncation has taken.
    base: Arc<[u8]>,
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
    pub(super) fn new(base: Arc<[u8]>, modified: Time) -> Self {
        let (kept, length) = (base.len(), base.len());
        Self { base, kept, length, pages: Arc::default(), sum: 0, modified, touched: None }
    }

    pub(in crate::crash) fn length(&self) -> u64 {
        self.length as u64
    }

    /// Tells versions of one file apart.
    pub(super) fn version(&self) -> (u64, usize, usize, Option<Time>) {
        (self.sum, self.kept, self.length, self.touched)
    }

    pub(in crate::crash) fn has_base_of(&self, other: &Self) -> bool {
        self.kept == other.kept && (self.kept == 0 || Arc::ptr_eq(&self.base, &other.base))
    }

    pub(in crate::crash) fn is(&self, other: &Self) -> bool {
        self.has_base_of(other) && self.version() == other.version()
    }

    pub(in crate::crash) fn base(&self) -> &[u8] {
        &self.base[..self.kept]
    }

    /// Where it differs from its [base](Self::base).
    pub(in crate::crash) fn changed_pages(&self) -> Vec<usize> {
        self.pages.keys().copied().collect()
    }

    /// Where it differs from another version.
    pub(in crate::crash) fn pages_unlike(&self, other: &Self) -> Vec<usize> {
        let cut = self.kept.min(other.kept) / PAGE..self.kept.max(other.kept).div_ceil(PAGE);
        let cut = cut.filter(|_| self.kept != other.kept);
        let all =
            VecSet::from_iter(self.pages.keys().chain(other.pages.keys()).copied().chain(cut));
        let differs = |index: &usize| match (self.pages.get(index), other.pages.get(index)) {
            (Some(ours), Some(theirs)) => ours.hash != theirs.hash,
            _ => self.page(*index) != other.page(*index),
        };
        all.into_iter().filter(|index| index * PAGE < self.length).filter(differs).collect()
    }

    /// Where a page begins, and its bytes up to the file's end.
    pub(in crate::crash) fn used_part(&self, index: usize) -> (u64, Vec<u8>) {
        let mut bytes = self.page(index);
        bytes.truncate(self.length.saturating_sub(index * PAGE));
        ((index * PAGE) as u64, bytes)
    }

    pub(in crate::crash) fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.length.next_multiple_of(PAGE)];
        bytes[..self.kept].copy_from_slice(self.base());
        self.pages
            .iter()
            .for_each(|(index, page)| bytes[index * PAGE..][..PAGE].copy_from_slice(&page.bytes));
        bytes.truncate(self.length);
        bytes
    }

    fn base_page(&self, index: usize) -> Vec<u8> {
        let (mut bytes, rest) =
            (vec![0; PAGE], self.base().get(index * PAGE..).unwrap_or_default());
        let count = rest.len().min(PAGE);
        bytes[..count].copy_from_slice(&rest[..count]);
        bytes
    }

    fn page(&self, index: usize) -> Vec<u8> {
        self.pages.get(&index).map_or_else(|| self.base_page(index), |page| page.bytes.clone())
    }

    fn set_page(&mut self, index: usize, bytes: Vec<u8>) {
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

    pub(super) fn resize(&mut self, length: usize) {
        if length < self.length {
            let (last, mut page) = (length / PAGE, self.page(length / PAGE));
            let gone = Arc::make_mut(&mut self.pages).split_off(&(last + 1));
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
        for index in (bytes.start / PAGE..end.div_ceil(PAGE)).filter(|_| bytes.start < end) {
            let (from, to) = (bytes.start.max(index * PAGE), end.min((index + 1) * PAGE));
            self.write(from, &other.page(index)[from % PAGE..][..to - from]);
        }
    }
}
