//! The attached command, which proves that a subject waits for what it launched.

mod agents;
mod gate;
mod launchers;
mod markers;
mod requests;
mod trials;

use std::time::Duration;

use harness::{Attached, Command, Error, Scenario, Verdict};

fn agent(s: &Scenario, mode: &str, attached: &Attached) -> Command {
    s.command(harness::bin!("agent"))
        .args([mode, attached.shell_command()])
        .arg(attached.marker_path())
}

fn sh(s: &Scenario, script: &str) -> Command {
    s.command("sh").args(["-c", script])
}

async fn instant(s: &Scenario) -> Result<Attached, Error> {
    s.attached_command().delay(Duration::ZERO).start().await
}

async fn gated(s: &Scenario) -> Result<Attached, Error> {
    s.attached_command().gated().start().await
}

async fn expect(attached: &Attached, verdict: Verdict, reasons: &[&str]) {
    let report = attached.finish().await;
    assert_eq!((report.verdict(), &report.reasons()[..]), (verdict, reasons), "{report}");
}
