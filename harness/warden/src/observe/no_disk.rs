//! Stands in for disks where their feature is off, so that no command is on one.

use harness_sys::{Call, Id, Pid, Tracee};

use super::Course;
use super::members::Member;

#[derive(Default)]
pub(super) struct Disks {}

impl Disks {
    pub(super) fn begin_teardown(&mut self) {}

    pub(super) fn wants(&mut self, _: &Member) -> bool {
        false
    }

    pub(super) fn meet(&mut self, _: Id, _: &Member) {}

    pub(super) fn end_thread(&mut self, _thread: Pid) {}

    pub(super) fn forget(&mut self, _thread: Pid) {}

    pub(super) fn holds_back(&mut self, _thread: Pid, _: &Member, _: &Call) -> bool {
        false
    }

    pub(super) fn before(&mut self, _thread: Pid, _: &Member, _: &mut Tracee, _: &Call) -> Course {
        Course::Release
    }

    pub(super) fn delayed(&mut self, _thread: Pid, _: &Member, _: &Call) {}

    pub(super) fn refused(&mut self, _thread: Pid, _: &Member, _: &Call) {}

    pub(super) fn after(
        &mut self,
        _thread: Pid,
        _: &Member,
        _: &Tracee,
        _: &Call,
        _: Option<Result<u64, i32>>,
    ) -> Vec<Pid> {
        Vec::new()
    }

    pub(super) fn note_blind(&mut self, _: &Member, _what: &str) {}
}
