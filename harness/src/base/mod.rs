//! What every process of the harness may use. Nothing here knows of a scenario or starts a process.

mod backlog;
pub(crate) mod backtrace;
mod blocking;
mod bounded;
mod debug;
pub(crate) mod echo;
mod error;
pub(crate) mod files;
mod mutex;
mod on_drop;
mod pattern;
mod reading;
pub(crate) mod removal;
pub(crate) mod runtime;
pub(crate) mod scratch;
pub(crate) mod secret;
pub(crate) mod settings;
mod signal;
pub(crate) mod sort;
mod tail;
pub(crate) mod test;
pub(crate) mod text;
mod vec_map;
mod wait;

pub(crate) use backlog::Backlog;
pub use blocking::Blocking;
pub(crate) use bounded::{Bounded, Keep};
pub(crate) use debug::debug;
pub(crate) use error::{At, Caller, caller, place, write_note};
pub use error::{Error, ErrorKind, Failure, Result, Verdict};
pub(crate) use files::Stamp;
pub(crate) use mutex::lock;
pub(crate) use on_drop::OnDrop;
pub use pattern::{Captures, Pattern, regex};
pub(crate) use reading::{Read, Reading};
pub(crate) use runtime::BoxFuture;
pub(crate) use scratch::Scratch;
pub(crate) use secret::Secrets;
pub(crate) use settings::scaled;
pub use signal::Signal;
pub(crate) use tail::Tail;
pub(crate) use test::Test;
#[allow(unused_imports)]
pub(crate) use vec_map::{VecMap, VecSet};
pub(crate) use wait::{FAST, Pauses, SLOW, Until, Watched, poll_until};
