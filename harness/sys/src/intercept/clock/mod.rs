//! Gives traced programs a clock of their own: real time, with offsets that the tracer can change.
//!
//! | File | Holds |
//! |---|---|
//! | `patch`, `layout`, `code` | what reads the time inside a program |
//! | `keeper` | all processes: changes of the offsets, and deadlines that come |
//! | `program` | one process: its memory, and its offsets |
//! | `calls`, `serve` | which calls stop, and what becomes of each |
//! | `reads` | the calls that read the time |
//! | `stamps` | the times of files |
//! | `waits`, `stalls`, `timers`, `timerfds` | the four kinds of deadline |
//! | `signals` | keeping ignored signals from ending a wait |
//! | `rest` | whether processes are asleep |

mod calls;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod code;
mod keeper;
mod layout;
mod patch;
mod program;
mod reads;
mod rest;
mod serve;
mod signals;
mod stalls;
mod stamps;
mod time;
mod timerfds;
mod timers;
mod waits;

pub(super) use calls::stopping;
pub use keeper::Timekeeper;
