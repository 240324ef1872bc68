//! What a test's own process always has: its scenario, its commands and its views of processes.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

pub mod effects;
pub mod invariant;
pub mod literal;
pub mod process;
pub mod scenario;
pub mod terminal;

use harness_base::{self as base, evidence, protocol};
use harness_sys as sys;
