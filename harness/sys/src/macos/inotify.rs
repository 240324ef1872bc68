//! macOS has no inotify, so no instance can be made.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

use crate::inotify::Notice;

pub type Watch = i32;

pub enum Inotify {}

/// As on Linux, where callers choose the thread that closes one.
impl Drop for Inotify {
    fn drop(&mut self) {}
}

impl Inotify {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn watch(&self, _path: &Path, _mask: u32) -> io::Result<Watch> {
        match *self {}
    }

    pub fn unwatch(&self, _watch: Watch) {}

    pub fn take_queued(&self) -> io::Result<Vec<Notice>> {
        match *self {}
    }

    pub fn watched_by(&self, _pids: &[crate::Pid], _path: &Path) -> io::Result<u32> {
        match *self {}
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }
}
