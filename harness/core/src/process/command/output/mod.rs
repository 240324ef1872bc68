//! What a program writes: keeping it, searching it and judging it.
//!
//! | File | Holds |
//! |---|---|
//! | `value` | `Output`, which the test is given |
//! | `view` | its text sorted, and with or without colours |
//! | `state` | all of one start's output, and how each read is passed on |
//! | `capture` | one stream's last bytes, and its echo |
//! | `arrivals` | when those bytes came |
//! | `whole_lines` | a stream as whole lines |
//! | `plain_text` | a stream without its escape sequences |
//! | `cursor` | how far the test has read both streams |
//! | `expect` | the waits that move the cursor |
//! | `quiet` | the waits for rest and for silence |
//! | `guard` | lines that must not be printed |
//! | `crash_text` | panics and sanitizers' reports |
//! | `excerpts` | what a failure shows |
//! | `kept` | the logs that it keeps |
//! | `recorded` | what goes into the evidence |

pub(super) mod arrivals;
pub(super) mod capture;
pub(super) mod crash_text;
pub(super) mod cursor;
pub(super) mod excerpts;
pub(super) mod expect;
pub(super) mod guard;
mod kept;
pub(super) mod plain_text;
pub(super) mod quiet;
pub(super) mod recorded;
pub(super) mod state;
pub(super) mod value;
mod view;
pub(super) mod whole_lines;
