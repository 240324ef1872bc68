//! Faults drawn from a seed, and the histories of what clients saw. It runs in the body.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

#[cfg(feature = "chaos")]
pub mod chaos;
#[cfg(feature = "history")]
pub mod history;
#[cfg(feature = "history")]
mod lanes;
#[cfg(feature = "history")]
mod recovery;
