//! What a tracer reports.

use super::{FileId, Id, OsText};

/// One thing that a traced process did.
#[derive(Clone, Debug)]
pub enum Traced {
    Fork {
        parent: Id,
    },
    Exec {
        /// The kernel's short name.
        name: OsText,
        /// The path, and the device and inode, unless the process hides them.
        executable: Option<(OsText, FileId)>,
        arguments: Vec<OsText>,
    },
    Exit {
        status: i32,
    },
}

crate::message!(enum Traced { Fork { parent }, Exec { name, executable, arguments }, Exit { status } });
