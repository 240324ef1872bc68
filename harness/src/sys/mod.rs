//! System calls and platform differences. No other module has `unsafe` code or a platform `cfg`.
#![allow(unsafe_code)]

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("harness supports Linux and macOS only");

mod bytes;
mod channel;
mod file_id;
mod fork;
pub(crate) mod inotify;
mod os_text;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
mod platform;
mod posing;
mod reactor;
mod signals;
mod start;
mod traced;
mod tree;
mod work;

pub(crate) use bytes::{find, read_into};
pub(crate) use channel::{
    Channel, NO_SIGPIPE, has_hung_up, is_readable, is_writable, wait_readable,
};
pub(crate) use file_id::FileId;
pub(crate) use fork::{
    Spawn, change_env, exit_now, fork, kill_child, kill_group, lead_new_group, lead_new_session,
    pid_exists, reap_one, redirect, remove_env, seal_inherited,
};
pub(crate) use os_text::Word;
pub(crate) use platform::identity;
pub(crate) use platform::{
    Lease, Listeners, SEARCH, Segment, Tracer, adopt_orphans, arguments, detach, die_with_parent,
    inspect, is_open_for_writing, mount_of, open_file, own_executable, peer_pid, set_name, signal,
    spawn, thread_children, thread_id,
};
pub(crate) use posing::{default_action, die_by, forward_signal};
pub(crate) use reactor::{OwnsOneFd, readable};
pub(crate) use signals::{Signals, reset_signals};
pub(crate) use start::{Arguments, BeforeMain, at_exit, constructor, enter};
pub(crate) use traced::Traced;
pub(crate) use tree::{Backend, Id, Marker, Pid, Proc, Root, State, Tree, WARDEN_NAME};
pub(crate) use work::Work;

/// Nanoseconds on a monotonic clock that every process on the machine shares.
pub(crate) fn now() -> u64 {
    let time = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC)
        .expect("every supported system has a monotonic clock");
    time.tv_sec() as u64 * 1_000_000_000 + time.tv_nsec() as u64
}
