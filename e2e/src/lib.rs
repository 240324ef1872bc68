//! Support for the scenario suites, which use only the public API of `harness`.

pub mod etcd;
pub mod postgres;

use std::path::PathBuf;

use harness::{Command, Scenario};

/// Runs one `#[ignore]`d test of the calling suite in a runner of its own, so that a test which is
/// meant to fail can be judged from outside. Its report is on stdout.
///
/// Its failure files go to `artifacts/` under [`Scenario::dir`]. Mark the inner test
/// `#[ignore = "fails on purpose; another test runs it"]`.
pub fn inner(s: &Scenario, test: &str) -> Command {
    runner(s).args(["--exact", test])
}

/// A runner for all of the calling suite's `#[ignore]`d tests, to be narrowed with arguments.
pub fn runner(s: &Scenario) -> Command {
    as_runner(s, s.command(suite()))
}

/// Like [`inner`], but through a `wrapper` that takes the program to run as its next argument.
pub fn inner_under(s: &Scenario, wrapper: Command, test: &str) -> Command {
    as_runner(s, wrapper.arg(suite())).args(["--exact", test])
}

fn suite() -> PathBuf {
    std::env::current_exe().expect("a test knows its own binary")
}

fn as_runner(s: &Scenario, command: Command) -> Command {
    let mut command = command.name("runner").arg("--ignored");
    command =
        command.env("HARNESS_ARTIFACTS", s.dir().join("artifacts")).env("RUST_BACKTRACE", "0");
    let wanted = ["HARNESS_BACKEND", "HARNESS_TIME_SCALE", "CARGO_MANIFEST_DIR", "CARGO_PKG_NAME"];
    for (name, value) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| wanted.contains(&name) || name.contains("_BIN_EXE_")) {
            command = command.env(name, value);
        }
    }
    command
}

/// An empty folder for an inner runner's `TMPDIR`, which the test also finds as `t`.
///
/// The harness passes over a `TMPDIR` with a long path, so `t` links to a short one. That is outside
/// the test, so write there with `std::fs`.
pub fn temp_folder(s: &Scenario) -> harness::Result<PathBuf> {
    let (path, folder) = (s.dir().join("t"), tempfile::tempdir_in("/tmp")?);
    std::os::unix::fs::symlink(&folder, &path)?;
    s.defer_after_stop(async { Ok(folder.close()?) });
    Ok(path.canonicalize()?)
}

/// Runs an inner test that must fail, and returns all that its runner printed.
pub async fn failure_of(s: &Scenario, test: &str) -> harness::Result<String> {
    let output = inner(s, test).output().await?;
    assert!(
        output.code() == Some(101) && output.stdout().contains(" 0 passed; 1 failed;"),
        "`{test}` did not fail:\n{}",
        output.stdout()
    );
    Ok(output.stdout().into())
}

/// Runs a script with `sh`. Further arguments are `$1` and on.
pub fn sh(s: &Scenario, script: &str) -> Command {
    s.command("sh").args(["-c", script, "sh"])
}

/// Fails unless `text` has `part` in it.
#[track_caller]
pub fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Whether the portable back end is in force, on which some claims are `Unproven`.
pub fn is_portable() -> bool {
    cfg!(target_os = "macos")
        || std::env::var_os("HARNESS_BACKEND").is_some_and(|name| name == "portable")
}

/// The state and name of a process, by the system's word and not the harness's; `None` if it is gone.
///
/// Linux is read directly, since a small image has no `ps`.
pub fn process(pid: u32) -> Option<(char, String)> {
    if cfg!(target_os = "linux") {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        return Some((rest.chars().next()?, name.into()));
    }
    let mut ps = std::process::Command::new("ps");
    let row = ps.args(["-o", "stat=,ucomm=", "-p", &pid.to_string()]).output().expect("`ps` runs");
    let row = String::from_utf8_lossy(&row.stdout);
    let (state, name) = row.trim().split_once(' ')?;
    Some((state.chars().next()?, name.trim().into()))
}

/// Whether `pid` is a process that has not exited.
pub fn is_alive(pid: u32) -> bool {
    process(pid).is_some_and(|(state, _)| !matches!(state, 'Z' | 'X'))
}

#[cfg(test)]
mod tests {
    #[harness::e2e]
    async fn the_attribute_works_in_a_library(s: harness::Scenario) -> harness::Result {
        assert_eq!(s.command("echo").arg("lib").run().await?.stdout(), "lib\n");
        Ok(())
    }
}
