//! Seeded histories of a correct store, whose clients overlap and lose some of their answers.

use harness::history::{Checkable, History, Model, Register};
use harness::rng::SeededRng;
use harness::{Report, Scenario, Value};

/// A register, which can also add to its value, halve it, or hand it out and forget it.
pub struct Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    Read,
    Write(u64),
    Swap(Option<u64>, u64),
    Add(u64),
    Halve,
    Take,
}

impl Model for Store {
    type State = Option<u64>;
    type Operation = (usize, Request);

    fn initial(&self) -> Option<u64> {
        None
    }

    fn step(&self, state: &mut Option<u64>, (_, request): &(usize, Request)) -> Value {
        match *request {
            Request::Read => return (*state).into(),
            Request::Take => return state.take().into(),
            Request::Swap(old, _) if old != *state => return false.into(),
            Request::Swap(_, new) | Request::Write(new) => *state = Some(new),
            Request::Halve => *state = state.map(|value| value / 2),
            Request::Add(more) => *state = Some(state.unwrap_or(0) + more),
        }
        if matches!(request, Request::Swap(..)) { true.into() } else { Value::Null }
    }

    fn key(&self, (key, _): &(usize, Request)) -> String {
        key.to_string()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Ok(Value),
    Failed,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub client: usize,
    pub key: usize,
    pub request: Request,
    pub outcome: Outcome,
    pub began: usize,
    pub ended: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub calls: usize,
    pub clients: usize,
    pub keys: usize,
    /// How many values there are, unless each is written once.
    pub values: Option<u64>,
    /// A letter for each kind of request, as often as it is likely.
    pub mix: &'static [u8],
    /// The share of the changes whose outcome is unknown. Fewer reads are, and fewer calls fail.
    pub trouble: f64,
}

impl Load {
    fn request(&self, rng: &mut SeededRng, number: usize, state: Option<u64>) -> Request {
        let mut value = || self.values.map_or(number as u64, |count| rng.below(count));
        let (new, other) = (value(), value());
        match rng.pick(self.mix) {
            b'r' => Request::Read,
            b'w' => Request::Write(new),
            b's' if self.values.is_some() && rng.chance(0.5) => Request::Swap(Some(other), new),
            b's' => Request::Swap(state, new),
            b'a' => Request::Add(1 + rng.below(2)),
            b'h' => Request::Halve,
            _ => Request::Take,
        }
    }

    /// The calls, in order of their beginning.
    pub fn simulate(&self, rng: &mut SeededRng) -> Vec<Call> {
        let (mut calls, mut states) = (Vec::<Call>::new(), vec![None; self.keys]);
        // Each client's call, and whether the store has it; and the calls that the network has delayed.
        let (mut busy, mut delayed) = (vec![None; self.clients], Vec::new());
        for now in 0.. {
            if calls.len() == self.calls && busy.iter().all(Option::is_none) {
                break;
            }
            if !delayed.is_empty() && rng.chance(0.15) {
                let (key, request) = delayed.swap_remove(rng.below(delayed.len() as u64) as usize);
                Store.step(&mut states[key], &(key, request));
            }
            let client = rng.below(self.clients as u64) as usize;
            match busy[client].take() {
                None if calls.len() < self.calls => {
                    let key = rng.below(self.keys as u64) as usize;
                    let (request, outcome) =
                        (self.request(rng, calls.len(), states[key]), Outcome::Unknown);
                    busy[client] = Some((calls.len(), false));
                    calls.push(Call { client, key, request, outcome, began: now, ended: now });
                }
                None => {}
                Some((number, false)) => {
                    let Call { key, request, outcome, .. } = &mut calls[number];
                    let unknown = self.trouble / if *request == Request::Read { 5.0 } else { 1.0 };
                    if rng.chance(self.trouble / 5.0) {
                        *outcome = Outcome::Failed;
                    } else if !rng.chance(unknown) {
                        *outcome = Outcome::Ok(Store.step(&mut states[*key], &(*key, *request)));
                    } else if rng.chance(0.8) {
                        delayed.push((*key, *request));
                    }
                    busy[client] = Some((number, true));
                }
                Some((number, true)) => calls[number].ended = now,
            }
        }
        calls
    }
}

fn replay<M: Checkable>(
    history: &History<M>,
    calls: &[Call],
    operation: fn(&Call) -> M::Operation,
) {
    let mut events = Vec::new();
    for (number, call) in calls.iter().enumerate() {
        events.extend([(call.began, number), (call.ended, number)]);
    }
    events.sort();
    let mut handles = Vec::from_iter(calls.iter().map(|_| None));
    for (_, number) in events {
        let call = &calls[number];
        match (handles[number].take(), &call.outcome) {
            (None, _) => handles[number] = Some(history.begin(call.client, operation(call))),
            (Some(pending), Outcome::Ok(result)) => pending.ok(result.clone()),
            (Some(pending), Outcome::Failed) => pending.fail(),
            (Some(pending), Outcome::Unknown) => drop(pending),
        }
    }
}

pub fn as_register(history: History<Register>, calls: &[Call]) -> impl Future<Output = Report> {
    replay(&history, calls, |call| match call.request {
        Request::Read => Register::read(call.key),
        Request::Write(value) => Register::write(call.key, value),
        Request::Swap(old, new) => Register::swap(call.key, old, new),
        other => panic!("a register has no {other:?}"),
    });
    history.finish()
}

pub fn as_store(history: History<Store>, calls: &[Call]) -> impl Future<Output = Report> {
    replay(&history, calls, |call| (call.key, call.request));
    history.finish()
}

/// The report under `Register`, or under `Store` if `is_custom`.
pub async fn check(s: &Scenario, calls: &[Call], is_custom: bool) -> Report {
    match is_custom {
        true => as_store(s.history(Store), calls).await,
        false => as_register(s.history(Register), calls).await,
    }
}

/// The numbers of the calls that show a violation.
pub fn offenders(report: &Report) -> Vec<usize> {
    serde_json::from_value(report.details()["offenders"].clone()).unwrap()
}
