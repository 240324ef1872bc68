//! End-to-end tests of command-line programs, servers and anything else that starts processes.
//!
//! ```rust
//! use harness::{Result, Scenario};
//!
//! #[harness::e2e]
//! async fn help_prints_something(s: Scenario) -> Result {
//!     let output = s.command(harness::bin!("hello")).arg("--help").run().await?;
//!     assert!(!output.stdout().is_empty());
//!     Ok(())
//! }
//! ```
//!
//! Put that in `tests/cli.rs`, with your binary's name in place of `hello`, and run `cargo test`. The
//! harness makes three promises, which [Guarantees and limits](manual::guarantees) spells out:
//!
//! - **Nothing outlives a test.** Each test has its own process and private folders. However it
//!   ends, every process that it started is ended too.
//! - **No pass without proof.** A crash, a leaked process or an unexpected call fails a test that
//!   forgot to look.
//! - **The same behaviour gives the same evidence**, so you can keep what a test did as a snapshot.
//!
//! # Where to begin
//!
//! Read the [tutorial](manual::tutorial), or [Migrating](manual::migrating) if you have tests
//! already. [How a test runs](manual::tests) and [Reading a failure](manual::failures) apply to every
//! test, and the [manual] has the other pages.
//!
//! A test is a function marked [`e2e`], or a plain file that [`scripts!`] finds.
//! Everything that a function does begins with a method of its [`Scenario`], which the examples call
//! `s`. Each method's docs have its details and limits.
//!
//! A test returns a [`Result`], whose [`Failure`] takes any error through `?`. The harness's own
//! methods fail with an [`Error`], which has an [`ErrorKind`]. [`Blocking`] serves tests that are not
//! `async`, and [`json!`] builds a [`Value`].
//!
//! # Guides and their types
//!
//! Some of these need a [feature](manual::options#features).
//!
//! | To | Read | Types |
//! |---|---|---|
//! | run a program to its exit | [Command-line programs](manual::cli) | [`Command`], [`Output`], [`bin!`], [`files`] |
//! | write tests as plain files | [Scripts](manual::scripts) | [`scripts!`] |
//! | start, signal and restart a server | [Servers](manual::servers) | [`Process`], [`Ready`], [`Port`], [`Signal`], [`Usage`], [`shared`] |
//! | wait for what it prints | [Servers](manual::servers) | [`Pattern`], [`regex()`], [`Captures`] |
//! | wait for a condition, or hold one | [How a test runs](manual::tests#waiting) | [`Attempt`], [`Checked`], [`Observation`], [`Invariant`] |
//! | give it a terminal or a tmux server | [Terminals](manual::terminal) | [`terminal`], [`Tmux`], [`NewTmuxSession`], [`TmuxSession`] |
//! | fake an executable, such as `git` | [Fake programs](manual::fakes) | [`Stub`], [`StubRule`], [`StubCall`], [`StubProcess`], [`StubChild`] |
//! | fake a peer on stdin and stdout | [Fake programs](manual::fakes) | [`Worker`], [`WorkerRule`], [`WorkerCall`], [`Frame`], [`Framing`], [`Protocol`] |
//! | fake a worker of the duplex protocol | [Fake programs](manual::fakes) | [`DuplexWorker`], [`Directive`], [`OpenMode`], [`CloseMode`] |
//! | prove that it waits for what it launches | [Fake programs](manual::fakes) | [`Attached`], [`AttachedCommand`] |
//! | make a fake misbehave | [Fake programs](manual::fakes) | [`Fault`], [`FaultPlan`], [`Gate`] |
//! | fake an HTTP or HTTPS service | [Fake HTTP services](manual::http) | [`Service`], [`Route`], [`Request`], [`Response`], [`Body`], [`Feed`], [`RpcResult`], [`http`] |
//! | fake an MCP server | [Fake HTTP services](manual::http) | [`Mcp`], [`ToolResult`], [`mcp`] |
//! | give it fixed ports and a network of its own | [Isolated tests](manual::isolation) | [`e2e`] |
//! | break its connections | [Network faults](manual::network) | [`network`], [`proxy`] |
//! | find or signal its descendants | [Processes](manual::processes) | [`Processes`], [`Select`], [`OwnedProcess`], [`ProcessState`], [`Claim`], [`Receipt`] |
//! | prove that no handle survives a restart | [Processes](manual::processes) | [`Soak`], [`SoakDriver`], [`SoakAction`] |
//! | watch its files, or make its disk fail | [Files and disks](manual::files) | [`DeniedTarget`], [`effects`] |
//! | find out whether its data survives a crash | [Crash tests](manual::crashes) | [`crash`] |
//! | cut the power of a running server, or fill its disk | [Disks](manual::disks) | [`disk`] |
//! | check what the clients of a store saw | [Histories](manual::histories) | [`history`] |
//! | keep or judge what happened | [Evidence](manual::evidence), [Reason codes](manual::reasons) | [`Evidence`], [`Report`], [`Verdict`] |

// These docs link to every fixture, and some may be off.
#![cfg_attr(not(feature = "full"), allow(rustdoc::broken_intra_doc_links))]

#[cfg(feature = "isolated")]
mod isolated;
// Its examples need features that may be off. `e2e/manual` runs them.
#[cfg(all(doc, not(doctest)))]
pub mod manual;
mod methods;
// Public only for rstest, which calls `scenario::default()` to make the fixture `scenario`.
#[doc(hidden)]
pub mod scenario;
mod scripts;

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
pub use harness_core::scenario::eventually::{Attempt, Checked, Observation};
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
pub use harness_macros::{e2e, scripts, shared};
pub use scenario::Scenario;
/// Any JSON value. It is `serde_json`'s own type.
pub use serde_json::Value;
/// Builds a JSON value, for records, replies and messages. It is `serde_json`'s own macro.
pub use serde_json::json;

/// What [`Scenario::chaos`] returns. [Chaos](manual::chaos) is the guide.
#[cfg(feature = "chaos")]
pub mod chaos {
    pub use harness_chaos::chaos::Chaos;
}

/// What [`Scenario::clock`] returns. [The clock](manual::clock) is the guide.
#[cfg(feature = "clock")]
pub mod clock {
    pub use harness_checks::clock::Clock;
    pub use harness_core::process::command::OnClock;
}

/// What [`Scenario::crash_test`] returns, and what its check and its workload are given.
#[cfg(feature = "crash")]
pub mod crash {
    pub use harness_checks::crash::CrashTest;
    pub use harness_checks::crash::Promises;
    pub use harness_checks::crash::State;
}

/// What [`Scenario::disk`] returns. [Disks](manual::disks) is the guide.
#[cfg(feature = "disk")]
pub mod disk {
    pub use harness_checks::disk::Disk;
    pub use harness_checks::disk::{Losses, PowerCut};
    pub use harness_core::faults::{Call, DiskFault, Errno, Named};
    pub use harness_core::process::command::OnDisk;
}

/// What [`Scenario::effects`] returns, and the entries of its journal.
#[cfg(feature = "effects")]
pub mod effects {
    pub use harness_base::protocol::observe::journal::Kind;
    pub use harness_core::effects::Effects;
    pub use harness_core::effects::{Address, Effect};
    pub use harness_core::faults::{Call, DiskFault, Errno, Named};
}

/// What [`Scenario::tree`] returns. [Command-line programs](manual::cli) is the guide.
pub mod files {
    pub use harness_core::scenario::files::{Changes, Tree};
}

/// What [`Scenario::history`] returns, and its models. [Histories](manual::histories) is the guide.
#[cfg(feature = "history")]
pub mod history {
    pub use harness_chaos::history::History;
    pub use harness_chaos::history::{Checkable, Model, Pending};
    pub use harness_chaos::history::{Register, RegisterOperation, Set, SetOperation};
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

/// The network of an isolated test.
#[cfg(feature = "isolated")]
pub mod network {
    pub use harness_checks::outage::{Partition, Side};
    pub use harness_core::host::Host;
    pub use harness_network::{Link, Outside};
}

/// What [`Scenario::proxy`] and [`Scenario::partition`] return.
#[cfg(feature = "proxy")]
pub mod proxy {
    pub use harness_checks::outage::{Partition, Side};
    pub use harness_checks::proxy::Proxy;
}

/// What [`Scenario::rng`] returns.
#[cfg(feature = "rng")]
pub mod rng {
    pub use harness_core::rng::SeededRng;
}

/// Programs that need a terminal.
///
/// [`Command::terminal`] gives a program a pseudo-terminal, and needs no import from here. [`Tmux`] is for
/// programs that use tmux themselves.
#[cfg(feature = "terminal")]
pub mod terminal {
    pub use harness_core::terminal::Terminal;
    pub use harness_core::terminal::{Link, Mode, NewTerminal, Screen};
}

#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "isolated")]
    pub use crate::isolated::prepare_isolated;
    pub use crate::scripts::Scripts;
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

/// The running test's [`Scenario`].
///
/// This is also an rstest fixture, for your own fixtures to take. To define those, add rstest to your
/// dev-dependencies. Each is built in the test's own process.
///
/// ```
/// use harness::{Process, Ready, Result, Scenario};
///
/// #[rstest::fixture]
/// async fn echo(#[from(harness::scenario)] s: Scenario) -> Process {
///     let echo = s.command("sh").args(["-c", "echo up; exec cat"]);
///     echo.ready(Ready::line("up")).start().await.unwrap()
/// }
///
/// #[harness::e2e]
/// async fn it_answers(#[future(awt)] echo: Process) -> Result {
///     echo.write_stdin("ping\n").await?;
///     echo.wait_for_line("ping").await?;
///     Ok(())
/// }
/// ```
///
/// # Panics
///
/// Outside a `#[harness::e2e]` test.
#[track_caller]
pub fn scenario() -> Scenario {
    scenario::default()
}
