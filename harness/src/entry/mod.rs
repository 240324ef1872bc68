//! The two places where libtest calls a test: in the runner, and again in the test's own process.

pub(crate) mod body;
pub(crate) mod role;
pub(crate) mod runner;
pub(crate) mod shared;
pub(crate) mod snapshot;
pub(crate) mod support;
