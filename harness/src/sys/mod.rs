//! System calls and platform differences. No other module has `unsafe` code or a platform `cfg`.
#![allow(unsafe_code)]

mod activity;
mod bytes;
// Where no call is intercepted, nothing makes one.
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    allow(dead_code)
)]
mod call;
mod channel;
mod file_id;
mod fork;
mod forward;
pub(crate) mod inotify;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "no_intercept.rs",
    allow(dead_code)
)]
mod intercept;
mod os_text;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
mod platform;
mod pre_exec;
mod pty;
mod reactor;
mod receipt;
mod signals;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod sockets;
mod start;
mod traced;
mod tree;
mod usage;
mod user;

pub(crate) use activity::*;
pub(crate) use bytes::*;
pub(crate) use call::*;
pub(crate) use channel::*;
pub(crate) use file_id::*;
pub(crate) use fork::*;
pub(crate) use forward::*;
pub(crate) use intercept::{
    Tracee, cannot_observe, held_files, locate, process_of, relocate, reopen,
};
pub(crate) use os_text::*;
pub(crate) use platform::*;
pub(crate) use pre_exec::*;
pub(crate) use pty::*;
pub(crate) use reactor::*;
pub(crate) use signals::*;
pub(crate) use sockets::*;
pub(crate) use start::*;
pub(crate) use traced::*;
pub(crate) use tree::*;
pub(crate) use usage::*;
pub(crate) use user::*;

/// Nanoseconds on a monotonic clock that every process on the machine shares.
pub(crate) fn now() -> u64 {
    let time = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC)
        .expect("every supported system has a monotonic clock");
    time.tv_sec() as u64 * 1_000_000_000 + time.tv_nsec() as u64
}
