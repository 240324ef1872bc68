//! Private networks: their namespaces, and what is in them.
//!
//! Only `kernel` depends on the platform. Elsewhere than on Linux, each of its calls refuses.

#[cfg_attr(not(target_os = "linux"), path = "no_kernel.rs")]
mod kernel;
mod namespace;
pub mod netlink;

pub use namespace::{NetNamespace, set_network_option};
