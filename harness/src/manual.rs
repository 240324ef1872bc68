//! The manual. This module exists only in the API docs.
//!
//! A page about one type is shown on that type, and the other pages are modules here.

// Each name is that of a file in `docs/`, which is how `manual_page!` finds the target of a link.

#[doc(no_inline)]
pub use crate::{Command as commands, Evidence as evidence, Processes as processes};

/// The page of a type that needs a feature. While that is off, the page is a module.
macro_rules! page_of {
    ($type:path, $name:ident, $page:literal, $($feature:literal)|+) => {
        #[cfg(any($(feature = $feature),+))]
        #[doc(no_inline)]
        pub use $type as $name;

        /// This page's fixture needs a [feature](crate::manual::features) that is off.
        #[cfg(not(any($(feature = $feature),+)))]
        #[doc = harness_macros::manual_page!($page)]
        pub mod $name {}
    };
}

page_of!(crate::Attached, attached_command, "attached-command", "attached");
page_of!(crate::crash::CrashTest, crash, "crash", "crash");
page_of!(crate::DeniedTarget, deny_writes, "deny-writes", "deny");
page_of!(crate::DuplexWorker, duplex_worker, "duplex-worker", "duplex");
page_of!(crate::effects::Effects, effects, "effects", "effects");
page_of!(crate::Mcp, mcp, "mcp", "mcp");
page_of!(crate::proxy::Partition, partition, "partition", "proxy");
page_of!(crate::proxy::Proxy, proxy, "proxy", "proxy");
page_of!(crate::Service, service, "service", "http");
page_of!(crate::Soak, soak, "soak", "soak");
page_of!(crate::Stub, stubs, "stubs", "stub");
page_of!(crate::terminal::Terminal, terminal, "terminal", "terminal");
page_of!(crate::Tmux, tmux, "tmux", "tmux");
page_of!(crate::Worker, worker, "worker", "worker");
page_of!(crate::Fault, faults, "faults", "http" | "stub" | "worker");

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

/// Which feature each fixture needs.
#[doc = harness_macros::manual_page!("features")]
pub mod features {}

#[doc = harness_macros::manual_page!("page")]
pub mod page {}

/// The JSON Schema of the evidence.
///
/// ```json
#[doc = include_str!("../docs/evidence.schema.json")]
/// ```
pub mod evidence_schema {}
