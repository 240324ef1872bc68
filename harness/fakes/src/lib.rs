//! What the subject talks to. This runs in the body.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

pub mod accept;
pub mod attached;
pub mod duplex;
pub mod engine;
pub(crate) mod relay;
pub mod stub;
pub mod worker;

use crate as fake;
use harness_base::{self as base, evidence, protocol};
use harness_core::{process, scenario};
use harness_sys as sys;
