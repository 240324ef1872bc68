//! What a rule's faults make of one call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use super::fault::{Fault, Gate};
use crate::base::{Caller, Error, runtime, text};
use crate::scenario::Reporter;

pub(crate) enum Action {
    Refuse(String),
    Crash,
    /// Wait, and then do the work.
    Stall(Stall),
    /// Do the work, and perhaps damage its reply.
    Work(Option<Arc<ArmedFault>>),
}

pub(crate) enum Stall {
    Delay(Duration),
    Hold(Gate),
}

/// A fault that a test has put on a rule. Each call that is yet to apply it to a reply holds it.
pub(crate) struct ArmedFault {
    pub(crate) fault: Fault,
    caller: Caller,
    reporter: Arc<Reporter>,
    /// It has had an effect, or a finding has explained why not.
    is_settled: AtomicBool,
}

impl Action {
    pub(crate) fn does_work(&self) -> bool {
        matches!(self, Self::Stall(_) | Self::Work(_))
    }

    pub(crate) fn reply_fault(&self) -> Option<Arc<ArmedFault>> {
        if let Self::Work(fault) = self { fault.clone() } else { None }
    }
}

impl Stall {
    pub(crate) async fn wait(&self) {
        match self {
            Self::Delay(time) => runtime::sleep(*time).await,
            Self::Hold(gate) => gate.pass().await,
        }
    }
}

impl ArmedFault {
    pub(super) fn new(fault: Fault, caller: Caller, reporter: Arc<Reporter>) -> Arc<Self> {
        Arc::new(Self { fault, caller, reporter, is_settled: AtomicBool::new(false) })
    }

    pub(super) fn fire(self: &Arc<Self>) -> Action {
        let action = match &self.fault {
            Fault::Refuse(message) => Action::Refuse(message.clone()),
            Fault::Crash => Action::Crash,
            Fault::Delay(time) => Action::Stall(Stall::Delay(*time)),
            Fault::Hold(gate) => Action::Stall(Stall::Hold(gate.clone())),
            _ => return Action::Work(Some(self.clone())),
        };
        self.settle();
        action
    }

    /// Says that it has had an effect, or that a failed handler explains why not.
    pub(crate) fn settle(&self) {
        self.is_settled.store(true, SeqCst);
    }

    /// Whether it changes a reply of `size` bytes to `call`. If not, that is a finding.
    pub(crate) fn changes(&self, size: usize, call: &str) -> bool {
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
    pub(crate) fn report_no_effect(&self, call: &str, why: &str) {
        self.settle();
        let message = format!("the fault `{}` had no effect on `{call}`: {why}", self.fault.name());
        self.reporter.add("unfired-fault", Error::unproven(message).at(self.caller));
    }

    /// Reports it, unless it has had an effect or a call in progress may still give it one.
    pub(super) fn judge(self: &Arc<Self>, rule: &str) {
        if Arc::strong_count(self) == 1 && !self.is_settled.load(SeqCst) {
            let message = format!("the fault `{}` on {rule} never fired", self.fault.name());
            self.reporter.add("unfired-fault", Error::unproven(message).at(self.caller));
        }
    }
}
