//! The pseudo-terminal.

mod endings;
mod guards;
mod modes;
mod pointer;
#[cfg(feature = "programs")]
mod programs;
mod screens;
mod silence;
mod typing;
mod xterm;

use harness::terminal::Terminal;
use harness::{Result, Scenario};

/// Starts a program that writes `modes`, and then saves this many typed bytes as the file `typed`.
async fn recorder(s: &Scenario, modes: &str, count: usize) -> Result<Terminal> {
    let script = format!("stty raw -echo; printf '{modes}go'; dd bs=1 count={count} of=typed");
    let terminal = start(s, &script).await?;
    terminal.expect("go").await?;
    Ok(terminal)
}

/// Runs a script in a terminal of the usual size.
async fn start(s: &Scenario, script: &str) -> Result<Terminal> {
    Ok(e2e::sh(s, script).terminal().start().await?)
}
