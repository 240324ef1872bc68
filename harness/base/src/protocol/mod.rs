//! What our processes say to each other, and the limits that they agree on.

mod command;
pub mod fake_paths;
#[cfg(feature = "observe")]
pub mod observe;
mod process;
pub mod shared;
mod test;
pub mod trace;
pub mod watch;
pub mod wire;

use std::time::Duration;

use harness_sys::message;

pub use command::{Emptied, Exit, FromCommand, HostSpec, ProgramSpec, Started, Stop, ToCommand};
pub use process::ProcessLabel;
#[cfg(feature = "chaos")]
pub use test::Schedule;
pub use test::{
    DeferredCommand, EndingKey, FromBody, Handover, Outcome, Setup, TestSpec, ToBody, ToRunner,
};

/// How long a process has between the polite signal and SIGKILL when a test ends.
pub const GRACE: Duration = Duration::from_secs(1);
/// How long SIGKILL may take before a process is given up as unkillable. On an overloaded
/// machine, the kernel can take several seconds over an exit.
pub const KILL_LIMIT: Duration = Duration::from_secs(20);

/// What a helper is started as.
pub enum Role {
    Warden,
    Body(Box<Setup>),
    Keeper(shared::KeeperSpec),
}

message! { enum Role { Warden, Body(setup), Keeper(spec) } }
