//! Stands in for the observer where no feature needs it, so that no command is observed.

use harness_base::Error;
use harness_base::protocol::watch::Watch;
use harness_sys::{CallStop, FileId, Id, Pid, Traced};

#[derive(Default)]
pub(super) struct Observer {}

impl Observer {
    pub(super) fn adopt(&mut self, _warden: Pid, _: Watch, _stdout: Option<FileId>) {}

    pub(super) fn follow(&mut self, _: Id, _: &Traced) {}

    pub(super) fn forget(&mut self, _thread: Pid) {}

    pub(super) fn stopped(&mut self, _thread: Pid, _status: i32) {}

    pub(super) fn cannot_wait(&self) -> bool {
        false
    }

    pub(super) fn hold(&mut self, _thread: Pid, _: CallStop) {}

    pub(super) fn flush(&mut self) {}

    pub(super) fn next_flush(&self) -> Option<std::time::Instant> {
        None
    }

    pub(super) fn release_held_calls(&mut self) {}

    pub(super) fn take_failures(&mut self) -> Vec<Error> {
        Vec::new()
    }
}
