//! What every process of the harness may use. Nothing here knows of a scenario or starts a process.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

mod backlog;
pub mod backtrace;
mod blocking;
mod bounded;
mod debug;
pub mod echo;
mod error;
pub mod evidence;
mod features;
pub mod file_clock;
pub mod files;
mod mutex;
mod on_drop;
mod pattern;
pub mod protocol;
mod reading;
pub mod removal;
pub mod runtime;
pub mod scratch;
pub mod secret;
pub mod settings;
mod signal;
pub mod sort;
mod tail;
pub mod test;
pub mod text;
pub mod unequal;
#[cfg(feature = "observe")]
pub mod unsynced;
mod vec_map;
mod wait;

pub use backlog::Backlog;
pub use blocking::Blocking;
pub use bounded::{Bounded, Keep};
pub use error::{At, Caller, caller, place, write_note};
pub use error::{Error, ErrorKind, Failure, Result, Verdict};
pub use files::Stamp;
pub use mutex::lock;
pub use on_drop::OnDrop;
pub use pattern::{Captures, Pattern, regex};
pub use reading::{Read, Reading};
pub use runtime::BoxFuture;
pub use scratch::Scratch;
pub use secret::Secrets;
pub use settings::scaled;
pub use signal::Signal;
pub use tail::Tail;
pub use test::Test;
pub use vec_map::{VecMap, VecSet};
pub use wait::Pauses;
pub use wait::{FAST, SLOW, Until, Watched};
