//! The manual. This module exists only in the API docs.
//!
//! A page about one type is shown on that type, and the other pages are modules here.

// Each name is that of a file in `docs/`, which is how `manual_page!` finds the target of a link.

#[cfg(feature = "mcp")]
#[doc(no_inline)]
pub use crate::Mcp as mcp;
#[cfg(feature = "http")]
#[doc(no_inline)]
pub use crate::Service as service;
#[doc(no_inline)]
pub use crate::crash::CrashTest as crash;
#[doc(no_inline)]
pub use crate::effects::Effects as effects;
#[doc(no_inline)]
pub use crate::proxy::{Partition as partition, Proxy as proxy};
#[cfg(feature = "terminal")]
#[doc(no_inline)]
pub use crate::terminal::Terminal as terminal;
#[doc(no_inline)]
pub use crate::{
    Attached as attached_command, Command as commands, DeniedTarget as deny_writes,
    DuplexWorker as duplex_worker, Evidence as evidence, Fault as faults, Processes as processes,
    Soak as soak, Stub as stubs, Tmux as tmux, Worker as worker,
};

/// Writing tests: the attribute, waits, verdicts, and the end of a test.
#[doc = harness_macros::manual_page!("tests")]
pub mod tests {}

/// Command-line programs: snapshots of their output and their files.
#[doc = harness_macros::manual_page!("cli")]
pub mod cli {}

/// HTTPS: a certificate authority for the test, bad certificates, and the service as a proxy.
#[doc = harness_macros::manual_page!("https")]
pub mod https {}

/// Logs: lines that a program must not print, and log files.
#[doc = harness_macros::manual_page!("logs")]
pub mod logs {}

/// Shared set-ups: one server, or one template, for a whole run.
#[doc = harness_macros::manual_page!("shared")]
pub mod shared {}

/// The rules that stubs, workers and services share.
#[doc = harness_macros::manual_page!("rules")]
pub mod rules {}

/// Exact tracing of every fork, exec and exit.
#[doc = harness_macros::manual_page!("trace")]
pub mod trace {}

/// What is promised, on which platform, and what is not.
#[doc = harness_macros::manual_page!("guarantees")]
pub mod guarantees {}

/// Installing, and working with nextest, coverage and debuggers.
#[doc = harness_macros::manual_page!("tools")]
pub mod tools {}

/// Moving from `#[tokio::test]`, assert_cmd, assert_fs, insta-cmd and expectrl.
#[doc = harness_macros::manual_page!("migrating")]
pub mod migrating {}

/// What the harness costs, and how that was measured.
#[doc = harness_macros::manual_page!("speed")]
pub mod speed {}

/// The protocol that the duplex worker speaks.
#[doc = harness_macros::manual_page!("duplex-protocol")]
pub mod duplex_protocol {}

/// A fake HTTP service, which needs the feature `http`.
#[cfg(not(feature = "http"))]
#[doc = harness_macros::manual_page!("service")]
pub mod service {}

/// A pseudo-terminal, which needs the feature `terminal`.
#[cfg(not(feature = "terminal"))]
#[doc = harness_macros::manual_page!("terminal")]
pub mod terminal {}

/// Fake MCP tools, which need the feature `mcp`.
#[cfg(not(feature = "mcp"))]
#[doc = harness_macros::manual_page!("mcp")]
pub mod mcp {}

#[doc = harness_macros::manual_page!("page")]
pub mod page {}

/// The JSON Schema of the evidence.
///
/// ```json
#[doc = include_str!("../docs/evidence.schema.json")]
/// ```
pub mod evidence_schema {}
