//! What a rule's faults make of one call.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use harness_base::evidence::Reason;
use harness_base::{Caller, Error, lock, text};
use harness_core::scenario::{Reporter, Scenario};

use super::fault::{Fault, FaultPlan};

/// The most that [`Fault::Pad`] may add to a message.
const MAX_PAD: usize = 256 << 20;

pub enum Action {
    Refuse(String, Arc<ArmedFault>),
    Crash,
    /// Do the work, and perhaps damage its reply.
    Work(Option<Arc<ArmedFault>>),
}

/// A wait before the action.
pub struct Stall {
    /// A `Delay` or a `Hold`.
    wait: Fault,
    /// What has its effect as soon as the wait is over.
    next: Option<Arc<ArmedFault>>,
    scenario: Scenario,
}

/// A fault that a test has put on a rule.
pub(super) struct QueuedFault {
    pub(super) plan: FaultPlan,
    caller: Caller,
    reporter: Arc<Reporter>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    /// How many calls have come in its turn, with those that it lets through.
    seen: usize,
    fired: usize,
    /// How many calls in progress may still give it an effect.
    pending: usize,
    /// The rule's description, if the report has counted on those calls.
    owed_to: Option<String>,
}

/// A fault, as one call has met it.
pub struct ArmedFault {
    pub fault: Fault,
    queued: Arc<QueuedFault>,
    /// It has had an effect, or a finding has explained why not.
    is_settled: AtomicBool,
}

impl Action {
    pub fn does_work(&self) -> bool {
        matches!(self, Self::Work(_))
    }

    pub fn reply_fault(&self) -> Option<Arc<ArmedFault>> {
        if let Self::Work(fault) = self { fault.clone() } else { None }
    }
}

impl Stall {
    pub async fn wait(&self) {
        match &self.wait {
            Fault::Delay(time) => self.scenario.delay(*time).await,
            Fault::Hold(gate) => gate.pass().await,
            _ => {}
        }
        self.next.iter().for_each(|fault| fault.settle());
    }

    pub fn is_delay(&self) -> bool {
        matches!(self.wait, Fault::Delay(_))
    }
}

impl QueuedFault {
    pub(super) fn new(plan: FaultPlan, caller: Caller, reporter: Arc<Reporter>) -> Arc<Self> {
        Arc::new(Self { plan, caller, reporter, tally: Mutex::default() })
    }

    /// Whether the next call is the next fault's business.
    pub(super) fn is_spent(&self) -> bool {
        let FaultPlan { skip, calls, .. } = self.plan;
        calls.is_some_and(|calls| lock(&self.tally).seen >= skip.saturating_add(calls))
    }

    /// What it makes of a call, unless it lets that through.
    pub(super) fn meet(self: &Arc<Self>) -> Option<(Option<Stall>, Action)> {
        {
            let mut tally = lock(&self.tally);
            tally.seen += 1;
            if tally.seen <= self.plan.skip {
                return None;
            }
            tally.pending += 1;
        }
        let (fault, before) = (self.plan.fault.clone(), self.plan.before.clone());
        let armed = Arc::new(ArmedFault { fault, queued: self.clone(), is_settled: false.into() });
        let stall = |wait, next| Stall { wait, next, scenario: self.reporter.scenario.clone() };
        let (wait, action) = match &armed.fault {
            Fault::Refuse(message) => (None, Action::Refuse(message.clone(), armed.clone())),
            Fault::Crash => (None, Action::Crash),
            wait @ (Fault::Delay(_) | Fault::Hold(_)) => (Some(wait.clone()), Action::Work(None)),
            _ => {
                return Some((before.map(|wait| stall(wait, None)), Action::Work(Some(armed))));
            }
        };
        if before.is_none() {
            armed.settle();
        }
        Some((before.or(wait).map(|wait| stall(wait, Some(armed))), action))
    }

    /// Reports it, unless it has fired as often as planned, or calls in progress may yet see to that.
    /// A call that has not come to the end of its wait by now will not.
    pub(super) fn judge(&self, rule: &str) {
        let (mut tally, planned) = (lock(&self.tally), self.plan.calls.unwrap_or(1));
        let is_waiting = self.plan.before.is_some() && tally.seen > self.plan.skip + tally.fired;
        if tally.fired + if is_waiting { 0 } else { tally.pending } >= planned {
            tally.owed_to = Some(rule.into());
            return;
        }
        let how_often = match tally.fired {
            0 if planned == 1 => "never fired".into(),
            0 => format!("never fired: 0 of {planned} times"),
            fired => format!("fired {fired} of {planned} times"),
        };
        let help = match tally.fired {
            _ if is_waiting => "it follows a wait, which a call has not seen to its end",
            0 => "",
            _ => {
                "the client may not have retried; if it need not, give `times` a smaller number, or use `always()`"
            }
        };
        let why = match (tally.seen, self.plan.skip.saturating_add(planned)) {
            (seen, needed) if seen == 0 || seen >= needed => String::new(),
            (seen, needed) => format!("{} came, and it needs {needed}", text::count(seen, "call")),
        };
        drop(tally);
        let message = format!("the fault `{}` on {rule} {how_often}", self.plan.fault.name());
        self.report(Error::unproven(message).note("why", why).note("help", help));
    }

    fn report(&self, failure: Error) {
        self.reporter.add(Reason::UnfiredFault, failure.at(self.caller));
    }
}

impl ArmedFault {
    /// What is sent in place of the reply `body` to `call`, where `frame` makes a message of bytes.
    pub fn damage(&self, body: &[u8], call: &str, frame: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
        let mut framed = frame(body);
        match self.fault {
            _ if !self.changes(framed.len(), call) => {}
            Fault::Duplicate => framed.extend_from_within(..),
            Fault::Truncate(bytes) => framed.truncate(bytes),
            Fault::Pad(bytes) if bytes > MAX_PAD => {
                self.report_no_effect(call, "a message is padded by at most 256 MiB")
            }
            Fault::Pad(bytes) => framed = frame(&[body, &vec![b' '; bytes]].concat()),
            Fault::Garbage => framed = frame(Fault::GARBAGE.trim_ascii_end()),
            _ => framed.clear(),
        }
        framed
    }

    /// Says that it has had an effect, or that a failed handler explains why not.
    pub fn settle(&self) {
        if !self.is_settled.swap(true, SeqCst) {
            let mut tally = lock(&self.queued.tally);
            (tally.fired, tally.pending) = (tally.fired + 1, tally.pending - 1);
        }
    }

    /// Whether it changes a reply of `size` bytes to `call`. If not, that is a finding.
    pub fn changes(&self, size: usize, call: &str) -> bool {
        self.settle();
        let why = match self.fault {
            Fault::Truncate(kept) if size <= kept => {
                format!("the reply has only {}", text::count(size, "byte"))
            }
            Fault::Duplicate if size == 0 => "the reply is empty".into(),
            Fault::Pad(0) => "it adds no bytes".into(),
            _ => return true,
        };
        self.report_no_effect(call, &why);
        false
    }

    /// A fault that meets a call and changes nothing would let a test pass wrongly.
    pub fn report_no_effect(&self, call: &str, why: &str) {
        self.settle();
        let message = format!("the fault `{}` had no effect on `{call}`: {why}", self.fault.name());
        self.queued.report(Error::unproven(message));
    }
}

impl Drop for ArmedFault {
    fn drop(&mut self) {
        if !self.is_settled.load(SeqCst) {
            let mut tally = lock(&self.queued.tally);
            tally.pending -= 1;
            let owed_to = tally.owed_to.take();
            drop(tally);
            owed_to.inspect(|rule| self.queued.judge(rule));
        }
    }
}
