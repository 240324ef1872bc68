//! An ordered map and an ordered set, each a sorted `Vec`.
//!
//! Each type of B-tree compiles to about fifteen times as much code. A look-up here is as fast, but
//! adding or removing an entry moves all those after it. So these suit a few thousand entries, or any
//! number whose keys arrive in order or that are collected at once.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;

use super::sort;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct VecMap<K, V>(Vec<(K, V)>);

impl<K, V> VecMap<K, V> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The entries, in the order of their keys.
    pub fn as_slice(&self) -> &[(K, V)] {
        &self.0
    }

    pub fn iter(&self) -> std::slice::Iter<'_, (K, V)> {
        self.0.iter()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &K> {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut V> {
        self.0.iter_mut().map(|(_, value)| value)
    }

    pub fn retain(&mut self, keep: &mut dyn FnMut(&K, &mut V) -> bool) {
        self.0.retain_mut(|(key, value)| keep(key, value));
    }

    pub fn pop_first(&mut self) -> Option<(K, V)> {
        if self.0.is_empty() { None } else { Some(self.0.remove(0)) }
    }

    /// Where `key` is in [`as_slice`](Self::as_slice), or else where it would go.
    pub fn position<Q: Ord + ?Sized>(&self, key: &Q) -> Result<usize, usize>
    where
        K: Borrow<Q>,
    {
        search(self.0.len(), &|at| self.0[at].0.borrow().cmp(key))
    }

    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.position(key).is_ok()
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let Ok(at) = self.position(key) else { return None };
        Some(&self.0[at].1)
    }

    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let Ok(at) = self.position(key) else { return None };
        Some(&mut self.0[at].1)
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let Ok(at) = self.position(key) else { return None };
        Some(self.0.remove(at).1)
    }
}

impl<K: Ord, V> VecMap<K, V> {
    /// Returns the value that `key` had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.position(&key) {
            Ok(at) => Some(std::mem::replace(&mut self.0[at].1, value)),
            Err(at) => {
                self.0.insert(at, (key, value));
                None
            }
        }
    }

    /// The value of `key`, which becomes `value` if it has none.
    pub fn or_insert(&mut self, key: K, value: V) -> &mut V {
        let at = match self.position(&key) {
            Ok(at) => at,
            Err(at) => {
                self.0.insert(at, (key, value));
                at
            }
        };
        &mut self.0[at].1
    }

    pub fn or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.or_insert(key, V::default())
    }
}

/// Of entries with one key, the last stays.
impl<K: Ord, V> From<Vec<(K, V)>> for VecMap<K, V> {
    fn from(mut entries: Vec<(K, V)>) -> Self {
        sort::by(&mut entries, &|a, b| a.0.cmp(&b.0));
        let mut map = Self(Vec::with_capacity(entries.len()));
        for (key, value) in entries {
            map.insert(key, value);
        }
        map
    }
}

impl<K: Ord, V> FromIterator<(K, V)> for VecMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Vec::from_iter(entries).into()
    }
}

impl<K, V> Default for VecMap<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, V> IntoIterator for VecMap<K, V> {
    type Item = (K, V);
    type IntoIter = std::vec::IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, K, V> IntoIterator for &'a VecMap<K, V> {
    type Item = &'a (K, V);
    type IntoIter = std::slice::Iter<'a, (K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for VecMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(key, value)| (key, value))).finish()
    }
}

/// It derefs to its items, in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VecSet<T>(Vec<T>);

impl<T> VecSet<T> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn into_vec(self) -> Vec<T> {
        self.0
    }

    /// Where `item` is, or else where it would go.
    pub fn position<Q: Ord + ?Sized>(&self, item: &Q) -> Result<usize, usize>
    where
        T: Borrow<Q>,
    {
        search(self.0.len(), &|at| self.0[at].borrow().cmp(item))
    }

    pub fn contains<Q: Ord + ?Sized>(&self, item: &Q) -> bool
    where
        T: Borrow<Q>,
    {
        self.position(item).is_ok()
    }

    /// Returns whether it was there.
    pub fn remove<Q: Ord + ?Sized>(&mut self, item: &Q) -> bool
    where
        T: Borrow<Q>,
    {
        let Ok(at) = self.position(item) else { return false };
        self.0.remove(at);
        true
    }

    /// Returns whether it is new.
    pub fn insert(&mut self, item: T) -> bool
    where
        T: Ord,
    {
        let Err(at) = self.position(&item) else { return false };
        self.0.insert(at, item);
        true
    }
}

impl<T: Ord> From<Vec<T>> for VecSet<T> {
    fn from(mut items: Vec<T>) -> Self {
        sort::ascending(&mut items);
        items.dedup();
        Self(items)
    }
}

impl<T: Ord> FromIterator<T> for VecSet<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T> Default for VecSet<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> std::ops::Deref for VecSet<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> IntoIterator for VecSet<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a VecSet<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

/// A binary search of `count` items, given how each compares with the one that is wanted.
fn search(count: usize, compare: &dyn Fn(usize) -> Ordering) -> Result<usize, usize> {
    let (mut low, mut high) = (0, count);
    while low < high {
        // The last goes first, since keys often arrive in order.
        let middle = if high == count { high - 1 } else { low + (high - low) / 2 };
        match compare(middle) {
            Ordering::Less => low = middle + 1,
            Ordering::Equal => return Ok(middle),
            Ordering::Greater => high = middle,
        }
    }
    Err(low)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// Keys below 37 that repeat, in no order, each with a value of its own.
    fn entries() -> impl Iterator<Item = (usize, usize)> {
        (0..2000).map(|step| (step * step / 7 % 37, step))
    }

    #[test]
    fn they_change_as_a_b_tree_does() {
        let (mut map, mut set, mut wanted) = (VecMap::new(), VecSet::new(), BTreeMap::new());
        for (key, step) in entries() {
            let old = wanted.get(&key).copied();
            assert_eq!((map.get(&key).copied(), set.contains(&key)), (old, old.is_some()));
            if step % 3 == 0 {
                wanted.remove(&key);
                assert_eq!((map.remove(&key), set.remove(&key)), (old, old.is_some()));
            } else if step % 3 == 1 {
                wanted.insert(key, step);
                assert_eq!((map.insert(key, step), set.insert(key)), (old, old.is_none()));
            } else {
                set.insert(key);
                assert_eq!(map.or_insert(key, step), wanted.entry(key).or_insert(step));
            }
            assert!(map.iter().copied().eq(wanted.clone()));
            assert!(set.iter().eq(wanted.keys()));
        }
    }

    #[test]
    fn collecting_keeps_the_last_value_of_each_key() {
        let wanted = BTreeMap::from_iter(entries());
        assert!(VecSet::from_iter(entries().map(|(key, _)| key)).iter().eq(wanted.keys()));
        assert!(VecMap::from_iter(entries()).into_iter().eq(wanted));
    }
}
