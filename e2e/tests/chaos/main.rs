//! Faults drawn from a seed, and checked histories.

#[cfg(target_os = "linux")]
mod faults;
mod history;
#[cfg(target_os = "linux")]
mod nodes;
#[cfg(target_os = "linux")]
mod schedules;
mod seeds;
mod shrinking;
#[cfg(target_os = "linux")]
mod verdicts;
