//! What a tracer reports.

use serde::{Deserialize, Serialize};

use super::{FileId, Id, Word};

/// One thing that a traced process did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Traced {
    Fork {
        parent: Id,
    },
    Exec {
        /// The kernel's short name.
        name: Word,
        /// The path, and the device and inode, unless the process hides them.
        executable: Option<(Word, FileId)>,
        arguments: Vec<Word>,
    },
    Exit {
        status: i32,
    },
}
