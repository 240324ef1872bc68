//! The values that a test adds to its evidence.

use std::collections::HashMap;

use harness_base::evidence;
use harness_base::{Caller, Error, caller, sort};
use serde_core::Serialize;
use serde_json::{Map, Value};

use super::Scenario;

pub(super) const MAX_RECORDS: usize = 10_000;

#[derive(Default)]
pub(super) struct Records {
    values: Map<String, Value>,
    /// For each key that the test has used, the keys that its values are under.
    stored_as: HashMap<String, Vec<String>>,
}

impl Records {
    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub(super) fn all(&self) -> Value {
        self.values.clone().into()
    }

    /// The same, with the values of each repeated key in the order that `rank` gives.
    pub(super) fn sorted(&self, rank: impl Fn(&Value) -> String) -> Value {
        let mut sorted = Map::new();
        for keys in self.stored_as.values() {
            let mut values: Vec<&Value> = keys.iter().map(|key| &self.values[key]).collect();
            sort::by_key(&mut values, &|value| rank(value));
            sorted.extend(keys.iter().cloned().zip(values.into_iter().cloned()));
        }
        sorted.into()
    }

    fn add(&mut self, key: String, value: Value) {
        let used = self.stored_as.entry(key.clone()).or_default();
        let numbered = |number| if number == 1 { key.clone() } else { format!("{key}#{number}") };
        let free = (used.len() + 1..).map(numbered).find(|key| !self.values.contains_key(key));
        used.extend(free.clone());
        self.values.extend(free.map(|free| (free, value)));
    }
}

impl Scenario {
    #[track_caller]
    pub fn record(&self, key: &str, value: impl Serialize) {
        self.record_value(key, evidence::to_value(&value), caller());
    }

    fn record_value(&self, key: &str, value: serde_json::Result<Value>, caller: Caller) {
        match value {
            Ok(value) => self.keep_record(key.into(), value, caller),
            Err(error) => self.fail(refusal(key, &error.to_string()).at(caller)),
        }
    }

    pub(super) fn keep_record(&self, key: String, value: Value, caller: Caller) {
        let record = (key, value, caller);
        let record = match self.probing() {
            Some(probing) => probing.hold(record),
            None => Some(record),
        };
        let Some((key, value, _)) = record else { return };
        let kept = self.ensure_unfinished(caller).and_then(|()| {
            let records = &mut self.state().records;
            if records.values.len() >= MAX_RECORDS {
                return Err(refusal(&key, &format!("a test has at most {MAX_RECORDS} records")));
            }
            records.add(key, value);
            Ok(())
        });
        kept.unwrap_or_else(|failure| self.fail(failure.at(caller)));
    }
}

fn refusal(key: &str, why: &str) -> Error {
    Error::unproven(format!("cannot record `{key}`: {why}"))
}
