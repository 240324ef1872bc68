//! A list that stays within limits, and counts what it has had to drop.

use std::collections::VecDeque;

/// Which items stay when there are too many.
#[derive(Clone, Copy, Debug)]
pub enum Keep {
    First,
    Last,
    /// The first half, and the last.
    Ends,
}

#[derive(Clone, Debug)]
pub struct Bounded<T> {
    keep: Keep,
    max_items: usize,
    max_bytes: usize,
    first: Vec<T>,
    /// Each with its size.
    last: VecDeque<(T, usize)>,
    bytes: usize,
    dropped: usize,
}

impl<T> Bounded<T> {
    pub fn new(keep: Keep, max_items: usize, max_bytes: usize) -> Self {
        let (first, last) = Default::default();
        Self { keep, max_items, max_bytes, first, last, bytes: 0, dropped: 0 }
    }

    /// For items whose size does not matter.
    pub fn of(keep: Keep, max_items: usize) -> Self {
        Self::new(keep, max_items, usize::MAX)
    }

    /// Adds an item of `size` bytes. Returns the one that was dropped for it, which may be itself.
    pub fn push(&mut self, item: T, size: usize) -> Option<T> {
        let has_room = self.reserve(size);
        match self.keep {
            Keep::First if has_room && self.first.len() < self.max_items => self.first.push(item),
            Keep::First => {
                self.dropped += 1;
                return Some(item);
            }
            Keep::Ends if self.first.len() < self.max_items / 2 => self.first.push(item),
            Keep::Ends | Keep::Last => self.last.push_back((item, size)),
        }
        let mut dropped = None;
        while self.last.len() > 1
            && (self.first.len() + self.last.len() > self.max_items || self.bytes > self.max_bytes)
            && let Some((old, size)) = self.last.pop_front()
        {
            (self.bytes, self.dropped, dropped) = (self.bytes - size, self.dropped + 1, Some(old));
        }
        dropped
    }

    /// Counts bytes that an item holds, or is about to. False once they are past the limit.
    pub fn reserve(&mut self, size: usize) -> bool {
        self.bytes = self.bytes.saturating_add(size);
        self.bytes <= self.max_bytes
    }

    /// How many items have been pushed.
    pub fn total(&self) -> usize {
        self.first.len() + self.dropped + self.last.len()
    }

    pub fn dropped(&self) -> usize {
        self.dropped
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.first.iter().chain(self.last.iter().map(|(item, _)| item))
    }

    /// The item that was pushed at `position`, if it is kept.
    pub fn get(&self, position: usize) -> Option<&T> {
        match position.checked_sub(self.first.len()) {
            None => Some(&self.first[position]),
            Some(later) => Some(&self.last.get(later.checked_sub(self.dropped)?)?.0),
        }
    }

    /// The kept items from the one pushed at `position` on, each with its own position.
    pub fn since(&self, position: usize) -> impl Iterator<Item = (usize, &T)> {
        let resumes = self.first.len() + self.dropped;
        let skipped = position.saturating_sub(resumes).min(self.last.len());
        let first = (position..).zip(self.first.get(position..).unwrap_or_default());
        first.chain((resumes + skipped..).zip(self.last.range(skipped..).map(|(item, _)| item)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_policy_keeps_its_items_under_their_own_positions() {
        for (keep, kept) in
            [(Keep::First, [0, 1, 2, 3]), (Keep::Last, [6, 7, 8, 9]), (Keep::Ends, [0, 1, 8, 9])]
        {
            for mut list in [Bounded::of(keep, 4), Bounded::new(keep, 5, 40)] {
                let dropped = (0..10).filter_map(|item| list.push(item, 10)).count();
                assert_eq!((dropped, list.dropped(), list.total()), (6, 6, 10));
                for from in 0..12 {
                    assert_eq!(list.get(from), kept.iter().find(|item| **item == from));
                    let wanted = kept.iter().filter(|it| **it >= from).map(|it| (*it, it));
                    assert!(list.since(from).eq(wanted), "{keep:?} from {from}");
                }
            }
        }
    }
}
