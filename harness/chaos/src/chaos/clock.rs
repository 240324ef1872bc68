//! No process is on a clock yet.

use std::time::Duration;

use harness_base::{Error, Result};
use harness_core::process::command::Process;

pub(super) enum Clock {}

pub(super) fn clock_of(_: &Process) -> Option<Clock> {
    None
}

impl Clock {
    pub(super) async fn jolt(&self, _: Duration) -> Result<(), Error> {
        match *self {}
    }

    pub(super) async fn jolt_skew(&self, _: &Process, _: f64) -> Result<(), Error> {
        match *self {}
    }

    pub(super) fn skew_of(&self, _: &Process) -> f64 {
        match *self {}
    }
}
