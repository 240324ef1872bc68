//! A TCP proxy with faults, and partitions across all of a test's proxies.

mod connection;
mod faults;
mod lane;
mod link;
mod network;
mod partition;
mod sides;
mod switch;

pub use link::Proxy;
pub use partition::Partition;
