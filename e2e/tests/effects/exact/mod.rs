mod blind_spots;
mod crash;
mod disk;
mod faults;
mod held_calls;
mod journal;
mod links;
mod paths;
#[cfg(feature = "programs")]
mod proxied;
mod read_faults;
mod rules;
mod together;
#[cfg(feature = "programs")]
mod trials;

use harness::effects::Effects;
use harness::{Command, Report, Scenario, Verdict};

/// Makes the system calls that `script` lists, with `; ` between them.
fn calls(s: &Scenario, script: &str) -> Command {
    s.command(harness::bin!("calls")).args(script.split("; "))
}

/// Returns the report's text.
#[track_caller]
fn assert_reasons(report: &Report, verdict: Verdict, reasons: &[&str]) -> String {
    assert_eq!((report.verdict(), &report.reasons()[..]), (verdict, reasons), "{report}");
    report.to_string()
}

async fn finding(effects: &Effects, verdict: Verdict, reason: &str) -> String {
    assert_reasons(&effects.finish().await, verdict, &[reason])
}
