//! State that the layers above keep in a scenario.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use super::Scenario;
use crate::base::lock;

/// One value of each type. It is a list that only grows, so that it can lend them without a lock.
#[derive(Default)]
pub(super) struct Extensions(OnceLock<Box<(Box<dyn Any + Send + Sync>, Extensions)>>);

impl Scenario {
    /// This scenario's one `T`, which is made on first use.
    pub fn extension<T: Any + Default + Send + Sync>(&self) -> &T {
        let mut list = &self.shared.extensions;
        loop {
            let new = || Box::new((Box::new(T::default()) as _, Extensions::default()));
            let (first, rest) = &**list.0.get_or_init(new);
            match first.downcast_ref() {
                Some(value) => return value,
                None => list = rest,
            }
        }
    }

    /// 1 the first time that it is asked for this `kind` of thing, then 2, and so on.
    pub fn next_number(&self, kind: &'static str) -> usize {
        let mut counts = lock(self.extension::<Mutex<HashMap<&str, usize>>>());
        *counts.entry(kind).and_modify(|count| *count += 1).or_insert(1)
    }

    /// `worker`, then `worker-2`, and so on.
    pub fn next_name(&self, kind: &'static str) -> String {
        match self.next_number(kind) {
            1 => kind.into(),
            number => format!("{kind}-{number}"),
        }
    }
}
