//! macOS has no inotify, so no instance can be made.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

use crate::sys::inotify::Notice;

pub(crate) type Watch = i32;

pub(crate) enum Inotify {}

/// As on Linux, where callers choose the thread that closes one.
impl Drop for Inotify {
    fn drop(&mut self) {}
}

impl Inotify {
    pub(crate) fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn watch(&self, _path: &Path, _mask: u32) -> io::Result<Watch> {
        match *self {}
    }

    pub(crate) fn unwatch(&self, _watch: Watch) {}

    pub(crate) fn take_queued(&self) -> io::Result<Vec<Notice>> {
        match *self {}
    }

    pub(crate) fn watched_by(&self, _pids: &[crate::sys::Pid], _path: &Path) -> io::Result<u32> {
        match *self {}
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }
}
