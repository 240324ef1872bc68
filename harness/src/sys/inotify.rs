//! Linux's inotify, used directly. On macOS no instance can be made.

use std::ffi::OsString;

pub(crate) use super::platform::inotify::{Inotify, Watch};

#[derive(Debug)]
pub(crate) struct Notice {
    pub(crate) watch: Watch,
    pub(crate) mask: u32,
    /// The entry of a watched folder that this is about; `None` for the watched inode itself.
    pub(crate) name: Option<OsString>,
}

/// The kernel's `IN_*` bits, spelled out so that their users compile everywhere.
impl Notice {
    pub(crate) const MODIFY: u32 = 0x2;
    pub(crate) const ATTRIB: u32 = 0x4;
    pub(crate) const CLOSE_WRITE: u32 = 0x8;
    pub(crate) const MOVED_FROM: u32 = 0x40;
    pub(crate) const MOVED_TO: u32 = 0x80;
    pub(crate) const CREATE: u32 = 0x100;
    pub(crate) const DELETE: u32 = 0x200;
    pub(crate) const DELETE_SELF: u32 = 0x400;
    pub(crate) const MOVE_SELF: u32 = 0x800;
    pub(crate) const UNMOUNT: u32 = 0x2000;
    pub(crate) const OVERFLOW: u32 = 0x4000;
    pub(crate) const IGNORED: u32 = 0x8000;
}
