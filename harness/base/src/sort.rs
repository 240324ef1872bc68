//! Stable sorting, compiled once.
//!
//! Each call of a slice's own `sort*` compiles the whole algorithm again, for its type and its
//! closure. These sort a list of positions, and then move the items there.

use std::cmp::Ordering;

pub fn ascending<T: Ord>(items: &mut [T]) {
    by(items, &T::cmp);
}

pub fn by<T>(items: &mut [T], compare: &dyn Fn(&T, &T) -> Ordering) {
    if items.len() < 2 {
        return;
    }
    let sources = order(items.len(), &|a, b| compare(&items[a], &items[b]));
    arrange(sources, &mut |a, b| items.swap(a, b));
}

/// Calls `key` once for each item. For a key that borrows from its item, use [`by`].
pub fn by_key<T, K: Ord>(items: &mut [T], key: &dyn Fn(&T) -> K) {
    let mut keys = Vec::with_capacity(items.len());
    for item in &*items {
        keys.push(key(item));
    }
    let sources = order(items.len(), &|a, b| keys[a].cmp(&keys[b]));
    arrange(sources, &mut |a, b| items.swap(a, b));
}

/// The positions below `count`, in the order of their items.
fn order(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut positions = Vec::from_iter(0..count);
    positions.sort_by(|a, b| compare(*a, *b));
    positions
}

/// Brings the item at `sources[n]` to `n`, by following each cycle of the permutation once.
fn arrange(mut sources: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..sources.len() {
        let mut place = start;
        loop {
            let source = std::mem::replace(&mut sources[place], place);
            if source == start {
                break;
            }
            swap(place, source);
            place = source;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_short_list_is_sorted_stably() {
        for length in 0..=6 {
            for digits in 0..4_usize.pow(length) {
                let list = Vec::from_iter((0..length).map(|at| (digits >> (2 * at) & 3, at)));
                let (mut wanted, mut by, mut by_key) = (list.clone(), list.clone(), list);
                wanted.sort_by_key(|item| item.0);
                super::by(&mut by, &|a, b| a.0.cmp(&b.0));
                super::by_key(&mut by_key, &|item| item.0);
                assert_eq!((&by, &by_key), (&wanted, &wanted));
            }
        }
    }
}
