//! One start of a command, from its warden to its last byte.
//!
//! | File | Holds |
//! |---|---|
//! | `launch` | `Launch`: the link to the warden, and the state |
//! | `streams` | making stdin, stdout and stderr, and reading the last two |
//! | `input` | writing to stdin |
//! | `stdout` | sending stdout elsewhere |
//! | `control` | signals, and freezing the tree |
//! | `hand_out` | giving the test its `Output` |
//! | `owner` | which start a process belongs to |
//! | `power` | starts on a disk, and their end by a power cut |
//! | `clock` | starts on the clock, and those that seem forgotten |
//! | `usage` | what the tree uses of the machine |

#[cfg(feature = "clock")]
pub(super) mod clock;
pub(super) mod control;
pub(super) mod hand_out;
pub(super) mod input;
pub(super) mod launch;
pub mod owner;
#[cfg(feature = "disk")]
pub(super) mod power;
pub(super) mod stdout;
pub(super) mod streams;
pub(super) mod usage;
