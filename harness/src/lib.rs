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
//! Put that in `tests/release.rs`, and run `cargo test`. The harness makes three promises, whose
//! [guarantees and limits](manual::guarantees) are spelled out in the [manual]:
//!
//! - **Nothing outlives a test.** Each test runs in a process of its own, with private folders.
//!   However it ends, every process that it started is ended too.
//! - **No pass without proof.** A crash, a leaked process, an unexpected call or an unused rule
//!   fails the test, even if the test forgot to look.
//! - **The same behaviour gives the same evidence**, so a test can keep it as a snapshot.
//!
//! # Write a test
//!
//! Mark a function with [`e2e`], and give it a [`Scenario`]. Everything else begins with one of the
//! scenario's methods, and the examples in these docs call it `s`. Read
//! [Writing tests](manual::tests) first, or [Migrating](manual::migrating) if you have tests already.
//! Some fixtures need a [feature](manual::options), which the tables below name.
//!
//! | To | Use |
//! |---|---|
//! | return errors with `?` | [`Result`], [`Failure`] |
//! | expect an error | [`Error`], [`ErrorKind`] |
//! | wait until something is true | [`Scenario::eventually`], [`Attempt`], [`Observation`] |
//! | write a test that is not `async` | [`Blocking`] |
//! | write JSON | [`json!`], [`Value`] |
//!
//! # Run programs
//!
//! [`Scenario::command`] describes the program under test, which these docs call the *subject*.
//!
//! | To | Use | Feature |
//! |---|---|---|
//! | run it to its exit | [`Command`], [`Output`], [`bin!`] | |
//! | snapshot its output and its files | [Command-line programs](manual::cli), [`files`] | |
//! | wait for what it prints | [`Process::expect`], [`regex()`], [`Pattern`], [`Captures`] | |
//! | start, signal and restart a server | [`Process`], [`Ready`], [`Port`], [`Signal`] | |
//! | pause it, or measure it | [`Process::pause`], [`Usage`] | |
//! | forbid lines in its log | [Logs](manual::servers) | |
//! | share one server among all tests | [`shared`], [Shared set-ups](manual::servers) | `shared` |
//! | break its connections | [Proxies](manual::network), [Partitions](manual::network), [`proxy`] | `proxy` |
//! | find or signal its descendants | [`Processes`], [`Select`], [`OwnedProcess`], [`ProcessState`], [`Claim`], [`Receipt`] | |
//! | give it a terminal | [Terminals](manual::terminal), [`terminal`] | `terminal` |
//! | give it a tmux server | [`Tmux`], [`NewTmuxSession`], [`TmuxSession`] | `tmux` |
//!
//! # Fake what it talks to
//!
//! The fakes answer by [rules](manual::fakes), which work alike on all of them.
//!
//! | To fake | Use | Feature |
//! |---|---|---|
//! | an executable, such as `git` | [`Stub`], [`StubRule`], [`StubCall`], [`StubProcess`], [`StubChild`] | `stub` |
//! | a peer on stdin and stdout, such as a language server | [`Worker`], [`WorkerRule`], [`WorkerCall`], [`Frame`], [`Framing`], [`Protocol`] | `worker` |
//! | a worker of the duplex channel protocol | [`DuplexWorker`], [`Directive`], [`OpenMode`], [`CloseMode`] | `duplex` |
//! | an HTTP service | [`Service`], [`Route`], [`Request`], [`Response`], [`Body`], [`Feed`], [`RpcResult`] | `http` |
//! | an HTTPS host | [HTTPS](manual::http), [`http`] | `tls` |
//! | an MCP server | [`Mcp`], [`ToolResult`], [`mcp`] | `mcp` |
//! | a refusal, a delay, a lost reply or a crash in any of them | [`Fault`], [`FaultPlan`], [`Gate`] | |
//!
//! # Prove what happened
//!
//! Each check ends in a [`Report`] with a [`Verdict`], and only `Held` passes. The test's
//! [`Evidence`] gathers them, and `#[harness::e2e(snapshot)]` compares it through `cargo insta`.
//!
//! | To prove that | Use | Feature |
//! |---|---|---|
//! | a file was never written | [`DeniedTarget`] | `deny` |
//! | the subject kept to its files and servers, or copes with a failing disk | [Effects](manual::files), [`effects`] | `effects` |
//! | its data survives a kill or a power cut | [Crash tests](manual::files), [`crash`] | `crash` |
//! | a condition stayed true | [`Invariant`] | |
//! | one event came before another | [`Scenario::assert_order`] | |
//! | a program never ran | [tracing](manual::processes) | |
//! | the subject waits for what it launches | [`Attached`], [`AttachedCommand`] | `attached` |
//! | no handle survives a restart | [`Soak`], [`SoakDriver`], [`SoakAction`] | `soak` |

// These docs link to every fixture, and some may be off.
#![cfg_attr(not(feature = "full"), allow(rustdoc::broken_intra_doc_links))]

// Its examples need features that may be off. `e2e/manual` runs them.
#[cfg(all(doc, not(doctest)))]
pub mod manual;
mod methods;
// Public only for rstest, which calls `scenario::default()` to make the fixture `scenario`.
#[doc(hidden)]
pub mod scenario;

pub use harness_base::evidence::Evidence;
pub use harness_base::evidence::Report;
pub use harness_base::{
    Blocking, Captures, Error, ErrorKind, Failure, Pattern, Result, Signal, Verdict, regex,
};
#[cfg(feature = "deny")]
pub use harness_checks::deny::DeniedTarget;
#[cfg(feature = "soak")]
pub use harness_checks::soak::Soak;
#[cfg(feature = "soak")]
pub use harness_checks::soak::{SoakAction, SoakDriver};
#[cfg(feature = "tmux")]
pub use harness_checks::tmux::Tmux;
#[cfg(feature = "tmux")]
pub use harness_checks::tmux::{NewTmuxSession, TmuxSession};
pub use harness_core::invariant::Invariant;
pub use harness_core::process::command::Command;
pub use harness_core::process::command::{Output, Process, Ready, Usage};
pub use harness_core::process::view::Processes;
pub use harness_core::process::view::{Claim, OwnedProcess, ProcessState, Receipt, Select};
pub use harness_core::scenario::eventually::{Attempt, Observation};
pub use harness_core::scenario::port::Port;
#[cfg(feature = "attached")]
pub use harness_fakes::attached::Attached;
#[cfg(feature = "attached")]
pub use harness_fakes::attached::AttachedCommand;
#[cfg(feature = "duplex")]
pub use harness_fakes::duplex::DuplexWorker;
#[cfg(feature = "duplex")]
pub use harness_fakes::duplex::{CloseMode, Directive, OpenMode};
#[cfg(any(feature = "http", feature = "stub", feature = "worker"))]
pub use harness_fakes::engine::Fault;
#[cfg(any(feature = "http", feature = "stub", feature = "worker"))]
pub use harness_fakes::engine::{FaultPlan, Gate};
#[cfg(feature = "stub")]
pub use harness_fakes::stub::Stub;
#[cfg(feature = "stub")]
pub use harness_fakes::stub::{StubCall, StubChild, StubProcess, StubRule};
#[cfg(feature = "worker")]
pub use harness_fakes::worker::Worker;
#[cfg(feature = "worker")]
pub use harness_fakes::worker::{Frame, Framing, Protocol, WorkerCall, WorkerRule};
#[cfg(feature = "mcp")]
pub use harness_http::Mcp;
#[cfg(feature = "http")]
pub use harness_http::Service;
#[cfg(feature = "mcp")]
pub use harness_http::ToolResult;
#[cfg(feature = "http")]
pub use harness_http::{Body, Feed, Request, Response, Route, RpcResult};
pub use harness_macros::{e2e, shared};
pub use scenario::Scenario;
/// Any JSON value. It is `serde_json`'s own type.
pub use serde_json::Value;
/// Builds a JSON value, for records, replies and messages. It is `serde_json`'s own macro.
pub use serde_json::json;

/// What [`Scenario::crash_test`] returns, and what its check is given.
#[cfg(feature = "crash")]
pub mod crash {
    pub use harness_checks::crash::CrashTest;
    pub use harness_checks::crash::State;
}

/// What [`Scenario::effects`] returns, and the entries of its journal.
#[cfg(feature = "effects")]
pub mod effects {
    pub use harness_base::protocol::observe::journal::Kind;
    pub use harness_core::effects::Effects;
    pub use harness_core::effects::{Address, DiskFault, Effect};
}

/// What [`Scenario::tree`] returns. [Command-line programs](manual::cli#files) shows how they read.
pub mod files {
    pub use harness_core::scenario::files::{Changes, Tree};
}

/// The less common types of a fake [`Service`].
#[cfg(feature = "http")]
pub mod http {
    #[cfg(feature = "tls")]
    pub use harness_http::Certificate;
    #[cfg(feature = "multipart")]
    pub use harness_http::Part;
}

/// What the resources and prompts of an [`Mcp`] server answer with.
#[cfg(feature = "mcp")]
pub mod mcp {
    pub use harness_http::{Content, PromptResult, ResourceResult};
}

/// What [`Scenario::proxy`] and [`Scenario::partition`] return.
#[cfg(feature = "proxy")]
pub mod proxy {
    pub use harness_checks::proxy::Partition;
    pub use harness_checks::proxy::Proxy;
}

/// Programs that need a terminal.
///
/// [`Command::terminal`] gives a program a pseudo-terminal, and needs no import from here. [`Tmux`] is for
/// programs that use tmux themselves.
#[cfg(feature = "terminal")]
pub mod terminal {
    pub use harness_core::terminal::Terminal;
    pub use harness_core::terminal::{NewTerminal, Screen};
}

#[doc(hidden)]
pub mod __private {
    pub use harness_macros::e2e_case;
    pub use harness_runner::support::*;
    pub use insta;
    #[cfg(feature = "rstest")]
    pub use rstest;

    pub fn inner(scenario: &crate::Scenario) -> &harness_core::scenario::Scenario {
        &scenario.0
    }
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
