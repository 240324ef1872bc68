//! State that the layers above keep in a scenario.

use std::any::{Any, TypeId};
use std::sync::{Mutex, OnceLock};

use harness_base::{VecMap, lock};

use super::Scenario;

/// One value of each type. It is a list that only grows, so that it can lend them without a lock.
#[derive(Default)]
pub(super) struct Extensions(OnceLock<Box<(Box<dyn Any + Send + Sync>, Extensions)>>);

impl Extensions {
    fn get(&self, wanted: TypeId, make: fn() -> Box<dyn Any + Send + Sync>) -> &dyn Any {
        let mut list = self;
        loop {
            let (first, rest) = &**list.0.get_or_init(|| Box::new((make(), Self::default())));
            let first: &dyn Any = &**first;
            if first.type_id() == wanted {
                return first;
            }
            list = rest;
        }
    }
}

impl Scenario {
    /// This scenario's one `T`, which is made on first use.
    pub fn extension<T: Any + Default + Send + Sync>(&self) -> &T {
        let found = self.shared.extensions.get(TypeId::of::<T>(), || Box::new(T::default()));
        found.downcast_ref().expect("it was found by its type")
    }

    /// 1 the first time that it is asked for this `kind` of thing, then 2, and so on.
    pub fn next_number(&self, kind: &'static str) -> usize {
        let mut counts = lock(self.extension::<Mutex<VecMap<&str, usize>>>());
        let count = counts.or_default(kind);
        *count += 1;
        *count
    }

    /// `worker`, then `worker-2`, and so on.
    pub fn next_name(&self, kind: &'static str) -> String {
        match self.next_number(kind) {
            1 => kind.into(),
            number => format!("{kind}-{number}"),
        }
    }
}
