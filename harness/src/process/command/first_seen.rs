//! Lets the search for a new text skip the part of a stream that cannot have it.
//!
//! Each new text is searched for from the start, so a test that waits for thousands of different
//! lines would read the stream thousands of times. Once that has cost more than indexing would, this
//! notes where each run of a few bytes first occurs. No text can begin before all its runs have.

use crate::base::Tail;

/// The lengths of the runs. A text uses the longest that it has.
const RUNS: [usize; 3] = [8, 6, 4];
const SLOT_BITS: u32 = 20;
/// How many bytes can be searched in the time that it takes to index one.
const COST: u64 = 64;
/// How many bytes are searched before the table is worth its memory.
const LEAST_SEARCHED: u64 = 4 << 20;

#[derive(Debug, Default)]
pub(super) struct FirstSeen {
    /// By the hash of a run: one more than the first offset of any such run, or 0.
    slots: Vec<u32>,
    indexed: u64,
    /// How many bytes have been searched since the table last grew.
    searched: u64,
}

impl FirstSeen {
    pub(super) fn count_search(&mut self, bytes: u64) {
        self.searched = self.searched.saturating_add(bytes);
    }

    /// An offset before which none of the `copies` of a stream, up to `end`, has `needle`.
    pub(super) fn earliest(&mut self, needle: &[u8], copies: &[&Tail], end: u64) -> u64 {
        let least = if self.slots.is_empty() { LEAST_SEARCHED } else { 0 };
        if self.searched > least.max(COST * (end - self.indexed)) && end < u32::MAX.into() {
            self.extend(copies, end);
        }
        let length = RUNS.into_iter().find(|&length| length <= needle.len());
        let Some(length) = length.filter(|_| !self.slots.is_empty()) else { return 0 };
        let bounds = runs(needle, length).map(|(place, slot)| match self.slots[slot] {
            0 => u64::MAX,
            first => u64::from(first - 1).saturating_sub(place as u64),
        });
        bounds.max().unwrap_or(0).min(self.indexed.saturating_sub(needle.len() as u64))
    }

    fn extend(&mut self, copies: &[&Tail], end: u64) {
        if self.slots.is_empty() {
            self.slots = vec![0; 1 << SLOT_BITS];
        }
        for copy in copies {
            let (start, bytes) = copy.between(self.indexed.saturating_sub(RUNS[0] as u64), end);
            for (place, slot) in RUNS.into_iter().flat_map(|length| runs(bytes, length)) {
                let (first, here) = (&mut self.slots[slot], start as u32 + place as u32 + 1);
                if *first == 0 || here < *first {
                    *first = here;
                }
            }
        }
        (self.indexed, self.searched) = (end, 0);
    }
}

/// The offset and the slot of each run of `length` bytes.
fn runs(bytes: &[u8], length: usize) -> impl Iterator<Item = (usize, usize)> {
    let (mask, mut window) = (u64::MAX >> (64 - 8 * length), 0);
    bytes.iter().enumerate().filter_map(move |(index, &byte)| {
        window = (window << 8 | u64::from(byte)) & mask;
        let slot = window.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS);
        Some(((index + 1).checked_sub(length)?, slot as usize))
    })
}
