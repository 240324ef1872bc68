//! Faults drawn from a seed, and checked histories.

mod seeds;
#[cfg(target_os = "linux")]
mod faults;
mod nodes;
#[cfg(target_os = "linux")]
mod schedules;
#[cfg(target_os = "linux")]
mod verdicts;
