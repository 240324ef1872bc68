//! What a tracer reports.

use serde::{Deserialize, Serialize};

use super::{FileId, Id, OsText};

/// One thing that a traced process did.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
