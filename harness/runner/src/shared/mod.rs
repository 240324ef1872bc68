//! Shared set-ups.
//!
//! A set-up runs as a test does, under a warden. In the place of a runner it has a *keeper*, which
//! lasts as long as the run and answers the tests that use it. Only a runner can start one, since
//! whatever a body starts ends with its test.

#[cfg_attr(not(feature = "isolated"), path = "no_bridge.rs")]
mod bridge;
pub(crate) mod client;
pub(crate) mod host;
pub(crate) mod keeper;
pub(crate) mod nextest;
pub(crate) mod run;
pub(crate) mod support;
mod value;
