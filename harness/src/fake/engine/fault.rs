//! The ways in which a fake can be told to misbehave.

use std::sync::Arc;
use std::time::Duration;

use crate::base::{Error, Result, Watched, caller};
use crate::scenario::Scenario;

/// A way for a stub, a worker or a service to misbehave.
#[cfg_attr(doc, doc = harness_macros::manual_page!("faults"))]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// Answers with this error message, and does not do the work.
    Refuse(String),
    /// Waits this long before doing the work. The wait ends if the caller goes away.
    Delay(Duration),
    /// Waits until the test opens the gate before doing the work.
    Hold(Gate),
    /// Does the work, and then never replies.
    DropReply,
    /// Does the work, and cuts the reply off after this many bytes.
    Truncate(usize),
    /// Does the work, and adds this many bytes to the end of the reply.
    Pad(usize),
    /// Does the work once, and sends the reply twice.
    Duplicate,
    /// Does the work, and replies with bytes that mean nothing.
    Garbage,
    /// Dies abruptly, and does not do the work.
    Crash,
}

impl Fault {
    /// What [`Fault::Garbage`] replies with: not UTF-8, JSON or HTTP, and the same in every run.
    pub(crate) const GARBAGE: &[u8] = b"\xff\xfe\x00garbage{{\x80\n";

    /// Shorthand for [`Fault::Refuse`].
    pub fn refuse(message: impl Into<String>) -> Self {
        Self::Refuse(message.into())
    }

    /// Applies to the first `calls` calls.
    pub fn times(self, calls: usize) -> FaultPlan {
        FaultPlan::from(self).times(calls)
    }

    /// Applies to every call.
    pub fn always(self) -> FaultPlan {
        FaultPlan::from(self).always()
    }

    /// Lets `calls` calls through first, so `after(2)` hits the third.
    pub fn after(self, calls: usize) -> FaultPlan {
        FaultPlan::from(self).after(calls)
    }

    /// Its name in the evidence.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Refuse(_) => "refuse",
            Self::Delay(_) => "delay",
            Self::Hold(_) => "hold",
            Self::DropReply => "drop-reply",
            Self::Truncate(_) => "truncate",
            Self::Pad(_) => "pad",
            Self::Duplicate => "duplicate",
            Self::Garbage => "garbage",
            Self::Crash => "crash",
        }
    }
}

/// A [`Fault`] with the calls that it applies to.
#[derive(Clone, Debug)]
#[must_use = "pass it to a rule's `fault`"]
pub struct FaultPlan {
    pub(super) fault: Fault,
    pub(super) skip: usize,
    pub(super) calls: usize,
}

impl FaultPlan {
    /// Applies to `calls` calls in a row.
    pub fn times(self, calls: usize) -> Self {
        Self { calls, ..self }
    }

    /// Applies to every call from its first on.
    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    /// Lets `calls` calls through first.
    pub fn after(self, calls: usize) -> Self {
        Self { skip: calls, ..self }
    }
}

impl From<Fault> for FaultPlan {
    fn from(fault: Fault) -> Self {
        Self { fault, skip: 0, calls: 1 }
    }
}

/// Holds calls until the test opens it. Clones are the same gate.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// let gate = harness::Gate::new();
/// s.stub("git")?.on(["push"]).fault(harness::Fault::Hold(gate.clone()));
/// let push = s.command("git").arg("push").start().await?;
///
/// gate.wait_for_call().await?;
/// assert!(push.is_running());
/// gate.open();
/// assert!(push.wait().await?.status().success());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<Watched<GateState>>);

#[derive(Debug, Default)]
struct GateState {
    open: bool,
    reached: bool,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets every held call go on, and every later one.
    pub fn open(&self) {
        self.0.update(|state| state.open = true);
    }

    /// Waits until a call has come to the gate.
    #[track_caller]
    pub fn wait_for_call(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (gate, caller) = (self.clone(), caller());
        async move {
            let scenario = Scenario::current()
                .ok_or_else(|| Error::unproven("a gate works only in a `#[harness::e2e]` test"))?;
            let reached = gate.0.until(|state| state.reached.then_some(()));
            scenario.bounded("a call to reach the gate", caller, reached).await
        }
    }

    /// Comes to the gate, and waits until it is open: for a handler that pauses midway.
    pub async fn pass(&self) {
        self.0.update(|state| state.reached = true);
        self.0.until(|state| state.open.then_some(())).await;
    }
}
