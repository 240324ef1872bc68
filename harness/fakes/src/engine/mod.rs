//! What the stub, the worker and the service share: rules, faults, handlers and journals.
//!
//! Each fake adds a [`Matcher`], its own wording, and the transport that carries its calls.

mod action;
mod bulk;
mod dispatch;
mod exact;
mod fault;
mod journal;
pub mod jsonrpc;
mod matching;
mod rule;
mod tasks;
mod usage;

pub use action::Stall;
pub use action::{Action, ArmedFault};
pub(crate) use bulk::drop_digests;
pub use bulk::{Bulk, Checksum, digest_of};
pub use dispatch::{Choice, Engine, HANDLER_LIMIT};
pub use exact::exact_json;
pub use fault::{Fault, FaultPlan, Gate};
pub use journal::{Call, Journal};
pub use matching::includes;
pub use rule::{Matcher, Rule, Served};
pub use tasks::{FakeProcess, Tasks};
pub use usage::Usage;

pub use crate::rule_methods;
