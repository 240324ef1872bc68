//! The ways in which a fake can be told to misbehave.

use std::sync::Arc;
use std::time::Duration;

use harness_base::{BoxFuture, Error, Result, Watched, caller, runtime};
use harness_core::scenario::Scenario;

/// A way for a stub, a worker or a service to misbehave. Pass it to a rule's `fault`.
///
/// [Fake programs](manual/fakes/index.html) is the guide.
///
/// The *work* of a call is running the rule's answer or handler, and the *reply* is what the caller then
/// receives.
///
/// - A stub's reply is its stdout. `Truncate`, `Pad`, `Duplicate` and `Garbage` leave its stderr and its exit
///   code alone.
/// - A worker's reply is the response to a JSON-RPC request, or else the first frame that the answer sends. In
///   a batch, `DropReply` leaves out one member's reply, and the other faults on a reply damage the whole
///   frame.
/// - A service's reply is its response. If an MCP server answers in an event stream, only the reply's event is
///   hit. Over stdio, an MCP server's faults look like a worker's.
///
/// The evidence names a fault in lower case, as in `refuse` and `drop-reply`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// Answers with this error message, and does not do the work.
    ///
    /// - A stub prints the message on stderr, and exits with 1.
    /// - A worker sends error -32000. If it has no message to answer, as on a launch, it does as a stub does.
    /// - A service sends a 503 with the message, or error -32000 to a JSON-RPC call.
    /// - An MCP tool gives a result with `isError`. A resource or a prompt gets error -32000.
    Refuse(String),
    /// Waits this long before doing the work. If the caller goes away first, the work is not done.
    ///
    /// - A worker lets later answers overtake this one, and exits without it if stdin ends first. If the rule
    ///   is for its launch, it reads nothing during the wait.
    /// - A service marks the request as `cancelled()` if its client disconnects. An MCP call also ends on
    ///   `notifications/cancelled`.
    Delay(Duration),
    /// Waits until the test opens the gate before doing the work.
    ///
    /// On a stub or a worker, it is otherwise like `Delay`. On a service, the request outlasts its client, so
    /// the work can be done after the client has given up.
    Hold(Gate),
    /// Does the work, and then never replies.
    ///
    /// - A stub prints nothing, and dies by SIGKILL.
    /// - A worker takes every step but the reply.
    /// - A service closes the connection with no response.
    DropReply,
    /// Does the work, and cuts the reply off after this many bytes.
    ///
    /// - A worker counts the bytes of the framed reply. Add `.exit(1)` to its rule to have it die inside the
    ///   frame.
    /// - A service sends the full `Content-Length` and this much of the body, and closes the connection. A
    ///   stream lacks its last chunk.
    Truncate(usize),
    /// Does the work, and adds this many spaces to the end of the reply.
    ///
    /// A worker's frame and a service's response stay well formed, and JSON stays valid. A worker adds at most
    /// 256 MiB, and more fails the test (`unfired-fault`).
    Pad(usize),
    /// Does the work once, and sends the reply twice.
    ///
    /// - A worker sends both copies in one write.
    /// - A service sends the whole response twice, with `Connection: close`.
    /// - An MCP server sends an event stream that has the response twice.
    Duplicate,
    /// Does the work, and replies with bytes that mean nothing and are not UTF-8.
    ///
    /// A worker puts them in a correct frame. A service sends them in place of HTTP, and closes the connection.
    Garbage,
    /// Dies abruptly, and does not do the work.
    ///
    /// A stub or a worker dies by SIGKILL. A service resets the connection, and goes on serving.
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
    /// The evidence joins the two names, as in `delay+refuse`.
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
