//! Stubs, and the relay that they stand on.

mod faults;
mod handlers;
mod journal;
mod launchers;
mod relay;
mod rules;
mod trials;

use harness::{Command, Scenario};

fn sh(s: &Scenario, script: &str) -> Command {
    s.command("sh").args(["-c", script])
}

/// Whether `pid` is a process that has not exited.
fn is_alive(pid: u32) -> bool {
    let ps =
        std::process::Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output();
    ps.unwrap().stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}
