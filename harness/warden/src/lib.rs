//! What the test binary becomes before `main`, in processes that never run a test.
//!
//! There is no async runtime here, and a warden has exactly one thread, so that it may fork.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

pub mod fork_server;
pub mod warden;

use harness_base::{self as base, evidence, protocol};
use harness_sys as sys;
