//! The fixtures that watch or disturb the subject. They run in the body.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

#[cfg(feature = "clock")]
pub mod clock;
#[cfg(feature = "crash")]
pub mod crash;
#[cfg(feature = "deny")]
pub mod deny;
#[cfg(any(feature = "crash", feature = "soak"))]
mod dialogue;
#[cfg(feature = "disk")]
pub mod disk;
#[cfg(feature = "outage")]
pub mod outage;
#[cfg(feature = "proxy")]
pub mod proxy;
#[cfg(feature = "soak")]
pub mod soak;
#[cfg(feature = "tmux")]
pub mod tmux;
#[cfg(any(feature = "clock", feature = "disk", feature = "outage"))]
pub mod unawaited;
