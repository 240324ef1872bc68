//! Following a program's log files.
//!
//! | File | Holds |
//! |---|---|
//! | `file` | one log, by its name |
//! | `bytes` | what has been written in one file |
//! | `rotations` | whether any line was missed as the log was rotated |

pub(super) mod bytes;
pub(super) mod file;
pub(super) mod rotations;
