//! The model of a store of values under keys.

use std::collections::HashMap;
use std::fmt::{self, Display};

use serde_json::Value;

use super::item::Numbers;
use super::linear::{self, Object};
use super::record::{Checkable, Checker, Flaw, Record, canonical, is_foreign, kinds, shown};
use super::search::{self, Action, Cause, Cost, Effect, NEVER, Operation, Stop};

// An action is the value that an operation found and the one that it left, by their numbers, or these.
/// A write finds any value.
const ANY: u32 = u32::MAX;
/// In the second place: a swap found some other value than the first, and left it.
const OTHER: u32 = u32::MAX - 1;
/// It stands for all the values that nobody looks for.
const UNSEEN: u32 = u32::MAX - 2;

/// The model of a store that keeps one value under each key. A key holds null until it is written.
///
/// Its history must be *linearizable*: each operation seems to take effect at one instant between
/// its beginning and its end. Write each value only once, since a stale read then cannot pass for a
/// fresh one, and the check is quicker.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// use harness::history::Register;
///
/// let history = s.history(Register);
/// history.begin("ann", Register::write("x", 1)).ok(());
/// history.begin("bob", Register::swap("x", 1, 2)).ok(true);
/// history.begin("ann", Register::read("x")).ok(1);
///
/// assert_eq!(history.finish().await.reasons(), ["not-linearizable"]);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Register;

/// An operation of a [`Register`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RegisterOperation {
    key: String,
    request: Request,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Request {
    Read,
    Write(Value),
    Swap(Value, Value),
}

impl Register {
    /// Its result is the value, or null if there is none. `ok` takes an `Option` for that.
    pub fn read(key: impl Display) -> RegisterOperation {
        RegisterOperation { key: key.to_string(), request: Request::Read }
    }

    /// Its result is `()`. To delete a key is to write `()`, which is null.
    pub fn write(key: impl Display, value: impl Into<Value>) -> RegisterOperation {
        RegisterOperation { key: key.to_string(), request: Request::Write(canonical(value.into())) }
    }

    /// Writes `new` if the key holds `old`. Its result is a `bool`: whether it did.
    pub fn swap(
        key: impl Display,
        old: impl Into<Value>,
        new: impl Into<Value>,
    ) -> RegisterOperation {
        let request = Request::Swap(canonical(old.into()), canonical(new.into()));
        RegisterOperation { key: key.to_string(), request }
    }
}

impl fmt::Debug for RegisterOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.request {
            Request::Read => write!(f, "read({key})"),
            Request::Write(value) => write!(f, "write({key}, {})", shown(value)),
            Request::Swap(old, new) => write!(f, "swap({key}, {}, {})", shown(old), shown(new)),
        }
    }
}

impl Checkable for Register {
    type Operation = RegisterOperation;

    fn checker(self) -> Box<dyn Checker> {
        Box::new(self)
    }
}

fn operation(record: &Record) -> &RegisterOperation {
    record.item().get()
}

/// The value that the operation was to write, whether or not it did.
fn written(record: &Record) -> Option<&Value> {
    match &operation(record).request {
        Request::Read => None,
        Request::Write(value) | Request::Swap(_, value) => Some(value),
    }
}

/// The value that the operation is known to have found.
fn found(record: &Record) -> Option<&Value> {
    match (&operation(record).request, record.result()?) {
        (Request::Read, value) | (Request::Swap(value, _), Value::Bool(true)) => Some(value),
        _ => None,
    }
}

impl Checker for Register {
    fn name(&self) -> &'static str {
        "register"
    }

    fn shows_null(&self, record: &Record) -> bool {
        written(record).is_none()
    }

    fn access(&self, record: &Record) -> [bool; 2] {
        match operation(record).request {
            Request::Read => [true, false],
            Request::Write(_) => [false, true],
            Request::Swap(..) => [true, can_have_written(record)],
        }
    }

    fn could_hide_loss(&self, records: &[Record], times: &[u64]) -> bool {
        let mut writes = HashMap::<_, Vec<u64>>::new();
        for record in records.iter().filter(|record| can_have_written(record)) {
            if let Some(value) = written(record).filter(|value| !value.is_null()) {
                writes.entry((&operation(record).key, value)).or_default().push(record.from);
            }
        }
        let has_found_survivor = |reader: &Record| {
            let writes = writes.get(&(&operation(reader).key, found(reader)?))?;
            let last = writes[..writes.partition_point(|from| *from < reader.to)].last()?;
            Some(times.iter().any(|time| (*last..reader.from).contains(time)))
        };
        !records.iter().any(|record| has_found_survivor(record) == Some(true))
    }

    fn check(&self, records: &[Record], budget: u64) -> Vec<Flaw> {
        let (kinds, mut has_seen_write) = (kinds(&mut records.iter().filter_map(written)), false);
        for (index, record) in records.iter().enumerate() {
            let Some(result) = record.result() else { continue };
            let misshapen = |rule: &str| vec![Flaw::misshapen(index, result, rule)];
            has_seen_write |= match (&operation(record).request, result) {
                (Request::Read, value) if !is_foreign(value, &kinds) => !value.is_null(),
                (Request::Write(_), Value::Null) => false,
                (Request::Swap(old, _), Value::Bool(swapped)) => *swapped != old.is_null(),
                (Request::Read, _) => {
                    return misshapen(&format!("each written value is {}", kinds.join(" or ")));
                }
                (Request::Write(_), _) => return misshapen("the result of a write is `()`"),
                (Request::Swap(..), _) => return misshapen("the result of a swap is a bool"),
            };
        }
        let key_of = |record: &Record| operation(record).key.clone();
        match linear::check(records, &key_of, &|records| Box::new(Cell::new(records)), budget) {
            Some(flaw) => vec![flaw],
            None if has_seen_write => Vec::new(),
            None => vec![Flaw::blind("no read saw a write", "read the keys that were written")],
        }
    }
}

/// The operations on one key.
struct Cell<'a> {
    records: Vec<&'a Record>,
    /// Without those that surely had no effect and no result.
    operations: Vec<Operation>,
    value_count: usize,
}

impl<'a> Cell<'a> {
    fn new(records: Vec<&'a Record>) -> Self {
        let (mut values, mut operations) = (Numbers::default(), Vec::new());
        values.of(&Value::Null);
        for (number, record) in records.iter().enumerate().filter(|it| !it.1.has_failed()) {
            let (action, effect) = match (&operation(record).request, record.result()) {
                (Request::Read, None) => continue,
                (Request::Read, Some(value)) => ([values.of(value); 2].into(), Effect::Reads),
                (Request::Write(value), _) => ((ANY, values.of(value)), Effect::Overwrites),
                (Request::Swap(old, _), Some(Value::Bool(false))) => {
                    ((values.of(old), OTHER), Effect::Reads)
                }
                (Request::Swap(old, new), _) => ((values.of(old), values.of(new)), Effect::Other),
            };
            let Record { began, ended, .. } = **record;
            operations.push(Operation { number, began, ended, is_optional: false, action, effect });
        }
        Self { value_count: values.items.len(), records, operations }
    }

    /// For each value, whether a required operation looks for it, or an unknown swap leads from it
    /// to such a one.
    fn sought(&self, required: &[bool]) -> Vec<bool> {
        let (mut found, mut sources) = (Vec::new(), HashMap::<u32, Vec<u32>>::new());
        for Operation { number, ended, action: (old, new), .. } in &self.operations {
            if *old != ANY && *ended == NEVER {
                sources.entry(*new).or_default().push(*old);
            } else if *old != ANY && required[*number] {
                found.push(*old);
            }
        }
        let mut sought = vec![false; self.value_count];
        while let Some(value) = found.pop() {
            if !std::mem::replace(&mut sought[value as usize], true) && !sources.is_empty() {
                found.extend(sources.remove(&value).unwrap_or_default());
            }
        }
        sought
    }

    /// A write that one of `core` has seen while `culprit` was under way, if that alone contradicts it.
    fn plainer_cause(&mut self, core: &[usize], culprit: usize) -> Option<usize> {
        let began = self.records[culprit].began;
        let other = *core.iter().find(|it| **it != culprit && self.records[**it].ended > began)?;
        let write = self.source(other).filter(|write| self.records[*write].ended < began)?;
        let mut required = vec![false; self.records.len()];
        (required[write], required[culprit]) = (true, true);
        let stop = self.search(&required, &mut { linear::NARROWING_STEPS }).err()?;
        (stop.cause == Cause::NoOrder).then_some(write)
    }

    /// The last operation to try to write what `reader` found. One that can have done so comes first.
    fn source(&self, reader: usize) -> Option<usize> {
        let (value, end) = (found(self.records[reader])?, self.records[reader].ended);
        let writers = (0..self.records.len()).filter(|number| {
            let record = self.records[*number];
            *number != reader && record.began < end && written(record) == Some(value)
        });
        writers.max_by_key(|number| can_have_written(self.records[*number]))
    }
}

fn can_have_written(record: &Record) -> bool {
    !record.has_failed() && record.result() != Some(&Value::Bool(false))
}

fn apply(state: u32, (old, new): Action, _: &mut Cost) -> Option<u32> {
    match new {
        OTHER if state != old => Some(state),
        _ if new != OTHER && (old == ANY || old == state) => Some(new),
        _ => None,
    }
}

impl Object for Cell<'_> {
    fn search(&mut self, required: &[bool], steps: &mut u64) -> Result<(), Stop> {
        let sought = self.sought(required);
        // Only a refused swap can tell that something unseen was written.
        let has_refusal =
            self.operations.iter().any(|it| it.action.1 == OTHER && required[it.number]);
        let is_required = |it: &&Operation| it.ended != NEVER && required[it.number];
        let start = self.operations.iter().find(is_required).map_or(0, |first| first.began);
        let mut operations = Vec::new();
        for mut operation in self.operations.iter().copied() {
            let (mut old, mut new) = operation.action;
            operation.is_optional = operation.ended == NEVER || !required[operation.number];
            if new != OTHER && !sought[new as usize] {
                new = UNSEEN;
            }
            if operation.is_optional {
                if operation.ended == NEVER {
                    // Before anything is required, only the last value counts, so it can wait.
                    operation.began = operation.began.max(start);
                } else if let Effect::Other = operation.effect {
                    // As a write, a swap allows more, and makes no more values matter.
                    (old, operation.effect) = (ANY, Effect::Overwrites);
                }
                let replaces_sought = old == ANY || sought[old as usize];
                if matches!(operation.effect, Effect::Reads)
                    || new == UNSEEN && !(has_refusal && replaces_sought)
                {
                    continue;
                }
            }
            operations.push(Operation { action: (old, new), ..operation });
        }
        search::search(&operations, &mut apply, steps)
    }

    fn advice(&self) -> &'static str {
        "write each value only once"
    }

    fn explain(&mut self, core: &mut Vec<usize>) -> Option<String> {
        let culprit = *core.iter().max_by_key(|number| self.records[**number].ended)?;
        if let Some(write) = self.plainer_cause(core, culprit) {
            *core = vec![culprit, write];
        }
        let before = Vec::from_iter(core.iter().copied().filter(|number| *number != culprit));
        let (last, source) = (self.records[culprit], self.source(culprit));
        let value = found(last).map(shown).unwrap_or_default();
        let reason = match (&before[..], source) {
            ([], None) => Some("nothing had written that".into()),
            ([], Some(source)) if !can_have_written(self.records[source]) => {
                Some("the only attempts to write that had no effect".into())
            }
            ([other], _) if self.records[*other].ended < last.began => {
                let other = self.records[*other];
                let did = match (written(other), found(other)) {
                    (None, Some(value)) => format!("found {}", shown(value)),
                    _ => "ended".into(),
                };
                let other = other.phrase();
                Some(format!(
                    "it began after {other} had {did},\nand nothing can have written {value} between the two"
                ))
            }
            _ => None::<String>,
        };
        for place in 0..core.len().min(linear::MAX_CORE) {
            core.extend(self.source(core[place]));
        }
        Some(format!("{} found {value}, but {}", last.phrase(), found(last).and(reason)?))
    }
}
