//! Linearizability: shares the budget among the keys, and narrows a violation down.
//!
//! Leaving an operation out could make a violation where there was none, as with the write that a
//! read has seen. So narrowing only makes operations *optional*. What then still has no order has
//! none in the whole history, and none by itself.

use std::collections::HashMap;

use harness_base::evidence::Reason;
use harness_base::{Error, sort, text};

use super::record::{Flaw, Record};
use super::search::{Cause, MAX_BYTES, MAX_OVERLAP, Stop};

/// What each key may spend before it draws on the history's budget.
const STEPS_PER_OPERATION: u64 = 500;
const STEPS_PER_KEY: u64 = 50_000;
/// What narrowing may spend on a key, in allowances, and how many more steps once it has a violation.
const NARROWING_ALLOWANCES: u64 = 4;
pub(super) const NARROWING_STEPS: u64 = 20_000_000;
/// It ends when it has found this many operations to be needed.
pub(super) const MAX_CORE: usize = 10;

/// One key's operations under a model. An operation's number is its place among them.
pub(super) trait Object {
    /// Those that are not `required` may also not have happened.
    fn search(&mut self, required: &[bool], steps: &mut u64) -> Result<(), Stop>;

    /// What makes this model's search easier.
    fn advice(&self) -> &'static str;

    /// Says why `core` has no order, if there is more to say than that. It may add operations that
    /// help the reader.
    fn explain(&mut self, core: &mut Vec<usize>) -> Option<String>;
}

/// Makes the object of a key's records.
pub(super) type Make<'a> = dyn Fn(Vec<&'a Record>) -> Box<dyn Object + 'a> + 'a;

struct Key<'a> {
    name: String,
    /// Where its records are in the history.
    positions: Vec<usize>,
    records: Vec<&'a Record>,
}

/// The first violation, and otherwise the first key that is undecided.
pub(super) fn check<'a>(
    records: &'a [Record],
    key_of: &dyn Fn(&Record) -> String,
    make: &Make<'a>,
    budget: u64,
) -> Option<Flaw> {
    let mut hard = Vec::new();
    for key in keys(records, key_of) {
        match key.check(make, 0) {
            Ok(()) => {}
            Err((Cause::NoOrder, flaw)) => return Some(flaw),
            Err(_) => hard.push(key),
        }
    }
    let mut undecided = None;
    for key in &hard {
        match key.check(make, budget / hard.len() as u64) {
            Ok(()) => {}
            Err((Cause::NoOrder, flaw)) => return Some(flaw),
            Err((_, flaw)) => undecided = undecided.or(Some(flaw)),
        }
    }
    undecided
}

fn keys<'a>(records: &'a [Record], key_of: &dyn Fn(&Record) -> String) -> Vec<Key<'a>> {
    let (mut keys, mut places) = (Vec::new(), HashMap::new());
    for (position, record) in records.iter().enumerate() {
        let place = *places.entry(key_of(record)).or_insert_with_key(|name| {
            keys.push(Key { name: name.clone(), positions: Vec::new(), records: Vec::new() });
            keys.len() - 1
        });
        keys[place].positions.push(position);
        keys[place].records.push(record);
    }
    keys
}

impl<'a> Key<'a> {
    fn allowance(&self) -> u64 {
        STEPS_PER_KEY + STEPS_PER_OPERATION * self.records.len() as u64
    }

    fn check(&self, make: &Make<'a>, extra: u64) -> Result<(), (Cause, Flaw)> {
        let (mut object, all) = (make(self.records.clone()), vec![true; self.records.len()]);
        let mut steps = self.allowance().saturating_add(extra);
        let Err(stop) = object.search(&all, &mut steps) else { return Ok(()) };
        match self.narrow(&mut *object, &stop) {
            Some(core) => Err((Cause::NoOrder, self.violation(&mut *object, core))),
            None => Err((stop.cause, self.undecided(&stop, object.advice()))),
        }
    }

    /// Few operations that have no order, from near `stop`. They may also settle a search that gave up.
    fn narrow(&self, object: &mut dyn Object, stop: &Stop) -> Option<Vec<usize>> {
        let (mut core, mut suspects) = (Vec::new(), self.suspects(stop.culprit));
        // Whether the core and all suspects together are known to have no order.
        let mut is_proven = stop.cause == Cause::NoOrder;
        let mut steps = NARROWING_ALLOWANCES * self.allowance();
        steps += if is_proven { NARROWING_STEPS } else { 0 };
        loop {
            // The fewest suspects that suffice are from `low` to `high`.
            let (mut low, mut high) = (usize::from(core.is_empty()), suspects.len());
            while low < high {
                let count = (2 * low).saturating_sub(1).min(low.midpoint(high));
                let mut required = vec![false; self.records.len()];
                core.iter().chain(&suspects[..count]).for_each(|number| required[*number] = true);
                match object.search(&required, &mut steps).map_err(|stop| stop.cause) {
                    Ok(()) => low = count + 1,
                    Err(Cause::NoOrder) => (high, is_proven) = (count, true),
                    Err(_) => break,
                }
            }
            suspects.truncate(high);
            if !is_proven || low < high || high == 0 || core.len() == MAX_CORE {
                return is_proven.then(|| [suspects, core].concat());
            }
            core.insert(0, suspects.remove(high - 1));
        }
    }

    /// The operations that succeeded and began before `culprit` ended, the nearest to it first.
    fn suspects(&self, culprit: usize) -> Vec<usize> {
        let end = self.records[culprit].ended;
        let mut suspects = Vec::new();
        for (number, record) in self.records.iter().enumerate() {
            if record.result().is_some() && record.began < end {
                suspects.push(number);
            }
        }
        sort::by_key(&mut suspects, &|number| self.records[*number].ended.abs_diff(end));
        suspects
    }

    fn title(&self) -> String {
        match self.name.as_str() {
            "" => "the history".into(),
            name => format!("the history of the key `{}`", text::excerpt(name, 80)),
        }
    }

    fn violation(&self, object: &mut dyn Object, mut core: Vec<usize>) -> Flaw {
        let why = object.explain(&mut core).unwrap_or_else(|| {
            "each of these operations took effect between its beginning and its end, \
            but no such order gives their results"
                .into()
        });
        let error = Error::violated(format!("{} is not linearizable", self.title()));
        let shown = Vec::from_iter(core.iter().map(|number| self.positions[*number]));
        Flaw::new(Reason::NotLinearizable, error.note("why", why), &shown)
    }

    fn undecided(&self, stop: &Stop, advice: &str) -> Flaw {
        let why = match stop.cause {
            Cause::Overlap => {
                format!("over {MAX_OVERLAP} of its operations were under way at once")
            }
            Cause::Memory => format!("the search for an order passed {} MiB", MAX_BYTES >> 20),
            _ => "the search for an order passed its budget".into(),
        };
        let unknown = self.records.iter().filter(|it| it.result().is_none() && !it.has_failed());
        let size = text::count(self.records.len(), "operation");
        let mut help = format!(
            "spread the operations over more keys, with fewer clients on each;\n{advice};\n\
            call `fail()` where an operation surely did nothing"
        );
        if stop.cause == Cause::Steps {
            help += "; or raise `budget`";
        }
        let error = Error::unproven(format!("{} could not be checked: {why}", self.title()));
        let error = error.note("size", format!("{size}, {} of them unknown", unknown.count()));
        let stuck = match stop.cause {
            Cause::Overlap => "",
            _ => "no order was found that explains the operation below, which may be a violation",
        };
        let error = error.note("help", help).note("stuck", stuck);
        Flaw::new(Reason::TooManyStates, error, &[self.positions[stop.culprit]])
    }
}
