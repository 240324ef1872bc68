//! What a history keeps of an operation, and what a model's check makes of those.

use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use harness_base::evidence::Reason;
use harness_base::{Error, runtime, secret, text};
use serde_json::{Number, Value};

use super::item::Item;
use super::search::NEVER;

/// How many characters are shown of a value or a name, and of a whole operation.
const MAX_VALUE: usize = 48;
const MAX_OPERATION: usize = 160;

pub trait AnyOperation: Item + Debug + Send + Sync {}

impl<T: Item + Debug + Send + Sync> AnyOperation for T {}

pub struct Record {
    pub(super) client: String,
    pub(super) operation: Box<dyn AnyOperation>,
    pub(super) outcome: Outcome,
    /// Places in the one order of all beginnings and ends. Only an `Ok` has an end.
    pub(super) began: u32,
    pub(super) ended: u32,
    /// For the reader: when it began, and when its handle was used or dropped, or `u64::MAX`.
    pub(super) from: u64,
    pub(super) to: u64,
}

pub(super) enum Outcome {
    Unknown,
    Failed,
    Ok(Value),
}

/// What a history can be checked against: [`Register`](super::Register), [`Set`](super::Set), or a
/// [`Model`](super::Model) of your own.
#[diagnostic::on_unimplemented(note = "implement `harness::history::Model` for it")]
pub trait Checkable {
    /// What a client asks for.
    type Operation: Debug + Eq + Hash + Send + Sync + 'static;

    #[doc(hidden)]
    fn checker(self) -> Box<dyn Checker>;
}

/// The check of one model.
pub trait Checker: Send + Sync {
    /// What the evidence calls the model.
    fn name(&self) -> &'static str;

    /// Whether a result of null says something of this operation, and is not just `()`.
    fn shows_null(&self, _: &Record) -> bool {
        false
    }

    /// Whether the operation reads, and whether it writes or still may.
    fn access(&self, _: &Record) -> [bool; 2] {
        [true; 2]
    }

    /// Whether the store could have lost all that it had at each of these `times`, and no result would show it.
    fn could_hide_loss(&self, _: &[Record], _times: &[u64]) -> bool {
        false
    }

    /// `records` are in order of their beginning, and at least one has succeeded.
    fn check(&self, records: &[Record], budget: u64) -> Vec<Flaw>;
}

pub struct Flaw {
    pub(super) reason: Reason,
    pub(super) error: Error,
    /// The positions of the records that show it, the most telling first.
    pub(super) shown: Vec<usize>,
}

impl Record {
    pub(super) fn new(client: String, operation: Box<dyn AnyOperation>, began: u32) -> Self {
        let (from, to) = (harness_sys::now(), u64::MAX);
        Self { client, operation, outcome: Outcome::Unknown, began, ended: NEVER, from, to }
    }

    pub(super) fn item(&self) -> &dyn Item {
        &*self.operation
    }

    pub(super) fn result(&self) -> Option<&Value> {
        if let Outcome::Ok(result) = &self.outcome { Some(result) } else { None }
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed)
    }

    /// `write("x", 1)`.
    pub(super) fn text(&self) -> String {
        let text = runtime::catch_now(|| format!("{:?}", self.operation));
        text::escaped_line(&cut(&text.unwrap_or_else(|panic| panic), MAX_OPERATION))
    }

    /// `client 2`.
    pub(super) fn client(&self) -> String {
        format!("client {}", text::escaped_line(&cut(&self.client, MAX_VALUE)))
    }

    /// `write("x", 1) of client 2`.
    pub(super) fn phrase(&self) -> String {
        format!("{} of {}", self.text(), self.client())
    }
}

impl Flaw {
    pub(super) fn new(reason: Reason, error: Error, shown: &[usize]) -> Self {
        Self { reason, error, shown: shown.into() }
    }

    /// The result of the record at `index` is none that its operation can have.
    pub(super) fn misshapen(index: usize, result: &Value, rule: &str) -> Self {
        let error = Error::unproven(format!("`ok` was given {}, but {rule}", kind(result)));
        Self::new(Reason::Invalid, error, &[index])
    }

    /// No result depends on any other operation.
    pub(super) fn blind(fact: &str, help: &str) -> Self {
        let error = Error::unproven(format!("the history proves nothing, since {fact}"));
        Self::new(Reason::NothingObserved, error.note("help", help), &[])
    }
}

/// A value as JSON, short and without secrets.
pub(super) fn shown(value: &Value) -> String {
    let mut value = value.clone();
    secret::hide_in(&mut value);
    cut(&value.to_string(), MAX_VALUE)
}

/// A text that is cut ends in a digest, which tells it from others with the same start.
fn cut(text: &str, limit: usize) -> String {
    let (whole, start) = (secret::hide(text), text::excerpt(text, limit));
    if start == whole {
        return start;
    }
    let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(&whole);
    format!("{start}#{:06x}", digest >> 40)
}

/// `value` with `1` for each `1.0`, since JSON has one kind of number.
pub(super) fn canonical(mut value: Value) -> Value {
    fn visit(value: &mut Value) {
        match value {
            Value::Number(number) if number.is_f64() => {
                let whole = number.as_f64().filter(|it| it.fract() == 0.0).map(|it| it as i128);
                if let Some(whole) = whole.and_then(Number::from_i128) {
                    *number = whole;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(visit),
            Value::Object(fields) => fields.values_mut().for_each(visit),
            _ => {}
        }
    }
    visit(&mut value);
    value
}

pub(super) fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a bool",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

/// The kinds that `values` have, each once.
pub(super) fn kinds(values: &mut dyn Iterator<Item = &Value>) -> Vec<&'static str> {
    let mut kinds = Vec::new();
    for value in values {
        if !value.is_null() && !kinds.contains(&kind(value)) {
            kinds.push(kind(value));
        }
    }
    kinds
}

/// Whether `value` is of none of these kinds, as when a client forgets to parse a number.
pub(super) fn is_foreign(value: &Value, kinds: &[&str]) -> bool {
    !value.is_null() && !kinds.is_empty() && !kinds.contains(&kind(value))
}
