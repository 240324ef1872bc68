//! The two places where libtest calls a test: in the runner, and again in the test's own process.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

pub(crate) mod body;
pub(crate) mod lineage;
pub(crate) mod role;
pub(crate) mod runner;
#[cfg(feature = "shared")]
pub mod shared;
pub(crate) mod snapshot;
pub mod support;
