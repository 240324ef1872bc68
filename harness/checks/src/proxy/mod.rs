//! A TCP proxy with faults, and partitions across all of a test's proxies.

mod bypass;
mod callers;
mod connection;
mod doors;
mod faults;
mod holdings;
mod lane;
mod link;
mod lookout;
mod network;
mod partition;
mod sides;
mod switch;

pub use link::{Proxy, proxy};
pub use partition::partition;
