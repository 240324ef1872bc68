//! Tests with a network, a process table and IPC of their own.
//!
//! They need a machine that allows namespaces. On any other, set `HARNESS_SKIP_MISSING=1`.
#![cfg(target_os = "linux")]

#[cfg(feature = "programs")]
mod clusters;
mod dns;
mod fixtures;
mod hosts;
mod links;
mod machines;
mod outside;
mod refusals;
mod serve_as;
mod shared;
mod users;
mod world;
