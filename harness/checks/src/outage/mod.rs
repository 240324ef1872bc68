//! What the faults of proxies and of hosts have in common: their steps, their verdict, and partitions.

mod fired;
mod partition;
mod steps;

pub use fired::Fired;
pub use partition::{Barrier, Member, Partition, Side};
pub use steps::{FaultSteps, delay_within_limits, milliseconds};
