//! System calls and platform differences. Apart from the relay, which can use no crate, nothing else has
//! `unsafe` code or a platform `cfg`.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]
#![allow(unsafe_code)]
// The observer and the proxies use some of what each platform offers.
#![cfg_attr(not(all(feature = "observe", feature = "proxy")), allow(dead_code, unused_imports))]

mod activity;
mod bytes;
// Where no call is intercepted, nothing makes one.
#[cfg_attr(
    not(all(
        feature = "places",
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    allow(dead_code)
)]
mod call;
#[cfg(feature = "clock")]
mod clock;
#[cfg(feature = "observe")]
mod file_data;
#[cfg(feature = "disk")]
mod file_edit;
mod file_id;
mod file_lock;
mod forward;
pub mod inotify;
#[cfg_attr(
    not(all(
        feature = "places",
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "no_intercept.rs",
    allow(dead_code)
)]
mod intercept;
mod limits;
mod message;
#[cfg(feature = "isolated")]
mod network;
mod os_text;
mod own;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
mod platform;
mod pre_exec;
mod pty;
mod reactor;
#[cfg(feature = "isolated")]
mod refusal;
mod signals;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod sockets;
mod traced;
mod tree;
mod usage;
mod user;

pub use activity::*;
pub use bytes::*;
pub use call::*;
#[cfg(feature = "clock")]
pub use clock::*;
#[cfg(feature = "observe")]
pub use file_data::*;
#[cfg(feature = "disk")]
pub use file_edit::*;
pub use file_id::*;
pub use file_lock::*;
pub use forward::*;
#[cfg(feature = "clock")]
pub use intercept::Timekeeper;
pub use intercept::cannot_observe;
// Without their features these would be the stand-ins, which see nothing. No code is generated for
// what is not exported.
#[cfg(feature = "observe")]
pub use intercept::{
    Postponed, Tracee, held_files, mapped_files, process_of, relocate, reopen, writable_files,
};
#[cfg(feature = "places")]
pub use intercept::{locate, writable_maps};
pub use limits::*;
pub use message::*;
#[cfg(feature = "isolated")]
pub use network::*;
pub use os_text::*;
pub use own::*;
pub use platform::*;
pub use pre_exec::*;
pub use pty::*;
pub use reactor::*;
#[cfg(feature = "isolated")]
pub use refusal::*;
pub use signals::*;
pub use sockets::*;
pub use traced::*;
pub use tree::*;
pub use usage::*;
pub use user::*;

/// Nanoseconds on a monotonic clock that every process on the machine shares.
pub fn now() -> u64 {
    let time = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC)
        .expect("every supported system has a monotonic clock");
    time.tv_sec() as u64 * 1_000_000_000 + time.tv_nsec() as u64
}
