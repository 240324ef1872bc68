//! Faults drawn from a seed, and checked histories.

#[cfg(target_os = "linux")]
mod faults;
mod history;
mod nodes;
#[cfg(target_os = "linux")]
mod schedules;
mod seeds;
mod shrinking;
#[cfg(target_os = "linux")]
mod verdicts;
