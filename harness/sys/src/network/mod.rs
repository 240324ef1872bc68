//! Private networks: their namespaces, and what is in them.
//!
//! `kernel`, `own_sends`, `own_sockets`, `raw` and `tap` depend on the platform. Elsewhere than on Linux, they refuse.

#[cfg_attr(not(target_os = "linux"), path = "no_kernel.rs")]
mod kernel;
mod namespace;
pub mod netlink;
#[cfg(not(target_os = "linux"))]
mod no_sockets;
#[cfg(target_os = "linux")]
mod own_sends;
#[cfg(target_os = "linux")]
mod own_sockets;
#[cfg_attr(not(target_os = "linux"), path = "no_raw.rs")]
pub mod raw;
mod raw_types;
#[cfg(target_os = "linux")]
mod tap;
mod traffic;

pub use namespace::{NetNamespace, move_to_host, set_network_option};
#[cfg(not(target_os = "linux"))]
pub use no_sockets::{Tap, calls_made, own_sockets, report_own_sends, tcp_progress};
#[cfg(target_os = "linux")]
pub use own_sends::report_own_sends;
#[cfg(target_os = "linux")]
pub use own_sockets::{calls_made, own_sockets};
pub use raw_types::{Instruction, Received};
#[cfg(target_os = "linux")]
pub use tap::Tap;
pub use traffic::{Frame, OFFLOAD_HEADER, OwnSocket, TapSpec, TcpProgress};
