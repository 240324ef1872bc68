//! What a rule's faults make of one call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::fault::Fault;
use crate::base::{Caller, Error, runtime, text};
use crate::scenario::Reporter;

/// The most that [`Fault::Pad`] may add to a message.
const MAX_PAD: usize = 256 << 20;

pub(crate) enum Action {
    Refuse(String),
    Crash,
    /// Do the work, and perhaps damage its reply.
    Work(Option<Arc<ArmedFault>>),
}

/// A wait before the action.
pub(crate) struct Stall {
    /// A `Delay` or a `Hold`.
    wait: Fault,
    /// What has its effect as soon as the wait is over.
    next: Option<Arc<ArmedFault>>,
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
        matches!(self, Self::Work(_))
    }

    pub(crate) fn reply_fault(&self) -> Option<Arc<ArmedFault>> {
        if let Self::Work(fault) = self { fault.clone() } else { None }
    }
}

impl Stall {
    pub(crate) async fn wait(&self) {
        match &self.wait {
            Fault::Delay(time) => runtime::sleep(*time).await,
            Fault::Hold(gate) => gate.pass().await,
            _ => {}
        }
        self.next.iter().for_each(|fault| fault.settle());
    }

    #[cfg(feature = "http")]
    pub(crate) fn is_delay(&self) -> bool {
        matches!(self.wait, Fault::Delay(_))
    }
}

impl ArmedFault {
    pub(super) fn new(fault: Fault, caller: Caller, reporter: Arc<Reporter>) -> Arc<Self> {
        Arc::new(Self { fault, caller, reporter, is_settled: AtomicBool::new(false) })
    }

    /// What it makes of a call, which first waits as `before` says.
    pub(super) fn fire(self: &Arc<Self>, before: Option<Fault>) -> (Option<Stall>, Action) {
        let (wait, action) = match &self.fault {
            Fault::Refuse(message) => (None, Action::Refuse(message.clone())),
            Fault::Crash => (None, Action::Crash),
            wait @ (Fault::Delay(_) | Fault::Hold(_)) => (Some(wait.clone()), Action::Work(None)),
            _ => {
                return (
                    before.map(|wait| Stall { wait, next: None }),
                    Action::Work(Some(self.clone())),
                );
            }
        };
        if before.is_none() {
            self.settle();
        }
        (before.or(wait).map(|wait| Stall { wait, next: Some(self.clone()) }), action)
    }

    /// What is sent in place of the reply `body` to `call`, where `frame` makes a message of bytes.
    pub(crate) fn damage(
        &self,
        body: &[u8],
        call: &str,
        frame: impl Fn(&[u8]) -> Vec<u8>,
    ) -> Vec<u8> {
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
    /// A call that has not come to the end of its wait by now will not.
    pub(super) fn judge(self: &Arc<Self>, rule: &str, follows_a_wait: bool) {
        if (follows_a_wait || Arc::strong_count(self) == 1) && !self.is_settled.load(SeqCst) {
            let message = format!("the fault `{}` on {rule} never fired", self.fault.name());
            let help = if follows_a_wait {
                "it follows a wait, which no call has seen to its end"
            } else {
                ""
            };
            self.reporter
                .add("unfired-fault", Error::unproven(message).note("help", help).at(self.caller));
        }
    }
}
