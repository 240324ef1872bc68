//! A clock for unmodified programs.

mod changes;
#[cfg(feature = "programs")]
mod programs;
mod together;
mod verdicts;
mod waits;
