//! Stands in for the clock where its feature is off, so that no command is on it.

use std::time::Instant;

use harness_sys::{Pid, Tracee};

use super::faults::Faults;
use super::members::{Member, Members};

#[derive(Default)]
pub(super) struct Clock {}

impl Clock {
    pub(super) fn forked(&mut self, _: &Member) {}

    pub(super) fn executed(&mut self, _: &Member) {}

    pub(super) fn forget(&mut self, _thread: Pid, _: &Members) {}

    pub(super) fn hear_news(&mut self, _: &Members) {}

    pub(super) fn stopped(&mut self, _thread: Pid, _status: i32) {}

    pub(super) fn before(&mut self, _: &Member, _: &Tracee) -> bool {
        false
    }

    pub(super) fn after(&mut self, _thread: Pid) -> bool {
        false
    }

    pub(super) fn follows(&self, _thread: Pid) -> bool {
        false
    }

    pub(super) fn flush(&mut self, _: &mut Members, _: &Faults) {}

    pub(super) fn next_flush(&self) -> Option<Instant> {
        None
    }

    pub(super) fn cannot_wait(&self) -> bool {
        false
    }
}
