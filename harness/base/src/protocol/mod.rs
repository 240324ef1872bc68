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

use serde::{Deserialize, Serialize};

use crate::sys::Pid;

pub use command::{Emptied, Exit, FromCommand, ProgramSpec, Started, Stop, ToCommand};
pub use process::ProcessLabel;
pub use test::{
    DeferredCommand, EndingKey, FromBody, Handover, Outcome, Setup, TestSpec, ToBody, ToRunner,
};

/// The variable with which the runner starts a warden or a fork server. They remove it at once.
pub const ROLE: &str = "__HARNESS_WARDEN";
/// The value of [`ROLE`] for a fork server.
pub const FORK_SERVER: &str = "fork-server";

/// How that value begins for a keeper. Its [`shared::Charge`] follows, as JSON.
pub const KEEPER: &str = "keeper ";

/// The same for a body that is executed, and its [`Setup`].
pub const BODY: &str = "body ";

/// How long a process has between the polite signal and SIGKILL when a test ends.
pub const GRACE: Duration = Duration::from_secs(1);
/// How long SIGKILL may take before a process is given up as unkillable. On an overloaded
/// machine, the kernel can take several seconds over an exit.
pub const KILL_LIMIT: Duration = Duration::from_secs(20);

/// Runner to fork server.
#[derive(Serialize, Deserialize)]
pub enum ToForkServer {
    /// Fork a warden, whose standard streams come with this. Answered by its PID.
    Fork,
    Reap(Pid),
}
