//! The three promises, each tried where it is hardest to keep, and the reports of what breaks them.

mod careless;
mod crashes;
mod failure_files;
mod growth;
mod harm;
mod isolation;
mod machines;
mod proof;
mod reports;
mod sameness;
mod secrets;
mod sound_subjects;
mod terminals;

use std::path::PathBuf;
use std::time::Duration;

use e2e::assert_says;
use harness::{Command, Process, Ready, Result, Scenario};

/// The limit of a wait that is meant to time out.
const BRIEF: Duration = Duration::from_millis(100);

fn sh(s: &Scenario, script: &str) -> Command {
    s.command("sh").args(["-c", script])
}

/// Starts a script that prints `up` when it is ready.
async fn up(command: Command) -> Result<Process> {
    Ok(command.ready(Ready::line("up")).start().await?)
}

/// Waits until a tree is empty, without taking its ending.
async fn gone(s: &Scenario, process: &Process) -> Result {
    Ok(s.eventually("its tree is empty", || async { Ok(!process.is_running()) }).await?)
}

/// What the outer test has asked of an inner one.
fn case() -> String {
    std::env::var("CASE").unwrap()
}

fn inner(s: &Scenario, test: &str, case: impl AsRef<std::ffi::OsStr>) -> Command {
    e2e::inner(s, test).env("CASE", case)
}

/// All that a runner printed, whose one test must have passed.
async fn passes(runner: Command) -> Result<String> {
    verdict(runner, " 1 passed; 0 failed;").await
}

/// All that a runner printed, whose one test must have failed.
async fn fails(runner: Command) -> Result<String> {
    verdict(runner, " 0 passed; 1 failed;").await
}

async fn verdict(runner: Command, wanted: &str) -> Result<String> {
    let output = runner.output().await?;
    let printed = format!("{}{}", output.stdout(), output.stderr());
    assert!(printed.contains(wanted), "wanted{wanted}\n{printed}");
    // A wrapper around the runner has a status of its own.
    assert!(matches!(output.code(), Some(0 | 101)), "{printed}");
    Ok(printed)
}

/// The harness's report, less the test's own output before it and libtest's words after it.
fn report(printed: &str) -> String {
    let lines = printed.lines().skip_while(|line| !line.starts_with("e2e/"));
    lines.take_while(|line| *line != "failures:").collect::<Vec<_>>().join("\n")
}

/// Where an inner test's failure files are.
fn files_of(s: &Scenario, test: &str) -> PathBuf {
    s.dir().join("artifacts/promises").join(test.replace("::", "."))
}

/// Runs its arguments as the root of new namespaces, such as `-m` for mounts, that no one else sees.
#[cfg(all(target_os = "linux", feature = "programs"))]
async fn unshared(s: &Scenario, namespaces: &str) -> Result<Command> {
    let unshare = s.command("unshare").args(["-Ur", namespaces]);
    if !unshare.clone().arg("true").output().await?.status().success() {
        s.skip("this machine gives no namespaces to an unprivileged user");
    }
    Ok(unshare)
}
