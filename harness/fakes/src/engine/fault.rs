//! The ways in which a fake can be told to misbehave.

use std::sync::Arc;
use std::time::Duration;

use harness_base::{BoxFuture, Error, Result, Watched, caller, runtime};
use harness_core::scenario::Scenario;

/// A way for a stub, a worker or a service to misbehave.
///
/// [Fake programs](manual/fakes/index.html) is the guide.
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
    #[doc(hidden)]
    pub const GARBAGE: &[u8] = b"\xff\xfe\x00garbage{{\x80\n";

    /// Shorthand for [`Fault::Refuse`].
    pub fn refuse(message: impl Into<String>) -> Self {
        Self::Refuse(message.into())
    }

    /// Applies to the first `calls` calls. If it fires less often, the test fails (`unfired-fault`).
    pub fn times(self, calls: usize) -> FaultPlan {
        FaultPlan::from(self).times(calls)
    }

    /// Applies to every call, and must fire at least once.
    pub fn always(self) -> FaultPlan {
        FaultPlan::from(self).always()
    }

    /// Lets `calls` calls through first, so `after(2)` hits the third.
    pub fn after(self, calls: usize) -> FaultPlan {
        FaultPlan::from(self).after(calls)
    }

    /// Has a call meet `next` once this `Delay` or `Hold` is over, as a server does that times out.
    ///
    /// After any other fault, or if `next` is one of those two, the test fails.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// # use harness::Fault;
    /// let slow = Fault::Delay(std::time::Duration::from_millis(20));
    /// s.stub("git")?.on(["push"]).fault(slow.followed_by(Fault::refuse("timed out")));
    /// assert_eq!(s.command("git").arg("push").fails(1).await?.stderr(), "timed out\n");
    /// # Ok(()) }
    /// ```
    pub fn followed_by(self, next: Fault) -> FaultPlan {
        FaultPlan { before: Some(self), ..next.into() }
    }

    /// Its name in the evidence.
    pub(crate) fn name(&self) -> &'static str {
        self.names()[0]
    }

    /// Alone, after a delay, and after a hold.
    fn names(&self) -> [&'static str; 3] {
        macro_rules! names {
            ($name:literal) => {
                [$name, concat!("delay+", $name), concat!("hold+", $name)]
            };
        }
        match self {
            Self::Refuse(_) => names!("refuse"),
            Self::Delay(_) => names!("delay"),
            Self::Hold(_) => names!("hold"),
            Self::DropReply => names!("drop-reply"),
            Self::Truncate(_) => names!("truncate"),
            Self::Pad(_) => names!("pad"),
            Self::Duplicate => names!("duplicate"),
            Self::Garbage => names!("garbage"),
            Self::Crash => names!("crash"),
        }
    }

    fn is_wait(&self) -> bool {
        matches!(self, Self::Delay(_) | Self::Hold(_))
    }
}

/// A [`Fault`] with the calls that it applies to.
#[derive(Clone, Debug)]
#[must_use = "pass it to a rule's `fault`"]
pub struct FaultPlan {
    /// The wait that comes first.
    pub(super) before: Option<Fault>,
    pub(super) fault: Fault,
    pub(super) skip: usize,
    /// `None` for every call.
    pub(super) calls: Option<usize>,
}

impl FaultPlan {
    /// Applies to `calls` calls in a row, and must fire that often.
    pub fn times(self, calls: usize) -> Self {
        Self { calls: Some(calls), ..self }
    }

    /// Applies to every call from its first on.
    pub fn always(self) -> Self {
        Self { calls: None, ..self }
    }

    /// Lets `calls` calls through first.
    pub fn after(self, calls: usize) -> Self {
        Self { skip: calls, ..self }
    }

    pub(super) fn name(&self) -> &'static str {
        let [alone, delayed, held] = self.fault.names();
        match self.before {
            None => alone,
            Some(Fault::Delay(_)) => delayed,
            Some(_) => held,
        }
    }

    /// Why it makes no sense, if that is so.
    pub(super) fn mistake(&self) -> Option<String> {
        let before = self.before.as_ref().filter(|it| !it.is_wait() || self.fault.is_wait())?;
        let (before, next) = (before.name(), self.fault.name());
        Some(format!(
            "`{before}` cannot be followed by `{next}`: a `Delay` or a `Hold` comes first, and another fault second"
        ))
    }
}

impl From<Fault> for FaultPlan {
    fn from(fault: Fault) -> Self {
        Self { before: None, fault, skip: 0, calls: Some(1) }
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
        runtime::boxed(async move {
            let scenario = Scenario::current()
                .ok_or_else(|| Error::unproven("a gate works only in a `#[harness::e2e]` test"))?;
            let reached = gate.0.until(|state| state.reached.then_some(()));
            scenario.bounded("a call to reach the gate", caller, reached).await
        })
    }

    /// Comes to the gate, and waits until it is open: for a handler that pauses midway.
    pub async fn pass(&self) {
        self.reach().await;
    }

    fn reach(&self) -> BoxFuture<'_> {
        self.0.update(|state| state.reached = true);
        Box::pin(self.0.until(|state| state.open.then_some(())))
    }
}
