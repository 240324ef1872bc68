//! Linux's inotify, used directly. On macOS no instance can be made.

use std::ffi::OsString;

pub use super::platform::inotify::{Inotify, Watch};

#[derive(Debug)]
pub struct Notice {
    pub watch: Watch,
    pub mask: u32,
    /// The entry of a watched folder that this is about; `None` for the watched inode itself.
    pub name: Option<OsString>,
}

/// The kernel's `IN_*` bits, spelled out so that their users compile everywhere.
impl Notice {
    pub const ACCESS: u32 = 0x1;
    pub const MODIFY: u32 = 0x2;
    pub const ATTRIB: u32 = 0x4;
    pub const CLOSE_WRITE: u32 = 0x8;
    pub const CLOSE_NOWRITE: u32 = 0x10;
    pub const MOVED_FROM: u32 = 0x40;
    pub const MOVED_TO: u32 = 0x80;
    pub const CREATE: u32 = 0x100;
    pub const DELETE: u32 = 0x200;
    pub const DELETE_SELF: u32 = 0x400;
    pub const MOVE_SELF: u32 = 0x800;
    pub const UNMOUNT: u32 = 0x2000;
    pub const OVERFLOW: u32 = 0x4000;
    pub const IGNORED: u32 = 0x8000;
}
