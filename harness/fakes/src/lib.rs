//! What the subject talks to. This runs in the body.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

pub mod accept;
#[cfg(feature = "attached")]
pub mod attached;
#[cfg(feature = "duplex")]
pub mod duplex;
#[cfg(feature = "rules")]
pub mod engine;
#[cfg(feature = "relay")]
#[cfg_attr(
    not(all(feature = "attached", feature = "stub", feature = "worker")),
    allow(dead_code, unused_imports, reason = "each fake uses a part of it")
)]
pub(crate) mod relay;
#[cfg(feature = "stub")]
pub mod stub;
#[cfg(feature = "worker")]
pub mod worker;
