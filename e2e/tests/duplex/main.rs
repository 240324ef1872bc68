//! The duplex worker, and the reference host against it and against a plain worker.

mod conformance;
mod foreign_hosts;
mod life;
mod limits;
mod rig;
mod routes;
mod script;
mod wire;
