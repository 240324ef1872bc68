//! Tests with a network, a process table and IPC of their own.
//!
//! They need a machine that allows namespaces. On any other, set `HARNESS_SKIP_MISSING=1`.
#![cfg(target_os = "linux")]

mod fixtures;
mod machines;
mod refusals;
mod shared;
mod users;
mod world;
