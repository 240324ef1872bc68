//! Faults drawn from a seed, and checked histories.

#[cfg(target_os = "linux")]
mod faults;
mod history;
#[cfg(all(feature = "programs", target_os = "linux"))]
mod known;
#[cfg(target_os = "linux")]
mod nodes;
#[cfg(target_os = "linux")]
mod recovery;
#[cfg(target_os = "linux")]
mod schedules;
mod seeds;
mod shrinking;
#[cfg(target_os = "linux")]
mod verdicts;
