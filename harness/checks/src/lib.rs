//! Claims about the subject. This runs in the body.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

pub mod crash;
pub mod deny;
pub mod proxy;
pub mod tmux;
use harness_core::literal;
pub mod soak;

use harness_base::{self as base, evidence, protocol};
use harness_core::terminal;
use harness_core::{process, scenario};
use harness_sys as sys;
