//! Private networks: their namespaces, and what is in them.
//!
//! Only `kernel` and `raw` depend on the platform. Elsewhere than on Linux, each of their calls refuses.

#[cfg_attr(not(target_os = "linux"), path = "no_kernel.rs")]
mod kernel;
mod namespace;
pub mod netlink;
#[cfg_attr(not(target_os = "linux"), path = "no_raw.rs")]
pub mod raw;
mod raw_types;

pub use namespace::{NetNamespace, set_network_option};
pub use raw_types::{Instruction, Received};
