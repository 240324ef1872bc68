//! Parts of a file, each with a value.

use std::collections::BTreeMap;
use std::ops::Range;

/// A value that stands for a whole range, and can be divided with it.
pub(super) trait Divisible: Clone {
    /// The value for what is left of the range without its first `count`.
    fn skip(&self, count: u64) -> Self;

    /// Whether a range of `count` with this value, and the `next`, can be one.
    fn joins(&self, count: u64, next: &Self) -> bool;
}

impl Divisible for () {
    fn skip(&self, _: u64) {}

    fn joins(&self, _: u64, (): &()) -> bool {
        true
    }
}

/// No two of them overlap.
pub(super) struct Ranges<V> {
    /// By its start, each one's end and value.
    parts: BTreeMap<u64, (u64, V)>,
    covered: u64,
}

impl<V> Default for Ranges<V> {
    fn default() -> Self {
        Self { parts: BTreeMap::new(), covered: 0 }
    }
}

impl<V: Divisible> Ranges<V> {
    pub(super) fn len(&self) -> usize {
        self.parts.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// The sum of their lengths.
    pub(super) fn covered(&self) -> u64 {
        self.covered
    }

    pub(super) fn all(&self) -> Vec<(Range<u64>, V)> {
        self.within(&(0..u64::MAX))
    }

    /// In order, and cut to fit `range`.
    pub(super) fn within(&self, range: &Range<u64>) -> Vec<(Range<u64>, V)> {
        let mut found = Vec::new();
        for (&start, (end, value)) in self.parts.range(..range.end).rev() {
            if *end <= range.start || range.is_empty() {
                break;
            }
            let from = start.max(range.start);
            found.push((from..range.end.min(*end), value.skip(from - start)));
        }
        found.reverse();
        found
    }

    /// The parts of `range` that have no value.
    pub(super) fn gaps(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut at) = (Vec::new(), range.start);
        for (part, _) in self.within(range) {
            if at < part.start {
                gaps.push(at..part.start);
            }
            at = part.end;
        }
        if at < range.end {
            gaps.push(at..range.end);
        }
        gaps
    }

    /// Returns what it has removed.
    pub(super) fn remove(&mut self, range: &Range<u64>) -> Vec<(Range<u64>, V)> {
        let removed = self.within(range);
        for (part, _) in &removed {
            let Some((&start, whole)) = self.parts.range(..=part.start).next_back() else { break };
            let (end, value) = whole.clone();
            self.parts.remove(&start);
            if part.end < end {
                self.parts.insert(part.end, (end, value.skip(part.end - start)));
            }
            if start < part.start {
                self.parts.insert(start, (part.start, value));
            }
            self.covered -= part.end - part.start;
        }
        removed
    }

    /// Gives `value` to those parts of `range` that have none.
    pub(super) fn fill(&mut self, range: &Range<u64>, value: &V) {
        for gap in self.gaps(range) {
            let value = value.skip(gap.start - range.start);
            self.add(gap, value);
        }
    }

    /// `gap` must have no value yet.
    pub(super) fn add(&mut self, gap: Range<u64>, value: V) {
        if gap.is_empty() {
            return;
        }
        self.covered += gap.end - gap.start;
        let mut end = gap.end;
        if let Some((next_end, next)) = self.parts.get(&end)
            && value.joins(gap.end - gap.start, next)
        {
            end = *next_end;
            self.parts.remove(&gap.end);
        }
        match self.parts.range_mut(..gap.start).next_back() {
            Some((start, (last_end, last)))
                if *last_end == gap.start && last.joins(gap.start - start, &value) =>
            {
                *last_end = end;
            }
            _ => _ = self.parts.insert(gap.start, (end, value)),
        }
    }
}
