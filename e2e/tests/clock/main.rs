//! A clock for unmodified programs.

#[cfg(feature = "programs")]
mod programs;
mod together;
mod waits;
