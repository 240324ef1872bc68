//! The test's own operations and states, without their types, so that its crate compiles little.

use std::any::Any;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};

pub trait Item: Any {
    fn equals(&self, other: &dyn Item) -> bool;
    fn feed(&self, hasher: &mut dyn Hasher);
}

impl<T: Any + Eq + Hash> Item for T {
    fn equals(&self, other: &dyn Item) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }

    fn feed(&self, mut hasher: &mut dyn Hasher) {
        self.hash(&mut hasher);
    }
}

impl dyn Item {
    pub(super) fn get<T: Any>(&self) -> &T {
        (self as &dyn Any).downcast_ref().expect("a history has only its own model's types")
    }

    /// About how many bytes it holds.
    pub(super) fn size(&self) -> usize {
        let mut counter = Counter(size_of_val(self));
        self.feed(&mut counter);
        counter.0
    }
}

impl PartialEq for dyn Item {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other)
    }
}

impl Eq for dyn Item {}

impl Hash for dyn Item {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.feed(hasher);
    }
}

struct Counter(usize);

impl Hasher for Counter {
    fn write(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }

    fn finish(&self) -> u64 {
        self.0 as u64
    }
}

/// Numbers the items from 0, giving equal ones the same number.
#[derive(Default)]
pub(super) struct Numbers<'a> {
    numbers: HashMap<&'a dyn Item, u32>,
    pub(super) items: Vec<&'a dyn Item>,
}

impl<'a> Numbers<'a> {
    pub(super) fn of(&mut self, item: &'a dyn Item) -> u32 {
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() as u32 - 1
        })
    }
}
