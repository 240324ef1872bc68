//! System calls and platform differences. No other module has `unsafe` code or a platform `cfg`.
#![allow(unsafe_code)]

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("harness supports Linux and macOS only");

mod bytes;
mod channel;
mod fork;
pub(crate) mod inotify;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
mod platform;
mod posing;
mod reactor;
mod signals;
mod start;
mod tree;

pub(crate) use bytes::{find, read_into};
pub(crate) use channel::{Channel, wait_readable};
pub(crate) use fork::{
    Spawn, exit_now, fork, inherit_as, kill_child, kill_group, reap_one, redirect, remove_env,
    set_env,
};
pub(crate) use platform::identity;
pub(crate) use platform::{
    Lease, Listeners, Tracer, adopt_orphans, arguments, die_with_parent, inspect, own_executable,
    peer_pid, set_name, signal, spawn,
};
pub(crate) use posing::{die_by, forward_signal, keep_children};
pub(crate) use reactor::readable;
pub(crate) use signals::{Signals, reset_signals};
pub(crate) use start::{Arguments, at_exit};
pub(crate) use tree::{Backend, Id, Marker, Pid, Proc, Root, State, Tree, WARDEN_NAME};

/// Nanoseconds on a monotonic clock that every process on the machine shares.
pub(crate) fn now() -> u64 {
    let time = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC)
        .expect("every supported system has a monotonic clock");
    time.tv_sec() as u64 * 1_000_000_000 + time.tv_nsec() as u64
}
