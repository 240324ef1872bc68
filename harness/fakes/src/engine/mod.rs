//! What the stub, the worker and the service share: rules, faults, handlers and journals.
//!
//! Each fake adds a [`Matcher`], its own wording, and the transport that carries its calls.
//! [`Engine`] and [`Rule`] are generic over it, and so hold as little as they can. The rest is in
//! `any_engine` and `any_rule`, which they dereference to.

mod action;
mod any_engine;
mod any_rule;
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

pub use action::{Action, ArmedFault, Stall};
pub use any_engine::HANDLER_LIMIT;
pub use bulk::{Bulk, Checksum, digest_of, drop_digests};
pub use dispatch::{Choice, Engine};
pub use exact::exact_json;
pub use fault::{Fault, FaultPlan, Gate};
pub use journal::{Call, Journal};
pub use matching::includes;
pub use rule::{Matcher, Rule, Served};
pub use tasks::{IsGone, Tasks};
pub use usage::Usage;

pub use rule::rule_methods;
