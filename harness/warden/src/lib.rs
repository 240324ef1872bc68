//! What the test binary becomes before `main`, in processes that never run a test.
//!
//! There is no async runtime here, and a warden has exactly one thread, as [`sys::start_member`] requires.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

pub mod warden;
