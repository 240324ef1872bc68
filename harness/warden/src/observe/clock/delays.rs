//! The delays of fakes, proxies and links. The body keeps them, and notes when the first ends.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use harness_base::protocol::observe::clock::FirstDelay;
use harness_sys::{self as sys, Base, Due, Offsets, Pid};

pub(super) struct Delays {
    file: File,
    /// It does not block. If it is full, it is ringing already.
    bell: UnixStream,
}

impl Delays {
    pub(super) fn new(file: &File, bell: OwnedFd) -> Option<Self> {
        Some(Self { file: file.try_clone().ok()?, bell: bell.into() })
    }

    /// It is up to date while the body is at rest.
    pub(super) fn first(&self, body: Pid, offsets: &Offsets) -> Option<Due> {
        let left = FirstDelay::read_from(&self.file)? - sys::now() as i64 - offsets.steady;
        Some(Due { process: body, base: Base::Steady, left, leeway: 0 })
    }

    /// Wakes the body, once it can read that time has passed.
    pub(super) fn ring(&self) {
        if FirstDelay::read_from(&self.file).is_some() {
            let _ = (&self.bell).write(b"!");
        }
    }
}
