//! End-to-end tests of programs that start other programs: daemons, CLIs, supervisors, agent
//! runners and plugin hosts.
//!
//! ```rust
//! use harness::{Result, Scenario};
//!
//! #[harness::e2e]
//! async fn the_release_names_its_commit(s: Scenario) -> Result {
//!     s.stub("git")?.on(["rev-parse", "HEAD"]).stdout("abc123\n");
//!     let release = s.write("release", "#!/bin/sh\necho released $(git rev-parse HEAD)\n")?;
//!
//!     let output = s.command(release).run().await?;
//!
//!     assert_eq!(output.stdout(), "released abc123\n");
//!     Ok(())
//! }
//! ```
//!
//! - **Nothing outlives a test**, however it ends and however its processes try to get away.
//! - **No pass without proof.** Every check ends in a [`Verdict`], and only `Held` passes.
//! - **The same behaviour gives the same [`Evidence`]**, so it can be kept as a snapshot.
//!
//! Start with [`e2e`], then [`Scenario`], which has a method for each fixture. The repository's
//! `docs/` folder has a page on each, and states the guarantees and their limits.
//!
//! | To | Use |
//! |---|---|
//! | run, start, signal and restart programs | [`Command`], [`Process`], [`Ready`], [`Port`], [`bin!`] |
//! | prove what happened | [`Scenario::deny_writes`], [`Scenario::processes`], [`Scenario::attached_command`], [`Scenario::soak`] |
//! | fake what the program talks to | [`Scenario::stub`], [`Scenario::worker`], `Scenario::service`, [`Fault`] |
//! | drive a terminal | [`Scenario::tmux`] |
//!
//! The feature `http`, on by default, adds the fake service, and `mcp` adds MCP tools to it.

mod base;
mod check;
mod entry;
mod evidence;
mod fake;
mod process;
mod protocol;
mod roles;
// Public only for rstest, which calls `scenario::default()` to make the fixture `scenario`.
#[doc(hidden)]
pub mod scenario;
mod sys;
mod terminal;

pub use base::{Error, ErrorKind, Failure, Result, Signal, Verdict};
pub use check::deny::DeniedTarget;
pub use check::invariant::Invariant;
pub use check::soak::{Soak, SoakAction, SoakDriver};
pub use evidence::{Evidence, Report};
pub use fake::attached::{Attached, AttachedCommand};
pub use fake::duplex::{CloseMode, Directive, DuplexWorker, OpenMode};
pub use fake::engine::{Fault, FaultPlan, Gate};
#[cfg(feature = "http")]
pub use fake::service::{Body, Feed, Request, Response, Route, RpcResult, Service};
#[cfg(feature = "mcp")]
pub use fake::service::{Mcp, ToolResult};
pub use fake::stub::{Stub, StubCall, StubChild, StubProcess, StubRule};
pub use fake::worker::{Frame, Framing, Protocol, Worker, WorkerCall, WorkerRule};
pub use harness_macros::e2e;
pub use process::command::{Command, Output, Process, Ready};
pub use process::view::{Claim, OwnedProcess, ProcessState, Processes, Receipt, Select};
pub use scenario::port::Port;
pub use scenario::{Attempt, Observation, Scenario};
/// Any JSON value. It is `serde_json`'s own type.
pub use serde_json::Value;
/// Builds a JSON value, for records, replies and messages. It is `serde_json`'s own macro.
pub use serde_json::json;
pub use terminal::tmux::{NewTmuxSession, Tmux, TmuxSession};

#[doc(hidden)]
pub mod __private {
    pub use crate::entry::support::*;
}

/// The path of one of this package's binaries, as a `PathBuf`.
///
/// Cargo builds them only for integration tests, so it does not compile in a unit test. The binary
/// is looked for at run time first, so this works from a nextest archive too. In the stable
/// evidence, the path is `[bin:name]`.
#[macro_export]
macro_rules! bin {
    ($name:literal) => {
        $crate::__private::bin(
            $name,
            ::core::env!(
                ::core::concat!("CARGO_BIN_EXE_", $name),
                ::core::concat!(
                    "no binary `",
                    $name,
                    "`: `bin!` needs an integration test of the package that has it"
                ),
            ),
        )
    };
}

/// The running test's [`Scenario`]. It is also an rstest fixture, for your own fixtures to take:
/// `#[fixture] fn config(#[from(harness::scenario)] s: Scenario) -> PathBuf`.
///
/// # Panics
///
/// Outside a `#[harness::e2e]` test.
#[track_caller]
pub fn scenario() -> Scenario {
    scenario::default()
}
