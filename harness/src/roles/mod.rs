//! What the test binary becomes before `main`, in processes that never run a test.
//!
//! There is no async runtime here, and a warden has exactly one thread, so that it may fork.

pub(crate) mod fork_server;
pub(crate) mod relay;
pub(crate) mod warden;
