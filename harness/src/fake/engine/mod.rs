//! What the stub, the worker and the service share: rules, faults, handlers and journals.
//!
//! Each fake adds a [`Matcher`], its own wording, and the transport that carries its calls.

mod action;
mod bulk;
mod dispatch;
mod exact;
mod fault;
mod journal;
pub(crate) mod jsonrpc;
mod matching;
mod rule;
mod tasks;
mod usage;

#[cfg(feature = "http")]
pub(crate) use action::Stall;
pub(crate) use action::{Action, ArmedFault};
pub(crate) use bulk::{Bulk, Checksum, digest_of, drop_digests};
pub(crate) use dispatch::{Choice, Engine, HANDLER_LIMIT};
pub(crate) use exact::exact_json;
pub use fault::{Fault, FaultPlan, Gate};
pub(crate) use journal::{Call, Journal};
pub(crate) use matching::includes;
pub(crate) use rule::{Matcher, Rule, Served, rule_methods};
pub(crate) use tasks::Tasks;
pub(crate) use usage::Usage;
