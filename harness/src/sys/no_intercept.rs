//! Stands in for `intercept` where there is no seccomp, or no table of the processor's calls.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::RawFd;
use std::path::Path;

use super::{Call, Mapping, Pid, Place, Reach, Writing, Written};

fn unsupported<T>() -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn cannot_observe() -> Option<&'static str> {
    Some("it needs seccomp and ptrace, so Linux on x86-64 or AArch64")
}

pub(super) enum Filter {}

impl Filter {
    pub(super) fn new() -> io::Result<Self> {
        unsupported()
    }

    pub(super) fn install(&self) -> bool {
        match *self {}
    }
}

pub(crate) enum Tracee {}

impl Tracee {
    pub(crate) fn before_call(_: Pid) -> io::Result<Self> {
        unsupported()
    }

    pub(crate) fn release(_: Pid) {}

    pub(crate) fn call(&self) -> io::Result<Option<Call>> {
        match *self {}
    }

    pub(crate) fn follow(&self) {}

    pub(crate) fn fail(&self, _: i32) {}

    pub(crate) fn pretend_success(&self) {}

    pub(crate) fn reach(&self) -> Reach {
        match *self {}
    }

    pub(crate) fn datagram(&self) -> io::Result<Vec<u8>> {
        match *self {}
    }

    pub(crate) fn shorten(&mut self, _: u64) -> bool {
        match *self {}
    }

    pub(crate) fn result(&self) -> Option<Result<u64, i32>> {
        match *self {}
    }

    pub(crate) fn descriptor(&self, _: RawFd) -> io::Result<Place> {
        match *self {}
    }

    pub(crate) fn has_open(&self, _: RawFd, _: &Place) -> bool {
        match *self {}
    }

    pub(crate) fn written(&self, _: Writing, _: u64, _: u64) -> io::Result<Written> {
        match *self {}
    }

    pub(crate) fn writable_maps(_: Pid) -> io::Result<Vec<Place>> {
        unsupported()
    }

    pub(crate) fn mapping(&self, _: &Range<u64>) -> io::Result<Option<Mapping>> {
        match *self {}
    }
}

pub(crate) fn process_of(_: Pid) -> Option<Pid> {
    None
}

pub(crate) fn held_files(_: Pid) -> io::Result<Vec<Call>> {
    unsupported()
}

pub(crate) fn locate(_: &Path, _: bool) -> io::Result<Place> {
    unsupported()
}

pub(crate) fn relocate(_: &Place) -> io::Result<Place> {
    unsupported()
}

pub(crate) fn reopen(_: &Place) -> io::Result<File> {
    unsupported()
}
