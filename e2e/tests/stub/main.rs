//! Stubs, and the relay that they stand on.

mod faults;
mod handlers;
mod journal;
mod launchers;
mod pass_through;
mod relay;
mod rules;
#[cfg(feature = "slow")]
mod trials;

use e2e::is_alive;
use harness::{Command, Scenario};

fn sh(s: &Scenario, script: &str) -> Command {
    s.command("sh").args(["-c", script])
}
