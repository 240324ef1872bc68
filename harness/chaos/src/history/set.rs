//! The model of a set that only grows.

use std::fmt;

use harness_base::evidence::Reason;
use harness_base::{Error, sort, text};
use serde_json::Value;

use super::item::Numbers;
use super::record::{Checkable, Checker, Flaw, Record, canonical, is_foreign, kinds, shown};

/// The model of a set to which clients only add. It finds lost writes at any number of clients.
///
/// A read must have each element that was added or read before it began, and may have those whose
/// add was under way or has an unknown outcome. It must have no other, and none more often than it
/// was added. End with a read, since an add that no read follows makes the history `Unproven`. If
/// your store promises only to settle in time, let that be the only read.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// use harness::history::Set;
///
/// let history = s.history(Set);
/// history.begin("ann", Set::add(1)).ok(());
/// history.begin("bob", Set::add(2)).ok(());
/// history.begin("ann", Set::read()).ok([2]);
///
/// assert_eq!(history.finish().await.reasons(), ["lost"]);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Set;

/// An operation of a [`Set`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SetOperation(Option<Value>);

impl Set {
    /// Its result is `()`.
    pub fn add(element: impl Into<Value>) -> SetOperation {
        SetOperation(Some(canonical(element.into())))
    }

    /// Its result is a list of all the elements, in any order.
    pub fn read() -> SetOperation {
        SetOperation(None)
    }
}

impl fmt::Debug for SetOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(element) => write!(f, "add({})", shown(element)),
            None => f.write_str("read()"),
        }
    }
}

impl Checkable for Set {
    type Operation = SetOperation;

    fn checker(self) -> Box<dyn Checker> {
        Box::new(self)
    }
}

fn added(record: &Record) -> Option<&Value> {
    record.item().get::<SetOperation>().0.as_ref()
}

/// All numbers of records are their positions in the history.
#[derive(Default)]
struct Elements<'a> {
    records: &'a [Record],
    values: Numbers<'a>,
    elements: Vec<Element>,
    /// The reads that succeeded, each with the numbers of its elements.
    reads: Vec<(usize, Vec<usize>)>,
}

#[derive(Default)]
struct Element {
    /// Those that have not failed, and the last that has.
    adds: Vec<usize>,
    failed_add: Option<usize>,
    /// The first operation to end that proves it to be there.
    witness: Option<usize>,
}

impl Checker for Set {
    fn name(&self) -> &'static str {
        "set"
    }

    fn access(&self, record: &Record) -> [bool; 2] {
        [added(record).is_none(), added(record).is_some()]
    }

    fn check(&self, records: &[Record], _budget: u64) -> Vec<Flaw> {
        let mut set = Elements { records, ..Elements::default() };
        if let Err(flaw) = set.gather() {
            return vec![flaw];
        }
        let mut flaws = Vec::from_iter(set.find_witnesses());
        flaws.extend(set.missing());
        if flaws.is_empty() { Vec::from_iter(set.unread()) } else { flaws }
    }
}

impl<'a> Elements<'a> {
    fn number(&mut self, value: &'a Value) -> usize {
        let number = self.values.of(value) as usize;
        self.elements.resize_with(self.values.items.len(), Element::default);
        number
    }

    fn text(&self, element: usize) -> String {
        shown(self.values.items[element].get())
    }

    fn gather(&mut self) -> Result<(), Flaw> {
        let kinds = kinds(&mut self.records.iter().filter_map(added));
        for (index, record) in self.records.iter().enumerate() {
            match (added(record), record.result()) {
                (Some(value), None | Some(Value::Null)) => {
                    let number = self.number(value);
                    match record.has_failed() {
                        true => self.elements[number].failed_add = Some(index),
                        false => self.elements[number].adds.push(index),
                    }
                    if record.result().is_some() {
                        self.prove(number, index);
                    }
                }
                (None, Some(Value::Array(values))) => {
                    if let Some(value) = values.iter().find(|value| is_foreign(value, &kinds)) {
                        let rule = format!("each added element is {}", kinds.join(" or "));
                        return Err(Flaw::misshapen(index, value, &rule));
                    }
                    let numbers = values.iter().map(|value| self.number(value)).collect();
                    self.reads.push((index, numbers));
                }
                (None, None) => {}
                (Some(_), Some(result)) => {
                    return Err(Flaw::misshapen(index, result, "the result of an add is `()`"));
                }
                (None, Some(result)) => {
                    return Err(Flaw::misshapen(index, result, "the result of a read is a list"));
                }
            }
        }
        Ok(())
    }

    fn prove(&mut self, element: usize, record: usize) {
        let witness = self.elements[element].witness.get_or_insert(record);
        if self.records[record].ended < self.records[*witness].ended {
            *witness = record;
        }
    }

    /// Takes the reads as witnesses, and returns the first that has an element which it cannot have.
    fn find_witnesses(&mut self) -> Option<Flaw> {
        let (reads, mut invented) = (std::mem::take(&mut self.reads), None);
        let mut counts = vec![0; self.elements.len()];
        for (read, elements) in &reads {
            for &element in elements {
                let add = self.elements[element].adds.get(counts[element]);
                if add.is_some_and(|add| self.records[*add].began < self.records[*read].ended) {
                    self.prove(element, *read);
                } else if invented.is_none() {
                    invented = Some(self.invented(*read, element, counts[element]));
                }
                counts[element] += 1;
            }
            elements.iter().for_each(|element| counts[*element] = 0);
        }
        self.reads = reads;
        invented
    }

    /// The read has `element` more than the `allowed` number of times.
    fn invented(&self, read: usize, element: usize, allowed: usize) -> Flaw {
        let Element { adds, failed_add, .. } = &self.elements[element];
        let failed = failed_add.filter(|add| self.records[*add].began < self.records[read].ended);
        let (what, mut shown) = match (allowed, failed) {
            (0, None) => (", which nothing had added", Vec::new()),
            (0, Some(failed)) => (", whose add had failed", vec![failed]),
            _ => (" more often than it was added", adds[..allowed].to_vec()),
        };
        shown.insert(0, read);
        let error = Error::violated(format!("a read of the set has {}{what}", self.text(element)));
        Flaw::new(Reason::Invented, error, &shown)
    }

    /// Elements that the last read lacks are lost. If there are none, any earlier gap was a stale read.
    fn missing(&self) -> Option<Flaw> {
        let mut proven = Vec::new();
        for (number, element) in self.elements.iter().enumerate() {
            proven.extend(element.witness.map(|witness| (self.records[witness].ended, number)));
        }
        sort::ascending(&mut proven);
        // For each element, the last read that was seen to have it.
        let mut had_by = vec![usize::MAX; self.elements.len()];
        for (age, (read, elements)) in self.reads.iter().rev().enumerate() {
            elements.iter().for_each(|element| had_by[*element] = *read);
            let due = &proven[..proven.partition_point(|it| it.0 < self.records[*read].began)];
            let missing =
                Vec::from_iter(due.iter().map(|it| it.1).filter(|it| had_by[*it] != *read));
            if missing.is_empty() {
                continue;
            }
            let (count, due) = (missing.len(), text::count(due.len(), "element"));
            return Some(match age {
                0 => self.lacking(
                    Reason::Lost,
                    &format!("the set has lost {count} of its {due}"),
                    &missing,
                ),
                _ => {
                    let message = format!(
                        "a read of the set lacks {count} of its {due}, though the last has all"
                    );
                    self.lacking(Reason::StaleRead, &message, &missing)
                }
            });
        }
        None
    }

    /// Shows the first, the middle and the last `missing` element, each with the first read that lacks it.
    fn lacking(&self, reason: Reason, message: &str, missing: &[usize]) -> Flaw {
        let (mut shown, mut why) = (Vec::new(), String::new());
        for place in [0, missing.len() / 2, missing.len() - 1] {
            let element = missing[place];
            let Element { adds, witness, .. } = &self.elements[element];
            let witness = witness.expect("only a proven element can be missing");
            let is_later = |read: usize| self.records[witness].ended < self.records[read].began;
            let read = self.reads.iter().find(|it| is_later(it.0) && !it.1.contains(&element));
            let read = read.expect("a read lacks it").0;
            shown.extend([witness, read]);
            let proof = match added(&self.records[witness]) {
                Some(_) => "its add had succeeded",
                None => {
                    shown.push(adds[0]);
                    "another read had returned it"
                }
            };
            if why.is_empty() {
                let (read, element) = (self.records[read].phrase(), self.text(element));
                why = format!("{read} lacks {element}, though it began after {proof}");
            }
        }
        Flaw::new(reason, Error::violated(message).note("why", why), &shown)
    }

    fn unread(&self) -> Option<Flaw> {
        let last_read = self.reads.last().map_or(0, |(read, _)| self.records[*read].began);
        let is_add = |record: &&Record| added(record).is_some() && record.result().is_some();
        let adds = self.records.iter().filter(is_add);
        if adds.clone().next().is_none() {
            return Some(Flaw::blind("no add succeeded", "see that the clients reach the store"));
        }
        let unread = adds.filter(|add| add.ended > last_read).count();
        let message =
            format!("no read has succeeded after {} to the set", text::count(unread, "add"));
        let error =
            Error::unproven(message).note("help", "read it once more when all adds have ended");
        (unread > 0).then(|| Flaw::new(Reason::NeverRead, error, &[]))
    }
}
