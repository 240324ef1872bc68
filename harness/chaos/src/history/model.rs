//! The test's own models.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::rc::Rc;

use harness_base::sort;
use serde_json::Value;

use super::item::{Item, Numbers};
use super::linear::{self, Object};
use super::record::{Checkable, Checker, Flaw, Record, canonical, is_foreign, kind, kinds, shown};
use super::search::{self, Action, Cause, Cost, Effect, Operation, Stop};

/// In an action, the result of an operation whose outcome is unknown.
const ANY: u32 = u32::MAX;
/// What a call of the model costs in steps, and how many bytes of its state cost one more.
const CALL_STEPS: u64 = 25;
const BYTES_PER_STEP: usize = 16;
/// What the tables need for a state, beside the state itself.
const STATE_BYTES: usize = 100;
const SHOWN_RESULTS: usize = 5;

/// How your store would behave if it served one operation at a time.
///
/// A history under your model must be *linearizable*: there is an order of its operations in which
/// each takes effect between its beginning and its end, and [`step`](Self::step) gives each result.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// use harness::Value;
/// use harness::history::Model;
///
/// struct Tickets;
///
/// #[derive(Debug, PartialEq, Eq, Hash)]
/// struct Take;
///
/// impl Model for Tickets {
///     type State = u64;
///     type Operation = Take;
///
///     fn initial(&self) -> u64 {
///         0
///     }
///
///     fn step(&self, taken: &mut u64, _: &Take) -> Value {
///         *taken += 1;
///         Value::from(*taken)
///     }
/// }
///
/// let history = s.history(Tickets);
/// history.begin("ann", Take).ok(1);
/// drop(history.begin("bob", Take));
/// history.begin("ann", Take).ok(3);
/// # Ok(()) }
/// ```
pub trait Model: Send + Sync + 'static {
    /// What the store holds under one key. Keep it small: the search copies it at each step, and must
    /// keep a state for each order that no result has ruled out yet, as of the items in a long queue.
    type State: Clone + Eq + Hash + 'static;
    /// What a client asks for. A report shows its `Debug` form.
    type Operation: Debug + Eq + Hash + Send + Sync + 'static;

    /// The state of each key before any operation.
    fn initial(&self) -> Self::State;

    /// Carries out `operation`, and returns what the client must then give to [`Pending::ok`](super::Pending::ok).
    ///
    /// It must depend on its arguments alone. The search tries orders that never happened, so it
    /// must also take any operation in any state: a panic makes the history `Unproven`.
    fn step(&self, state: &mut Self::State, operation: &Self::Operation) -> Value;

    /// The part of the store that `operation` concerns. Each key has a state of its own and is
    /// checked by itself, which is far quicker. By default all operations have the same.
    fn key(&self, operation: &Self::Operation) -> String {
        let _ = operation;
        String::new()
    }
}

/// A [`Model`] without its types.
trait AnyModel: Send + Sync {
    fn initial(&self) -> Rc<dyn Item>;
    fn step(&self, state: &dyn Item, operation: &dyn Item) -> (Box<dyn Item>, Value);
    fn key(&self, operation: &dyn Item) -> String;
}

impl<M: Model> AnyModel for M {
    fn initial(&self) -> Rc<dyn Item> {
        Rc::new(Model::initial(self))
    }

    fn step(&self, state: &dyn Item, operation: &dyn Item) -> (Box<dyn Item>, Value) {
        let mut state = state.get::<M::State>().clone();
        let result = Model::step(self, &mut state, operation.get());
        (Box::new(state), canonical(result))
    }

    fn key(&self, operation: &dyn Item) -> String {
        Model::key(self, operation.get())
    }
}

struct Custom(Box<dyn AnyModel>);

#[diagnostic::do_not_recommend]
impl<M: Model> Checkable for M {
    type Operation = M::Operation;

    fn checker(self) -> Box<dyn Checker> {
        Box::new(Custom(Box::new(self)))
    }
}

impl Checker for Custom {
    fn name(&self) -> &'static str {
        "custom"
    }

    fn check(&self, records: &[Record], budget: u64) -> Vec<Flaw> {
        let (model, initial) = (&*self.0, self.0.initial());
        let key_of = |record: &Record| model.key(record.item());
        let has_seen_change = |record: &Record| {
            record.result().is_some_and(|result| *result != model.step(&*initial, record.item()).1)
        };
        match linear::check(records, &key_of, &|it| Box::new(Part::new(model, it)), budget) {
            Some(flaw) => vec![flaw],
            None if records.iter().any(has_seen_change) => Vec::new(),
            None => vec![Flaw::blind(
                "each operation returned what it would have as the very first",
                "add operations whose results depend on the others",
            )],
        }
    }
}

/// The operations on one key. An action is the numbers of an operation and of its result.
struct Part<'a> {
    model: &'a dyn AnyModel,
    records: Vec<&'a Record>,
    operations: Vec<Operation>,
    items: Vec<&'a dyn Item>,
    /// The operation that the search of them all could not pass, and what it could have returned.
    expected: Option<(usize, Vec<Value>)>,
}

/// The states that a search has reached, each with its size.
#[derive(Default)]
struct States {
    list: Vec<(Rc<dyn Item>, usize)>,
    numbers: HashMap<Rc<dyn Item>, u32>,
}

impl States {
    fn number(&mut self, state: Rc<dyn Item>, cost: &mut Cost) -> u32 {
        *self.numbers.entry(state).or_insert_with_key(|state| {
            let size = (**state).size();
            cost.bytes += STATE_BYTES + size;
            self.list.push((state.clone(), size));
            self.list.len() as u32 - 1
        })
    }
}

impl<'a> Part<'a> {
    fn new(model: &'a dyn AnyModel, records: Vec<&'a Record>) -> Self {
        let (mut items, mut operations) = (Numbers::default(), Vec::new());
        for (number, record) in records.iter().enumerate().filter(|it| !it.1.has_failed()) {
            let action = (items.of(record.item()), record.result().map_or(ANY, |it| items.of(it)));
            let (Record { began, ended, .. }, effect) = (record, Effect::Other);
            let (began, ended) = (*began, *ended);
            operations.push(Operation { number, began, ended, is_optional: false, action, effect });
        }
        Self { model, records, operations, items: items.items, expected: None }
    }

    /// Only the start of a long `core` is shown. An operation that names an expected result, as
    /// `Push(7)` does for a pop, is likely to be why it is expected.
    fn bring_forward(&self, core: &mut [usize], results: &[String]) {
        let mut moved = 0;
        for place in 0..core.len() {
            let text = self.records[core[place]].text();
            let mut words = text.split(|c: char| "()[]{},: ".contains(c));
            if words.any(|word| results.iter().any(|result| result == word)) {
                core[moved..=place].rotate_right(1);
                moved += 1;
            }
            if moved == SHOWN_RESULTS {
                break;
            }
        }
    }
}

impl Object for Part<'_> {
    fn search(&mut self, required: &[bool], steps: &mut u64) -> Result<(), Stop> {
        for operation in &mut self.operations {
            operation.is_optional = !required[operation.number];
        }
        let mut states = States::default();
        states.number(self.model.initial(), &mut Cost::default());
        let mut apply = |state: u32, (operation, result): Action, cost: &mut Cost| {
            let (before, size) = &states.list[state as usize];
            cost.steps += CALL_STEPS + (size / BYTES_PER_STEP) as u64;
            let (after, returned) = self.model.step(&**before, self.items[operation as usize]);
            if result != ANY && !returned.equals(self.items[result as usize]) {
                return None;
            }
            Some(if *after == **before { state } else { states.number(after.into(), cost) })
        };
        search::search(&self.operations, &mut apply, steps).inspect_err(|stop| {
            if stop.cause == Cause::NoOrder && !required.contains(&false) {
                let culprit = self.records[stop.culprit].item();
                let step =
                    |state: &u32| self.model.step(&*states.list[*state as usize].0, culprit).1;
                self.expected = Some((stop.culprit, stop.states.iter().map(step).collect()));
            }
        })
    }

    fn advice(&self) -> &'static str {
        "keep the state small, as by taking as often as adding, or start a new key every few dozen operations"
    }

    fn explain(&mut self, core: &mut Vec<usize>) -> Option<String> {
        let (culprit, expected) = self.expected.take().filter(|it| core.contains(&it.0))?;
        let (record, kinds) = (self.records[culprit], kinds(&mut expected.iter()));
        let (phrase, result) = (record.phrase(), record.result()?);
        let mut distinct = Numbers::default();
        expected.iter().for_each(|value| _ = distinct.of(value));
        let first = distinct.items.iter().take(SHOWN_RESULTS);
        let mut texts = Vec::from_iter(first.map(|value| shown(value.get())));
        sort::ascending(&mut texts);
        self.bring_forward(core, &texts);
        if distinct.items.len() > SHOWN_RESULTS {
            texts.push(format!("one of {} others", distinct.items.len() - SHOWN_RESULTS));
        }
        let mut why = format!(
            "{phrase} returned {}, but in any order that explains the earlier results, the model returns {}",
            shown(result),
            texts.join(" or ")
        );
        if is_foreign(result, &kinds) {
            why += &format!(
                "\n`ok` was given {}, and `step` gives {}",
                kind(result),
                kinds.join(" or ")
            );
        }
        Some(why)
    }
}
