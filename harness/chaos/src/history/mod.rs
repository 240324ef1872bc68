//! What clients saw, checked against a model.
//!
//! `log` keeps the `record`s and reports. `set`, `register` and `model` each check one kind of model.
//! The last two ask `linear`, which runs a `search` for each key. `aftermath` asks for proof from after the faults.

mod aftermath;
mod item;
mod linear;
mod log;
mod model;
mod record;
mod register;
mod search;
mod set;

use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;

use harness_base::evidence::Report;
use harness_base::{Caller, caller, debug, runtime};
use harness_core::scenario::{Scenario, Slot};
use serde_json::Value;

use crate::recovery::Recovery;
use log::Log;
pub use model::Model;
pub use record::Checkable;
use record::{AnyOperation, Checker, Outcome, canonical};
pub use register::{Register, RegisterOperation};
pub use set::{Set, SetOperation};

/// The operations of a store's clients, from [`Scenario::history`](../struct.Scenario.html#method.history).
/// Clones share them, so each client's thread or task can have one.
///
/// It is checked at the end of the test. [Histories](../manual/histories/index.html) is the guide.
///
/// # Limits
///
/// It keeps 500,000 operations, with 128 MiB of values. The search for an order takes up to 128
/// operations at once on a key, 128 MiB of memory, and a [`budget`](Self::budget) of steps. Past any of
/// these it is `Unproven`, unless what it could check has a violation.
///
/// # Evidence
///
/// The stable form has only the `model`: `register`, `set` or `custom`. The full form adds how many
/// operations `succeeded`, `failed` or are `unknown`. Its `offenders` are the operations that show a
/// violation, numbered from 0 in the order of their beginning.
pub struct History<M> {
    log: Arc<Log>,
    slot: Slot,
    model: PhantomData<fn(M)>,
}

/// An operation that has begun. If this is dropped, or is still there when the history is checked,
/// the outcome is unknown: the operation may take effect at any later time, or never.
#[must_use = "call `ok` or `fail` on it; dropping it says that the outcome is unknown"]
pub struct Pending {
    log: Arc<Log>,
    position: Option<usize>,
}

pub fn history<M: Checkable>(scenario: &Scenario, model: M, caller: Caller) -> History<M> {
    let (log, slot) = adopt(scenario, model.checker(), caller);
    History { log, slot, model: PhantomData }
}

fn adopt(scenario: &Scenario, checker: Box<dyn Checker>, caller: Caller) -> (Arc<Log>, Slot) {
    let log = Arc::new(Log::new(scenario, checker, caller));
    let weak = Arc::downgrade(&log);
    let check = move |times: &[u64]| weak.upgrade().is_some_and(|log| log.could_hide_loss(times));
    Recovery::of(scenario).loss_checks.push(Arc::new(check));
    (log.clone(), scenario.adopt(log, caller))
}

fn finish(slot: &Slot) -> runtime::BoxFuture<'static, Report> {
    runtime::boxed(slot.clone().finish())
}

impl<M: Checkable> History<M> {
    /// Notes that `client` begins `operation`. Call it before the request is sent, and end the
    /// operation after the answer has come.
    ///
    /// The client's name or number is only for the report. One client may have several operations
    /// under way.
    #[track_caller]
    pub fn begin(&self, client: impl Display, operation: M::Operation) -> Pending {
        Pending::new(&self.log, client.to_string(), Box::new(operation), caller())
    }

    /// Sets how many steps the keys that are hard to check may take between them. The default is
    /// 500 million, or about ten seconds. A count of steps, unlike a time, gives the same verdict on
    /// every machine.
    #[must_use = "it returns the history"]
    pub fn budget(self, steps: u64) -> Self {
        self.log.set_budget(steps);
        self
    }

    /// Checks the history now, and hands the report to the test to judge. Operations that are under
    /// way count as unknown, and one that begins later fails the test.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<M> {
        finish(&self.slot)
    }
}

impl<M> Clone for History<M> {
    fn clone(&self) -> Self {
        Self { log: self.log.clone(), slot: self.slot.clone(), model: PhantomData }
    }
}

impl Pending {
    fn new(log: &Arc<Log>, client: String, operation: Box<dyn AnyOperation>, at: Caller) -> Self {
        Self { log: log.clone(), position: log.begin(client, operation, at) }
    }

    /// The operation has taken effect, with this result.
    pub fn ok(mut self, result: impl Into<Value>) {
        self.end(Outcome::Ok(canonical(result.into())));
    }

    /// The operation surely did nothing and never will, as when its connection was refused. After a
    /// timeout or a broken connection nobody can know that, so drop this instead.
    pub fn fail(mut self) {
        self.end(Outcome::Failed);
    }

    fn end(&mut self, outcome: Outcome) {
        if let Some(position) = self.position.take() {
            self.log.end(position, outcome);
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.end(Outcome::Unknown);
    }
}

debug!(History<M>, |_it| []);
debug!(Pending, |_it| []);
