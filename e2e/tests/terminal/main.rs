//! The pseudo-terminal.

mod endings;
mod guards;
#[cfg(feature = "programs")]
mod programs;
mod screens;
mod typing;

use harness::terminal::Terminal;
use harness::{Result, Scenario};

/// Runs a script in a terminal of the usual size.
async fn start(s: &Scenario, script: &str) -> Result<Terminal> {
    Ok(e2e::sh(s, script).terminal().start().await?)
}
