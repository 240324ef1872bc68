//! The network of an isolated test. It runs in the body, except that the warden [wires](wire) it.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

mod gateway;
mod hosts;
mod names;
mod strays;
mod wiring;

pub use gateway::{Gateway, ServedPort, outside, set_up};
pub use hosts::{Disturbance, Harm, Link, host, link, partition};
pub use strays::Outside;
pub use wiring::{expect_wiring, wire};
