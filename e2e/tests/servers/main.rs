//! Servers and clusters: shared set-ups, unprivileged commands, logs, control and network faults.

mod cleanups;
mod control;
#[cfg(feature = "programs")]
mod etcd;
mod limits;
mod logs;
mod partition;
#[cfg(feature = "programs")]
mod postgres;
mod proxy;
mod shared;
mod unprivileged;

use std::path::PathBuf;
use std::time::Duration;

use harness::{Command, Result, Scenario};

/// The limit of a wait that is meant to time out.
const BRIEF: Duration = Duration::from_millis(100);

/// What the outer test has told an inner one.
fn case() -> String {
    std::env::var("CASE").unwrap_or_default()
}

/// A file in the outer test's folder.
fn outside(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("OUTSIDE").unwrap_or_default()).join(name)
}

/// Gives an inner runner its case, and the outer test's folder.
fn told(s: &Scenario, runner: Command, case: &str) -> Command {
    runner.env("CASE", case).env("OUTSIDE", s.dir())
}

/// Shortens the limits of an inner run that is meant to reach one.
fn hurried(is_meant: bool) -> Option<(&'static str, &'static str)> {
    is_meant.then_some(("HARNESS_TIME_SCALE", "0.5"))
}

/// The report of an inner test that must fail in this case.
async fn fails(s: &Scenario, test: &str, case: &str) -> Result<String> {
    let output = told(s, e2e::inner(s, test), case).fails(101).await?;
    e2e::assert_says(output.stdout(), " 0 passed; 1 failed;");
    Ok(output.stdout().into())
}
