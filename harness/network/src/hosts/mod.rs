//! Hosts, and faults on the packets between them.
//!
//! The gateway's kernel routes a packet from host to host, so one that no fault touches never comes
//! to us. A rule diverts the packets of a faulty link to the switch, a thread of the body. That also
//! copies broadcasts and multicasts, which no router passes on.
//!
//! | File | Holds |
//! |---|---|
//! | `network` | making a host, and the verdict on the switch itself |
//! | `link`, `partition` | the handles that set faults, and their verdicts |
//! | `disturbance` | the same faults with no verdict, for chaos |
//! | `bypass` | Unix sockets that lead round a partition |
//! | `control` | how they reach the switch's thread |
//! | `switch` | taking packets in and sending them on |
//! | `lane` | the faults of one direction, and what they do to a packet |
//! | `stake` | whether a packet matters to a program, so that a fault has fired |
//! | `packet` | reading a packet, and making the answers of a cut |
//! | `routes` | the kernel's settings, routes and rules |

mod bypass;
mod control;
mod disturbance;
mod lane;
mod link;
mod network;
mod packet;
mod partition;
mod routes;
mod stake;
mod switch;

pub use disturbance::{Disturbance, Harm};
pub use link::{Link, link};
pub use network::host;
pub use partition::partition;
