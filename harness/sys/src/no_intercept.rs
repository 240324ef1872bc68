//! Stands in for `intercept` where no feature needs it, there is no seccomp, or there is no table of
//! the processor's calls.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::RawFd;
use std::path::Path;

use super::{Call, Mapping, Pid, Place, Reach, Writing, Written};

#[cfg(feature = "clock")]
#[path = "no_clock.rs"]
mod clock;

#[cfg(feature = "clock")]
pub use clock::Timekeeper;

fn unsupported<T>() -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn cannot_observe() -> Option<&'static str> {
    Some("it needs seccomp and ptrace, so Linux on x86-64 or AArch64")
}

pub(super) enum Filter {}

impl Filter {
    pub(super) fn new(_is_observed: bool, _is_on_clock: bool) -> io::Result<Self> {
        unsupported()
    }

    pub(super) fn install(&self) -> bool {
        match *self {}
    }
}

pub(super) fn is_stepped(_: Pid) -> bool {
    false
}

pub(super) fn step_like_its_process(_: Pid) {}

pub struct Postponed(());

impl Postponed {
    pub fn rewind(&self) {}

    pub fn is(&self, _: &Tracee) -> bool {
        false
    }

    pub fn end(&self) {}
}

pub enum Tracee {}

impl Tracee {
    pub fn before_call(_: Pid) -> io::Result<Self> {
        unsupported()
    }

    pub fn release(_: Pid) {}

    pub fn call(&self) -> io::Result<Option<Call>> {
        match *self {}
    }

    #[cfg(feature = "disk")]
    pub fn edit(&self, _: &Call) -> io::Result<Option<super::FileEdit>> {
        match *self {}
    }

    #[cfg(feature = "disk")]
    pub fn report_space(&self, _size: u64, _blocks: u64, _free: u64) {}

    pub fn follow(&self) {}

    pub fn fail(&self, _: i32) {}

    pub fn pretend_success(&self) {}

    pub fn postpone(&mut self) -> Postponed {
        match *self {}
    }

    pub fn is_read(&self) -> bool {
        match *self {}
    }

    pub fn source(&self) -> io::Result<Option<Place>> {
        match *self {}
    }

    pub fn file_to_map(&self) -> io::Result<Option<Place>> {
        match *self {}
    }

    pub fn read_nothing(&mut self) {}

    pub fn pretend_failure(&self, _: i32) {}

    pub fn sleep(&mut self) {}

    pub fn interrupt(_: Pid) {}

    pub fn at_step(_: Pid) -> Option<Self> {
        None
    }

    pub fn set_stepped(_: Pid, _: bool) -> bool {
        false
    }

    pub fn threads_of(_: Pid) -> Vec<Pid> {
        Vec::new()
    }

    pub fn reach(&self) -> Reach {
        match *self {}
    }

    pub fn datagram(&self) -> io::Result<Vec<u8>> {
        match *self {}
    }

    pub fn shorten(&mut self, _: u64) -> bool {
        match *self {}
    }

    pub fn result(&self) -> Option<Result<u64, i32>> {
        match *self {}
    }

    pub fn descriptor(&self, _: RawFd) -> io::Result<Place> {
        match *self {}
    }

    pub fn has_open(&self, _: RawFd, _: &Place) -> bool {
        match *self {}
    }

    pub fn written(&self, _: Writing, _: u64, _: u64) -> io::Result<Written> {
        match *self {}
    }

    pub fn mapping(&self, _: &Range<u64>) -> io::Result<Option<Mapping>> {
        match *self {}
    }
}

pub fn process_of(_: Pid) -> Option<Pid> {
    None
}

pub fn writable_maps(_: Pid) -> io::Result<Vec<Place>> {
    unsupported()
}

pub fn writable_files(_: Pid) -> io::Result<Vec<Place>> {
    unsupported()
}

pub fn mapped_files(_: Pid) -> io::Result<Vec<Place>> {
    unsupported()
}

pub fn held_files(_: Pid) -> io::Result<Vec<Call>> {
    unsupported()
}

pub fn locate(_: &Path, _: bool) -> io::Result<Place> {
    unsupported()
}

pub fn relocate(_: &Place) -> io::Result<Place> {
    unsupported()
}

pub fn reopen(_: &Place) -> io::Result<File> {
    unsupported()
}
